"""Tests of proposal recall and its report."""

from pathlib import Path

import numpy as np
import pytest

from mmwsl import InputError
from mmwsl.proposals.recall import format_recall_report, match_objects
from mmwsl.structures.record import Instance, Record

INSTANCES = (
    Instance("Dog", (0, 0, 100, 100)),
    Instance("dog", (200, 0, 240, 40)),
    Instance("ant", (300, 0, 310, 10)),
    Instance("cat", (0, 0, 100, 100), difficult=True),
    Instance("cat"),
)
# IoU 0.5 and 0.8 with the first dog, then 0.6 with the second.
BOXES = np.float32([[0, 0, 100, 50], [0, 0, 100, 80], [200, 0, 240, 24]])
RECORDS = [Record("a", Path("a"), INSTANCES), Record("b", Path("b"), ())]


def test_recall_matches_expected_values():
    matches = match_objects(RECORDS, lambda record: BOXES)
    assert matches.hit_ranks[0.5].tolist() == [1, 3, np.inf]
    assert matches.hit_ranks[0.7].tolist() == [2, np.inf, np.inf]
    assert [matches.compute_recall(0.5, max_rank) for max_rank in (1, 2, 3)] == [
        1 / 3,
        1 / 3,
        2 / 3,
    ]
    assert (matches.compute_recall(0.7, 1), matches.compute_recall(0.7)) == (0, 1 / 3)


def test_recall_report_min_size_counts_smaller_objects():
    report = format_recall_report(match_objects(RECORDS, lambda record: BOXES), min_size=20)
    rows = {name: values for name, *values in map(str.split, filter(None, report.splitlines()))}
    assert rows["ant"] == rows["small"] == ["1", "0.000", "0.000", "0.000", "1"]
    assert rows["dog"] == ["2", "1.000", "0.500", "0.700", "0"]
    assert rows["medium"] == ["1", "1.000", "0.000", "0.600", "0"]
    assert rows["3"] == ["0.667", "0.333"]
    assert "cat" not in rows


def test_match_objects_no_proposals_gives_zero_recall():
    assert match_objects(RECORDS, lambda record: BOXES[:0]).compute_recall(0.5) == 0


def test_match_objects_no_ground_truth_raises():
    with pytest.raises(InputError, match="ground-truth boxes"):
        match_objects(RECORDS[1:], lambda record: BOXES)
