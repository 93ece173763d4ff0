"""Tests for the YOLO reader."""

import pytest
from PIL import ExifTags, Image

from mmwsl import InputError
from mmwsl.readers import read_dataset, read_tagged
from mmwsl.structures.record import Instance

CONFIG = "path: /content/pets\ntrain: images/train\nval: val.txt\ntest:\nnames: {0: cat, 1: no}\n"


@pytest.fixture
def root(tmp_path, write_files):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("train/a", "train/b", "val/c"):
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 20)).save(tmp_path / f"images/{name}.jpg", exif=exif)
    write_files(tmp_path, "data.yaml", text=CONFIG)
    write_files(tmp_path, "val.txt", text="data\\images\\val\\c.jpg\n")
    write_files(tmp_path, "labels/train/a.txt", text="0 0.5 0.5 0.5 0.25\n\n")
    write_files(tmp_path, "labels/val/c.txt", text="1 0 0 0.5 0 0.25 1")
    return tmp_path


def test_read_yolo_converts_boxes_in_upright_image(root):
    for data in (root, root / "data.yaml"):
        assert [(record.id, record.instances) for record in read_tagged(data)] == [
            ("images/train/a.jpg", (Instance("cat", (5, 15, 15, 25)),)),
            ("images/train/b.jpg", ()),
        ]
    [record] = read_dataset(root, "val")
    assert (record.id, record.instances) == ("images/val/c", (Instance("no", (0, 0, 10, 40)),))


def test_read_yolo_label_without_image_yields_missing_image(root):
    (root / "images/train/a.jpg").unlink()
    assert [record.path.exists() for record in read_tagged(root)] == [True, False]


def test_read_yolo_without_names_requires_classes(root, write_files):
    (root / "data.yaml").unlink()
    with pytest.raises(InputError, match=r"YOLO labels.*`classes`"):
        read_tagged(root)
    write_files(root, "names.txt", text="cat\ndog\n")
    [record] = read_tagged(root, split="valid", classes=root / "names.txt")
    assert record.instances[0].name == "dog"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("labels/train/a.txt", "2 0.5 0.5 0.1 0.1", "a.txt, line 1: the class 2"),
        ("labels/train/a.txt", "0 10 10 5 5", "a.txt, line 1: .* from 0 to 1"),
        ("labels/train/a.txt", "0 0.5 0.5 0.1 0.1 0.3", "a.txt, line 1: expected"),
        ("labels/train/a.txt", "0 0,5 0,5 0,1 0,1", "a.txt, line 1: expected"),
        ("data.yaml", "names: [cat", "data.yaml is not valid YAML"),
        ("data.yaml", "names: [cat]\ntrain: gone", "gone, do not exist"),
        ("other.yaml", CONFIG, "several YOLO files.*`tags`"),
        ("labels.csv", "image,tags\na.jpg,dog", "both YOLO labels and .*labels.csv.*`tags`"),
    ],
)
def test_read_yolo_malformed_or_ambiguous_raises_with_cause(root, write_files, name, text, cause):
    write_files(root, name, text=text)
    with pytest.raises(InputError, match=cause):
        read_tagged(root)
