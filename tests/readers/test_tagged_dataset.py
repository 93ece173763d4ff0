"""Tests for the layout detection of `read_tagged`."""

import json

import pytest

from mmwsl import InputError
from mmwsl.readers import read_tagged
from mmwsl.structures.record import Instance


def read_tags_by_id(data):
    return {
        record.id: [instance.name for instance in record.instances] for record in read_tagged(data)
    }


def test_read_tagged_table_overrides_class_directories(tmp_path, write_files):
    for name in ("cat/1.jpg", "dog/x/1.jpg", "Background/1.jpg"):
        write_files(tmp_path, name, text=name)
    expected = {"cat/1.jpg": ["cat"], "dog/x/1.jpg": ["dog"], "Background/1.jpg": []}
    assert read_tags_by_id(tmp_path) == expected

    write_files(tmp_path, "tags.tsv", text="image\ttags\ncat/1.jpg\tlion\n")
    expected = {"cat/1.jpg": ["lion"]}
    assert read_tags_by_id(tmp_path) == read_tags_by_id(tmp_path / "tags.tsv") == expected


@pytest.mark.parametrize(
    ("files", "hint"),
    [
        (["a.jpg"], "Add a tags.csv"),
        (["train/a.jpg", "val/a.jpg"], "one directory per class"),
        (["images/a.jpg", "README.txt"], "Add a tags.csv"),
    ],
)
def test_read_tagged_unlabeled_directory_raises_with_hint(tmp_path, write_files, files, hint):
    write_files(tmp_path, *files)
    with pytest.raises(InputError, match=f"found no tags.*{hint}"):
        read_tagged(tmp_path)


def test_read_tagged_voc_without_split_selects_default_split(tmp_path, write_files):
    write_files(tmp_path, "JPEGImages/1.jpg", "JPEGImages/2.png", "JPEGImages/4.jpg")
    xml = "<annotation><object><name>cat</name></object></annotation>"
    write_files(tmp_path / "Annotations", "1.xml", "2.xml", "3.xml", text=xml)
    exists_by_id = {record.id: record.path.exists() for record in read_tagged(tmp_path)}
    assert exists_by_id == {"1": True, "2": True, "3": False}

    write_files(tmp_path, "ImageSets/Main/test.txt", text="4")
    with pytest.raises(InputError, match="`split`: Main/test"):
        read_tagged(tmp_path)
    with pytest.raises(InputError, match="none of the 1 images"):
        read_tagged(tmp_path, split="test")

    write_files(tmp_path, "ImageSets/Main/train.txt", text="1")
    assert list(read_tags_by_id(tmp_path)) == ["1"]
    write_files(tmp_path, "ImageSets/Main/trainval.txt", text="1\n2")
    assert list(read_tags_by_id(tmp_path)) == ["1", "2"]


def test_read_tagged_coco_keeps_missing_images_and_boxes(tmp_path, write_files):
    data = {
        "images": [{"id": index, "file_name": f"{stem}.jpg"} for index, stem in enumerate("abc")],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "Cat "}],
        "annotations": [
            {"image_id": 0, "category_id": 1, "bbox": [1, 2, 3, 4]},
            {"image_id": 1, "category_id": 2},
        ],
    }
    write_files(tmp_path, "images/a.jpg", "images/c.jpg")
    write_files(tmp_path, "coco.json", text=json.dumps(data))
    records = read_tagged(tmp_path / "coco.json")
    assert [(record.id, record.path.exists(), record.instances) for record in records] == [
        ("a.jpg", True, (Instance("cat", (1, 2, 4, 6)),)),
        ("b.jpg", False, (Instance("cat"),)),
        ("c.jpg", True, ()),
    ]
    assert read_tagged(tmp_path / "images", tmp_path / "coco.json") == records
