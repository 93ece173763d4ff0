"""Tests of global LSE, mean and max pooling."""

import math

import pytest
import torch

from mmwsl.ops.pooling import lse_pool, max_pool, mean_pool

POOLING_FUNCTIONS = [mean_pool, max_pool, lambda maps, valid=None: lse_pool(maps, 5, valid)]


@pytest.fixture
def maps():
    return torch.randn(2, 3, 4, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def test_lse_pool_matches_worked_example():
    maps = torch.tensor([[[[0, math.log(7) / 2]]]])
    assert lse_pool(maps, 2).item() == pytest.approx(math.log((1 + 7) / 2) / 2)


@pytest.mark.parametrize("r", [1e-3, 0.3, 5, 50])
def test_lse_pool_matches_formula_and_passes_gradcheck(maps, r):
    torch.testing.assert_close(lse_pool(maps, r), (r * maps).exp().mean(dim=(2, 3)).log() / r)
    assert torch.autograd.gradcheck(lambda x: lse_pool(x, r), maps.requires_grad_())


def test_lse_pool_increases_with_r_from_mean_to_maximum(maps):
    maps = maps.float()
    scores = torch.stack([lse_pool(maps, r) for r in (0, 1e-9, 1e-3, 1, 1e3, 1e9, math.inf)])
    assert (scores.diff(dim=0) > -1e-6).all()
    torch.testing.assert_close(scores[1], maps.mean(dim=(2, 3)))
    torch.testing.assert_close(scores[-2], maps.amax(dim=(2, 3)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("values", [(1e4, -1e4), (-1e4, -1e4), (3, 3)])
def test_lse_pool_extreme_or_constant_maps_preserve_gradient(dtype, values):
    maps = torch.tensor([[[values]]], dtype=dtype, requires_grad=True)
    score = lse_pool(maps, 5)
    score.backward()
    assert score.item() == pytest.approx(maps.max().item(), abs=math.log(2) / 5 + 1e-3)
    assert maps.grad.sum().item() == pytest.approx(1)


@pytest.mark.parametrize("pool", POOLING_FUNCTIONS)
def test_pooling_with_valid_mask_excludes_padding(maps, pool):
    valid = torch.ones(2, 4, 5, dtype=torch.bool)
    valid[0, 2:] = False
    maps[0, :, 2:] = 1e4
    scores = pool(maps.requires_grad_(), valid)
    torch.testing.assert_close(scores, torch.cat([pool(maps[:1, :, :2]), pool(maps[1:])]))
    scores.sum().backward()
    assert not maps.grad[0, :, 2:].any()
