"""`fit`: resuming, protecting existing files, and invalid input."""

import json
import multiprocessing
import re
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import mmwsl
from mmwsl import InputError
from mmwsl.apis import recipes
from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model
from mmwsl.cli import main
from mmwsl.datasets.synthetic import generate_dataset
from mmwsl.engine.hooks.progress_hook import ProgressHook
from mmwsl.readers import read_coco
from mmwsl.utils.constants import RECIPES
from mmwsl.utils.disk_cache import get_cache_root

pytestmark = pytest.mark.usefixtures("short_schedule")


def assert_same_weights(first_run, second_run):
    first, second = (load_file(run / "model.safetensors") for run in (first_run, second_run))
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_fit_resume_matches_uninterrupted_weights(
    trained_model, image_directory, recipe, tmp_path, monkeypatch
):
    def interrupt_training(self, runner, batch_idx, **kwargs):
        if (runner.epoch, batch_idx) == (2, 5):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ProgressHook, "before_train_iter", interrupt_training)
        mmwsl.fit(image_directory, tmp_path / "run", recipe=recipe)
    with pytest.raises(InputError, match="has not finished"):
        mmwsl.load(tmp_path / "run")
    mmwsl.fit(image_directory, tmp_path / "run", recipe=recipe)
    assert_same_weights(tmp_path / "run", trained_model.directory)


def test_fit_written_config_trains_same_weights(trained_model, tmp_path):
    runner = train_model(
        load_config(trained_model.directory / "config.py", dict(work_dir=str(tmp_path)))
    )
    expected = load_file(trained_model.directory / "model.safetensors")
    torch.testing.assert_close(dict(runner.model.state_dict()), expected, atol=0, rtol=0)


def test_fit_two_backbones_reloads_without_caching_features(image_directory, tiny_config, tmp_path):
    trained_model = mmwsl.fit(image_directory, tmp_path / "run", recipe=tiny_config("accurate"))
    weights = load_file(trained_model.directory / "model.safetensors")
    assert not [name for name in weights if "trunk" in name]
    image = np.random.default_rng(0).integers(256, size=(50, 70, 3), dtype=np.uint8)
    cached_paths = set(get_cache_root().glob("features*/*/*"))
    prediction = mmwsl.load(trained_model.directory).predict(image)
    assert prediction.mask.shape == (50, 70)
    assert np.array_equal(prediction.boxes, trained_model.predict(image).boxes)
    assert set(get_cache_root().glob("features*/*/*")) == cached_paths


def test_fit_different_run_or_nonempty_directory_raises(
    trained_model, image_directory, recipe, tmp_path
):
    changed_directory = shutil.copytree(image_directory, tmp_path / "images")
    shutil.copy(changed_directory / "1.png", changed_directory / "2.png")
    with pytest.raises(InputError, match=r"different run \(its data is"):
        mmwsl.fit(changed_directory, trained_model.directory, recipe=recipe)
    with pytest.raises(InputError, match=r"different run \(its seed"):
        mmwsl.fit(image_directory, trained_model.directory, recipe=recipe, seed=1)
    (tmp_path / "tiny.py").write_text(
        recipe.read_text() + "optim_wrapper = dict(accumulative_counts=1)"
    )
    with pytest.raises(InputError, match=r"different run \(its schedule"):
        mmwsl.fit(image_directory, trained_model.directory, recipe=tmp_path / "tiny.py")
    with pytest.raises(InputError, match="not empty, and is not a run"):
        mmwsl.fit(image_directory, changed_directory, recipe=recipe)


def test_fit_preserves_multiprocessing_start_method(image_directory, recipe, tmp_path):
    multiprocessing.set_start_method("spawn", force=True)
    mmwsl.fit(image_directory, tmp_path / "run", recipe=recipe)
    assert multiprocessing.get_start_method() == "spawn"
    multiprocessing.set_start_method(None, force=True)


def test_fit_unreadable_images_raise_unless_skip_bad(image_directory, recipe, tmp_path, caplog):
    data = shutil.copytree(image_directory, tmp_path / "images")
    (data / "1.png").unlink()
    (data / "2.png").write_text("not an image")
    with pytest.raises(InputError, match=r"(?s)2 of 14 images.*`skip_bad`.*1\.png.*2\.png"):
        mmwsl.fit(data, tmp_path / "run", recipe=recipe)
    assert not (tmp_path / "run").exists()
    with pytest.raises(SystemExit, match=r"(?s)2 of 14 images.*--skip-bad.*1\.png.*2\.png"):
        main(["fit", str(data), f"--out={tmp_path / 'run'}", f"--recipe={recipe}"])
    mmwsl.fit(data, tmp_path / "run", recipe=recipe, skip_bad=True)
    assert "Skipping 2 images" in caplog.text
    snapshots = [(tmp_path / "run" / name).read_text() for name in ("train.json", "held_out.json")]
    assert sum(len(json.loads(text)["images"]) for text in snapshots) == 12


