"""`gpucf.__all__`, whose names load on first use."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import gpucf
from gpucf import errors


def test_each_name_is_what_type_checkers_are_told():
    told = {
        alias.name: node.module
        for node in ast.walk(ast.parse(Path(gpucf.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gpucf.")
        for alias in node.names
    }
    assert sorted(told) == sorted(gpucf.__all__) == dir(gpucf)
    for name, module in told.items():
        assert getattr(gpucf, name) is getattr(sys.modules[module], name)


def test_every_error_is_public_and_a_gpucf_error():
    for name, error in inspect.getmembers(errors, inspect.isclass):
        if error.__module__ == errors.__name__:
            assert name in gpucf.__all__
            assert issubclass(error, gpucf.GpucfError)


def test_other_names_are_absent():
    with pytest.raises(AttributeError, match="merge"):
        _ = gpucf.merge


def test_only_the_names_that_compute_load_torch():
    light = sorted(set(gpucf.__all__) - {"Recommender", "evaluate", "tune"})
    code = f"import sys; from gpucf import {', '.join(light)}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
