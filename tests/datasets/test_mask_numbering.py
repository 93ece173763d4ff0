"""Every mask value and every tagged class is accounted for, or the masks are rejected."""

import numpy as np
import pytest
import torch
from mmseg.evaluation import IoUMetric
from PIL import ExifTags, Image

from mmwsl import InputError
from mmwsl.datasets.gt_masks import build_mask_fields, read_gt_mask
from mmwsl.readers.voc import VOC_CLASSES
from mmwsl.structures.record import Instance, Record


def write_masks(directory, rows, dtype=np.uint8):
    """Write a two-row mask for each (tags, row of values), and return the records.

    Tags are separated by spaces, and a trailing "?" marks a difficult object.
    """
    records = []
    for index, (tags, values) in enumerate(rows):
        Image.fromarray(np.array([values] * 2, dtype)).save(directory / f"{index}.png")
        instances = tuple(
            Instance(tag.rstrip("?"), None, tag.endswith("?")) for tag in (tags or "").split()
        )
        image_path = directory / f"images/{index}.jpg"
        records.append(Record(str(index), image_path, None if tags is None else instances))
    return records


def read_labels(directory, records, classes):
    fields = build_mask_fields(directory, records, classes)
    return [read_gt_mask(item)[0].tolist() for item in fields.values()]


@pytest.mark.parametrize(
    ("classes", "rows", "expected"),
    [
        ("a", [("a", [0, 255]), ("", [0, 0])], [[0, 1], [0, 0]]),
        ("a", [(None, [0, 255])], [[0, 1]]),
        ("a", [("a x", [0, 255]), ("x", [0, 0])], [[0, 1], [0, 0]]),
        ("a b", [("a", [0, 255]), ("b", [0, 255])], [[0, 1], [0, 2]]),
        ("a b", [("a", [0, 1]), ("b", [0, 1])], [[0, 1], [0, 2]]),
        ("a", [("a", [0, 1, 255])], [[0, 1, 255]]),
        ("a", [("", [0, 255])], [[0, 255]]),
        ("a b", [("a b?", [0, 1])], [[0, 1]]),
        ("a b", [(None, [2, 1])], [[2, 1]]),
        ("b", [("a", [0, 1]), ("b", [0, 2])], [[0, 0], [0, 1]]),
        ("a b", [("a", [0, 1])] * 30 + [("b", [0, 2]), ("a", [0, 0])], [[0, 2], [0, 0]]),
        ("a b c", [("a", [0, 1])] * 99 + [("b", [0, 3]), ("c", [0, 2])], [[0, 2], [0, 3]]),
    ],
)
def test_mask_numbering_unambiguous_values_map_to_labels(classes, rows, expected, tmp_path):
    labels = read_labels(tmp_path, write_masks(tmp_path, rows), classes.split())
    assert labels[-len(expected) :] == expected


@pytest.mark.parametrize(
    ("classes", "rows", "message"),
    [
        # Classes that are numbered from 0.
        ("a b c", [("a b", [0, 1]), ("a c", [0, 2]), ("b", [1, 1])], "no value for its tag a"),
        ("a b", [("a b", [0, 1])], "no value for its tag b"),
        ("a b", [("a b", [0, 1, 255]), ("a", [0, 0, 255])], "0.png has no value for its tag b"),
        # Binary masks of several classes, antialiased masks and trimaps.
        ("a b", [("a b", [0, 255])], "no value for its tag"),
        ("a b", [(None, [0, 255])], "no mask has pixels of any class"),
        ("a", [("a", [0, 64, 191, 255])], "0.png has the value 64"),
        ("a", [("a", [0, 128, 255])], "0.png has the value 128"),
        # One fault among many correct masks.
        ("a", [("a", [0, 1])] * 40 + [("a", [1, 7])], "40.png has the value 7"),
        ("a b", [("a", [0, 1])] * 40 + [("b", [0, 0])], "40.png has no value for its tag b"),
        ("a", [(None, [0, 1]), (None, [1, 2])], "1.png has the value 2"),
        (" ".join(VOC_CLASSES), [("cat", [0, 8]), ("cat", [8, 21])], "1.png has the value 21"),
        # Masks that contradict the tags.
        ("a", [("a", [0, 0])], "0.png has no value for its tag a"),
        ("a", [("a", [0, 1]), ("a", [0, 0])], "1.png has no value for its tag a"),
        ("a", [("a", [255, 0]), ("", [255, 255])], "cannot infer"),
    ],
)
def test_mask_numbering_unexplained_value_or_class_raises(classes, rows, message, tmp_path):
    with pytest.raises(InputError, match=message):
        build_mask_fields(tmp_path, write_masks(tmp_path, rows), classes.split())


