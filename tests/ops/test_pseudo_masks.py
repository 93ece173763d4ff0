"""Tests of the propagation of class activation maps."""

import pytest
import torch

from mmwsl.ops.pseudo_masks import propagate_maps


def test_propagate_maps_fills_locations_with_similar_features():
    features = torch.tensor([[[1.0, 1, 1, 0, 0]], [[0, 0, 0, 1, 1]]])
    maps = torch.tensor([[[1.0, 0, 0, 0.2, 0]], [[0.3] * 5]])
    propagated = propagate_maps(maps, [features], 0.05, 1)
    assert propagated[0, 0].tolist() == pytest.approx([1, 1, 1, 0, 0], abs=1e-4)
    assert propagated[1].max() < 0.01  # a constant map activates no location


def test_propagate_maps_with_several_feature_maps_averages_cosine_similarities():
    torch.manual_seed(0)
    maps, features = torch.rand(1, 1, 6), [torch.randn(3, 1, 6), 50 * torch.randn(5, 1, 6)]
    cosines = [torch.cosine_similarity(level, level.transpose(1, 2), dim=0) for level in features]
    values = (sum(cosines) / 2 / 0.3).softmax(dim=1) @ maps[0, 0]
    expected = (values - values.min()) / (values.max() - values.min())
    torch.testing.assert_close(propagate_maps(maps, features, 0.3, 1)[0, 0], expected)
