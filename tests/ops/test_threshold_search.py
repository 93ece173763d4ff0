"""Tests of the search for per-class thresholds."""

import torch

from mmwsl.ops.threshold_search import compute_score_histogram, find_best_thresholds


def test_threshold_search_fits_present_classes_and_skips_absent_class():
    scores = torch.zeros(3, 1, 7)
    scores[0, 0, :3] = torch.tensor([0.9, 0.7, 0.5])
    scores[1, 0, 3:6] = torch.tensor([0.3, 0.1, 0.9])
    scores[2, 0, 6] = 0.1
    gt_mask = torch.tensor([[1, 1, 0, 2, 0, 255, 0]])
    histogram = compute_score_histogram(scores, gt_mask, torch.tensor([0.2, 0.4, 0.6, 0.8]))
    assert histogram.sum() == 6
    assert find_best_thresholds(histogram, torch.tensor([1, 1, 1])).tolist() == [2, 0, 1]