def test_iou_metric_binary_masks_and_empty_prediction_scores_class(tmp_path):
    (fields,) = build_mask_fields(tmp_path, write_masks(tmp_path, [("a", [0, 255])]), "a").values()
    metric = IoUMetric()
    metric.dataset_meta = dict(classes=("background", "a"))
    masks = dict(gt_sem_seg=read_gt_mask(fields), pred_sem_seg=torch.zeros(2, 2))
    metric.process(None, [{key: dict(data=mask) for key, mask in masks.items()}])
    assert metric.evaluate(1)["mIoU"] == 25


@pytest.mark.parametrize("dtype", [bool, np.uint16])
@pytest.mark.parametrize("suffix", [".png", ".PNG", ".tif"])
def test_mask_fields_other_bit_depth_or_suffix_reads_same_labels(dtype, suffix, tmp_path):
    records = write_masks(tmp_path, [("a", [0, 1])], dtype)
    mask = Image.open(tmp_path / "0.png").copy()
    (tmp_path / "0.png").unlink()
    mask.save(tmp_path / f"0{suffix}")
    assert read_labels(tmp_path, records, ["a"]) == [[0, 1]]


def test_mask_fields_beyond_8_bits_raises(tmp_path):
    with pytest.raises(InputError, match=r"0\.png has the value 256"):
        build_mask_fields(tmp_path, write_masks(tmp_path, [("a", [0, 256])], np.uint16), ["a"])
    with pytest.raises(InputError, match=r"0\.png has a class beyond the first 254"):
        build_mask_fields(
            tmp_path, write_masks(tmp_path, [("254", [0, 1])]), list(map(str, range(255)))
        )


def test_mask_fields_damaged_file_raises(tmp_path):
    records = write_masks(tmp_path, [("cat", [0, 8])] * 2)
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:45])
    with pytest.raises(InputError, match=r"1\.png is not an image, or is damaged"):
        build_mask_fields(tmp_path, records, VOC_CLASSES)


def test_mask_fields_size_must_equal_displayed_image_size(tmp_path):
    (record,) = write_masks(tmp_path, [("a", [0, 1, 1])])
    record.path.parent.mkdir()
    image, exif = Image.new("RGB", (2, 3)), Image.Exif()
    image.save(record.path)
    with pytest.raises(InputError, match=r"0\.png is 3 x 2 pixels, but its image 0\.jpg is 2 x 3"):
        build_mask_fields(tmp_path, [record], ["a"])
    exif[ExifTags.Base.Orientation] = 6
    image.save(record.path, exif=exif)
    assert read_labels(tmp_path, [record], ["a"]) == [[0, 1, 1]]


def test_mask_fields_class_only_in_images_without_masks_logs_its_name(tmp_path, caplog):
    records = write_masks(tmp_path, [("a", [0, 1]), ("b", [0, 2])])
    (tmp_path / "1.png").unlink()
    assert list(build_mask_fields(tmp_path, records, ["a", "b"])) == ["0"]
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["b"]


def test_mask_numbering_rare_disagreement_logs_file(tmp_path, caplog):
    build_mask_fields(tmp_path, write_masks(tmp_path, [("a", [0, 1])] * 30 + [("a", [0, 0])]), "a")
    assert "30.png has no value for its tag a" in caplog.text
