"""Tests of box deltas and of seed extraction from masks."""

import torch

from mmwsl.ops.seed_boxes import (
    decode_deltas,
    encode_deltas,
    extract_component_seeds,
    extract_mask_seeds,
)


def test_decode_deltas_inverts_encode_deltas():
    boxes, targets = torch.tensor([[0.0, 0, 10, 20]]), torch.tensor([[2.0, -4, 10, 30]])
    assert encode_deltas(boxes, targets).tolist() == [[1, -1, 0, 2.5]]
    torch.testing.assert_close(decode_deltas(boxes, encode_deltas(boxes, targets)), targets)
    assert decode_deltas(boxes, torch.tensor([[10.0, 0, 0, 0]])).tolist() == [[15, 0, 15, 20]]


def test_extract_component_seeds_returns_one_seed_per_large_component():
    labels = torch.zeros(12, 20, dtype=torch.long)
    labels[0:8, 1:9], labels[2:6, 12:15], labels[10:12, 0:2], labels[10:12, 5:7] = 3, 3, 3, 1
    seeds = extract_component_seeds(labels, min_area_fraction=0.1)
    assert seeds.boxes.tolist() == [[5, 10, 7, 12], [1, 0, 9, 8], [12, 2, 15, 6]]
    assert seeds.labels.tolist() == [1, 3, 3]
    assert extract_component_seeds(labels * 0, 0.1).boxes.shape == (0, 4)


def test_extract_mask_seeds_present_label_missing_from_mask_gets_seed():
    foreground = torch.zeros(5, 8)
    foreground[1, 2:4], foreground[4, 7] = 0.3, 0.2
    probabilities = torch.stack([1 - 2 * foreground, foreground, foreground])
    labels = torch.tensor([0, 4, 9])
    seeds = extract_mask_seeds(probabilities, labels, present_labels=[9], min_area_fraction=0.1)
    assert (seeds.boxes.tolist(), seeds.labels.tolist()) == ([[2, 1, 4, 2]], [9])
