"""Global pooling of score maps into image scores. Shapes: N images, C classes.

The functions are named after torch's, such as `max_pool2d`. They compute in float32, or in float64
for float64 input.
"""

import torch
from torch import Tensor


def lse_pool(maps: Tensor, r: float, valid: Tensor | None = None) -> Tensor:
    """Pool score maps by log-sum-exp: `log(mean(exp(r * maps))) / r`.

    Args:
        maps: (N, C, H, W) score maps.
        r: The sharpness. The result is the mean at 0, and tends to the maximum as `r` increases.
        valid: An (N, H, W) bool mask that is false on padding, which is excluded. Each image needs
            at least one valid location. None includes every location.

    Returns:
        The (N, C) image scores.
    """
    if r < 1e-12:
        return mean_pool(maps, valid)
    if r > 1e12:
        return max_pool(maps, valid)
    maxima = max_pool(maps, valid).detach()
    exponents = r * (_fill_padding(maps, valid, -torch.inf) - maxima[..., None, None])
    mean = mean_pool(exponents.exp(), valid)
    # For a small `r` the mean is just below 1, and only expm1 and log1p preserve the difference.
    mean_minus_one = mean_pool(exponents.expm1(), valid).clamp(min=-0.75)
    return maxima + torch.where(mean > 0.5, mean_minus_one.log1p(), mean.log()) / r


def mean_pool(maps: Tensor, valid: Tensor | None = None) -> Tensor:
    """Pool score maps by their mean.

    Args:
        maps: (N, C, H, W) score maps.
        valid: An (N, H, W) bool mask of the locations to include, as in `lse_pool`.

    Returns:
        The (N, C) image scores.
    """
    area = maps.shape[2] * maps.shape[3] if valid is None else valid.sum(dim=(1, 2))[:, None]
    return _fill_padding(maps, valid, 0).sum(dim=(2, 3)) / area


def max_pool(maps: Tensor, valid: Tensor | None = None) -> Tensor:
    """Pool score maps by their maximum.

    Args:
        maps: (N, C, H, W) score maps.
        valid: An (N, H, W) bool mask of the locations to include, as in `lse_pool`.

    Returns:
        The (N, C) image scores.
    """
    return _fill_padding(maps, valid, -torch.inf).amax(dim=(2, 3))


def _fill_padding(maps: Tensor, valid: Tensor | None, value: float) -> Tensor:
    """Promote `maps` to at least float32, and set the padded locations to `value`."""
    maps = maps.to(torch.promote_types(maps.dtype, torch.float32))
    return maps if valid is None else maps.masked_fill(~valid[:, None], value)
