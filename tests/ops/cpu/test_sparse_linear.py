"""Tests of the sparse linear layer against torch's dense one."""

import pytest
import torch
from torch.nn.functional import linear

from mmwsl.ops.cpu.sparse_linear import apply_sparse_linear, multiply_sparse


def make_sparse_matrix(*shape, density):
    return torch.randn(shape) * (torch.rand(shape) < density)


def test_multiply_sparse_matches_worked_example_and_propagates_nan():
    left = torch.tensor([[0.0, 2, 0, 0], [0, 0, 0, 0], [1, 0, 0, -1]])
    right = torch.arange(8.0).view(4, 2)
    assert multiply_sparse(left, right).tolist() == [[4, 6], [0, 0], [-6, -6]]
    left[1, 2] = torch.nan
    assert multiply_sparse(left, right)[1].isnan().all()


@pytest.mark.parametrize("density", [0, 0.15, 1])
@pytest.mark.parametrize(
    ("row_count", "in_features", "out_features"),
    [(0, 9, 5), (1, 512, 64), (2100, 70, 40), (9, 4200, 2100)],
)
def test_sparse_linear_matches_dense_linear(
    row_count, in_features, out_features, density, assert_matches_reference, monkeypatch
):
    monkeypatch.setattr("mmwsl.ops.cpu.sparse_linear._MIN_WEIGHT_COUNT", 0)
    torch.manual_seed(row_count)
    inputs = make_sparse_matrix(row_count, in_features, density=density).requires_grad_()
    weight = torch.randn(out_features, in_features).requires_grad_()
    grad = make_sparse_matrix(row_count, out_features, density=density)
    assert_matches_reference(apply_sparse_linear(inputs, weight), linear, [inputs, weight], grad)
