"""Tags, classes and boxes of the VOC and class-directory datasets."""

import pytest
from mmseg.utils import get_palette

from mmwsl import InputError
from mmwsl.datasets import FolderTagDataset, VOCTagDataset

BOX = "<bndbox><xmin>2</xmin><ymin>3</ymin><xmax>11</xmax><ymax>8.0</ymax></bndbox>"


def write_voc(directory, objects):
    """`objects` maps an image's file name to the XML of its objects, or to None for no file."""
    for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (directory / name).mkdir(parents=True)
    for file, items in objects.items():
        (directory / "JPEGImages" / file).touch()
        if items is not None:
            body = "".join(f"<object>{item}</object>" for item in items)
            (directory / "Annotations" / file).with_suffix(".xml").write_text(
                f"<annotation>{body}</annotation>"
            )
    split_text = "\n".join(file.rpartition(".")[0] for file in objects)
    (directory / "ImageSets/Main/train.txt").write_bytes(split_text.encode())
    return directory


def build_dataset(directory, **kwargs):
    return VOCTagDataset(directory, "train", metainfo=dict(classes=("cat", "dog")), **kwargs)


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)  # the tags of identical files would be merged
    return str(root)


@pytest.fixture
def warnings(monkeypatch):
    messages = []
    monkeypatch.setattr("mmwsl.datasets.base._log_warning", messages.append)
    return messages


def test_voc_tags_handle_case_difficult_and_negative_images(tmp_path, warnings):
    difficult_cat = "<name>cat</name><difficult>1</difficult>"
    objects = {
        "007.jpg": ["<name> Dog </name>", difficult_cat],
        "a.b.PNG": [difficult_cat, "<name>cat</name>", "<name>yak</name>", "<name>yak</name>"],
        "empty.jpeg": [],
    }
    dataset = build_dataset(write_voc(tmp_path / "VOC2007", objects).parent)
    assert [dataset[i]["tags"].tolist() for i in range(3)] == [[-1, 1], [1, 0], [0, 0]]
    assert warnings == ["Tags that are not among the classes are ignored: yak (2)"]


def test_voc_boxes_load_only_in_test_mode(tmp_path):
    write_voc(tmp_path, {"a.jpg": [f"<name>dog</name>{BOX}<part><name>cat</name></part>"]})
    assert set(build_dataset(tmp_path)[0]) == {"img_id", "img_path", "tags", "sample_idx"}
    instances = build_dataset(tmp_path, test_mode=True)[0]["instances"]
    assert instances == [dict(bbox=[1, 2, 10, 7], bbox_label=1, ignore_flag=False)]


def test_voc_unlearnable_classes_log_warnings(tmp_path, warnings):
    build_dataset(write_voc(tmp_path, {"a.jpg": ["<name>dog</name>"]}))
    assert [text.partition(".")[0] for text in warnings] == [
        "On every image: dog",
        "On no image: cat",
    ]


def test_voc_without_matching_tags_raises(tmp_path):
    with pytest.raises(InputError, match=r"tags found are: yak \(1\)"):
        build_dataset(write_voc(tmp_path, {"a.jpg": ["<name>yak</name>"]}))


def test_voc_split_without_annotations_loads_in_test_mode(tmp_path):
    dataset = build_dataset(write_voc(tmp_path, {"a.jpg": None}), test_mode=True)
    assert not dataset.is_labeled
    assert dataset[0]["tags"].tolist() == [-1, -1]


def test_class_directories_give_classes_palette_and_tags(tmp_path):
    names = ["Dog/a.JPG", "Background/a.png", "cat/deep/a.jpg", "dog/b.jpg", ".git/a.jpg", "a.txt"]
    dataset = FolderTagDataset(data_root=create_files(tmp_path, *names), segmentation=True)
    assert dataset.metainfo["classes"] == ("background", "cat", "Dog")
    assert dataset.metainfo["palette"] == list(map(tuple, get_palette("voc")[:3]))
    assert [dataset[i]["tags"].tolist() for i in range(4)] == [[0, 0], [0, 1], [1, 0], [0, 1]]


def test_image_outside_class_directories_raises(tmp_path):
    with pytest.raises(InputError, match=r"outside the class directories: stray\.jpg"):
        FolderTagDataset(data_root=create_files(tmp_path, "cat/a.jpg", "stray.jpg"))
