"""Helpers for combining losses and for training in stages."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmwsl.models.roi_heads.base_roi_head import BaseWeakRoIHead
from mmwsl.structures.decode_head import WholeImageDecodeHead


def average_losses(loss_dicts: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Average losses by name.

    Args:
        loss_dicts: One or more dicts of scalar losses with the same keys, such as one per image.

    Returns:
        The mean of each loss.
    """
    return {
        name: torch.stack([losses[name] for losses in loss_dicts]).mean() for name in loss_dicts[0]
    }


def has_trainable_params(module: nn.Module) -> bool:
    """Check whether a module is being trained.

    Args:
        module: Any module.

    Returns:
        True if at least one of its parameters requires gradients.
    """
    return any(parameter.requires_grad for parameter in module.parameters())


def has_weak_head(model: nn.Module) -> bool:
    """Check whether a model is weakly supervised.

    Args:
        model: Any module.

    Returns:
        True if it contains an RoI head or a decode head of mmwsl.
    """
    return any(isinstance(m, BaseWeakRoIHead | WholeImageDecodeHead) for m in model.modules())
