"""End-to-end tests of the shipped MIL config, with a tiny random backbone."""

import re
import shutil

import cv2
import numpy as np
import pytest
import torch
from mmseg.apis import inference_model, init_model
from PIL import Image

from mmwsl import InputError
from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model
from mmwsl.readers import read_voc


@pytest.fixture(scope="module")
def config(tiny_config):
    return tiny_config("mil")


@pytest.fixture(scope="module")
def checkpoint(config, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    train_model(load_config(config, dict(work_dir=str(directory))))
    return directory / "epoch_2.pth"


@pytest.fixture
def make_cfg(config, tmp_path):
    """A function that loads the config with overrides and a temporary work directory."""
    return lambda **options: load_config(config, dict(options, work_dir=str(tmp_path / "work")))


@pytest.fixture
def voc_without_masks(voc, tmp_path):
    return shutil.copytree(voc, tmp_path / "voc", ignore=shutil.ignore_patterns("Segmentation*"))


def assert_same_weights(*checkpoints):
    first, second = (torch.load(path, weights_only=True)["state_dict"] for path in checkpoints)
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_train_without_masks_gives_same_weights(make_cfg, checkpoint, voc_without_masks, tmp_path):
    train_model(make_cfg(data_root=voc_without_masks))
    assert_same_weights(tmp_path / "work/epoch_2.pth", checkpoint)


def test_resume_with_gradient_accumulation_matches_uninterrupted(make_cfg, checkpoint, tmp_path):
    train_model(make_cfg(resume=True, load_from=str(checkpoint.with_name("epoch_1.pth"))))
    assert_same_weights(tmp_path / "work/epoch_2.pth", checkpoint)


def test_test_tool_evaluates_and_saves_masks_and_visualizations(config, checkpoint, tool, tmp_path):
    outputs = ["--out", tmp_path / "masks", "--show-dir", tmp_path / "visualizations"]
    result = tool("test.py", config, checkpoint, "--tta", "--amp", "--work-dir", tmp_path, *outputs)
    assert re.search(r"mIoU: [\d.]+", result.stdout), result.stderr
    with Image.open(tmp_path / "masks/test_0003.png") as mask:
        assert (mask.mode, mask.size) == ("P", (96, 96))
        assert mask.getpalette()[:9] == [0, 0, 0, 128, 0, 0, 0, 128, 0]
    assert len(list(tmp_path.glob("visualizations/*.jpg"))) == 4


@pytest.mark.parametrize("tta", [False, True])
def test_evaluate_split_without_masks_saves_predictions(
    make_cfg, checkpoint, voc_without_masks, tmp_path, tta
):
    cfg = make_cfg(data_root=voc_without_masks)
    assert evaluate_checkpoints(cfg, [checkpoint], tta=tta, out=tmp_path / "masks") == {}
    assert len(list(tmp_path.glob("masks/*.png"))) == 4


def test_inference_model_path_and_array_match(config, checkpoint, voc):
    model, path = init_model(str(config), str(checkpoint), "cpu"), voc / "JPEGImages/test_0000.jpg"
    first, second = (inference_model(model, x) for x in (str(path), cv2.imread(str(path))))
    assert torch.equal(first.seg_logits.data, second.seg_logits.data)
    assert inference_model(model, np.zeros((3, 7, 3), np.uint8)).pred_sem_seg.shape == (3, 7)


def test_search_thresholds_improves_miou_and_prefixes_metric(
    config, make_cfg, checkpoint, tool, tmp_path
):
    tuned = tmp_path / "tuned.py"
    options = ["--split", "test", "--out", tuned, "--work-dir", tmp_path]
    result = tool("search_thresholds.py", config, checkpoint, *options)
    assert result.returncode == 0, result.stderr
    scores = evaluate_checkpoints(load_config(tuned, dict(work_dir=str(tmp_path))), [checkpoint])
    assert (
        scores["thresholds_from_masks/mIoU"]
        > evaluate_checkpoints(make_cfg(), [checkpoint])["mIoU"]
    )


def test_single_label_loss_trains_on_class_directories(make_cfg, voc, tmp_path):
    for record in read_voc(voc, "train"):
        class_name = record.instances[0].name if record.instances else "BACKGROUND"
        directory = tmp_path / "classes" / class_name
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(record.path, directory)
    cfg = make_cfg(**{"model.decode_head.multi_label": False})
    cfg.train_dataloader.dataset.update(
        type="FolderTagDataset", data_root=str(tmp_path / "classes")
    )
    del cfg.train_dataloader.dataset["split"], cfg.train_dataloader.dataset["year"]
    head = train_model(cfg).model.decode_head
    assert head.conv_seg.bias[0] != 0  # the background has a separate score map


def test_train_wrong_num_classes_raises(make_cfg):
    with pytest.raises(InputError, match=r"5 classes \(background, .* num_classes=4"):
        train_model(make_cfg(**{"model.decode_head.num_classes": 4}))
