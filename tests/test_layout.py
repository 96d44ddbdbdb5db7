"""The source keeps to the architecture in docs/contributing.md."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "dare"


@pytest.fixture(scope="module")
def modules():
    return {path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}


def documented_layers():
    listing = re.search(r"^src/dare/\n(.*?)^```", (ROOT / "docs" / "contributing.md").read_text("utf-8"), re.S | re.M)
    return [
        name for line in listing[1].splitlines() for name in re.findall(r"(\w+)(?:/|\.py)", line[2:].split("  ")[0])
    ]


def imported_layers(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (name.split(".")[1] for each in node.names if (name := prefix + each.name).startswith("dare."))


def test_imports_point_down_the_documented_list(modules):
    layers = documented_layers()
    own = {path: Path(path.parts[0]).stem for path in modules if not path.parts[0].startswith("__")}
    assert sorted(layers) == sorted(set(own.values()))
    upward = [
        f"{path} imports {other}"
        for path, layer in own.items()
        for other in imported_layers(modules[path])
        if other not in layers[layers.index(layer) :]
    ]
    assert upward == []


def test_each_class_name_is_used_once(modules):
    names = Counter(node.name for tree in modules.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
