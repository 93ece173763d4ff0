"""`read_voc` accepts common variants of a split file, and reports an incomplete directory."""

import pytest

from mmwsl import InputError
from mmwsl.readers.voc import read_voc

BOX = "<bndbox><xmin>2</xmin><ymin>3</ymin><xmax>11</xmax><ymax>8.0</ymax></bndbox>"


def write_voc(directory, objects, split_text):
    """`objects` maps an image id to the XML of its objects, or to None for no annotation file."""
    for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (directory / name).mkdir(parents=True)
    for image_id, items in objects.items():
        (directory / f"JPEGImages/{image_id}.jpg").touch()
        if items is not None:
            body = "".join(f"<object>{item}</object>" for item in items)
            (directory / f"Annotations/{image_id}.xml").write_text(
                f"<annotation>{body}</annotation>"
            )
    (directory / "ImageSets/Main/train.txt").write_bytes(split_text.encode())
    return directory


@pytest.mark.parametrize(
    "split_text",
    [
        "\ufeffa\r\n\r\n b \r\n",
        "a.jpg\nb.JPG\na",
        "/JPEGImages/a.jpg /SegmentationClassAug/a.png\n/JPEGImages/b.jpg /Seg/b.png",
    ],
)
def test_read_voc_split_file_variants_give_same_ids(tmp_path, split_text):
    write_voc(tmp_path, dict(a=[], b=[]), split_text)
    assert [record.id for record in read_voc(tmp_path, "train")] == ["a", "b"]


@pytest.mark.parametrize(
    ("objects", "split_text", "split", "message"),
    [
        (dict(a=[]), "a\nb\nc", "train", "lacks images of the split train: b, c"),
        (dict(a=[], b=None), "a\nb", "train", "lacks files of the split train: b.xml"),
        (dict(a=[]), "a", "val", "val.txt does not exist; found: Main/train"),
        (dict(a=["<name>"]), "a", "train", "a.xml is not valid XML"),
        (dict(a=[BOX]), "a", "train", "a.xml has an object without a name"),
    ],
)
def test_read_voc_invalid_directory_reports_cause(tmp_path, objects, split_text, split, message):
    with pytest.raises(InputError, match=message):
        read_voc(write_voc(tmp_path, objects, split_text), split)
