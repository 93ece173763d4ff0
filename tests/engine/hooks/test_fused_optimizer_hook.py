"""The fused optimizer step equals the default step."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from mmengine.device import get_device
from torch.optim import SGD, AdamW

from mmwsl.engine.hooks.fused_optimizer_hook import FusedOptimizerHook


@pytest.mark.skipif(torch.__version__ < "2.4", reason="no fused step on a CPU")
@pytest.mark.parametrize("optimizer_type", [partial(SGD, momentum=0.9), AdamW])
def test_fused_step_with_loss_scaler_matches_default_and_skips_overflow(optimizer_type):
    def train_weight(fused):
        weight = torch.linspace(-1, 1, 40, device=get_device()).requires_grad_()
        optimizer = optimizer_type([weight], 0.1, weight_decay=0.01)
        scaler = torch.GradScaler(get_device())
        if fused:
            runner = SimpleNamespace(optim_wrapper=SimpleNamespace(optimizer=optimizer))
            FusedOptimizerHook().before_train(runner)
        for factor in (torch.inf, 1, 2, torch.inf, 3):
            optimizer.zero_grad()
            scaler.scale(factor * weight.sin().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        assert bool(optimizer.param_groups[0]["fused"]) == fused
        return weight

    torch.testing.assert_close(train_weight(fused=True), train_weight(fused=False))
