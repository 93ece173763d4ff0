"""Tests of augmentation and box sampling on feature maps."""

import pytest
import torch

from mmwsl.ops.feature_augmentation import (
    FeatureSample,
    duplicate_object,
    flip_sample,
    sample_boxes,
)
from mmwsl.ops.grid_pool import pool_region_grids
from mmwsl.ops.seed_boxes import Seeds, assign_seeds


@pytest.fixture
def sample():
    """Two objects whose features equal their labels, and proposals that cover the whole map."""
    features = torch.zeros(12, 30, 1)
    features[1:5, 2:12], features[7:11, 18:26] = 1, 2
    seeds = Seeds(
        torch.tensor([[2.0, 1, 12, 5], [18, 7, 26, 11]]), torch.tensor([1, 2]), torch.ones(2)
    )
    return FeatureSample(features, torch.tensor([[0.0, 0, 30, 12]]).repeat(50, 1), seeds)


@pytest.mark.parametrize("seed", range(6))
def test_duplicate_object_and_flip_keep_seeds_aligned_with_features(sample, seed):
    torch.manual_seed(seed)
    features, _, seeds = flip_sample(duplicate_object(sample))
    is_object = seeds.labels > 0
    mean_features = pool_region_grids(features, seeds.boxes[is_object], 1).flatten()
    torch.testing.assert_close(mean_features, seeds.labels[is_object].float())
    assert is_object.tolist().count(True) == 3
    copies = seeds.boxes[seeds.labels == seeds.labels[is_object].mode().values]
    enclosing_box = torch.cat([copies[:, :2].amin(0), copies[:, 2:].amax(0)])
    assert seeds.boxes[~is_object].tolist() == [enclosing_box.tolist()]


def test_sample_boxes_without_matching_proposals_covers_all_seeds(sample):
    torch.manual_seed(0)
    ious, seed_indices = assign_seeds(sample_boxes(sample, 32, 0.5), sample.seeds)
    assert set(seed_indices[ious >= 0.5].tolist()) == {0, 1}
    assert (ious < 0.5).any()
