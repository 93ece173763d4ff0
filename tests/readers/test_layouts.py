"""Tests for directories that have several possible readings."""

import os

import pytest
from PIL import Image

from mmwsl import InputError
from mmwsl.apis.inspection import inspect_data
from mmwsl.readers import read_dataset, read_tagged
from mmwsl.readers.tagged_dataset import read_tagged_data

DAYS = {"day1/a.jpg": "1", "day2/b.jpg": "2"}
TABLE = "image,labels\na.jpg,rust\nb.jpg,scab\n"
KAGGLE = {
    "train.csv": TABLE, "sample_submission.csv": TABLE, "test.csv": "image\na.jpg\n",
    "train_images/a.jpg": "", "train_images/b.jpg": "", "test_images/a.jpg": "",
}  # fmt: skip
SPLITS = {"train/cat/a.jpg": "", "valid/dog/b.jpg": "", "test/c.jpg": ""}


def write_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read_tags(root, **options):
    records = read_tagged(root, **options)
    return {record.id: "|".join(item.name for item in record.instances) for record in records}


@pytest.mark.parametrize(
    ("files", "split", "expected"),
    [
        (DAYS | {"labels.csv": TABLE}, None, {"day1/a.jpg": "rust", "day2/b.jpg": "scab"}),
        (DAYS | {"meta/x.csv": TABLE}, None, {"day1/a.jpg": "rust", "day2/b.jpg": "scab"}),
        (
            DAYS | {"README.txt": "a.jpg", "counts.csv": "n\n5", "info.json": "{}"},
            None,
            {"day1/a.jpg": "day1", "day2/b.jpg": "day2"},
        ),
        (KAGGLE, None, {"train_images/a.jpg": "rust", "train_images/b.jpg": "scab"}),
        (SPLITS, None, {"cat/a.jpg": "cat"}),
        (SPLITS, "val", {"dog/b.jpg": "dog"}),
        (
            {"train/a.jpg": "1", "bus/b.jpg": "2"},
            None,
            {"train/a.jpg": "train", "bus/b.jpg": "bus"},
        ),
        (
            {"cat/a.jpg": "1", "no_label/b.jpg": "2", "@eaDir/c.jpg": "", "#recycle/tags.csv": ""},
            None,
            {"cat/a.jpg": "cat", "no_label/b.jpg": ""},
        ),
    ],
)
def test_read_tagged_one_reading_yields_tags(tmp_path, files, split, expected):
    write_tree(tmp_path, files)
    assert read_tags(tmp_path, split=split) == expected


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (DAYS | {"x.csv": TABLE, "y.csv": TABLE}, r"several files.*x\.csv.*y\.csv.*`tags`"),
        (DAYS | {"x.csv": "image,tags\na.jpg,cat"}, r"x\.csv lists only 1 of the 2.*`tags`"),
        (DAYS | {"x.csv": TABLE.encode() + b"\xe8"}, r"x\.csv.*`encoding`"),
        (DAYS | {"train.json": '{"images": [{"id'}, r"train\.json is not valid JSON"),
        (DAYS | {"x.xls": ""}, r"x\.xls has an unsupported format"),
        (DAYS | {"day1/a.xml": "", "day2/b.xml": ""}, r"several files.*a\.xml"),
        ({"images/a.jpg": "1", "masks/a.png": "2"}, "images is not named like a class"),
        ({"cat/a.jpg": "1", "unlabeled/b.jpg": "2"}, "unlabeled is not named like a class"),
        ({"pets/cat/a.jpg": "1", "pets/dog/b.jpg": "2"}, "could also be cat, dog"),
        ({f"{x}/{y}/a.jpg": x + y for x in "12" for y in "pq"}, "could also be p, q"),
        ({"test/a.jpg": "1", "control/b.jpg": "2"}, r"splits \(test\) and other .*control"),
    ],
)
def test_read_tagged_several_readings_raises_until_tags_confirms(tmp_path, files, cause):
    write_tree(tmp_path, files)
    with pytest.raises(InputError, match=cause):
        read_tagged(tmp_path)
    tags_by_id = read_tags(tmp_path, tags=tmp_path)
    assert tags_by_id == {name: name.partition("/")[0] for name in tags_by_id}


def test_read_tagged_unknown_split_lists_splits(tmp_path):
    write_tree(tmp_path, SPLITS)
    with pytest.raises(InputError, match=r"no split 'dev'.*`split`: test, train, valid"):
        read_tagged(tmp_path, split="dev")


@pytest.mark.parametrize(("files", "path"), [(KAGGLE, "test_images/a.jpg"), (SPLITS, "test/c.jpg")])
def test_read_dataset_split_without_tags_yields_unlabeled_images(tmp_path, files, path):
    write_tree(tmp_path, files)
    [record] = read_dataset(tmp_path, "test")
    assert (record.path, record.instances) == (tmp_path / path, None)


def test_read_tagged_voc_legacy_encoding_uses_declaration_or_option(tmp_path):
    xml = "<annotation><object><name>猫</name></object></annotation>".encode("gbk")
    declaration = b'<?xml version="1.0" encoding="GB2312"?>'
    write_tree(tmp_path, {"JPEGImages/a.jpg": "", "Annotations/a.xml": declaration + xml})
    assert read_tags(tmp_path) == {"a": "猫"}
    write_tree(tmp_path, {"Annotations/a.xml": xml.replace(b"</name>", b"\xb9\xb7</name>")})
    with pytest.raises(InputError, match=r"a\.xml.*`encoding`"):
        read_tagged(tmp_path)
    assert read_tags(tmp_path, encoding="gbk") == {"a": "猫狗"}


def test_inspect_data_reports_source_and_omits_other_splits(tmp_path):
    write_tree(tmp_path, KAGGLE | {"train_images/extra.jpg": "", "train_images/x.cr2": ""})
    with pytest.warns(UserWarning, match="unsupported"):
        inspection = inspect_data(tmp_path)
        description = read_tagged_data(tmp_path).describe_source()
    assert (inspection.source, inspection.split) == (str(tmp_path / "train.csv"), "train")
    assert inspection.unlisted == ["train_images/extra.jpg"]
    assert any("left out (1): train_images/x.cr2" in problem for problem in inspection.problems)
    assert description.endswith("train.csv (layout: table, split: train)")


def test_inspect_data_lists_unreadable_directory_and_broken_link(tmp_path, monkeypatch):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (4, 4)).save(tmp_path / name / "a.png")
    (tmp_path / "cat/b.png").symlink_to("missing.png")
    scan_directory = os.scandir

    def scan_unless_denied(path):  # File permissions have no effect on the root user.
        if os.fspath(path) == str(tmp_path / "dog"):
            raise PermissionError(13, "Permission denied", os.fspath(path))
        return scan_directory(path)

    monkeypatch.setattr(os, "scandir", scan_unless_denied)
    inspection = inspect_data(tmp_path)
    assert inspection.classes == ["cat", "dog"]
    assert list(inspection.unreadable) == ["cat/b.png", "dog/*"]
