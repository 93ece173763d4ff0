"""Tests of importing external proposal files: parsing, box formats and error handling."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from mmwsl import InputError
from mmwsl.proposals.converters.importer import import_proposals
from mmwsl.readers import read_dataset

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
IMAGE_IDS = ["000005", "2008_000001"]
# The images are 300 x 100 pixels. These are the same two boxes in each box format.
CONTINUOUS_XYXY = np.float32([[0, 0, 10, 100], [200, 10, 250, 40]])
XYXY_BASE0 = np.uint16([[0, 0, 9, 99], [200, 10, 249, 39]])
XYXY_BASE1 = np.uint16([[1, 1, 10, 100], [201, 11, 250, 40]])
YXYX_BASE1 = np.uint16([[1, 1, 100, 10], [11, 201, 40, 250]])
SCORES = np.float32([[0.25], [0.75]])


@pytest.fixture(autouse=True)
def image_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    for image_id in IMAGE_IDS:
        Image.new("RGB", (300, 100)).save(f"images/{image_id}.jpg")


def build_cell_array(*items, shape=(1, -1)):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array.reshape(shape)


def write_mat(path="p.mat", **variables):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    savemat(path, variables)
    return path


def write_mat_directory(first_variables, second_variables, name_format="{}.mat"):
    for image_id, variables in zip(IMAGE_IDS, (first_variables, second_variables)):
        write_mat(f"mats/{name_format.format(image_id)}", **variables)
    return "mats"


def write_pickle(data, protocol=2):
    Path("p.pkl").write_bytes(pickle.dumps(data, protocol))
    return "p.pkl"


def run_import(source, **options):
    records = read_dataset("images")
    store = import_proposals(source, records, "s.db", **options)
    return [store.get(record.path) for record in records]


def assert_import_fails(source, message, **options):
    """Check that the error names `source` and matches `message`, and that no file is created."""
    original_paths = sorted(Path().iterdir())
    with pytest.raises(InputError, match=f"{source}.*{message}"):
        run_import(source, **options)
    assert sorted(Path().iterdir()) == original_paths


# The first image has both boxes and the second only the last. Entries with IDs are out of order.
UNSCORED_WRITERS = {
    "fast r-cnn split": lambda: write_mat(boxes=build_cell_array(YXYX_BASE1, YXYX_BASE1[1:])),
    "selective search": lambda: write_mat(
        boxes=build_cell_array(YXYX_BASE1[1:], YXYX_BASE1[:1], YXYX_BASE1),
        images=build_cell_array(IMAGE_IDS[1], "unused", IMAGE_IDS[0], shape=(-1, 1)),
    ),
    "fast r-cnn images": lambda: write_mat_directory(
        {"boxes": XYXY_BASE1}, {"boxes": XYXY_BASE1[1:]}
    ),
    "fast r-cnn demo": lambda: write_mat_directory(
        {"boxes": XYXY_BASE0}, {"boxes": XYXY_BASE0[1:]}, "{}_boxes.mat"
    ),
    "y-first images": lambda: write_mat_directory(
        {"boxes": YXYX_BASE1}, {"boxes": YXYX_BASE1[1:]}, "nested/{}.mat"
    ),
    "detectron": lambda: write_pickle(
        {
            "boxes": [XYXY_BASE0[1:], XYXY_BASE0],
            "scores": [np.ones(1), np.ones(2)],
            "indexes": [2008000001, 5],
        }
    ),
    "mmdet": lambda: write_pickle(
        {
            f"images/{IMAGE_IDS[1]}.jpg": {"bboxes": CONTINUOUS_XYXY[1:]},
            f"images/{IMAGE_IDS[0]}.jpg": {"bboxes": CONTINUOUS_XYXY},
        }
    ),
}
SCORED_WRITERS = {
    "edge boxes": lambda: write_mat(
        boxes=build_cell_array(YXYX_BASE1[1:], YXYX_BASE1),
        boxScores=build_cell_array(SCORES[1:], SCORES),
        images=build_cell_array(*IMAGE_IDS[::-1]),
    ),
    "mcg boxes": lambda: write_mat_directory(
        {"boxes": YXYX_BASE1, "scores": SCORES}, {"boxes": YXYX_BASE1[1:], "scores": SCORES[1:]}
    ),
    "wetectron": lambda: write_pickle(
        {
            "boxes": [XYXY_BASE0[1:], XYXY_BASE0],
            "scores": [SCORES[1:], SCORES],
            "ids": np.array([2008000001, 5]),
        }
    ),
    "detectron2": lambda: write_pickle(
        {
            "boxes": [CONTINUOUS_XYXY[1:], CONTINUOUS_XYXY],
            "objectness_logits": [[0.75], SCORES],
            "ids": IMAGE_IDS[::-1],
        }
    ),
}


@pytest.mark.parametrize("layout", UNSCORED_WRITERS)
def test_import_unscored_layout_converts_boxes(layout):
    first, second = run_import(UNSCORED_WRITERS[layout]())
    assert (first.boxes.tolist(), second.boxes.tolist()) == (
        CONTINUOUS_XYXY.tolist(),
        CONTINUOUS_XYXY[1:].tolist(),
    )
    assert first.boxes.dtype == np.float32
    assert first.scores is second.scores is None


@pytest.mark.parametrize("layout", SCORED_WRITERS)
def test_import_scored_layout_sorts_by_score(layout):
    first, second = run_import(SCORED_WRITERS[layout]())
    assert (first.boxes.tolist(), first.scores.tolist()) == (
        CONTINUOUS_XYXY[::-1].tolist(),
        [0.75, 0.25],
    )
    assert (second.boxes.tolist(), second.scores.tolist()) == (CONTINUOUS_XYXY[1:].tolist(), [0.75])


@pytest.mark.parametrize("protocol", [0, 2])
def test_import_python2_pickle_converts_boxes(protocol):
    first, second = run_import(SAVED_DIRECTORY / f"python2_protocol{protocol}.pkl")
    assert first.boxes.tolist() == [[200, 10, 250, 40], [0, 0, 10, 10]]
    assert second.boxes.tolist() == [[1, 2, 4, 5], [5, 6, 8, 9]]


def test_import_matlab_7_3_converts_boxes():
    hdf5storage = pytest.importorskip("hdf5storage")
    variables = {
        "boxes": build_cell_array(YXYX_BASE1[1:], YXYX_BASE1),
        "images": build_cell_array(*IMAGE_IDS[::-1]),
    }
    hdf5storage.savemat("p.mat", variables, store_python_metadata=False)
    assert run_import("p.mat")[0].boxes.tolist() == CONTINUOUS_XYXY.tolist()


def test_import_matlab_7_3_without_hdf5storage_raises(monkeypatch):
    monkeypatch.setitem(sys.modules, "hdf5storage", None)
    Path("p.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_import_fails("p.mat", "pip install hdf5storage")


def test_import_mcg_masks_validates_and_keeps_segments():
    superpixels = np.ones((100, 300), np.uint16)
    superpixels[10:40, 200:250], superpixels[50:, :20] = 2, 4
    variables = {
        "superpixels": superpixels,
        "labels": build_cell_array(np.uint32([2, 4]), np.uint32([2]), shape=(-1, 1)),
        "scores": SCORES,
        "bboxes": [[1, 1, 2, 2]],
    }
    assert_import_fails(
        write_mat_directory(variables, variables | {"superpixels": superpixels.T}), "are 100x300"
    )
    assert_import_fails(
        write_mat_directory(variables, variables | {"labels": build_cell_array([3], [2])}),
        "segment 1 references",
    )
    assert_import_fails(write_mat_directory(variables, {"boxes": XYXY_BASE1}), "mixes")
    proposals, _ = run_import(write_mat_directory(variables, variables))
    assert proposals.boxes.tolist() == [[200, 10, 250, 40], [0, 10, 250, 100]]
    np.testing.assert_array_equal(proposals.masks, [superpixels == 2, superpixels > 1])


def test_import_ambiguous_box_format_requires_order_and_base():
    source = write_mat_directory(*[{"boxes": [[5, 10, 20, 40]]}] * 2)
    assert_import_fails(source, "`order`.*`base`")
    assert_import_fails(source, "set `base`", order="yxyx")
    assert_import_fails(source, "set `order`", base="1")
    assert run_import(source, order="yxyx", base="1")[0].boxes.tolist() == [[9, 4, 40, 20]]


def test_import_clips_small_overshoot_and_fills_empty_entry():
    boxes = np.int16([[0, 290, 102, 305], [1, 302, 5, 303]])
    first, second = run_import(write_mat(boxes=build_cell_array(boxes, np.zeros((0, 0)))))
    assert first.boxes.tolist() == [[289, 0, 300, 100]]
    assert second.boxes.tolist() == [[0, 0, 300, 100]]


@pytest.mark.parametrize(
    ("write_source", "message"),
    [
        (
            lambda: write_mat(boxes=build_cell_array(YXYX_BASE1, YXYX_BASE1 * 2)),
            "2008_000001.jpg.*outside its 300x100",
        ),
        (lambda: write_mat(boxes=build_cell_array(XYXY_BASE1, XYXY_BASE1)), "`order` xyxy"),
        (
            lambda: write_mat(boxes=build_cell_array(YXYX_BASE1, [[50, 200, 10, 20]])),
            "2008_000001.jpg.*width height",
        ),
        (
            lambda: write_mat(boxes=build_cell_array(YXYX_BASE1, YXYX_BASE1, YXYX_BASE1)),
            "3 images and no image IDs",
        ),
        (
            lambda: write_mat(
                boxes=build_cell_array(YXYX_BASE1), images=build_cell_array(IMAGE_IDS[0])
            ),
            "1 of the 2.*2008_000001.jpg",
        ),
        (
            lambda: write_mat(
                boxes=build_cell_array(YXYX_BASE1, YXYX_BASE1),
                images=build_cell_array(IMAGE_IDS[0]),
            ),
            "and ids for 1",
        ),
        (lambda: write_mat(boxes=build_cell_array(YXYX_BASE1, YXYX_BASE1 * np.nan)), "NaN"),
        (lambda: write_mat(boxes=build_cell_array(YXYX_BASE1, YXYX_BASE1[:, :3])), "N x 4"),
        (
            lambda: write_mat(boxes=build_cell_array(YXYX_BASE1), boxScores=build_cell_array([1])),
            "2 boxes and 1 scores",
        ),
        (lambda: write_mat(weights=[1]), "only weights"),
        (lambda: write_pickle({"boxes": [XYXY_BASE0 / 300] * 2, "ids": IMAGE_IDS}), "in pixels"),
        (
            lambda: write_pickle({"boxes": [XYXY_BASE0] * 2, "ids": IMAGE_IDS, "bbox_mode": 1}),
            "bbox_mode",
        ),
        (lambda: write_pickle({"state_dict": {}}), "state_dict"),
        (lambda: write_pickle([1, 2]), "contains a list"),
        (lambda: "images/000005.jpg", "only .mat"),
        (lambda: "images", "no .mat files"),
    ],
)
def test_import_invalid_file_raises_and_writes_nothing(write_source, message):
    assert_import_fails(write_source(), message)


@pytest.mark.parametrize("layout", ["edge boxes", "wetectron"])
def test_import_truncated_file_leaves_store_unchanged(layout):
    source = Path(SCORED_WRITERS[layout]())
    run_import(source)
    source_bytes, store_bytes = source.read_bytes(), Path("s.db").read_bytes()
    for length in range(0, len(source_bytes) - 8, 37):
        source.write_bytes(source_bytes[:length])
        assert_import_fails(source, "")
    assert Path("s.db").read_bytes() == store_bytes


def test_import_existing_store_accepts_only_same_layout():
    source = SCORED_WRITERS["edge boxes"]()
    for image_id in IMAGE_IDS:
        store = import_proposals(source, read_dataset(f"images/{image_id}.jpg"), "s.db")
    assert len(store) == 2
    with pytest.raises(InputError, match="Write to another store"):
        run_import(UNSCORED_WRITERS["selective search"]())


def test_import_pickle_with_function_call_raises():
    class OpenFileOnLoad:
        def __reduce__(self):
            return open, ("ran", "w")

    assert_import_fails(write_pickle({"boxes": [OpenFileOnLoad()]}), "open, which could run code")
