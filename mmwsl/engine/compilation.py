"""`torch.compile` for weakly supervised models."""

from typing import Any

import torch

from mmwsl.models import FrozenTimmTrunk


def compile_backbone(model: Any, options: bool | dict[str, Any]) -> None:
    """Compile the backbone of a model in place. The keys of its `state_dict` do not change.

    mmengine compiles the whole step. TorchDynamo cannot trace that here, because the data samples
    hold NumPy arrays, and the heads and the feature cache run NumPy and Numba code.

    Args:
        model: A model with a `backbone`.
        options: The config's `compile`: True, or the keyword arguments of `torch.compile`.
    """
    frozen_trunks = [m.trunk for m in model.backbone.modules() if isinstance(m, FrozenTimmTrunk)]
    for module in frozen_trunks or [model.backbone]:
        module.forward = torch.compile(
            module.forward, **(options if isinstance(options, dict) else {})
        )
