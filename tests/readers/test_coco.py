"""Tests for the COCO reader."""

import json

import pytest

from mmwsl import InputError
from mmwsl.readers import read_coco, read_dataset
from mmwsl.readers.coco import read_coco_with_classes
from mmwsl.structures.record import Instance


@pytest.fixture
def write_coco(tmp_path, write_files):
    """Return a function that writes a two-image COCO dataset and returns its annotation file."""

    def write_dataset(image_directory="val", **overrides):
        data = {
            "images": [{"id": 7, "file_name": "b.jpg"}, {"id": 3, "file_name": "sub\\a.png"}],
            "categories": [{"id": 10, "name": "cat"}, {"id": 9, "name": "dog"}],
            "annotations": [
                {"image_id": 7, "category_id": 9, "bbox": [1, 2, 10, 20.5]},
                {"image_id": "7", "category_id": 10.0, "bbox": [1, 1, 2, 2], "iscrowd": 1},
                {"image_id": 7, "category_id": 10, "bbox": [], "iscrowd": "0"},
                {"image_id": 7, "category_id": 10, "bbox": [0, 0, 0, 0]},
                {"image_id": 7, "category_id": 10},
            ],
        } | overrides
        write_files(tmp_path / image_directory, "b.jpg", "sub/a.png")
        write_files(tmp_path, "annotations/instances_val.json", text=json.dumps(data))
        return tmp_path / "annotations/instances_val.json"

    return write_dataset


def test_read_coco_annotation_without_box_keeps_tag(tmp_path, write_coco):
    file = write_coco()
    tagged, negative = read_dataset(file)
    assert (tagged.id, negative.path, negative.instances) == ("7", tmp_path / "val/sub/a.png", ())
    assert tagged.instances == (
        Instance("dog", (1, 2, 11, 22.5)),
        Instance("cat", (1, 1, 3, 3), difficult=True),
        *[Instance("cat")] * 3,
    )
    assert read_coco_with_classes(file)[1] == ["dog", "cat"]


def test_read_coco_without_annotations_returns_unlabeled_records(write_coco):
    records = read_coco(write_coco(annotations=None))
    assert [record.instances for record in records] == [None, None]


@pytest.mark.parametrize("image_directory", ["images/val", "images", "annotations", "."])
def test_read_coco_conventional_directory_finds_images(tmp_path, write_coco, image_directory):
    assert read_coco(write_coco(image_directory))[0].path == tmp_path / image_directory / "b.jpg"


def test_read_coco_unconventional_directory_requires_images_argument(tmp_path, write_coco):
    file = write_coco("external")
    with pytest.raises(InputError, match="`images`"):
        read_dataset(file)
    assert len(read_dataset(file, images=tmp_path / "external")) == 2
    (tmp_path / "external/b.jpg").unlink()
    with pytest.raises(InputError, match=r"lacks images .*: b\.jpg$"):
        read_dataset(file, images=tmp_path / "external")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"annotations": [{"image_id": 1, "category_id": 9}]}, "the image 1"),
        ({"annotations": [{"image_id": 7, "category_id": 1}]}, "the category 1"),
        ({"annotations": [{"image_id": 7}]}, "'category_id' is missing"),
        ({"annotations": [7]}, "not a COCO file"),
        ({"categories": [{"id": 1, "name": "a"}, {"id": 1, "name": "b"}]}, "to a and to b"),
    ],
)
def test_read_coco_malformed_file_raises_with_cause(write_coco, overrides, cause):
    with pytest.raises(InputError, match=f"instances_val.json.*{cause}"):
        read_coco(write_coco(**overrides))
