"""Tests of edge detection and thinning."""

import numpy as np
import pytest

from mmwsl.proposals.edge_boxes.edge_map import detect_color_edges, thin_edges


@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 135, 160])
def test_thin_edges_ridge_returns_centerline_and_normal(degrees):
    angle = np.radians(degrees)
    y, x = np.indices((41, 41)) - 20
    distance = x * np.cos(angle) + y * np.sin(angle)
    ridge = np.exp(-(distance**2) / 8)
    strength, normal_angles = (output[8:-8, 8:-8] for output in thin_edges(ridge, 0.1))
    is_edge = strength > 0
    assert 25 <= is_edge.sum() <= 50
    assert np.abs(distance[8:-8, 8:-8][is_edge]).max() < 0.75
    assert np.abs(np.sin(normal_angles[is_edge] - angle)).max() < 0.02
    np.testing.assert_allclose(strength[is_edge], ridge[8:-8, 8:-8][is_edge], rtol=1e-6)


def test_thin_edges_suppresses_ripples_on_ridge_flank():
    y, x = np.indices((41, 41)) - 20
    ridge = np.exp(-(x**2) / 18) * (0.99 + 0.01 * np.cos(y))
    assert set(np.nonzero(thin_edges(ridge, 0.1)[0])[1]) == {20}


def test_thin_edges_keeps_thin_lines_only_above_threshold():
    edges = np.zeros((20, 30), np.float32)
    edges[:, 8], edges[:, 20] = 0.6, 0.09
    expected = np.zeros_like(edges)
    expected[1:-1, 8] = 0.6
    np.testing.assert_array_equal(thin_edges(edges, 0.1)[0], expected)


def test_color_edges_chroma_step_gives_edge():
    image = np.full((40, 60, 3), (200, 90, 90), np.uint8)
    image[:, 30:] = (40, 145, 90)  # Approximately the same lightness.
    edges = detect_color_edges(image)
    assert edges[:, 29:31].min() > 0.5
    assert edges[:, :20].max() == edges[:, 40:].max() == 0


def test_color_edges_texture_scores_below_isolated_edge():
    image = np.zeros((40, 200, 3), np.uint8)
    image[:, 40:] = 200
    image[:, 100:] *= (np.arange(100) // 6 % 2).astype(np.uint8)[:, None]
    edges = detect_color_edges(image)
    assert edges[:, 38:42].max() > 2 * edges[:, 130:170].max()
