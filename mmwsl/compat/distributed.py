"""A temporary patch that lets mmengine's launchers start CPU ranks."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def disable_cuda_device_selection() -> Iterator[None]:
    """Make `torch.cuda.set_device` a no-op inside the context.

    mmengine's `init_dist` calls it for every launcher and backend, and it fails without a GPU.
    """
    original = torch.cuda.set_device
    torch.cuda.set_device = lambda device: None
    try:
        yield
    finally:
        torch.cuda.set_device = original
