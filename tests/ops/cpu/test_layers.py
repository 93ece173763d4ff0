"""Tests of the CPU inference layers against torch's layers."""

import pytest
import torch
from torch.nn.functional import max_pool2d

from mmwsl.ops.cpu.layers import HalvingMaxPool


@pytest.mark.parametrize("size", [(2, 2), (3, 8), (8, 5)])
def test_halving_max_pool_matches_max_pool2d(size):
    maps = torch.randn(2, 3, *size)
    assert torch.equal(HalvingMaxPool(2, 2)(maps), max_pool2d(maps, 2))
