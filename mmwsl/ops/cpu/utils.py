"""Utilities that the CPU fast paths have in common."""

import numpy as np
import torch
from torch import Tensor


def is_cpu_fp32(tensor: Tensor) -> bool:
    """Check whether operations on a tensor run on the CPU in float32.

    Args:
        tensor: A tensor of any shape.

    Returns:
        True if `tensor` is a float32 CPU tensor and CPU autocast is disabled. False under
        `torch.jit.trace`, with which FLOP counters see only torch's own operators.
    """
    if torch.jit.is_tracing():
        return False
    return tensor.is_cpu and tensor.dtype == torch.float32 and not torch.is_autocast_cpu_enabled()


def allocate_large_tensor(like: Tensor, *shape: int) -> Tensor:
    """Allocate an uninitialized CPU tensor through NumPy, as a faster `like.new_empty(shape)`.

    NumPy requests huge pages from Linux, so the first write causes far fewer page faults.

    Args:
        like: A CPU tensor that determines the dtype.
        *shape: The size of each dimension.

    Returns:
        The uninitialized, contiguous tensor.
    """
    return torch.from_numpy(np.empty(shape, like.detach().numpy().dtype))
