"""Tests of the export formats."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import ExifTags, Image

from mmwsl.apis.config import load_config
from mmwsl.apis.train import train_model
from mmwsl.datasets.synthetic import CLASSES as SYNTHETIC_CLASSES
from mmwsl.readers import read_coco, read_voc
from mmwsl.results.writers.export import write_dataset
from mmwsl.results.writers.predictions import write_results
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.record import Instance, make_image_id
from mmwsl.utils.constants import EXPORT_FORMATS
from mmwsl.utils.errors import InputError

CLASSES = ("cat", "dog")


@pytest.fixture
def synthetic_items(voc):
    """The synthetic images, each with a prediction that equals its ground truth."""
    items = []
    for record in read_voc(voc, "train"):
        labels = np.array(
            [SYNTHETIC_CLASSES.index(instance.name) for instance in record.instances], int
        )
        boxes = np.array([instance.box for instance in record.instances]).reshape(-1, 4)
        mask = np.array(Image.open(voc / f"SegmentationClass/{record.id}.png"))
        tags = np.isin(range(4), labels).astype(float)
        prediction = Prediction(
            SYNTHETIC_CLASSES, (96, 96), tags, boxes, np.ones(len(boxes)), labels, mask
        )
        items.append((record, prediction))
    return items


def test_write_dataset_coco_keeps_confident_boxes_of_gt_tags(make_item, output_directory):
    boxes = [
        (1, 0.9, 0, 0, 50, 50),  # not a ground-truth tag
        (0, 0.04, 10, 10, 30, 30),  # the top box, kept at any score
        (0, 0.035, 12, 12, 18, 18),  # inside the top box
        (0, 0.03, 0, 0, 100, 50),  # contains the top box
        (0, 0.025, 20, 10, 40, 30),  # overlaps exactly half of the top box
        (0, 0.02, 80, 30, 110, 50),  # exactly half of the top score; clipped
        (0, 0.019, 50, 0, 60, 10),  # below half of the top score
    ]
    record, prediction = make_item(boxes=boxes)
    record = replace(record, instances=(Instance("CAT", (1, 2, 3, 4), difficult=True),))
    items = [
        (record, prediction),
        make_item("negative", boxes=boxes),
        make_item("c", gt_tags=["dog"]),
    ]
    assert write_dataset(iter(items), output_directory, CLASSES, "coco") == 3
    first, negative, _ = read_coco(output_directory / "annotations.json")
    expected = [(10, 10, 30, 30), (20, 10, 40, 30), (80, 30, 100, 50)]
    assert first.instances == tuple(Instance("cat", box) for box in expected)
    assert negative.instances == ()
    assert first.path.read_bytes() == record.path.read_bytes()
    info = json.loads((output_directory / "annotations.json").read_text())["info"]
    assert "Model-labelled" in info["description"]
    assert "no box: dog in c." in (output_directory / "README.txt").read_text()


def test_write_dataset_yolo_normalizes_boxes_and_keeps_names_as_strings(
    make_item, output_directory
):
    classes = ("no", "007")
    boxes = [(1, 0.5, 10, 5, 40, 25)]
    write_dataset(
        [make_item("x/a", ["007"], boxes=boxes, classes=classes), make_item("b")],
        output_directory,
        classes,
        "yolo",
    )
    assert (
        output_directory / "labels/train/x_a.txt"
    ).read_text() == "1 0.250000 0.300000 0.300000 0.400000\n"
    assert (output_directory / "labels/train/b.txt").read_text() == ""
    config = yaml.safe_load((output_directory / "data.yaml").read_text())
    assert config["names"] == {0: "no", 1: "007"}
    assert (output_directory / config["train"] / "x_a.jpg").is_file()


def test_write_dataset_mmseg_masks_keep_only_gt_tags(make_item, mask, output_directory):
    write_dataset(
        [make_item(gt_tags=["Dog"], mask=mask, boxes=None)], output_directory, CLASSES, "mmseg"
    )
    assert (
        np.array(Image.open(output_directory / "ann_dir/train/a.png"))[0].tolist()
        == [0] * 70 + [2] * 30
    )
    assert mask[0, 0] == 1


def test_write_dataset_voc_unsafe_names_round_trip(make_item, output_directory):
    classes, boxes = ("<b>&é", "dog"), [(0, 1, 0.2, 4.6, 99.7, 20.4)]
    file_names = {
        "a.jpg": "a.jpg",
        "a.png": "a.png",
        "x/a b": "c.tif",
        "x_a/b": "d.jpg",
        "../e": "e.bmp",
    }
    items = [
        make_item(image_id, classes[:1], boxes=boxes, classes=classes, file_name=file_name)
        for image_id, file_name in file_names.items()
    ]
    write_dataset(items, output_directory, classes, "voc")
    records = read_voc(output_directory, "train")
    assert [record.id for record in records] == ["a", "a-2", "x_a_b", "x_a_b-2", "___e"]
    for record in records:
        assert record.instances == (Instance("<b>&é", (0, 5, 100, 20)),)
        assert (record.path.suffix, Image.open(record.path).format) == (".jpg", "JPEG")


def test_write_dataset_voc_synthetic_labels_round_trip(synthetic_items, output_directory):
    write_dataset(synthetic_items, output_directory, SYNTHETIC_CLASSES, "voc")
    exported_records = read_voc(output_directory, "Segmentation/train")
    for exported, (record, prediction) in zip(exported_records, synthetic_items, strict=True):
        assert set(exported.instances) == set(record.instances)
        saved_mask = Image.open(output_directory / f"SegmentationClass/{exported.id}.png")
        assert np.array_equal(saved_mask, prediction.mask)


def test_write_dataset_exif_rotated_image_saved_upright(make_item, output_directory):
    record, prediction = make_item()
    stored, exif = np.zeros((100, 50, 3), np.uint8), Image.Exif()
    stored[:50] = 255
    exif[ExifTags.Base.Orientation] = 6  # Rotates the white top half to the right.
    Image.fromarray(stored).save(record.path, exif=exif)
    write_dataset([(record, prediction)], output_directory, CLASSES, "coco")
    with Image.open(output_directory / "images/a.jpg") as saved:
        assert (saved.size, dict(saved.getexif())) == ((100, 50), {})
        assert saved.getpixel((10, 25))[0] < 5 < 250 < saved.getpixel((90, 25))[0]


def test_write_dataset_voc_server_ignores_gt_tags(make_item, mask, output_directory, list_files):
    boxes = [(1, 0.5, 0, 10, 100, 50), (1, 1e-8, 4, 4, 8, 8)]
    items = [
        make_item("2008_1", None, boxes=boxes, mask=mask),
        make_item("2008_2", boxes=boxes[:1]),
    ]
    write_dataset(items, output_directory, CLASSES, "voc-server", year=2010, split="val")
    root = output_directory / "results/VOC2010"
    assert len(list_files(output_directory / "results")) == 2
    assert (root / "Main/comp4_det_val_cat.txt").read_text() == ""
    assert (root / "Main/comp4_det_val_dog.txt").read_text().splitlines() == [
        "2008_1 0.5 1.0 11.0 100.0 50.0",
        "2008_1 1e-08 5.0 5.0 8.0 8.0",
        "2008_2 0.5 1.0 11.0 100.0 50.0",
    ]
    write_dataset(
        items[:1],
        output_directory,
        CLASSES,
        "voc-server",
        year=2010,
        split="Segmentation/val",
        overwrite=True,
    )
    assert len(list_files(output_directory / "results")) == 1
    assert np.array_equal(Image.open(root / "Segmentation/comp6_val_cls/2008_1.png"), mask)


def test_write_dataset_invalid_input_raises_and_writes_nothing(make_item, mask, output_directory):
    cases = [([make_item(boxes=None)], name, "needs (boxes|masks)") for name in EXPORT_FORMATS]
    cases += [
        ([make_item()], "mmseg", "needs masks.*can export coco, voc, yolo"),
        ([], "coco", "no images"),
        ([make_item()], "csv", "unknown `format` csv"),
    ]
    for items, format_name, message in cases:
        with pytest.raises(InputError, match=message):
            write_dataset(items, output_directory, CLASSES, format_name)
        assert not output_directory.exists()
    classes = tuple(map(str, range(255)))
    with pytest.raises(InputError, match="up to 254 classes"):
        write_dataset([make_item(classes=classes, mask=mask)], output_directory, classes, "mmseg")


def train_documented_config(root, tmp_path, package, options):
    """Train the config in docs/outputs.md for two iterations on the four synthetic classes."""
    page = (root / "docs/outputs.md").read_text()
    text = re.search(rf'```python\n(_base_ = "{package}::.*?)```', page, re.S)[1]
    text = text.replace('"cat", "dog"', str(SYNTHETIC_CLASSES)[1:-1]).replace(
        "labels/", f"{tmp_path}/out/"
    )
    text = re.sub(r"(?<=num_classes=)\d", lambda match: str(int(match[0]) + 2), text)
    (tmp_path / "stock.py").write_text(text)
    options = options | {
        "work_dir": str(tmp_path / "work"),
        "train_cfg": dict(_delete_=True, by_epoch=False, max_iters=2),
        "param_scheduler": None,
        "log_processor.by_epoch": False,
        "default_hooks.checkpoint": None,
        "train_dataloader.num_workers": 0,
        "train_dataloader.persistent_workers": False,
    }
    runner = train_model(load_config(tmp_path / "stock.py", options))
    assert runner.iter == 2
    assert np.isfinite(runner.message_hub.get_scalar("train/loss").current())
    return runner.train_dataloader.dataset


def test_write_dataset_coco_trains_stock_mmdet(synthetic_items, output_directory, root, tmp_path):
    write_dataset(synthetic_items, output_directory, SYNTHETIC_CLASSES, "coco")
    options = {
        "model.backbone.init_cfg": None,
        "train_dataloader.dataset.pipeline.2.scale": (96, 96),
    }
    dataset = train_documented_config(root, tmp_path, "mmdet", options)
    assert len(dataset) == len(synthetic_items)
    for index, (record, _) in enumerate(synthetic_items):
        loaded = {
            Instance(SYNTHETIC_CLASSES[instance["bbox_label"]], tuple(instance["bbox"]))
            for instance in dataset.get_data_info(index)["instances"]
        }
        assert loaded == set(record.instances)


def test_write_dataset_mmseg_trains_stock_mmseg(synthetic_items, output_directory, root, tmp_path):
    write_dataset(synthetic_items, output_directory, SYNTHETIC_CLASSES, "mmseg")
    options = {
        "model.pretrained": None,
        "model.data_preprocessor.size": (48, 48),
        "train_dataloader.dataset.pipeline.2.scale": (48, 48),
        "train_dataloader.dataset.pipeline.3.crop_size": (48, 48),
    }
    dataset = train_documented_config(root, tmp_path, "mmseg", options)
    load_mask = dataset.pipeline.transforms[1]
    for index, (_, prediction) in enumerate(synthetic_items):
        assert np.array_equal(
            load_mask(dataset.get_data_info(index))["gt_seg_map"], prediction.mask
        )


def test_write_dataset_images_outside_dataset_have_relative_names(make_item, output_directory):
    items = [
        (replace(record, id=make_image_id(record.path, output_directory)), prediction)
        for record, prediction in (make_item("cats/a"), make_item("dogs/a"))
    ]
    write_dataset(items, output_directory, CLASSES, "coco")
    rows = (output_directory / "sources.csv").read_text().splitlines()
    assert rows == ["name,source", "a,cats/a.jpg", "a-2,dogs/a.jpg"]


def test_writers_16_bit_image_uses_levels_of_run(make_item, tmp_path):
    record, prediction = make_item(file_name="a.png")
    Image.fromarray(np.full((50, 100), 1024, np.uint16)).save(record.path)
    items = [(record, replace(prediction, levels=(0, 4095)))]
    write_dataset(items, tmp_path / "labels", CLASSES, "coco")
    write_results(items, tmp_path / "results", CLASSES)
    for name in ("labels/images/a.png", "results/pictures/a.jpg"):
        assert Image.open(tmp_path / name).getpixel((99, 49)) == (64, 64, 64)
