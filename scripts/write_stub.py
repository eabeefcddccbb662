"""Prints faceindex/__init__.pyi, from which editors and type checkers learn each command's options."""

import inspect
import re
import textwrap

import faceindex

HEAD = """\
# Written by `make stub`, from faceindex/settings.py. Do not edit.
# mypy: disable-error-code="override"
import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy
import pyarrow

import faceindex.index
"""


def spelt(annotation):
    text = inspect.formatannotation(annotation)
    text = re.sub(r"^Optional\[(.*)\]$", r"\1 | None", text)
    text = re.sub(r"^Union\[int, (Literal.*), NoneType\]$", r"int | \1 | None", text)
    return re.sub(r"collections\.abc\.|typing\.|lib\.|faceindex\.index\.", "", text)


def declaration(function):
    signature, lines = inspect.signature(function), []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in lines:
            lines.append("*")
        kind = "" if name == "self" else f": {spelt(parameter.annotation)}"
        lines.append(
            name + kind + ("" if parameter.default is parameter.empty else f" = {parameter.default!r}")
        )
    body = "".join(f"{line},\n" for line in lines), f'"""{inspect.getdoc(function)}\n"""\n'
    parameters, doc = (textwrap.indent(part, "    ") for part in body)
    return f"def {function.__name__}(\n{parameters}) -> {spelt(signature.return_annotation)}:\n{doc}"


def stub():
    exports = {name: getattr(faceindex, name) for name in faceindex.__all__ if name != "Index"}
    classes = [f"from {c.__module__} import {n} as {n}\n" for n, c in exports.items() if inspect.isclass(c)]
    methods = [declaration(m) for m in vars(faceindex.Index).values() if hasattr(m, "__signature__")]
    index = "class Index(faceindex.index.Index):\n" + textwrap.indent("\n".join(methods), "    ")
    functions = [declaration(export) for export in exports.values() if inspect.isfunction(export)]
    return "\n".join([HEAD + "".join(classes), "__version__: str\n", index, *functions])


if __name__ == "__main__":
    print(stub(), end="")
