"""Tests of the `Standardize` neck."""

import torch

from mmwsl.models import Standardize


def test_standardize_computes_statistics_on_first_images_only():
    torch.manual_seed(0)
    neck, features = Standardize([2], images=3), torch.randn(3, 2, 5, 5) * 4 + 7
    for batch in (features[:1], features[1:], features * 100):
        neck([batch])
    centered = features - features.mean(dim=(0, 2, 3), keepdim=True)
    torch.testing.assert_close(neck([features])[0], centered / centered.square().mean().sqrt())
