"""Each type finds its values however they are written, and a cell matches however it was typed."""

import random
from datetime import date, datetime, timedelta

import pytest

from hier_select import InputError
from hier_select.data.cells import read_cell, read_cells
from hier_select.runtime.fields.cells import read_column
from hier_select.runtime.fields.reader import locate
from hier_select.runtime.fields.spec import FieldSpec, parse_fields


def found(kind, cell, text, language="en"):
    """The quote and the value with which a cell is found in a text."""
    spec = FieldSpec("x", kind, pattern=r"C-\d{6}" if kind == "pattern" else None)
    mention = locate(spec, read_cell(cell, "here")[0], text, language)
    return mention and (text[mention.start : mention.end], mention.value.text)


@pytest.mark.parametrize(
    ("kind", "cell", "quote", "value"),
    [
        ("date", "8 May 2014", "8th day of May, 2014", "2014-05-08"),
        ("date", datetime(2014, 5, 8), "May 8,\n2014", "2014-05-08"),
        ("date", 41767, "eighth day of MAY 2014", "2014-05-08"),
        ("date", "08-May-14", "2014-05-08", "2014-05-08"),
        ("date", "2014-05-13", "13/05/2014", "2014-05-13"),
        ("date", "2014-05-08", "２０１４年５月８日", "2014-05-08"),
        ("date", "2014-05", "May\u00a02014", "2014-05"),
        ("duration", "12 months", "one (1) year", "1 year"),
        ("duration", "successive 1 year", "year to year", "1 year"),
        ("duration", "a year", "ﬁrst anniversary", "1 year"),
        ("duration", "180 days", "one hundred and eighty (180) calendar days", "180 days"),
        ("duration", "14 Days", "two-week", "2 weeks"),
        ("duration", 10, "ten (10) business days", "10 business days"),
        ("duration", "54 months", "4 years and 6 months", "54 months"),
        ("money", 12_500_000, "$12.5 million", "12500000 USD"),
        ("money", "EUR 1234.5", "1.234,50 €", "1234.5 EUR"),
        ("money", "£5k", "five thousand pounds sterling", "5000 GBP"),
        ("money", "5 CAD", "$5 CAD", "5 CAD"),
        ("number", 0.086, "8.6 per cent", "8.6%"),
        ("number", 3.141, "3.141", "3.141"),
        ("number", "-1200", "-1,200", "-1200"),
        ("number", 21, "twenty-one", "21"),
        ("place", "new york", "NEW\nYORK", "New York"),
        ("place", "Province of Ontario, Canada", "Ontario", "Ontario"),
        ("place", "PRC", "People’s Republic of China", "China"),
        ("place", "Quebec", "Que\u0301bec", "Quebec"),
        ("place", "England", "England and Wales", "England and Wales"),
        ("name", 'Acme Inc ("Seller")', "ACME, Incorporated", "ACME, Incorporated"),
        ("name", "Barnes and Noble LLC", "Barnes &amp; Noble, L.L.C.", "Barnes & Noble, L.L.C."),
        ("name", "Mr. John A. Smith", "John A. Smith", "John A. Smith"),
        ("pattern", "c 123456", "C-123456", "C-123456"),
    ],
)
def test_a_cell_is_found_in_any_spelling(kind, cell, quote, value):
    assert found(kind, cell, f"it says: {quote} and no more.") == (quote, value)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "kind", "cell", "quote", "value"),
    [
        ("de", "date", "04.05.2022", "4. Mai 2022", "2022-05-04"),
        ("de", "duration", "3 months", "drei Monaten", "3 months"),
        ("de", "money", 2_500_000, "2,5 Mio. Euro", "2500000 EUR"),
        ("de", "number", 1.234, "1,234", "1.234"),
        ("fr", "money", "1234,50 €", "1\u202f234,50 euros", "1234.5 EUR"),
        ("es", "date", "2014-05-08", "8 de mayo de 2014", "2014-05-08"),
        ("en-AU", "money", 5, "$5", "5 AUD"),
    ],
)
def test_other_languages(language, kind, cell, quote, value):
    assert found(kind, cell, f"x: {quote} y", language) == (quote, value)


@pytest.mark.parametrize(
    ("kind", "cell", "text"),
    [
        ("date", "2010-02-01", "See section 1.2.10."),
        ("duration", "8 days", "on the 8th day of May"),
        ("duration", "6 months", "within 180 days"),
        ("duration", "5 days", "within twenty-five days"),
        ("money", "5 EUR", "It costs $5."),
        ("money", 5, "All 5 of them."),
        ("number", 52, "an area of 5² metres"),
        ("name", "Boreal", "made by Borealis LLC"),
        ("place", "Kansas", "the laws of Arkansas"),
    ],
)
def test_what_is_not_the_value(kind, cell, text):
    assert found(kind, cell, text) is None


def test_any_date_in_any_usual_form():
    rng = random.Random(0)
    for _ in range(100):
        day = date(1950, 1, 1) + timedelta(rng.randrange(36_000))
        forms = ["%d %B %Y", "%b %d, %Y", "%B %d %Y", "%Y-%m-%d", "%d-%b-%y", "%Y/%m/%d"]
        cell, quote = (day.strftime(form) for form in rng.sample(forms, 2))
        assert found("date", cell, f"No. 12, signed {quote}, page 3") == (quote, day.isoformat())


def dates(cells, language="en"):
    column = read_column(FieldSpec("Signed", "date"), [[cell] for cell in cells], language)
    return [value.text for (value,) in column]


def test_the_order_of_day_and_month():
    assert dates(["04/05/2022"], "en-GB") == dates(["04/05/2022"], "de") == ["2022-05-04"]
    assert dates(["04/05/2022"], "en-US") == ["2022-04-05"]
    assert dates(["04/05/2022", "13/05/2022"], "en-US") == ["2022-05-04", "2022-05-13"]
    assert dates(["4/5/22", "5/13/22"]) == ["2022-04-05", "2022-05-13"]
    for column in (["04/05/2022"], ["04/05/2022", "13/05/2022", "05/13/2022"]):
        with pytest.raises(InputError, match=r"'Signed' has the date 04/05/2022.*en-GB"):
            dates(column)


def test_empty_unknown_and_several():
    def cells(one, other):
        return read_cells({"a": one, "b": other}, ["A", "B", "C"], "here")

    assert cells("x; y", None) == {"A": ["x", "y"], "B": []}
    assert cells("['x', 'y']", " ? ") == {"A": ["x", "y"]}
    assert cells('X ("P"; "Q")', float("nan")) == {"A": ['X ("P"; "Q")'], "B": []}
    assert cells("none", "") == cells([], None) == {"A": [], "B": []}
    assert cells("", None) is cells("?", "") is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (["Date"], "with their types"),
        ({"Date": "dates"}, "Did you mean 'date'"),
        ({"Date": {"question": "When?"}}, "needs a type"),
        ({"Date": {"type": "date", "sevral": True}}, "Did you mean 'several'"),
        ({"No": "pattern"}, "needs both"),
        ({"No": {"type": "pattern", "pattern": "("}}, "not a regular expression"),
        ({"Date": "date", "date ": "date"}, "differ in more than case"),
    ],
)
def test_bad_fields_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        parse_fields(fields)
