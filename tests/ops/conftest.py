"""Fixtures for the tests of region pooling."""

import pytest
import torch


@pytest.fixture
def make_random_rois():
    """A function that returns (count, 5) random RoIs inside `width` x `height` images."""

    def make_rois(count, batch_size, width, height):
        corners = (torch.rand(count, 2, 2) * torch.tensor([width, height])).sort(dim=1).values
        return torch.cat([torch.randint(batch_size, (count, 1)), corners.flatten(1)], dim=1)

    return make_rois
