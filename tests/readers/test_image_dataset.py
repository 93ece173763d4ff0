"""Tests for the layout detection of `read_dataset`."""

import pytest

from mmwsl import InputError
from mmwsl.readers import read_dataset


def test_read_dataset_image_directory_assigns_unique_ids(tmp_path, write_files):
    write_files(tmp_path, "007.JPG", "a.jpg", "a.png", "a.b.png", "x/a.jpg", "notes.txt")
    image_ids = [record.id for record in read_dataset(tmp_path)]
    assert image_ids == ["007", "a.b", "a.jpg", "a.png", "x/a"]
    assert [record.path for record in read_dataset(tmp_path / "a.png")] == [tmp_path / "a.png"]
    with pytest.raises(InputError, match="`split` applies only to a dataset with splits"):
        read_dataset(tmp_path, "train")
    with pytest.raises(InputError, match="is not an image"):
        read_dataset(tmp_path / "notes.txt")


def test_read_dataset_voc_directory_or_parent_reads_split(tmp_path, write_files):
    write_files(tmp_path / "VOC2007", "JPEGImages/1.jpg", "JPEGImages/2.jpg")
    write_files(tmp_path / "VOC2007", "ImageSets/Main/val.txt", text="2\n")
    for data in (tmp_path, tmp_path / "VOC2007"):
        assert [record.id for record in read_dataset(data, "val")] == ["2"]
        with pytest.raises(InputError, match="`split`"):
            read_dataset(data)
    write_files(tmp_path / "VOC2012", "ImageSets/Main/val.txt")
    with pytest.raises(InputError, match=r"several VOC directories.*VOC2007.*VOC2012"):
        read_dataset(tmp_path, "val")


def test_read_dataset_partially_annotated_voc_includes_unlabeled_images(tmp_path, write_files):
    write_files(tmp_path / "set", "JPEGImages/1.jpg", "JPEGImages/2.jpg")
    xml = "<annotation><object><name>cat</name></object></annotation>"
    write_files(tmp_path / "set", "Annotations/1.xml", text=xml)
    assert [(record.id, bool(record.instances)) for record in read_dataset(tmp_path)] == [
        ("1", True),
        ("2", False),
    ]
    write_files(tmp_path, "3.jpg")
    assert [record.path.stem for record in read_dataset(tmp_path)] == ["3", "1", "2"]
