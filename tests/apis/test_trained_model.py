"""Loading a run, and predicting one image."""

import json
import shutil

import numpy as np
import pytest
from mmengine.config import ConfigDict
from mmengine.registry import MODELS
from safetensors.torch import load_file

import mmwsl
from mmwsl import InputError
from mmwsl.apis.trained_model import SHIPPED_DIRECTORY
from mmwsl.images import read_image
from mmwsl.readers.voc import VOC_CLASSES
from mmwsl.runs.directory import RunDirectory


def test_predict_large_image_returns_original_coordinates(trained_model, image_directory):
    prediction = mmwsl.load(trained_model.directory).predict(image_directory / "0.png")
    assert prediction.classes == ("007", "<b>stripes</b>", "=1+1", "café 'x'")
    assert (prediction.size, prediction.mask.shape, prediction.tags.shape) == (
        (1500, 300),
        (300, 1500),
        (4,),
    )
    assert 1280 < prediction.boxes[:, 2].max() <= 1500
    assert np.array_equal(
        prediction.boxes, trained_model.predict(read_image(image_directory / "0.png")).boxes
    )
    assert trained_model.predict(np.zeros((1, 1), np.uint8)).mask.shape == (1, 1)


@pytest.mark.parametrize(
    "change",
    [dict(type="os.system"), dict(_scope_="this"), dict(model_args=dict(checkpoint_path="x"))],
)
def test_load_disallowed_manifest_entry_raises(trained_model, tmp_path, change):
    directory = shutil.copytree(trained_model.directory, tmp_path / "run")
    (directory / "config.py").write_text("raise SystemExit")
    assert mmwsl.load(directory).classes == trained_model.classes
    manifest = json.loads((directory / "run.json").read_text())
    manifest["model"]["backbone"].update(change)
    (directory / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"a run('s| cannot hold)"):
        mmwsl.load(directory)


def test_load_type_in_list_of_pairs_raises(trained_model, tmp_path):
    directory = shutil.copytree(trained_model.directory, tmp_path / "run")
    manifest = json.loads((directory / "run.json").read_text())
    manifest["model"]["roi_head"]["refinement"] = [["type", "torch.hub.load"]]
    (directory / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="could name untrusted code"):
        mmwsl.load(directory)


def test_shipped_weights_match_model_except_backbone():
    """The real backbone needs a download, so a random one replaces it, without a fingerprint."""
    manifest = ConfigDict(RunDirectory(SHIPPED_DIRECTORY / "voc").read_manifest())
    assert tuple(manifest.classes) == VOC_CLASSES
    manifest.model.backbone = dict(type="TimmTrunk", model_name="test_vit", weights=None)
    weights = load_file(SHIPPED_DIRECTORY / "voc/model.safetensors")
    del weights["backbone.fingerprint"]
    incompatible_keys = MODELS.build(manifest.model).load_state_dict(weights, strict=False)
    assert not incompatible_keys.unexpected_keys
    assert all(key.startswith("backbone.") for key in incompatible_keys.missing_keys)
