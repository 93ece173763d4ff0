"""Patches of other packages. No other package of mmwsl patches anything."""

from mmwsl.compat.distributed import disable_cuda_device_selection
from mmwsl.compat.patches import apply_patches

__all__ = ["apply_patches", "disable_cuda_device_selection"]
