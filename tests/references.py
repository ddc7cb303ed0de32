"""Importing the independent implementations that tests compare with."""

import sys

import pytest


def import_gluoncv():
    """Import GluonCV with PyTorch hidden, as it raises an error beside PyTorch 2."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        return pytest.importorskip("gluoncv")
