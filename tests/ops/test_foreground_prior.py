import math

import pytest
import torch

from mmwsl.ops.foreground_prior import compute_background_loss, weighted_lse_pool
from mmwsl.ops.pooling import lse_pool

PRIOR_LOGITS = torch.tensor([[0.75, 0.25]]).logit()


def test_weighted_lse_pool_matches_hand_worked_value():
    maps = torch.tensor([[[2.0, 0.0]], [[2.0, 0.0]]])
    expected = [math.log(0.75 * math.exp(2 * r) + 0.25) / r for r in (1, 3)]
    scores = weighted_lse_pool(maps, PRIOR_LOGITS, torch.tensor([1.0, 3.0]))
    assert scores.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("prior_logit", [-1e4, 0.0, 1e4])
def test_weighted_lse_pool_uniform_prior_equals_lse_pool(prior_logit):
    maps = 5 * torch.randn(1, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    scores = weighted_lse_pool(maps, torch.full((4, 5), prior_logit), 2.0)
    torch.testing.assert_close(scores, lse_pool(maps, 2.0))


def test_background_loss_weights_locations_by_squared_background_probability():
    loss = compute_background_loss(torch.tensor([[[2.0, 0.0]]]), PRIOR_LOGITS)
    assert loss.item() == pytest.approx(0.1 * math.log1p(math.exp(2)) + 0.9 * math.log(2))
