"""Ground-truth masks in segmentation datasets, and the mapping of their values to labels."""

import shutil

import numpy as np
import pytest
from mmengine.registry import init_default_scope
from PIL import Image

from mmwsl import InputError
from mmwsl.datasets import VOCTagDataset
from mmwsl.datasets.synthetic import CLASSES


def build_test_dataset(directory, classes):
    init_default_scope("mmseg")
    options = dict(segmentation=True, test_mode=True, pipeline=[dict(type="LoadAnnotations")])
    return VOCTagDataset(directory, "test", metainfo=dict(classes=classes), **options)


def test_masks_load_only_in_test_mode(voc):
    options = dict(segmentation=True, metainfo=dict(classes=CLASSES))
    assert "seg_map_path" not in VOCTagDataset(voc, "test", **options)[0]
    expected = np.array(Image.open(voc / "SegmentationClass/test_0000.png"))
    for classes in (CLASSES, ("Background", *CLASSES)):
        assert np.array_equal(build_test_dataset(voc, classes)[0]["gt_seg_map"], expected)


@pytest.mark.parametrize("values", [[12, 8], [1, 2]])
def test_mask_values_follow_voc_or_config_classes(tmp_path, values):
    classes = "dog", "cat"
    for name in ("JPEGImages", "Annotations", "ImageSets/Main", "SegmentationClass"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "JPEGImages/a.jpg").touch()
    (tmp_path / "ImageSets/Main/test.txt").write_text("a")
    objects = "".join(f"<object><name>{name}</name></object>" for name in classes)
    (tmp_path / "Annotations/a.xml").write_text(f"<annotation>{objects}</annotation>")
    Image.fromarray(np.uint8([[0, 255], values])).save(tmp_path / "SegmentationClass/a.png")
    assert build_test_dataset(tmp_path, classes)[0]["gt_seg_map"].tolist() == [[0, 255], [1, 2]]


def test_color_or_missing_mask_raises(voc, tmp_path):
    mask_path = shutil.copytree(voc, tmp_path / "voc") / "SegmentationClass/test_0001.png"
    Image.open(mask_path).convert("RGB").save(mask_path)
    with pytest.raises(InputError, match=r"test_0001\.png is a color image"):
        build_test_dataset(tmp_path / "voc", CLASSES)
    mask_path.unlink()
    with pytest.raises(InputError, match=r"lacks 1 of the split's 4 masks: test_0001\.png"):
        build_test_dataset(tmp_path / "voc", CLASSES)


def test_mask_values_in_other_order_inferred_from_tags(voc, tmp_path):
    directory = shutil.copytree(voc, tmp_path / "voc")
    shutil.copy(directory / "ImageSets/Main/train.txt", directory / "ImageSets/Main/test.txt")
    dataset = build_test_dataset(directory, CLASSES[::-1])
    for index in range(len(dataset)):
        saved = np.array(Image.open(dataset[index]["seg_map_path"]))
        assert np.array_equal(dataset[index]["gt_seg_map"], np.where(saved, 5 - saved, 0))
    for file in directory.glob("SegmentationClass/*"):
        Image.fromarray(np.tile(np.uint8([1, 2, 3, 4]), (96, 24))).save(file)
    with pytest.raises(InputError, match="cannot infer the class of each pixel value"):
        build_test_dataset(directory, CLASSES)
