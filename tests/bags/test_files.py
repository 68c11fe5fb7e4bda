import hashlib
import http.server
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from hier_select import InputError
from hier_select.bags import load_bags
from hier_select.bags import reading as downloads
from hier_select.bags.reading import read_bags
from hier_select.bags.recipe import BagDataSettings

BAGS = [[[1.5, 2, 3], [4, 5, 6]], [[7, 8, -9.25]]]
CLEAN = "bag,label,a,b,c\n007,1,1.5,2,3\n007,1,4,5,6\nNA,0,7,8,-9.25\n"
BARE = "1,1,1.5,2,3\n1,1,4,5,6\n0,2,7,8,-9.25\n"
ARFF = "@relation r\n% a note\n@attribute bag relational\n@end bag\n@DATA\n"


def read(path, **keys):
    return read_bags(BagDataSettings(path=str(path), **keys), labelled=True)


def assert_clean(bags):
    assert ([matrix.tolist() for matrix in bags.instances], bags.labels) == (BAGS, [1, 0])


def european(text):
    return text.replace(",", ";").replace(".", ",")


VARIANTS = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "european.csv": european(CLEAN),
    "title.csv": "My bags\n\n" + CLEAN.replace("bag,label", "Bag,LABEL") + ",,,,\n",
    "apart.csv": "c,a,label,b,bag\n3,1.5,1,2,007\n-9.25,7,0,8,NA\n6,4,,5,007\n",
    "marks.csv": "bag,label,Instance Label,id,a,b,c\n"
    "007,1,0,1,1.5,2,3\n007,1,1,2,4,5,6\nNA,0,0,3,7,8,-9.25\n",
    "minus.csv": CLEAN.replace("-", "−"),
    "bare.csv": BARE,
    "bare_european.csv": "\ufeffMy bags\n\n" + european(BARE),
    "uci.data": "m,m_1,1.5,2,3,1.\nm,m_2,4,5,6,1.\nn,n_1,7,8,-9.25,0.\n",
    "single.arff": ARFF + "m,'1.5,2,3\\n4,5,6',1,{2}\nn,'7,8,-9.25',0,{1}\n",
    "double.arff": ARFF + 'm,"1.5,2,3,\\n4,5,6",1\n\nn,"7,8,-9.25",0,\n',
}


@pytest.mark.parametrize("name", VARIANTS)
def test_text_variants(tmp_path, name):
    (tmp_path / name).write_bytes(VARIANTS[name].encode())
    bags = read(tmp_path / name, feature_columns=list("abc") if name == "apart.csv" else None)
    assert_clean(bags)
    assert bags.feature_names is None or bags.ids == ["007", "NA"]
    assert (bags.keys[0].tolist() if bags.keys else None) == (
        [False, True] if name == "marks.csv" else None
    )


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "jsonl"])
def test_typed_tables(tmp_path, suffix):
    frame = pd.DataFrame(np.concatenate(BAGS), columns=list("abc")).assign(
        molecule=[5, 5, 6], musk=[1, 1, 0]
    )
    path = tmp_path / f"a.{suffix}"
    {
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
        "jsonl": partial(frame.to_json, orient="records", lines=True),
    }[suffix](path)
    assert_clean(read(path, bag_column="molecule", label_column="musk"))


def test_a_header_that_names_its_features_by_number(tmp_path):
    (tmp_path / "a.csv").write_text("target,slide,0,1,2\n" + BARE)
    assert_clean(read(tmp_path / "a.csv", bag_column="slide", label_column="target"))


def cells(*columns):
    held = np.empty((2, len(columns)), dtype=object)
    for j, column in enumerate(columns):
        held[0, j], held[1, j] = map(np.array, column)
    return {"data": held}


MATLAB = {
    "prtools": {
        "x": {
            "data": np.concatenate(BAGS),
            "nlab": [2, 2, 1],
            "ident": {"milbag": ["m  ", "m  ", "nnn"]},
        }
    },
    "andrews": {
        "features": sparse.csc_matrix(np.concatenate(BAGS)),
        "labels": sparse.csc_matrix([1.0, 1, -1]),
        "bag_ids": [1, 1, 2],
    },
    "cell": cells([np.c_[BAGS[0], [0, 1]], np.c_[BAGS[1], [0]]], [1, 0]),
    "three cells": cells(BAGS, [1, 0], [[0, 1], [0]]),
}