def test_fit_scores_boxes_and_masks_without_training_on_annotations(recipe, tmp_path, monkeypatch):
    # The config's own epochs, after which the random backbone finds some boxes.
    monkeypatch.setattr("mmwsl.apis.recipes._REFERENCE_IMAGE_COUNT", 10)
    generate_dataset(voc := tmp_path / "voc", dict(train=10, test=12), side=96)
    tags_only = shutil.copytree(
        voc, tmp_path / "tags_only", ignore=shutil.ignore_patterns("Segmentation*")
    )
    for file in tags_only.glob("Annotations/*"):
        file.write_text(re.sub(r"<bndbox>.*?</bndbox>", "", file.read_text()))
    for name, data in dict(full=voc, tags=tags_only).items():
        options = ["--split=train", f"--val={voc}", "--val-split=test", f"--recipe={recipe}"]
        main(["fit", str(data), *options, f"--out={tmp_path / name}"])
    assert_same_weights(tmp_path / "full", tmp_path / "tags")

    # The report's scores equal mmdet's and mmseg's metrics for the same checkpoint.
    classes = mmwsl.load(tmp_path / "full").classes
    cfg = load_config(recipe, dict(data_root=voc, work_dir=str(tmp_path / "test")))
    cfg.test_dataloader.dataset.metainfo = dict(classes=classes)
    cfg.test_evaluator[0].eval_mode = "area"
    checkpoints = [tmp_path / "full/training/epoch_8.pth"]
    metrics = evaluate_checkpoints(cfg, checkpoints)
    scores = json.loads((tmp_path / "full/scores.json").read_text())
    means = {title: np.mean(list(values.values())) for title, values in scores.items()}
    assert metrics["pascal_voc/mAP"] > 0
    assert means["Box AP"] == pytest.approx(metrics["pascal_voc/mAP"], abs=1e-4)
    assert means["CorLoc"] == pytest.approx(metrics["corloc/CorLoc"])
    assert means["Mask IoU"] == pytest.approx(metrics["mIoU"] / 100, abs=1e-4)
    assert evaluate_checkpoints(cfg, checkpoints, tta=True)["masks"] == 12


@pytest.mark.parametrize("name", ["wsddn-cpu", "mil"])
def test_fit_single_task_recipe_predicts_only_boxes_or_masks(
    name, image_directory, tiny_weights, tmp_path
):
    backbone = dict(model_name="test_resnet", weights=tiny_weights("test_resnet"), out_indices=[3])
    heads = {
        "mil": "neck=dict(in_channels=[192]), decode_head=dict(in_channels=192, channels=192)",
        "wsddn-cpu": "neck=dict(type='Project', in_channels=[192], out_channels=64, _delete_=True)",
    }
    (tmp_path / "tiny.py").write_text(
        f"_base_ = [{str(recipes.CONFIG_DIRECTORY / RECIPES[name])!r}]\n"
        f"model = dict(backbone=dict({backbone!r}, model_args=None), {heads[name]})\n"
        "model['data_preprocessor'] = dict(mean=[127.5] * 3, std=[127.5] * 3)"
    )
    model = mmwsl.fit(image_directory, tmp_path / "run", recipe=tmp_path / "tiny.py")
    prediction = model.predict(image_directory / "1.png")
    assert (prediction.boxes is None, prediction.mask is None) == (name == "mil", name != "mil")
    assert prediction.tags.shape == (4,)


def test_fit_val_overlapping_training_images_raises(voc, recipe, tmp_path):
    with pytest.raises(InputError, match="10 images of `val` are also training images"):
        mmwsl.fit(voc, tmp_path / "run", val=voc, recipe=recipe)


def test_fit_repeated_keeps_snapshot_and_exports_without_downscaled_copies(
    trained_model, image_directory, recipe, tmp_path, monkeypatch
):
    directory = shutil.copytree(trained_model.directory, tmp_path / "run")
    monkeypatch.setattr("mmwsl.runs.scan.read_downscaled_image", None)
    monkeypatch.setattr("mmwsl.apis.fit.select_holdout_ids", None)
    mmwsl.fit(image_directory, directory, recipe=recipe)
    expected = (trained_model.directory / "train.json").read_text()
    assert (directory / "train.json").read_text() == expected
    shutil.rmtree(directory / "small")
    main(["export", str(directory), "--format=coco", f"--out={tmp_path}/labels"])
    assert len(read_coco(tmp_path / "labels/annotations.json")) == 14


def test_fit_only_negatives_held_out_writes_empty_scores(image_directory, recipe, tmp_path):
    rows = [f"{index}.png,{'cat' if index in (1, 2) else ''}" for index in range(1, 11)]
    (tmp_path / "few.csv").write_text("\n".join(["image,tags", *rows]))
    mmwsl.fit(image_directory, tmp_path / "run", tags=tmp_path / "few.csv", recipe=recipe)
    assert json.loads((tmp_path / "run/scores.json").read_text()) == {}
    assert (tmp_path / "run/report.html").exists()
