"""Plain text for what a page shows by formatting: symbol fonts, raised numbers and struck text."""

import re

TICKED, UNTICKED = "☒", "☐"
# Readers put these control codes in a text, and `resolve_formatting` replaces them.
RAISE, LOWER, REMOVED = "\x0e", "\x0f", "\x10"

# Adobe's Symbol encoding, without the pieces of tall brackets.
_SYMBOL_LOW = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
    "‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼"
)
_SYMBOL_HIGH = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑"
_SYMBOL_FONTS = {
    "symbol": dict(enumerate(_SYMBOL_LOW, 0x20))
    | dict(enumerate(_SYMBOL_HIGH, 0xA0))
    | {0xF1: "⟩", 0xF2: "∫"},
    # Of the picture fonts, the boxes, ticks, bullets, arrows and faces.
    "wingdings": dict(
        zip(
            b" opqr\xa8x\xfd\xfe\xfb\xfc\xa1\xa4lmn\x9f\xa7uv\xd8\xdf\xe0\xe8JL(*",
            " ☐☐☐☐☐☒☒☑✗✓○◉●○■•▪◆❖➢←→➔☺☹☎✉",
            strict=True,
        )
    ),
    "wingdings2": dict(zip(b" *\xa3OPQRST\x97", " ☐☐✗✓☒☑☒☒•", strict=True)),
    "wingdings3": {0x20: " "},
    "webdings": dict(zip(b" acr", " ✓☐✗", strict=True)),
}
_FONT_NAME = re.compile(r"(?:[a-z]{6}\+)?(symbol|wingdings[23]?|webdings)(?:mt|regular)?")

RAISED_NUMBER = re.compile(r"[-−–+]?[0-9]{1,3}(?: ?[-–,] ?[0-9]{1,3})*")
_SUPERSCRIPTS = str.maketrans("0123456789+-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻")
# What takes a power: a unit, a variable, a small number, or a sum in brackets.
_BASE = re.compile(
    r"(?:(?<![^\W\d])(?<!['’])(?:[^\W\d]|[cdkmnµμ]m|ft|in|yd|mi)"
    r"|(?<![^\s(=×x*/+−-])(?:10|\d)|[+*/−=] ?\w+\))$"
)
_PRICE = re.compile(r"[$€£]\d+$")
_RAISED = re.compile(f"{RAISE}([^{RAISE}{LOWER}]*){LOWER}")
_GAP = re.compile(f"( ?){REMOVED}[{REMOVED} ]*")


def symbol_table(font: str | None) -> dict[int, str] | None:
    """Return the characters of a symbol font by their one-byte codes. None for a text font."""
    match = _FONT_NAME.fullmatch(re.sub("[ ,-]", "", (font or "").lower()))
    return _SYMBOL_FONTS[match[1]] if match else None


def raised_text(before: str, raised: str, after: str) -> str:
    """Return the plain text for a superscript, given the text on each side of it.

    A footnote's number is left out, and a power is written in superscript digits. As ordinary
    digits, either would change the number or the word before it.
    """
    if not RAISED_NUMBER.fullmatch(raised):
        return raised
    line = before.rpartition("\n")[2]
    if after[:1] in ("/", "⁄"):  # The top of a fraction.
        return " " * line[-1:].isdigit() + raised
    if not line.strip():  # The number at the start of the footnote itself.
        return raised + " " * (not after[:1].isspace())
    is_cents = len(raised) == 2 and _PRICE.search(line)
    is_prefix = line[-1].isspace() and line.rstrip()[-1].isalnum() and after[:1].isalpha()  # ¹⁴C
    is_power = not raised[0].isdigit() or (raised.isdigit() and _BASE.search(line))
    if is_power or is_cents or is_prefix:
        return raised.translate(_SUPERSCRIPTS)
    return " " * (after[:1].isalnum() and not line[-1].isspace())


def resolve_formatting(text: str) -> str:
    """Replace each superscript between RAISE and LOWER, and close the gap at each REMOVED."""

    def superscript(match: re.Match[str]) -> str:
        raised = match[1].strip(" ")
        start, end = match.span()
        before = match.string[max(start - 20, 0) : start].replace(LOWER, "")
        after = match[1][len(match[1].rstrip(" ")) :] + match.string[end : end + 1]
        return match[1].replace(raised, raised_text(before, raised, after) or REMOVED, 1)

    def gap(match: re.Match[str]) -> str:
        is_closed = match.string[match.end() : match.end() + 1] in ".,;:!?)"
        return " " * (" " in match[0] and not is_closed)

    text = _RAISED.sub(superscript, text.replace(LOWER + RAISE, ""))
    return _GAP.sub(gap, text.replace(RAISE, "").replace(LOWER, ""))
