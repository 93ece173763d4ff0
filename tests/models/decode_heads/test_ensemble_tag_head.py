"""Tests of `TagHeadMean`."""

import torch

from mmwsl.models import TagHeadMean


def test_tag_head_mean_averages_maps_and_trains_heads_independently(linear_head_cfg, make_sample):
    torch.manual_seed(0)
    ensemble = TagHeadMean(3, [dict(linear_head_cfg, in_index=index) for index in (0, 1)])
    first, second = ensemble.heads
    samples = [make_sample([1, 0])]
    features = torch.randn(2, 1, 4, 3, 3).unbind()
    torch.testing.assert_close(ensemble(features), (first(features) + second(features)) / 2)

    def compute_first_head_gradient(head):
        loss = head.loss(features, samples, None)["loss_tags"]
        return torch.autograd.grad(loss, first.conv_seg.weight)[0]

    torch.testing.assert_close(
        2 * compute_first_head_gradient(ensemble), compute_first_head_gradient(first)
    )
