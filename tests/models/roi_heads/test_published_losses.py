"""The losses of the OICR, PCL and MIST configs, against loops written from the papers' formulas.

Each reference miner takes a dict from region index to score and the (R, R) IoU matrix, and returns
the indices of the seeds.
"""

import pytest
import torch
from mmdet.registry import MODELS
from torchvision.ops import box_iou

from mmwsl.apis.config import load_config


def select_oicr_seeds(scores, iou):
    return [max(scores, key=scores.get)]


def select_mist_seeds(scores, iou):
    candidates = sorted(scores, key=scores.get, reverse=True)[: int(0.15 * len(iou))]
    return [
        region
        for rank, region in enumerate(candidates)
        if all(iou[region, better] < 0.2 for better in candidates[:rank])
    ]


def select_pcl_seeds(scores, iou):
    min_score, max_score = min(scores.values()), max(scores.values())
    centers = [max_score, (min_score + max_score) / 2, min_score]
    for _ in range(20):  # 1-D k-means
        clusters = [[], [], []]
        for region, score in scores.items():
            clusters[min(range(3), key=lambda index: abs(score - centers[index]))].append(region)
        centers = [
            sum(map(scores.get, cluster)) / len(cluster) if cluster else center
            for cluster, center in zip(clusters, centers)
        ]
    nodes, seeds = clusters[0], []
    while nodes and len(seeds) < 5:
        seeds.append(max(nodes, key=lambda node: (sum(iou[node, nodes] > 0.4), scores[node])))
        nodes = [node for node in nodes if iou[seeds[-1], node] <= 0.4]
    return seeds


REFERENCE_MINERS = dict(oicr=select_oicr_seeds, pcl=select_pcl_seeds, mist=select_mist_seeds)


def compute_reference_stage_loss(method, probabilities, previous_scores, iou, present_classes):
    regions = range(len(iou))
    seeds = {}  # region index: (label, weight)
    for class_index in present_classes:
        scores = {
            region: previous_scores[region, class_index].item()
            for region in regions
            if region not in seeds
        }
        for region in REFERENCE_MINERS[method](scores, iou):
            seeds[region] = class_index + 1, scores[region]

    # PCL has one bag per seed; the other methods have one per foreground region.
    total, bags = 0, {}
    for region in regions:
        seed = max(sorted(seeds), key=lambda seed: iou[region, seed])
        label, weight = seeds[seed]
        if iou[region, seed] >= 0.5:
            bag_key = seed, None if method == "pcl" else region
            bags.setdefault(bag_key, []).append(probabilities[region, label])
        elif method != "pcl" or iou[region, seed] >= 0.1:
            total -= weight * probabilities[region, 0].log()
    for (seed, _), bag in bags.items():
        _, weight = seeds[seed]
        total -= weight * len(bag) * (sum(bag) / len(bag)).log()
    return total / len(iou)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["oicr", "pcl", "mist"])
def test_refinement_loss_and_gradient_match_published_formulas(method, seed, root):
    torch.manual_seed(seed)
    cfg = load_config(root / f"configs/{method}/{method}_vgg16_voc07.py").model.roi_head.refinement
    head = MODELS.build(dict(cfg, in_features=8, num_classes=3))
    corners = torch.rand(40, 2) * 20
    features = (50 * torch.randn(40, 8)).requires_grad_()
    boxes = torch.cat([corners, corners + 8 + 10 * torch.rand(40, 2)], 1)
    scores, present_classes = torch.rand(40, 3), [0, 2]

    losses = head.loss_from_scores(features, boxes, scores, present_classes)
    actual = sum(losses[f"loss_cls{stage}"] for stage in range(3))

    expected = 0
    for classifier, weight in zip(head.classifiers, [3 if method == "mist" else 1, 1, 1]):
        probabilities = classifier(features).softmax(dim=1)
        expected += weight * compute_reference_stage_loss(
            method, probabilities, scores, box_iou(boxes, boxes), present_classes
        )
        scores = probabilities[:, 1:]
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, features), torch.autograd.grad(expected, features)
    )
