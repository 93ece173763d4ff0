"""Tests of the Edge Boxes score and of box refinement."""

import cv2
import numpy as np
import pytest

from mmwsl.proposals.edge_boxes.box_scorer import build_box_scorer, refine_boxes, score_boxes
from mmwsl.proposals.edge_boxes.edge_groups import MIN_AFFINITY, group_edges
from mmwsl.proposals.edge_boxes.edge_map import thin_edges


def build_scorer(strength, normal_angles):
    return build_box_scorer(strength, group_edges(strength, normal_angles))


def generate_random_edges(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(50, 70)), (0, 0), 1.5)
    return thin_edges(np.abs(noise) / np.abs(noise).max(), 0.1)


def generate_random_boxes(count):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, (35, 25), (count, 2))
    return np.hstack([corners, corners + rng.integers(4, (36, 26), (count, 2))]).astype(np.int32)


def compute_reference_score(strength, groups, affinity_matrix, box):
    x1, y1, x2, y2 = box
    patch = groups.labels[y1 : y2 + 1, x1 : x2 + 1]
    ids = np.arange(len(groups.magnitudes))
    is_crossing = np.isin(ids, np.concatenate([patch[0], patch[-1], patch[:, 0], patch[:, -1]]))
    is_enclosed = np.isin(ids, patch) & ~is_crossing
    border_affinities = is_crossing.astype(float)
    for _ in range(is_enclosed.sum()):
        path_affinities = (border_affinities[:, None] * affinity_matrix).max(axis=0)
        should_update = is_enclosed & (path_affinities >= MIN_AFFINITY)
        border_affinities = np.where(should_update, path_affinities, border_affinities)
    enclosed_magnitude = (groups.magnitudes * (1 - border_affinities))[is_enclosed].sum()
    dx, dy = (x2 - x1) // 4, (y2 - y1) // 4
    center_magnitude = strength[y1 + dy : y2 - dy + 1, x1 + dx : x2 - dx + 1].sum()
    return (enclosed_magnitude - center_magnitude) / ((x2 - x1 + y2 - y1) / 2) ** 1.5


@pytest.mark.parametrize(
    ("lines", "magnitude"),
    [
        ([(15, 12, 24, 12)], 10),
        ([(15, 12, 50, 12)], 0),  # Crosses the border.
        ([(15, 12, 24, 12), (26, 12, 50, 12)], 0),  # Collinear with a line that crosses it.
        ([(15, 12, 24, 12), (25, 2, 25, 11)], 7.5),  # Forms a corner with a line that crosses it.
        ([(15, 12, 24, 12), (22, 25, 28, 25)], 10),  # The second line is in the box's center.
    ],
)
def test_score_boxes_matches_expected_values(lines, magnitude, draw_lines):
    boxes = np.array([[10, 10, 42, 42]], np.int32)
    scorer = build_scorer(*draw_lines(*lines))
    assert score_boxes(scorer, boxes, 0.0) == pytest.approx([magnitude / 32**1.5])


@pytest.mark.parametrize("min_score", [-np.inf, -0.04])
@pytest.mark.parametrize("seed", range(2))
def test_score_boxes_random_edges_match_reference(seed, min_score, build_affinity_matrix):
    strength, normal_angles = generate_random_edges(seed)
    scorer, boxes = build_scorer(strength, normal_angles), generate_random_boxes(150)
    affinity_matrix = build_affinity_matrix(scorer.groups)
    expected = np.array(
        [compute_reference_score(strength, scorer.groups, affinity_matrix, box) for box in boxes]
    )
    assert 20 < (expected > -0.04).sum() < 130
    scores = score_boxes(scorer, boxes, min_score)
    np.testing.assert_allclose(scores, np.maximum(expected, min_score), atol=1e-5)


def test_refine_boxes_converges_to_outline(draw_lines):
    outline = draw_lines((15, 20, 45, 20), (15, 40, 45, 40), (15, 21, 15, 39), (45, 21, 45, 39))
    scorer, boxes = build_scorer(*outline), np.array([[11, 17, 49, 43]], np.int32)
    scores = score_boxes(scorer, boxes, 0.0)
    refine_boxes(scorer, boxes, scores, 0.25)
    assert np.abs(boxes - [14, 19, 46, 41]).max() <= 1


def test_refine_boxes_keeps_boxes_valid_and_scores_consistent():
    scorer, boxes = build_scorer(*generate_random_edges(2)), generate_random_boxes(300)
    initial_scores = score_boxes(scorer, boxes, 0.0)
    scores = initial_scores.copy()
    refine_boxes(scorer, boxes, scores, 0.8)
    assert (scores >= initial_scores).all() and (scores > initial_scores).mean() > 0.5
    assert boxes.min() >= 0 and (boxes[:, 2:] < (70, 50)).all()
    np.testing.assert_allclose(score_boxes(scorer, boxes, 0.0), scores, atol=1e-6)
