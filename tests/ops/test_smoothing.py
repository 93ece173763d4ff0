"""Tests of class thresholding and the smoothing priors."""

from itertools import product

import pytest
import torch

from mmwsl.ops.smoothing import (
    apply_class_thresholds,
    compute_box_objectness,
    compute_segment_objectness,
    compute_superpixel_votes,
)


def test_class_thresholds_apply_to_top_class_only():
    scores = torch.tensor([[[0.6, 0.4, 0.1, 0.5]], [[0.3, 0.3, 0.3, 0.0]]])
    labels = apply_class_thresholds(scores, torch.tensor([0.5, 0.2])).argmax(dim=0)
    assert labels.tolist() == [[1, 0, 2, 0]]


def test_superpixel_votes_select_majority_label():
    labels, superpixels = torch.tensor([[2, 2, 0, 0, 1]]), torch.tensor([[0, 0, 0, 1, 3]])
    votes = compute_superpixel_votes(labels, superpixels, 3)
    assert votes.argmax(dim=0).tolist() == [[2, 2, 2, 0, 1]]
    assert votes[:, 0, 0].tolist() == pytest.approx([1 / 3, 0, 2 / 3])


@pytest.mark.parametrize("seed", range(3))
def test_objectness_equals_mean_score_of_covering_regions(seed):
    torch.manual_seed(seed)
    corners = torch.randint(-2, 9, (6, 2))
    boxes, scores = torch.cat([corners, corners + torch.randint(1, 6, (6, 2))], 1), torch.rand(6)
    members, expected = torch.zeros(6, 7, 9, dtype=torch.bool), torch.zeros(7, 9)
    for y, x in product(range(7), range(9)):
        is_covering = [x1 <= x < x2 and y1 <= y < y2 for x1, y1, x2, y2 in boxes.tolist()]
        members[:, y, x] = torch.tensor(is_covering)
        expected[y, x] = scores[members[:, y, x]].mean().nan_to_num()
    torch.testing.assert_close(compute_box_objectness(boxes.float(), scores, (7, 9)), expected)
    superpixels = torch.arange(63).view(7, 9)  # one per pixel
    torch.testing.assert_close(
        compute_segment_objectness(members.flatten(1), scores, superpixels), expected
    )
