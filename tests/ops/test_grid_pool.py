"""Tests of exact average pooling of regions."""

import torch
from torch.nn.functional import adaptive_avg_pool2d, pad

from mmwsl.ops.grid_pool import pool_region_grids


def test_pool_region_grids_matches_average_of_upsampled_map():
    torch.manual_seed(0)
    features = torch.randn(5, 7, 3)
    padded = pad(features.permute(2, 0, 1), [2] * 4)
    upsampled = padded.repeat_interleave(4, 1).repeat_interleave(4, 2)
    # Including the context, the box spans x from -0.75 to 5.25 and y from 1 to 4.
    boxes = torch.tensor([[0.25, 1.5, 4.25, 3.5]])
    expected = adaptive_avg_pool2d(upsampled[:, 12:24, 5:29], 3).permute(1, 2, 0)
    pooled = pool_region_grids(features, boxes, bins=3, context=0.25)
    torch.testing.assert_close(pooled[0], expected)
