"""Tests of the seed miners, on worked examples and against reference loops."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from mmwsl.models import MISTMiner, OICRMiner, PCLMiner
from mmwsl.ops.mining import find_top_cluster, mine_seeds
from mmwsl.ops.seed_boxes import assign_seeds


def make_boxes(*x_ranges):
    """Return one box of height 1 per (x1, x2) pair."""
    return torch.tensor([[x1, 0, x2, 1] for x1, x2 in x_ranges], dtype=torch.float32)


def mine_labels(miner, scores, boxes, present_classes):
    return mine_seeds(miner, torch.as_tensor(scores), boxes, present_classes).labels.tolist()


def mine_oicr_reference(ranked, scores, ious):
    return ranked[:1]


def mine_mist_reference(ranked, scores, ious):
    candidates = ranked[: max(1, int(0.15 * len(scores)))]
    return [
        region
        for rank, region in enumerate(candidates)
        if all(ious[region][higher] < 0.2 for higher in candidates[:rank])
    ]


def mine_pcl_reference(ranked, scores, ious):
    values = np.array([scores[region] for region in ranked])
    centers = np.array([values.max(), (values.max() + values.min()) / 2, values.min()])
    for _ in range(20):
        nearest = np.abs(values[:, None] - centers).argmin(axis=1)
        centers = np.array(
            [values[nearest == k].mean() if k in nearest else centers[k] for k in range(3)]
        )
    remaining, seeds = [region for region, cluster in zip(ranked, nearest) if cluster == 0], []
    while remaining and len(seeds) < 5:
        degrees = [sum(ious[region][other] > 0.4 for other in remaining) for region in remaining]
        seeds.append(remaining[degrees.index(max(degrees))])
        remaining = [region for region in remaining if ious[region][seeds[-1]] <= 0.4]
    return seeds


REFERENCE_MINERS = {
    OICRMiner: mine_oicr_reference,
    PCLMiner: mine_pcl_reference,
    MISTMiner: mine_mist_reference,
}


@pytest.mark.parametrize("emulate_gpu", [False, True])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("miner", REFERENCE_MINERS)
def test_mine_seeds_matches_reference_loop(miner, seed, emulate_gpu, monkeypatch):
    if emulate_gpu:
        for module in ("mining", "seed_boxes"):
            monkeypatch.setattr(
                f"mmwsl.ops.{module}.get_candidate_indices", lambda mask: torch.arange(len(mask))
            )
    torch.manual_seed(seed)
    corners = torch.rand(80, 2) * 30
    boxes = torch.cat([corners, corners + 10 + 20 * torch.rand(80, 2)], 1)
    scores = torch.rand(80, 4)
    expected_labels, ious = [-1] * 80, box_iou(boxes, boxes)
    for class_index in (0, 2, 3):
        class_scores = scores[:, class_index].tolist()
        unassigned = [region for region in range(80) if expected_labels[region] < 0]
        ranked = sorted(unassigned, key=lambda region: -class_scores[region])
        for region in REFERENCE_MINERS[miner](ranked, class_scores, ious.tolist()):
            expected_labels[region] = class_index + 1
    seeds = mine_seeds(miner(), scores, boxes, [0, 2, 3])
    assert seeds.labels.tolist() == expected_labels
    assert seeds.weights.tolist() == [
        scores[region, label - 1] if label > 0 else 0
        for region, label in enumerate(expected_labels)
    ]
    expected_assignment = ious.masked_fill(torch.tensor(expected_labels) < 0, -1).max(dim=1)
    torch.testing.assert_close(assign_seeds(boxes, seeds), tuple(expected_assignment))


@pytest.mark.parametrize("miner", REFERENCE_MINERS)
def test_mine_seeds_handles_ties_and_empty_cases(miner):
    boxes = make_boxes((0, 9), (10, 19), (20, 29), (30, 39), (40, 49))
    # Region 0 has the top score of both classes.
    scores = [[0.9, 0.8], [0.1, 0.1], [0.1, 0.7], [0.1, 0.1], [0.1, 0.1]]
    assert mine_labels(miner(), scores, boxes, [0, 1]) == [1, -1, 2, -1, -1]
    assert mine_labels(miner(), scores, boxes, []) == [-1] * 5
    assert mine_labels(miner(), [[0.0]] * 5, boxes, [0])[0] == 1
    assert mine_labels(miner(), [[0.5, 0.5]], boxes[:1], [0, 1]) == [2]


def test_mist_suppressed_box_still_suppresses_lower_scores():
    boxes = make_boxes((0, 10), (5, 15), (10, 20), (40, 50))
    scores = [[0.9], [0.8], [0.7], [0.1]]
    assert mine_labels(MISTMiner(share=1), scores, boxes, [0]) == [1, -1, -1, 1]


def test_pcl_selects_graph_center_instead_of_top_score():
    boxes = make_boxes((0, 10), (3, 13), (6, 16), (40, 50), (60, 70), (80, 90))
    scores = [[0.95], [0.9], [0.92], [0.85], [0.4], [0.0]]
    assert find_top_cluster(torch.tensor(scores)[:, 0]).tolist() == [True] * 4 + [False] * 2
    assert mine_labels(PCLMiner(), scores, boxes, [0]) == [-1, 1, -1, 1, -1, -1]
