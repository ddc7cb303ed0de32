"""Runs the doctest examples in the package's docstrings."""

import doctest
from importlib import import_module

import pytest
from helpers import ROOT

MODULE_NAMES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "gluon_models").rglob("*.py"))
    if " >>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_docstring_examples_print_the_documented_output(module_name):
    results = doctest.testmod(import_module(module_name))
    assert results.attempted > 0
    assert results.failed == 0
