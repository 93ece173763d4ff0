"""Tests of the losses on worked examples."""

import math

import pytest
import torch

from mmwsl.ops.losses import (
    compute_box_loss,
    compute_cluster_loss,
    compute_label_loss,
    compute_mask_loss,
    compute_multi_label_loss,
    compute_single_label_loss,
)


def test_multi_label_loss_matches_worked_example():
    logits, tags = torch.tensor([[math.log(3)] * 3]), torch.tensor([[1, 0, -1]])
    assert compute_multi_label_loss(logits, tags).item() == pytest.approx(-math.log(3 / 4 * 1 / 4))


def test_single_label_loss_matches_worked_example():
    logits, tags = torch.tensor([[1.0, 2, 5]] * 3).log(), torch.tensor([[0, 0], [-1, 1], [-1, 0]])
    expected = -math.log(1 / 8 * 5 / 8) / 3
    assert compute_single_label_loss(logits, tags).item() == pytest.approx(expected)


def test_mask_loss_matches_worked_example():
    logits, targets = torch.tensor([1.0, 4, 3]).log().view(3, 1, 1), torch.tensor([[[0.0]], [[1]]])
    loss = compute_mask_loss(logits, targets, torch.tensor([0, 2]), absent_weight=0.1)
    assert loss.item() == pytest.approx(-math.log(3 / 4) - 0.1 * math.log(3 / 8))


def test_label_and_cluster_losses_match_worked_example():
    logits = torch.tensor([[0.8, 0.2], [0.4, 0.6], [0.5, 0.5]]).log()
    labels, weights = torch.tensor([1, 1, 0]), torch.tensor([0.5, 0.5, 0.1])
    expected = -(0.5 * math.log(0.2 * 0.6) + 0.1 * math.log(0.5)) / 3
    assert compute_label_loss(logits, labels, weights).item() == pytest.approx(expected)

    clusters = torch.tensor([1, 1, 1])
    expected = -(0.5 * 2 * math.log(0.4) + 0.1 * math.log(0.5)) / 3
    assert compute_cluster_loss(logits, labels, weights, clusters).item() == pytest.approx(expected)
    assert compute_cluster_loss(logits * 1e4, labels, weights, clusters).isfinite()


def test_box_loss_matches_worked_example():
    deltas, weights = torch.tensor([[1.05] * 4, [9.0] * 4]), torch.tensor([0.5, 0])
    assert compute_box_loss(deltas, deltas * 0, weights).item() == pytest.approx(0.5)
