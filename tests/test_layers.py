"""Imports run one way."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "faceindex"
LAYERS = [
    {"__main__", "cli"},
    {"__init__", "api", "jobs", "coder"},
    {"index", "queries", "looking"},
    {"pipeline"},
    {"storage", "scanner"},
    {"model", "sources", "report"},
    {"imaging", "subspace", "retrieval", "scenes"},
    {"kernels"},
    {"settings", "locations", "machine", "process", "errors"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, [*node.module.split("."), alias.name]) for alias in node.names)


def test_no_layer_imports_one_above_it():
    ours = {(part, names[1]) for part, names in imports() if names[0] == "faceindex" and names[1:]}
    assert {(part, other) for part, other in ours if DEPTH[other] < DEPTH[part]} == set()


def test_only_the_pipeline_and_the_transformer_know_dask():
    assert {part for part, names in imports() if names[0] in ("dask", "distributed", "dask_ml")} == {
        "pipeline",
        "coder",
    }
