"""Tests of matching external image IDs to records."""

from pathlib import Path

import pytest

from mmwsl import InputError
from mmwsl.proposals.converters.image_ids import match_ids
from mmwsl.structures.record import Record


def build_records(*names):
    return [Record(name.rpartition(".")[0], Path("/data", name), None) for name in names]


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (["007", "7", "img_a", "a.b"], ["007.jpg", "7.jpg", "img_a.png", "a.b.jpg"]),
        (["data/a.jpg", "data/a.png"], ["a.jpg", "a.png"]),
        (["x/1.jpg", "y\\1.jpg", "data/1.jpg"], ["x/1.jpg", "y/1.jpg", "1.jpg"]),
        (["/old/a/x/1.jpg", "/old/b/x/1.jpg"], ["a/x/1.jpg", "b/x/1.jpg"]),
        (["1", "x/1"], ["1.jpg", "x/1.jpg"]),
        ([42, 7], ["COCO_val2014_000000000042.jpg", "x/007.jpg"]),
    ],
)
def test_match_ids_unambiguous_ids_return_indices(ids, names):
    assert match_ids(ids, build_records(*names)) == list(range(len(ids)))
    assert match_ids(ids, build_records(*names[::-1])) == list(range(len(ids)))[::-1]


def test_match_ids_prefers_coco_id_unless_paths_only():
    records = [Record("1", Path("2.jpg"), None), Record("2", Path("1.jpg"), None)]
    assert match_ids([1, 2], records) == match_ids(["1", "2"], records) == [0, 1]
    assert match_ids(["1", "2"], records, paths_only=True) == [1, 0]


@pytest.mark.parametrize(
    ("ids", "names", "message"),
    [
        ([7], ["007.jpg", "7.jpg"], "matches both"),
        (["a"], ["a.jpg", "a.png"], "matches both"),
        (["1"], ["x/1.jpg", "y/1.jpg"], "matches both"),
        (["a", "a"], ["a.jpg"], "several entries"),
        (["train/1.jpg"], ["val/1.jpg"], "no boxes"),
        (["a.png"], ["a.jpg"], "no boxes"),
    ],
)
def test_match_ids_ambiguous_or_missing_id_raises(ids, names, message):
    with pytest.raises(InputError, match=message):
        match_ids(ids, build_records(*names))
