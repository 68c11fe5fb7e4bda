"""Imports point down and never in a circle, and only tasks know the tasks' names."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from .models import ROOT

# Lowest first. Names on one level do not import each other.
LEVELS = [
    {"runtime", "registration"},
    {"utils"},
    {"nn", "data", "migrations"},
    {"recipe", "output"},
    {"storage"},
    {"linear", "bags"},
    {"neural"},
    {"frozen_encoder"},
    {"model"},
    {"evaluation", "auto", "serve"},
    {"api", "training", "llm"},
    {"review", "export", "estimator"},
    {"cli"},
    {"__init__", "__main__"},
]
# It turns an old pickle into a `Model`, and no module below that one imports it.
ABOVE_THE_MODEL = {"hier_select.migrations.models"}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in ROOT.glob("hier_select/**/*.py")
}


def imports_of(module, for_types=True):
    """Our own modules that it imports anywhere, inside functions too."""
    tree = ast.parse(FILES[module].read_text("utf-8"))
    if not for_types:
        tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("hier_select") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                places = [f"{base}.{alias.name}", f"{base}.{alias.name}.__init__", base]
                yield from [name for name in [*places, f"{base}.__init__"] if name in FILES][:1]


@pytest.mark.slow
def test_no_import_circle():
    graph = {module: set(imports_of(module, for_types=False)) for module in FILES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


@pytest.mark.slow
def test_no_upward_import():
    level = {name: number for number, names in enumerate(LEVELS) for name in names}
    modules = FILES.keys() - ABOVE_THE_MODEL
    pairs = {(m.split(".")[1], other.split(".")[1]) for m in modules for other in imports_of(m)}
    assert len(pairs) > 20
    assert [(a, b) for a, b in pairs if a != b and level[a] <= level[b]] == []


@pytest.mark.slow
def test_only_tasks_compare_task_names():
    names = {"classification", "rating", "multi_label", "regression"}
    comparing = {
        module
        for module, path in FILES.items()
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Compare) and ".tasks." not in module
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and part.value in names
    }
    assert comparing == set()


@pytest.mark.slow
def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text("utf-8")) for path in FILES.values()]
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
