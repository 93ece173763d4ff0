"""Tests of the CPU and Triton kernels of window max pooling."""

import runpy

import pytest
import torch
from torchvision.ops import roi_pool

from mmwsl.ops.window_max import compute_window_max


def test_window_max_gpu_fallback_matches_cpu_kernel(make_random_rois):
    torch.manual_seed(0)
    features, windows = torch.randn(2, 5, 9, 12), make_random_rois(80, 2, 16, 12).long()
    fallback_maxima = roi_pool(features, windows.float(), output_size=1).flatten(1)
    assert torch.equal(compute_window_max(features, windows), fallback_maxima)


@pytest.mark.parametrize("num_channels", [3, 600])
def test_window_max_interpreted_triton_kernel_matches_cpu_kernel(
    num_channels, make_random_rois, monkeypatch
):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    run_triton_kernel = runpy.run_module("mmwsl.ops.window_max_cuda")["CudaWindowMax"].apply
    torch.manual_seed(0)
    features = torch.randn(2, num_channels, 5, 7).mul(2).round().requires_grad_()
    windows = make_random_rois(20, 2, 11, 9).long() - torch.tensor([0, 2, 2, 2, 2])
    grad_output = torch.randint(-2, 3, (20, num_channels)).float()
    outputs = [pool(features, windows) for pool in (run_triton_kernel, compute_window_max)]
    assert torch.equal(*outputs)
    gradients = [torch.autograd.grad(output, features, grad_output)[0] for output in outputs]
    assert torch.equal(*gradients)


def test_window_max_image_index_out_of_range_raises_index_error():
    with pytest.raises(IndexError, match="batch of 1"):
        compute_window_max(torch.zeros(1, 1, 2, 2), torch.tensor([[1, 0, 0, 1, 1]]))
