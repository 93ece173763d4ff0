"""An optimizer wrapper for mixed-precision training on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from torch import nn


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """Runs the forward pass under bfloat16 autocast on a CPU, which needs no loss scaling.

    mmengine's `AmpOptimWrapper` requires a GPU. The arguments are those of `OptimWrapper`.
    """

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        """Enter mmengine's gradient accumulation context and bfloat16 autocast.

        Args:
            model: The model being trained.
        """
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield
