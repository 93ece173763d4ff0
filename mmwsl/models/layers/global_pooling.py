"""Global pooling layers that reduce score maps to image scores, for both mmdet and mmseg."""

from mmengine.registry import MODELS
from torch import Tensor, nn

from mmwsl.ops.pooling import lse_pool, max_pool, mean_pool
from mmwsl.utils.errors import InputError


@MODELS.register_module()
class LSEPool(nn.Module):
    """Global log-sum-exp pooling: log(mean(exp(r * maps))) / r.

    Args:
        r: The sharpness, 0 or greater. The result is the mean at 0, and approaches the maximum as
            `r` increases.
    """

    def __init__(self, r: float = 5.0) -> None:
        super().__init__()
        if not r >= 0:  # also rejects NaN
            raise InputError(f"LSEPool requires r >= 0, but got r={r}")
        self.r = r

    def forward(self, maps: Tensor, valid: Tensor | None = None) -> Tensor:
        """Compute the log-sum-exp of each score map.

        Args:
            maps: (N, C, H, W) score maps.
            valid: An (N, H, W) bool mask that is False on padding, or None for no padding.

        Returns:
            (N, C) image scores.
        """
        return lse_pool(maps, self.r, valid)


@MODELS.register_module()
class MeanPool(nn.Module):
    """Global average pooling that excludes padding."""

    def forward(self, maps: Tensor, valid: Tensor | None = None) -> Tensor:
        """Compute the mean of each score map.

        Args:
            maps: (N, C, H, W) score maps.
            valid: An (N, H, W) bool mask that is False on padding, or None for no padding.

        Returns:
            (N, C) image scores.
        """
        return mean_pool(maps, valid)


@MODELS.register_module()
class MaxPool(nn.Module):
    """Global max pooling that excludes padding."""

    def forward(self, maps: Tensor, valid: Tensor | None = None) -> Tensor:
        """Compute the maximum of each score map.

        Args:
            maps: (N, C, H, W) score maps.
            valid: An (N, H, W) bool mask that is False on padding, or None for no padding.

        Returns:
            (N, C) image scores.
        """
        return max_pool(maps, valid)