@pytest.mark.parametrize("layout", MATLAB)
def test_matlab_layouts(tmp_path, layout):
    io.savemat(tmp_path / "a.mat", MATLAB[layout])
    bags = read(tmp_path / "a.mat")
    assert_clean(bags)
    assert bool(bags.keys) == ("cell" in layout)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", CLEAN.replace("4,5,6", "4,5"), "Bag 007.*4 cells"),
        ("a.csv", BARE.replace("4,5,6", "4,5"), "Bag 1.*2 features"),
        ("a.csv", CLEAN.replace("8", "NaN"), "Bag NA: feature 1"),
        ("a.csv", CLEAN.replace("8", "1e99"), "Bag NA: feature 1"),
        ("a.csv", CLEAN.replace("8", ""), "Bag NA .* where a plain number"),
        ("a.csv", CLEAN.replace("007,1,4", "007,0,4"), "Bag 007.*conflicting labels"),
        ("a.csv", CLEAN.replace("8", '"8,000"'), "Bag NA.*thousands"),
        ("a.csv", CLEAN.replace("bag", "molecule"), "no column 'bag'.*molecule"),
        ("a.csv", "molecule,label,1,2,3\n" + BARE, "no column 'bag'.*molecule"),
        (
            "a.csv",
            "bag,label,x,y\n" + "".join(f"{i},{i % 2},{i},{i % 2}\n" for i in range(20)),
            "'y' gives away",
        ),
        ("a.csv", CLEAN + "Total,2,12.5,15,-0.25\n", "row of totals"),
        ("a.csv", "target,slide,0,1,2\n" + BARE, "no column 'bag'.*target, slide"),
        ("a.csv", "kind,name,400,410,420\nyes,m,1,2,3\n", "no column 'bag'.*kind, name"),
        ("a.csv", "", "empty"),
        ("a.mat", "not MATLAB", "Cannot read"),
        ("a.arff", ARFF + "1,2,3\n", "line 6"),
    ],
)
def test_refusals(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / name)


def test_arrays_become_a_dataset_that_reads_back(tmp_path):
    dataset = load_bags(BAGS, [1, 0])
    assert dataset[0] == {"bag": 0, "instances": BAGS[0], "label": 1}
    dataset.to_parquet(tmp_path / "a.parquet")
    assert_clean(read(tmp_path / "a.parquet"))


@pytest.mark.parametrize("bad", [[[1, 2, 3], [4]], [[1, 2]], [], np.zeros((1_000_001, 3), "f")])
def test_a_bad_array_is_named(bad):
    with pytest.raises(InputError, match="Bag 2"):
        load_bags([*BAGS, bad])


def test_a_named_set_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    io.savemat(tmp_path / "served.mat", MATLAB["cell"])
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    entry = {"url": f"http://127.0.0.1:{server.server_port}/served.mat", "sha256": "0"}
    monkeypatch.setitem(downloads.CATALOG, "musk1", entry)
    monkeypatch.setattr(downloads, "cached_assets_path", lambda *names: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    try:
        with pytest.raises(InputError, match="checksum"):
            read("musk1")
        assert not list(tmp_path.glob("cache/*"))
        entry["sha256"] = hashlib.sha256((tmp_path / "served.mat").read_bytes()).hexdigest()
        assert_clean(read("MUSK1"))
    finally:
        server.shutdown()
        server.server_close()
    assert_clean(read("musk1"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("musk1", (92, 47, 476, 166)),
        ("musk2", (102, 39, 6598, 166)),
        ("fox", (200, 100, 1320, 230)),
        ("tiger", (200, 100, 1220, 230)),
        ("elephant", (200, 100, 1391, 230)),
    ],
)
def test_the_classical_sets(real_data, name, counts):
    bags = read(real_data / f"bags/classic/{name}.mat")
    assert (len(bags), sum(bags.labels), sum(map(len, bags.instances)), bags.width) == counts
    others = list((real_data / "formats").glob(f"{name}_*"))
    assert len(others) == {"musk1": 4, "fox": 2}.get(name, 0)
    for path in others:
        other = read(path)
        ordered = [
            sorted(
                (len(m), float(m.sum(dtype="d")), label, m.tolist())
                for m, label in zip(b.instances, b.labels, strict=True)
            )
            for b in (bags, other)
        ]
        for ours, theirs in zip(*ordered, strict=True):
            assert ours[2] == theirs[2]
            np.testing.assert_allclose(ours[3], theirs[3], atol=1e-5)
        assert other.keys is None


@pytest.mark.slow
def test_the_newsgroup_sets_and_every_checksum(real_data):
    paths = list((real_data / "bags").rglob("*.mat"))
    assert {p.stem: hashlib.sha256(p.read_bytes()).hexdigest() for p in paths} == {
        name: entry["sha256"] for name, entry in downloads.CATALOG.items()
    }
    sets = [read(path) for path in paths if path.parent.name == "newsgroups"]
    sizes = [sum(map(len, bags.instances)) for bags in sets]
    assert (len(sets), min(sizes), max(sizes)) == (20, 1982, 5443)
    for bags in sets:
        assert (len(bags), bags.width) == (100, 200)
        assert 47 <= sum(bags.labels) <= 50
