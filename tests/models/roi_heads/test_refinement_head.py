"""Tests of `RefinementHead`."""

import math

import pytest
import torch
from torch import nn

from mmwsl.models import RefinementHead

BOXES = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 8], [0, 0, 10, 3], [50, 50, 60, 60]])


def build_constant_head(**options):
    """Build a head that predicts the probabilities 0.5, 0.3 and 0.2 and zero deltas everywhere."""
    head = RefinementHead(4, 2, **dict(miner=dict(type="OICRMiner")) | options)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    for classifier in head.classifiers:
        classifier.bias.data = torch.tensor([0.5, 0.3, 0.2]).log()
    return head


def compute_losses(head, present_classes):
    scores = torch.tensor([[0.0, 0.8], [0, 0.1], [0, 0], [0, 0]])
    losses = head.loss_from_scores(torch.eye(4), BOXES, scores, present_classes)
    return {name: value.item() for name, value in losses.items()}


def test_loss_mines_seeds_from_previous_stage():
    head = build_constant_head(stage_weights=[3, 1], box_stages=[1], ignore_iou=0.1)
    # Two regions are foreground, one is background and one is ignored.
    cross_entropy = -(2 * math.log(0.2) + math.log(0.5)) / 4
    # One edge of one of the two foreground regions differs from the seed.
    box_loss = 0.2 * (5 * 2 / 8 - 0.05) / 4 / 2
    assert compute_losses(head, [1]) == pytest.approx(
        dict(loss_cls0=3 * 0.8 * cross_entropy, loss_cls1=0.2 * cross_entropy, loss_box1=box_loss)
    )


@pytest.mark.parametrize("cluster_loss", [False, True])
def test_loss_without_tags_labels_all_regions_background(cluster_loss):
    head = build_constant_head(box_stages=[0], ignore_iou=0.1, cluster_loss=cluster_loss)
    assert compute_losses(head, []) == pytest.approx(dict(loss_cls0=-math.log(0.5), loss_box0=0))


def test_forward_averages_stages():
    head = build_constant_head(stage_weights=[1, 1], box_stages=[0, 1])
    head.classifiers[1].bias.data = torch.tensor([0.1, 0.1, 0.8]).log()
    head.regressors["1"].bias.data[2] = 2
    boxes, scores = head(torch.eye(4), BOXES)
    assert scores[0].tolist() == pytest.approx([0.2, 0.5])
    assert boxes[0].tolist() == [0, 0, 12, 10]


@pytest.mark.parametrize("miner", ["OICRMiner", "PCLMiner", "MISTMiner"])
def test_loss_does_not_synchronize_with_device(miner):
    """Tensors on the meta device have no values, so reading one on the host raises."""
    head = build_constant_head(miner=dict(type=miner), box_stages=[0], cluster_loss=True).to("meta")
    inputs = [tensor.to("meta") for tensor in (torch.eye(4), BOXES, torch.rand(4, 2))]
    losses = head.loss_from_scores(*inputs, [0, 1])
    assert losses["loss_cls0"].shape == losses["loss_box0"].shape == ()
