"""Tests of the merge tree, against reference computations on full masks."""

from itertools import combinations

import numpy as np
import pytest

from mmwsl.proposals.grouping.hierarchy import build_hierarchy


def test_hierarchy_matches_expected_values(small_graph):
    hierarchy = build_hierarchy(small_graph, contours=np.array([5, 9, 9, 2, 1]))
    # {2, 3} merges with 1 at cost 2, and the result merges with 0 at (2 * 5 + 9 + 9) / 4.
    assert hierarchy.children.tolist() == [[2, 3], [1, 4], [0, 5]]
    assert hierarchy.costs.tolist() == [1, 2, 7]
    assert hierarchy.compute_ultrametric(small_graph.pairs).tolist() == [7, 7, 7, 2, 1]
    cuts = [hierarchy.cut_tree(region_count).tolist() for region_count in (1, 2, 3, 9)]
    assert cuts == [[6, 6, 6, 6], [0, 5, 5, 5], [0, 1, 4, 4], [0, 1, 2, 3]]


@pytest.mark.parametrize("seed", range(3))
def test_hierarchy_always_merges_minimum_cost_pair(seed, build_random_graph, compute_mask_box):
    graph, rng = build_random_graph(seed), np.random.default_rng(seed)
    histograms = rng.dirichlet(np.ones(5), len(graph))
    features, contours = rng.normal(size=(len(graph), 3)), rng.random(len(graph.pairs))
    hierarchy = build_hierarchy(
        graph,
        histograms=histograms,
        features=features,
        contours=contours,
        size_weight=2,
        fill_weight=3,
    )
    members, labels = hierarchy.compute_members(), graph.labels
    masks = members[:, labels]
    assert hierarchy.boxes.tolist() == [compute_mask_box(mask) for mask in masks]

    def compute_error(mask):
        return features[labels[mask]].var(axis=0).sum() * mask.mean()

    def compute_cost(a, b):
        is_boundary = members[a][graph.pairs].any(axis=1) & members[b][graph.pairs].any(axis=1)
        if not is_boundary.any():
            return np.inf
        union = masks[a] | masks[b]
        x1, y1, x2, y2 = compute_mask_box(union)
        mean_histograms = [histograms[labels[masks[node]]].mean(axis=0) for node in (a, b)]
        return (
            (1 - np.minimum(*mean_histograms).sum())
            + (compute_error(union) - compute_error(masks[a]) - compute_error(masks[b]))
            + np.average(contours[is_boundary], weights=graph.boundary_lengths[is_boundary])
            + 2 * union.mean()
            + 3 * ((x2 - x1) * (y2 - y1) / labels.size - union.mean())
        )

    roots = set(range(len(graph)))
    for merge, (a, b) in enumerate(hierarchy.children):
        min_cost = min(compute_cost(*pair) for pair in combinations(roots, 2))
        costs = [hierarchy.costs[merge], compute_cost(a, b)]
        np.testing.assert_allclose(costs, min_cost, atol=1e-5)
        roots = roots - {a, b} | {len(graph) + merge}
    assert masks[-1].all()
