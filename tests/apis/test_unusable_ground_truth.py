"""Unusable boxes or masks stop the commands that evaluate them, before training."""

import re
import shutil

import numpy as np
import pytest
import torch
from mmengine.registry import RUNNERS
from PIL import Image
from safetensors.torch import save_file

import mmwsl
from mmwsl import InputError
from mmwsl.apis.config import load_config


def number_masks_from_zero(directory):
    for path in directory.glob("SegmentationClass/*"):
        Image.fromarray(np.maximum(np.array(Image.open(path)), 1) - 1).save(path)


def remove_one_box(directory):
    path = directory / "Annotations/train_0000.xml"
    path.write_text(re.sub(r"<bndbox>.*?</bndbox>", "", path.read_text(), count=1))


@pytest.mark.parametrize(
    ("modify_dataset", "message"),
    [
        (number_masks_from_zero, "masks cannot be evaluated: .* no value for its tag stripes"),
        (remove_one_box, r"boxes cannot be evaluated: 1 of .* in train_0000\.jpg"),
    ],
)
def test_fit_unusable_val_ground_truth_raises_before_training(
    modify_dataset, message, voc, tiny_config, tmp_path
):
    modify_dataset(directory := shutil.copytree(voc, tmp_path / "voc"))
    options = dict(split="test", val=directory, val_split="train", recipe=tiny_config("fast"))
    with pytest.raises(InputError, match=message):
        mmwsl.fit(directory, tmp_path / "run", **options)
    assert not list(tmp_path.glob("run/training/*"))


def test_runner_unusable_masks_raise_only_with_mask_metric(voc, tiny_config, tmp_path):
    number_masks_from_zero(directory := shutil.copytree(voc, tmp_path / "voc"))
    options = {"work_dir": str(tmp_path), "test_dataloader.dataset.split": "train"}
    runners = {
        name: RUNNERS.build(load_config(tiny_config(name), dict(options, data_root=directory)))
        for name in ("wsddn", "fast")
    }
    assert runners["wsddn"].test_evaluator.metrics
    with pytest.raises(InputError, match="masks cannot be evaluated"):
        runners["fast"].test()


def test_resume_weights_without_training_state_raises(tiny_config, tmp_path):
    save_file(dict(weight=torch.ones(1)), path := tmp_path / "model.safetensors")
    options = dict(work_dir=str(tmp_path / "work"), resume=True, load_from=str(path))
    with pytest.raises(InputError, match="has no training state to resume"):
        RUNNERS.build(load_config(tiny_config("wsddn"), options)).load_or_resume()
