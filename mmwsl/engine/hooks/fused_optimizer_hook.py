"""A hook that switches torch's optimizers to their fused implementation."""

from typing import Any

import torch
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch.optim import SGD, Adam, AdamW


class FusedOptimizerHook(Hook):
    """Enables the fused step of SGD, Adam and AdamW, with torch 2.4 or later.

    The fused step updates the parameters in one pass, not in one pass per term of the update rule.
    """

    def before_train(self, runner: Runner) -> None:
        """Set `fused` in every parameter group, and prepare the optimizer state for it.

        This runs after resuming, because the parameter groups in a checkpoint may come from
        another version of torch.

        Args:
            runner: The runner.
        """
        optimizer: Any = getattr(runner.optim_wrapper, "optimizer", None)
        if type(optimizer) not in (SGD, Adam, AdamW) or get_device() not in ("cpu", "cuda"):
            return
        groups = optimizer.param_groups
        is_fusable = not any(group.get("foreach") or group.get("dampening") for group in groups)
        fused = is_fusable and torch.__version__ >= "2.4"
        # With this flag, a loss scaler lets the step handle overflows and does not synchronize.
        optimizer._step_supports_amp_scaling = fused
        for group in groups:
            group["fused"] = fused
            if fused:
                _prepare_fused_state(optimizer, group)


def _prepare_fused_state(optimizer: torch.optim.Optimizer, group: dict[str, Any]) -> None:
    """Create SGD's momentum buffers, or move Adam's step counts to the parameters' device."""
    for parameter in group["params"]:
        if not parameter.requires_grad:
            continue
        if group.get("momentum"):
            # The fused step fails if only some of the parameters have a momentum buffer.
            optimizer.state[parameter].setdefault("momentum_buffer", torch.zeros_like(parameter))
        elif "step" in (state := optimizer.state.get(parameter, {})):
            state["step"] = state["step"].to(parameter.device)
