"""Tests of spatial pyramid pooling, against a reference loop and torchvision."""

import math

import pytest
import torch
from torch.nn.functional import adaptive_max_pool2d
from torchvision.ops import roi_pool

from mmwsl.ops.spp import pool_spatial_pyramid


def pool_pyramid_reference(features, rois, levels, stride):
    pooled = []
    for image, *box in rois.tolist():
        x1, y1, x2, y2 = (math.floor(edge / stride + 0.5) for edge in box)
        crop = features[int(image), :, y1 : y2 + 1, x1 : x2 + 1]
        grids = [adaptive_max_pool2d(crop, grid_size).flatten(1) for grid_size in levels]
        pooled.append(torch.cat(grids, dim=1).T)
    return torch.stack(pooled)


def test_spp_matches_worked_example():
    features = torch.arange(16.0).view(1, 1, 4, 4)
    pooled = pool_spatial_pyramid(features, torch.tensor([[0.0, 0, 0, 3, 3]]), [2, 1], stride=1)
    assert pooled.flatten().tolist() == [5, 7, 13, 15, 15]


@pytest.mark.parametrize("levels", [[7], [6, 3, 2, 1]])
@pytest.mark.parametrize("num_channels", [3, 130])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_spp_values_and_gradients_match_reference_loop(
    levels, num_channels, layout, make_random_rois
):
    torch.manual_seed(0)
    # Integer values often tie, which tests which location receives the gradient.
    features = torch.randn(2, num_channels, 17, 23).mul(2).round().contiguous(memory_format=layout)
    features.requires_grad_()
    rois = make_random_rois(30, 2, 22 * 4, 16 * 4)
    actual = pool_spatial_pyramid(features, rois, levels, 4)
    expected = pool_pyramid_reference(features, rois, levels, 4)
    assert torch.equal(actual, expected)
    grad_output = torch.randn_like(expected)
    gradients = [
        torch.autograd.grad(pooled, features, grad_output)[0] for pooled in (actual, expected)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_spp_out_of_bounds_rois_match_torchvision(make_random_rois):
    torch.manual_seed(0)
    features, rois = torch.randn(1, 4, 9, 12), make_random_rois(50, 1, 260, 200)
    expected = roi_pool(features, rois, 7, 1 / 16).flatten(2).transpose(1, 2)
    assert torch.equal(pool_spatial_pyramid(features, rois, [7], 16), expected)


def test_spp_passes_gradcheck(make_random_rois):
    torch.manual_seed(0)
    features = torch.randn(2, 2, 6, 7, dtype=torch.float64, requires_grad=True)
    rois = make_random_rois(4, 2, 14, 12)
    assert torch.autograd.gradcheck(lambda x: pool_spatial_pyramid(x, rois, [3, 1], 2), features)


def test_spp_with_wsddn_offsets_matches_published_formula():
    # One-based pixels 40 to 130: floor(41 / 16 + 0.5) = 3 and ceil(112 / 16 - 0.5) = 7.
    column_indices = torch.arange(12.0).expand(1, 1, 12, 12)
    rois = torch.tensor([[0.0, 39, 39, 130, 130]])
    assert pool_spatial_pyramid(column_indices, rois, [1], 16, (2, -18)).item() == 7
    assert pool_spatial_pyramid(-column_indices, rois, [1], 16, (2, -18)).item() == -3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_spp_half_precision_matches_reference_exactly(dtype, make_random_rois):
    torch.manual_seed(0)
    features, rois = torch.randn(1, 4, 8, 8).to(dtype), make_random_rois(5, 1, 7, 7)
    pooled = pool_spatial_pyramid(features, rois, [2], 1)
    assert pooled.dtype == dtype
    assert torch.equal(pooled.float(), pool_pyramid_reference(features.float(), rois, [2], 1))


def test_spp_without_rois_returns_zero_gradient():
    features = torch.randn(1, 4, 8, 8, requires_grad=True)
    pool_spatial_pyramid(features, torch.zeros(0, 5), [2], 1).sum().backward()
    assert torch.equal(features.grad, torch.zeros_like(features))
