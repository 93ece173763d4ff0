"""Tests of the behavior of `SelfTrainedHead` that the training runs do not verify."""

import torch

from mmwsl.models import SelfTrainedHead


def test_pseudo_masks_cached_only_while_masker_frozen(linear_head_cfg, make_sample):
    torch.manual_seed(0)
    head = SelfTrainedHead(3, [4], linear_head_cfg, dict(type="mmseg.PseudoMasker", in_channels=4))
    features, samples = [torch.randn(1, 4, 3, 3) * 9], [make_sample([1, 1])]
    masker_calls = []
    head.masker.register_forward_hook(lambda *_: masker_calls.append(1))
    head.tag_head.requires_grad_(False)

    def compute_loss_twice():
        return [head.loss(features, samples)["loss_mask"] for _ in range(2)]

    uncached_losses = compute_loss_twice()
    assert len(masker_calls) == 2
    head.masker.requires_grad_(False)
    assert compute_loss_twice() == uncached_losses
    assert len(masker_calls) == 2
