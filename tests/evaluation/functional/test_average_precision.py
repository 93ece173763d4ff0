"""Tests of the average precision of tags."""

import numpy as np
import pytest

from mmwsl import InputError
from mmwsl.evaluation.functional.average_precision import compute_tag_average_precision


def test_tag_ap_ties_and_ignored_images_match_expected_values():
    scores = np.array([[0.9, 0.8, 0.7, 0.6], [0.5] * 4, [0.9, 0.8, 0.7, 0.6]]).T
    tags = np.array([[1, -1, 0, 1], [1, 0, 0, 0], [1, 1, 1, 1]]).T
    expected = [(1 + 2 / 3) / 2, 1 / 4, np.nan]
    assert compute_tag_average_precision(scores, tags) == pytest.approx(expected, nan_ok=True)


def test_tag_ap_present_class_without_negatives_logs_its_name(caplog):
    tags = np.array([[1, 1, 0], [0, 1, 0]])
    compute_tag_average_precision(np.ones((2, 3)), tags, ["cat", "dog", "yak"])
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["dog"]


def test_tag_ap_nan_score_raises():
    with pytest.raises(InputError, match="NaN tag scores"):
        compute_tag_average_precision(np.array([[np.nan], [0]]), np.array([[1], [0]]))
