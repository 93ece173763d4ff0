"""The patch of `torch.cuda.set_device` lasts only as long as its context."""

import pytest
import torch

from mmwsl.compat import disable_cuda_device_selection


def test_disable_cuda_device_selection_restores_function_after_error():
    original = torch.cuda.set_device
    with pytest.raises(KeyError), disable_cuda_device_selection():
        torch.cuda.set_device(99)
        raise KeyError("RANK")
    assert torch.cuda.set_device is original
