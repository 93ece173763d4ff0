"""Files in every released format still load. The files in `saved/` are never regenerated.

The example of a proposal store is in `proposals/saved`.
"""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import mmwsl
from mmwsl.apis.config import load_config
from mmwsl.apis.train import train_model
from mmwsl.cli import main
from mmwsl.models import FrozenTimmTrunk
from mmwsl.proposals.source import ProposalSource


def write_backbone(file):
    """Write weights that are equal on all machines: NumPy keeps `RandomState`'s stream fixed."""
    rng, state = np.random.RandomState(0), timm.create_model("test_vit").state_dict()
    shapes = sorted((name, tensor.shape) for name, tensor in state.items())
    save_file(
        {name: torch.from_numpy(rng.randint(-8, 9, s) / 64).float() for name, s in shapes}, file
    )


@pytest.fixture
def saved_directory(root, tmp_path, monkeypatch):
    """A copy of the saved files, as the working directory: the run stores relative paths."""
    directory = shutil.copytree(root / "tests/saved/version1", tmp_path / "saved")
    write_backbone(directory / "backbone.safetensors")
    monkeypatch.chdir(directory)
    monkeypatch.setenv("MMWSL_CACHE", str(tmp_path / "cache"))
    return directory


def test_version1_run_reproduces_prediction(saved_directory):
    expected = json.loads((saved_directory / "prediction.json").read_text())
    prediction = mmwsl.load("run").predict("photos/0.png")
    assert prediction.classes == ("dots", "rings")
    np.testing.assert_allclose(prediction.tags, expected["tags"], atol=1e-3)
    assert (prediction.mask == np.array(expected["mask"])).mean() > 0.98
    np.testing.assert_allclose(prediction.scores[0], expected["score"], atol=0.02)


def test_version1_run_exports_all_images(saved_directory):
    main(["export", "run", "--format", "coco", "--out", "labels"])
    assert len(json.loads((saved_directory / "labels/annotations.json").read_text())["images"]) == 3


def test_version1_checkpoint_resumes_last_stage(saved_directory):
    cfg = load_config("run/config.py", dict(resume=True, load_from="run/training/epoch_3.pth"))
    runner = train_model(cfg)
    initial_state = torch.load("run/training/epoch_3.pth", weights_only=True)["state_dict"]
    name, final_state = "masks.student.output.weight", runner.model.state_dict()
    assert (runner.epoch, runner.iter) == (4, 12)
    assert torch.equal(final_state[name], initial_state[name])
    assert not torch.equal(
        final_state["roi_head.neck.linear.weight"], initial_state["roi_head.neck.linear.weight"]
    )


def test_version1_cache_entries_hit(saved_directory, monkeypatch):
    monkeypatch.setenv("MMWSL_CACHE", str(saved_directory / "cache"))
    backbone = FrozenTimmTrunk("test_vit", [1], "backbone.safetensors", cache_gb=1)
    image = torch.ones(1, 3, 16, 32)
    expected = backbone._compute_features(image)[0].permute(0, 3, 1, 2).float()
    monkeypatch.setattr(backbone, "_compute_features", None)
    torch.testing.assert_close(backbone(image)[0], expected, atol=1e-3, rtol=1e-2)
    monkeypatch.setattr("mmwsl.proposals.source.propose", None)
    proposals = ProposalSource("edge-boxes").fetch_proposals(np.zeros((8, 9, 3), np.uint8), None)
    assert proposals.boxes.tolist() == [[0, 0, 9, 8]]
