"""Tests of WSDDN's region scores, image loss and spatial regularizer."""

import math

import pytest
import torch

from mmwsl.ops.wsddn import (
    compute_image_loss,
    compute_region_log_scores,
    compute_spatial_regularizer,
)


def test_region_scores_and_image_loss_match_worked_example():
    # Class softmax: (1/4, 3/4) and (1/2, 1/2). Region softmax: (1/3, 2/3) and (1/2, 1/2).
    class_logits = torch.tensor([[1.0, 3], [1, 1]]).log()
    region_logits = torch.tensor([[1.0, 1], [2, 1]]).log()
    log_scores, log_complements = compute_region_log_scores(class_logits, region_logits)
    torch.testing.assert_close(log_scores.exp(), torch.tensor([[1 / 12, 3 / 8], [1 / 3, 1 / 4]]))
    present_loss, absent_loss = -math.log(5 / 12), -math.log(1 - 5 / 8)
    loss = compute_image_loss(log_scores, log_complements, torch.tensor([1, 0]))
    assert loss == pytest.approx(present_loss + absent_loss)
    loss = compute_image_loss(log_scores, log_complements, torch.tensor([1, -1]))
    assert loss == pytest.approx(present_loss)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_image_loss_saturated_scores_preserve_gradient(dtype):
    class_logits = torch.tensor([[1e4, -1e4]] * 3, dtype=dtype, requires_grad=True)
    region_logits = torch.tensor([[1e4] * 2, [-1e4] * 2, [0] * 2], dtype=dtype)
    log_scores, log_complements = compute_region_log_scores(class_logits, region_logits)
    loss = compute_image_loss(log_scores, log_complements, torch.tensor([0, 1]))
    loss.backward()
    assert loss.item() == pytest.approx(4e4, rel=0.01)
    assert class_logits.grad.tolist() == [[2, -2], [0, 0], [0, 0]]


@pytest.mark.parametrize("num_classes", [1, 2, 5])
def test_region_scores_and_complements_sum_to_one(num_classes):
    torch.manual_seed(num_classes)
    log_scores, log_complements = compute_region_log_scores(*(8 * torch.randn(2, 7, num_classes)))
    total = log_scores.exp().sum(0) + log_complements.exp().sum(0)
    torch.testing.assert_close(total, torch.ones(num_classes))


def test_image_loss_single_class_has_gradient_for_present_and_absent_tag():
    for tag, sign in ((1, -1), (0, 1)):
        logits = torch.zeros(2, 1, requires_grad=True)
        log_scores, log_complements = compute_region_log_scores(logits, torch.zeros(2, 1))
        compute_image_loss(log_scores, log_complements, torch.tensor([tag])).backward()
        torch.testing.assert_close(logits.grad, torch.full((2, 1), 0.25 * sign))


def test_spatial_regularizer_matches_worked_example():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 10, 5]])  # IoU 0.8 and 0.5
    scores = torch.tensor([[0.5, 0.5], [0.2, 0.2], [0.1, 0.1]])
    features = torch.tensor([[0.0, 0], [3, 4], [9, 9]])
    penalty = compute_spatial_regularizer(scores, features, boxes, torch.tensor([1, 0]))
    assert penalty == pytest.approx(0.5 * 0.2 * 25)
