"""Fixtures for comparing a CPU fast path with torch's implementation."""

import pytest
import torch


@pytest.fixture
def assert_matches_reference():
    """A function that compares an output and its gradients with a float64 reference."""

    def compare_outputs(output, reference, inputs, grad):
        double_inputs = [tensor.detach().double().requires_grad_() for tensor in inputs]
        reference_output = reference(*double_inputs)
        grads = torch.autograd.grad(output, inputs, grad)
        reference_grads = torch.autograd.grad(reference_output, double_inputs, grad.double())
        for actual, expected in zip([output, *grads], [reference_output, *reference_grads]):
            assert (actual - expected).norm() <= 2e-5 * expected.norm()

    return compare_outputs
