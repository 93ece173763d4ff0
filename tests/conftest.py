"""Fixtures for all tests: a synthetic VOC dataset, tiny configs and an isolated cache."""

import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from mmengine.registry import init_default_scope
from safetensors.torch import save_file

from mmwsl.datasets.synthetic import CLASSES, generate_dataset

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Points `MMWSL_CACHE` at a temporary directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMWSL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def mmdet_scope():
    """Resets mmengine's default scope, which is global state, before each test."""
    init_default_scope("mmdet")


@pytest.fixture(scope="session")
def root():
    """The root directory of the repository."""
    return ROOT


@pytest.fixture(scope="session")
def voc(tmp_path_factory):
    """A synthetic VOC directory with 10 training and 4 test images. Copy it before modifying it."""
    directory = tmp_path_factory.mktemp("voc")
    generate_dataset(directory, dict(train=10, test=4), side=96)
    return directory


@pytest.fixture(scope="session")
def tool():
    """A function that runs a script of tools/ in a new process."""

    def run_tool(name, *args):
        command = [sys.executable, ROOT / "tools" / name, *args]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=ROOT)

    return run_tool


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    """A function that saves seeded random weights for a timm test model, and returns the path."""

    def save_weights(name, seed=0):
        torch.manual_seed(seed)
        model = timm.create_model(name)
        path = tmp_path_factory.mktemp("weights") / f"{name}.safetensors"
        save_file(model.state_dict(), path)
        return str(path)

    return save_weights


@pytest.fixture(scope="session")
def tiny_config(voc, tiny_weights, tmp_path_factory):
    """A function that renders a template of tests/tiny, and returns the config's path.

    Each template is a shipped config with a tiny random backbone, on the `voc` dataset.
    """
    weights = dict(resnet=tiny_weights("test_resnet"), vit=tiny_weights("test_vit"))

    def write_config(name, extra="", configs=ROOT / "configs"):
        template = (ROOT / f"tests/tiny/{name}.template").read_text()
        path = tmp_path_factory.mktemp("config") / "tiny.py"
        path.write_text(
            template.format(configs=configs, data=str(voc), classes=CLASSES, **weights) + extra
        )
        return path

    return write_config
