"""Tests that the manual's links, names and figures match the code and the metafiles."""

import ast
import importlib
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from mmengine import registry

import mmwsl
from mmwsl.apis.config import load_config

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("configs/*/README.md")])

parametrize_pages = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: str(page.relative_to(ROOT))
)


def list_anchors(page):
    """Return the anchor of each heading of a Markdown file."""
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def list_python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def registered_types():
    """mmwsl's classes in all of OpenMMLab's registries, by registered name."""
    mmwsl.register()
    roots = [value for value in vars(registry).values() if isinstance(value, registry.Registry)]
    types = {
        name: registered_type
        for root_registry in roots
        for scope_registry in (root_registry, *root_registry.children.values())
        for name, registered_type in scope_registry.module_dict.items()
        if registered_type.__module__.startswith("mmwsl.")
    }
    assert {"WSDDNRoIHead", "ILPDecodeHead", "ProposalLoader", "WeakRunner"} <= types.keys()
    return types


@pytest.fixture(scope="module")
def reference_anchors(tmp_path_factory):
    """The HTML ids in the API reference, from a build of the site in a temporary directory."""
    pytest.importorskip("zensical")
    project = tmp_path_factory.mktemp("project")
    for path in (ROOT / "zensical.toml", *PAGES, *ROOT.glob("mmwsl/**/*.py")):
        destination = project / path.relative_to(ROOT)
        if ".mim" not in destination.parts:
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, destination)
    subprocess.run([sys.executable, "-m", "zensical", "build"], cwd=project, check=True)
    return {
        anchor
        for page in project.glob("site/reference/**/*.html")
        for anchor in re.findall(r'id="(mmwsl[\w.]*)"', page.read_text())
    }


@parametrize_pages
def test_page_links_resolve(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in list_anchors(path)


@parametrize_pages
def test_page_code_references_resolve(page):
    text = page.read_text()
    for path in re.findall(
        r"(?<![\w/.-])(?:mmwsl|benchmarks|configs|tests|tools)/[\w/.-]*\w", text
    ):
        assert (ROOT / path).exists(), path
    for name in re.findall(r"\bmmwsl(?:\.\w+)+", text):
        pkgutil.resolve_name(name)


@parametrize_pages
def test_site_navigation_lists_page(page):
    assert f'"{page.relative_to(ROOT)}"' in (ROOT / "zensical.toml").read_text()


@pytest.mark.parametrize(
    "directory", sorted(ROOT.glob("configs/[!_]*")), ids=lambda path: path.name
)
def test_config_readme_matches_metafile(directory):
    readme = (directory / "README.md").read_text()
    metafile = directory / "metafile.yml"
    models = {
        Path(model["Config"]).name: model
        for model in yaml.safe_load(metafile.read_text())["Models"]
    }
    model_index = yaml.safe_load((ROOT / "model-index.yml").read_text())
    assert str(metafile.relative_to(ROOT)) in model_index["Import"]
    assert models.keys() == {path.name for path in directory.glob("*.py")}
    for name, model in models.items():
        assert f"`{name}`" in readme
        assert model["Metadata"]["Epochs"] == load_config(directory / name).train_cfg.max_epochs
        rows = [line for line in readme.splitlines() if line.startswith(f"| `{name}`")]
        for result in model.get("Results", ()):
            for value in result["Metrics"].values():
                assert any(f"| {value:.1f}" in row for row in rows), (name, value)


def test_readme_results_match_recipe_pages():
    results = (ROOT / "README.md").read_text().split("## Results")[1].split("\n## ")[0]
    rows = re.findall(r"^\| \[.*?\]\(([^)#]*).*?\)(.*)", results, re.MULTILINE)
    assert rows
    for target, cells in rows:
        figures = re.findall(r"\| \d+\.\d ", cells)
        assert figures, target
        assert all(figure in (ROOT / target).read_text() for figure in figures), target


def test_readme_config_matches_tested_example():
    """tests/test_configs.py trains the examples of docs/configs.md."""
    (config,) = list_python_blocks(ROOT / "README.md")
    assert config in list_python_blocks(ROOT / "docs/configs.md")


@pytest.mark.parametrize("script", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda path: path.stem)
def test_benchmark_script_imports(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    assert importlib.import_module(script.stem).__file__ == str(script)


def test_api_overview_matches_registries(registered_types):
    table = (ROOT / "docs/api.md").read_text().split("## Registered types")[1]
    packages = {
        name: package
        for package, cell in re.findall(r"^\| `(mmwsl[\w.]*)` \|(.*)", table, re.MULTILINE)
        for name in re.findall(r"`(\w+)`", cell)
    }
    assert packages.keys() == registered_types.keys()
    for name, registered_type in registered_types.items():
        assert registered_type.__module__.startswith(f"{packages[name]}."), name


def test_api_reference_includes_registered_types(registered_types, reference_anchors):
    expected = {f"{cls.__module__}.{cls.__name__}" for cls in registered_types.values()}
    assert not expected - reference_anchors


def test_api_reference_includes_public_functions_and_classes(reference_anchors):
    expected = set()
    for path in ROOT.glob("mmwsl/**/*.py"):
        if ".mim" in path.parts or path.stem == "__main__":
            continue
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        expected.update(
            f"{module}.{node.name}"
            for node in ast.parse(path.read_text()).body
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
        )
    assert "mmwsl.apis.fit.fit" in expected
    assert not expected - reference_anchors
