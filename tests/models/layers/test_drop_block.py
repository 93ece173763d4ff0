"""Tests of `LearnedDropBlock`."""

import torch

from mmwsl.models import LearnedDropBlock


def test_drop_block_learns_to_drop_bins_whose_removal_increases_loss():
    torch.manual_seed(0)
    drop_block, pooled = LearnedDropBlock(1, block=1), torch.ones(256, 1, 3, 3)
    pooled[:, :, 0, 0] = 3
    optimizer = torch.optim.Adam(drop_block.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        # Dropping bin (0, 0) increases this loss, and dropping bin (2, 2) decreases it.
        loss = (drop_block(pooled)[:, 0, 2, 2] - drop_block(pooled)[:, 0, 0, 0]).mean()
        loss.backward()
        optimizer.step()
    drop_rates = (drop_block(pooled) == 0).float().mean(dim=(0, 1))
    assert drop_rates[2, 2] < 0.05 < 0.22 < drop_rates[0, 0] < 0.38
    assert drop_block.eval()(pooled) is pooled
