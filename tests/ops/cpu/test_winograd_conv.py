"""Tests of the Winograd convolution against torch's convolution."""

import pytest
import torch
from torch.nn.functional import conv2d

from mmwsl.ops.cpu.winograd_conv import WinogradConv2d


@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize(
    "shape", [(1, 3, 1, 1), (2, 5, 13, 30), (1, 128, 8, 4), (2, 128, 15, 601), (2, 3, 61, 600)]
)
def test_winograd_conv_matches_conv2d(shape, dilation, assert_matches_reference, monkeypatch):
    monkeypatch.setattr("mmwsl.ops.cpu.winograd_conv._MIN_CHANNELS", 1)
    torch.manual_seed(0)
    layer = WinogradConv2d(shape[1], 130, 3, padding=dilation, dilation=dilation)
    images = torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
    assert_matches_reference(
        layer(images).neg_(),  # autograd must accept an in-place operation on the output
        lambda *inputs: -conv2d(*inputs, padding=dilation, dilation=dilation),
        [images, layer.weight, layer.bias],
        torch.randn(shape[0], 130, *shape[2:]),
    )
