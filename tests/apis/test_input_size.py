import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import mmwsl
from mmwsl import InputError
from mmwsl.apis import input_size, run_setup
from mmwsl.apis.foreground_prior import write_foreground_prior
from mmwsl.apis.recipes import load_recipe
from mmwsl.apis.trained_model import TrainedModel
from mmwsl.datasets.synthetic import generate_dataset
from mmwsl.models import SelfTrainedHead
from mmwsl.utils.constants import RECIPES

pytestmark = pytest.mark.usefixtures("short_schedule")


@pytest.fixture(scope="module")
def large_images(tmp_path_factory):
    directory = tmp_path_factory.mktemp("large")
    generate_dataset(directory, dict(train=5), side=192)
    return directory


def read_size(run):
    return input_size.get_input_size(json.loads((run / "run.json").read_text())["pipeline"])


@pytest.mark.parametrize(
    ("side", "expected"),
    [(32, [224]), (200, [308]), (500, [504]), (980, [504, 1008]), (6000, [504, 1008, 2016])],
)
def test_list_candidate_sizes_follows_median_image(side, expected):
    assert input_size.list_candidate_sizes(load_recipe("fast"), [10, side, 9000]) == expected


@pytest.mark.parametrize(("object_side", "expected"), [(4, 192), (12, 96)])
def test_fit_small_objects_double_size(
    large_images, recipe, tmp_path, monkeypatch, object_side, expected
):
    """The tiny backbone is random, so the pilot's pseudo-masks are replaced by known ones."""
    compute_pseudo_mask = SelfTrainedHead.compute_pseudo_mask

    def draw_square(head, inputs, sample):
        labels, mask = compute_pseudo_mask(head, inputs, sample)
        mask = torch.zeros_like(mask)
        mask[-1, :object_side, :object_side] = 1
        return labels, mask

    monkeypatch.setattr(SelfTrainedHead, "compute_pseudo_mask", draw_square)
    monkeypatch.setattr(input_size, "_MAX_PILOT_EPOCHS", 1)
    mmwsl.fit(large_images, tmp_path, recipe=recipe)
    assert read_size(tmp_path) == expected

    monkeypatch.setattr(run_setup, "has_small_objects", None)  # A trained run keeps its size.
    mmwsl.fit(large_images, tmp_path, recipe=recipe)
    with pytest.raises(InputError, match="different run"):
        mmwsl.fit(large_images, tmp_path, recipe=recipe, size=128)


def test_fit_larger_size_predicts_mosaic_in_tiles(large_images, recipe, tmp_path, monkeypatch):
    model = mmwsl.fit(large_images, tmp_path, recipe=recipe, size=128)
    assert read_size(tmp_path) == 128
    sizes, run_model = [], TrainedModel._run_model
    monkeypatch.setattr(
        TrainedModel, "_run_model", lambda *args: sizes.append(args[2]) or run_model(*args)
    )
    model.predict(np.zeros((200, 240, 3), np.uint8))
    prediction = model.predict(np.zeros((192, 336, 3), np.uint8))
    assert sizes == [(240, 200), (192, 192), (192, 192)]
    assert prediction.size == (336, 192) and prediction.mask.shape == (192, 336)


def test_fit_size_above_working_side_trains_on_original_files(
    image_directory, recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(run_setup, "MAX_WORKING_SIDE", 100)
    mmwsl.fit(image_directory, tmp_path, recipe=recipe, size=112)
    snapshots = [json.loads((tmp_path / n).read_text()) for n in ("train.json", "held_out.json")]
    entries = [entry for snapshot in snapshots for entry in snapshot["images"]]
    assert max(entry["width"] for entry in entries) == 1500
    assert all(entry["file_name"] == entry["original"] for entry in entries)


@pytest.mark.parametrize(
    ("name", "size", "message"), [("fast", 10, "from 56 to 4032"), ("mil", 500, "ResizeToGrid")]
)
def test_fit_invalid_size_raises_before_reading_data(tmp_path, name, size, message):
    with pytest.raises(InputError, match=message):
        mmwsl.fit(tmp_path / "missing", tmp_path / "run", recipe=name, size=size)


def test_fit_run_from_before_foreground_prior_keeps_its_recipe(
    image_directory, tiny_config, tmp_path, monkeypatch
):
    no_prior_recipe = tiny_config("no_prior")
    monkeypatch.setitem(RECIPES, "fast", str(no_prior_recipe))
    mmwsl.fit(image_directory, tmp_path)
    files = [tmp_path / name for name in ("run.json", "model.safetensors")]
    expected = [file.read_bytes() for file in files]

    monkeypatch.setitem(RECIPES, "fast", str(tiny_config("fast")))
    monkeypatch.setattr("mmwsl.apis.fit.NO_PRIOR_RECIPE", no_prior_recipe)
    model = mmwsl.fit(image_directory, tmp_path).model
    assert [file.read_bytes() for file in files] == expected

    write_foreground_prior(tmp_path, tmp_path / "prior.safetensors")
    prior = load_file(tmp_path / "prior.safetensors")
    features = model.backbone(torch.randn(1, 3, 32, 32))
    logits = model.masks.masker.foreground(model.neck(features)[0].permute(0, 2, 3, 1))
    linear = features[0].permute(0, 2, 3, 1) @ prior["weight"] + prior["bias"]
    torch.testing.assert_close(linear, logits[..., 0], atol=1e-4, rtol=1e-3)
