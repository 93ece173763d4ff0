"""Tests of the package's layer order, which `[tool.importlinter]` in pyproject.toml defines."""

import json
import subprocess
import sys

import pytest

import mmwsl

OPENMMLAB_PACKAGES = {"mmcv", "mmdet", "mmengine", "mmseg"}
STANDALONE_PACKAGES = ("ops", "utils", "images", "structures", "readers", "proposals", "results")


def run_python(source, directory):
    """Run `source` in a new interpreter, check that it succeeds, and return its output."""
    process = subprocess.run(
        [sys.executable, "-c", source], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def list_loaded_modules(source, directory):
    """Return the names in `sys.modules` after a new interpreter has run `source`."""
    output = run_python(
        f"{source}\nimport json, sys; print(json.dumps(list(sys.modules)))", directory
    )
    return set(json.loads(output.splitlines()[-1]))


@pytest.mark.parametrize("contract_id", ["layers", "no-openmmlab", "models-without-datasets"])
def test_import_contract_holds(contract_id, root):
    pytest.importorskip("importlinter")
    run_python(
        "from importlinter.cli import lint_imports\n"
        f"raise SystemExit(lint_imports(limit_to_contracts=({contract_id!r},), no_cache=True))",
        root,
    )


def test_package_import_defers_layers(root):
    """`mmwsl` and `mmwsl.registration` are outside the layers, and import them lazily by name."""
    modules = list_loaded_modules("import mmwsl", root)
    subpackages = {name.split(".")[1] for name in modules if name.startswith("mmwsl.")}
    assert subpackages == {"registration", "utils", "version"}
    assert not modules & {"torch", *OPENMMLAB_PACKAGES}


@pytest.mark.parametrize("name", mmwsl.__all__)
def test_package_export_resolves(name):
    """Static analysis cannot check the module names behind the lazy exports."""
    assert getattr(mmwsl, name)


def test_standalone_packages_import_without_openmmlab(root):
    """This also covers dynamic and transitive imports, which import-linter does not follow."""
    paths = [path for name in STANDALONE_PACKAGES for path in root.glob(f"mmwsl/{name}/**/*.py")]
    names = [
        ".".join(path.relative_to(root).with_suffix("").parts)
        for path in paths
        if path.stem not in ("__init__", "window_max_cuda")  # window_max_cuda needs Triton
    ]
    modules = list_loaded_modules(f"import {', '.join(names)}", root)
    assert not modules & OPENMMLAB_PACKAGES
