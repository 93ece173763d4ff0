"""Tests of the output files of `mmwsl predict`."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from mmwsl.results.writers.predictions import write_results
from mmwsl.utils.errors import InputError

CLASSES = ("cat", "dog")


def read_tag_rows(output_directory):
    with (output_directory / "tags.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_write_results_boxes_and_masks_writes_all_files(make_item, mask, output_directory):
    boxes = [(1, 0.75, 10, 5, 40.5, 25), (0, 1e-9, 0, 0, 100, 50)]
    items = [
        make_item("x/a", tags=(0.5, 0.75), boxes=boxes, mask=mask),
        make_item("b", tags=(0.25, 0)),
    ]
    assert write_results(iter(items), output_directory, CLASSES) == 2
    coco = COCO(output_directory / "detections.json")
    assert coco.imgs[1] == dict(id=1, file_name="x/a.jpg", width=100, height=50)
    assert coco.cats[2]["name"] == "dog"
    assert coco.anns[1] == dict(
        id=1, image_id=1, category_id=2, bbox=[10, 5, 30.5, 20], area=610, iscrowd=0, score=0.75
    )
    assert coco.anns[2]["score"] == 1e-9
    with Image.open(output_directory / "masks/x/a.png") as saved:
        assert saved.mode == "P"
        assert np.array_equal(saved, mask)
    assert (output_directory / "classes.txt").read_text() == "background\ncat\ndog\n"
    assert read_tag_rows(output_directory) == [
        ["image", "tags", "cat", "dog"],
        ["x/a.jpg", "cat|dog", "0.5", "0.75"],
        ["b.jpg", "", "0.25", "0"],
    ]
    assert (output_directory / "pictures/b.jpg").is_file()


@pytest.mark.parametrize("class_count, mode", [(254, "P"), (255, "I;16"), (300, "I;16")])
def test_write_results_class_count_selects_mask_bit_depth(
    make_item, output_directory, list_files, class_count, mode
):
    classes, mask = tuple(map(str, range(class_count))), np.full((50, 100), class_count)
    item = make_item(classes=classes, tags=[0] * class_count, boxes=None, mask=mask)
    write_results([item], output_directory, classes, visualize=False)
    assert list_files(output_directory) == {"classes.txt", "tags.csv", "masks/a.png"}
    with Image.open(output_directory / "masks/a.png") as saved:
        assert (saved.mode, saved.getpixel((0, 0))) == (mode, class_count)


def test_write_results_unsafe_ids_get_unique_paths_inside_directory(
    make_item, mask, output_directory, tmp_path, list_files
):
    ids = ["a", "A", "a-2", "x/a", "a.jpg", "a.png", "a.png/b", "../../up", "..\\up", "é" * 200]
    ids.append(str(tmp_path / "absolute"))
    items = [make_item(image_id, mask=mask, file_name="same.jpg") for image_id in ids]
    assert write_results(items, output_directory, CLASSES, visualize=False) == len(ids)
    masks = list_files(output_directory / "masks")
    assert len({name.lower() for name in masks}) == len(ids)
    assert {"a.png", "A-2.png", "x/a.png", "a.jpg.png", "a.png.png"} < masks
    assert {path.name for path in tmp_path.iterdir()} == {"out", "images"}


def test_write_results_formula_names_escaped_in_csv(make_item, output_directory):
    classes = ("=1+1", 'café, "x"', "tags")
    write_results([make_item("@a", classes=classes, tags=(1, 1, 0))], output_directory, classes)
    assert (output_directory / "tags.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert read_tag_rows(output_directory) == [
        ["image", "tags", "'=1+1", 'café, "x"', "tags (class)"],
        ["'@a.jpg", '\'=1+1|café, "x"', "1", "1", "0"],
    ]


@pytest.mark.parametrize("error", [KeyboardInterrupt, InputError])
def test_write_results_error_keeps_completed_results(make_item, output_directory, error):
    def yield_then_raise(*ids):
        yield from map(make_item, ids)
        raise error

    # The first call writes its completed images. Later failed calls keep those results.
    for ids in (["a", "b"], [], ["c"]):
        with pytest.raises(error):
            write_results(yield_then_raise(*ids), output_directory, CLASSES)
        assert len(json.loads((output_directory / "detections.json").read_text())["images"]) == 2
        assert len(read_tag_rows(output_directory)) == 3


def test_write_results_unreadable_image_leaves_no_mask(
    make_item, mask, output_directory, list_files
):
    items = [make_item("a", mask=mask), make_item("b", mask=mask)]
    items[1][0].path.unlink()
    with pytest.raises(InputError, match=r"b\.jpg"):
        write_results(items, output_directory, CLASSES)
    assert list_files(output_directory / "masks") == {"a.png"}
