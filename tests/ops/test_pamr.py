"""Tests of PAMR against a reference loop."""

from itertools import product

import torch

from mmwsl.ops.pamr import apply_pamr


def test_pamr_matches_reference_loop():
    torch.manual_seed(0)
    image, scores = torch.rand(3, 5, 6), torch.rand(2, 5, 6)
    offsets = list(product((1, 3), (-1, 0, 1), (-1, 0, 1)))
    is_neighbor = [bool(dy or dx) for _, dy, dx in offsets]
    expected = torch.zeros_like(scores)
    for y, x in product(range(5), range(6)):
        rows = torch.tensor([y + dilation * dy for dilation, dy, _ in offsets]).clamp(0, 4)
        columns = torch.tensor([x + dilation * dx for dilation, _, dx in offsets]).clamp(0, 5)
        window = image[:, rows, columns]
        differences = window[:, is_neighbor] - image[:, y, x, None]
        distances = differences.abs() / window.std(1, keepdim=True)
        weights = (-distances / 0.1).mean(dim=0).softmax(dim=0)
        expected[:, y, x] = scores[:, rows, columns][:, is_neighbor] @ weights
    torch.testing.assert_close(apply_pamr(scores, image, 1, (1, 3)), expected)
    torch.testing.assert_close(
        apply_pamr(scores, image, 2, (1, 3)), apply_pamr(expected, image, 1, (1, 3))
    )
