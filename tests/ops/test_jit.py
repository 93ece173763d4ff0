"""Tests of kernel compilation with and without a writable cache directory."""

import runpy

import numba
import pytest

SOURCE = """
from mmwsl.ops.jit import compile_kernel

@compile_kernel()
def add_one(value):
    return value + 1
"""


@pytest.mark.parametrize("is_writable", [True, False])
def test_compile_kernel_caches_only_if_directory_is_writable(is_writable, tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text(SOURCE)
    if not is_writable:
        # Permissions do not restrict root, but no directory can be created in place of a file.
        (tmp_path / "__pycache__").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "__pycache__"))
    assert runpy.run_path(str(tmp_path / "kernel.py"))["add_one"](1) == 2
    assert any(tmp_path.rglob("*.nbi")) == is_writable


def test_package_kernels_all_use_compile_kernel(root):
    paths = [path for path in root.glob("mmwsl/**/*.py") if b"njit" in path.read_bytes()]
    assert paths == [root / "mmwsl/ops/jit.py"]
