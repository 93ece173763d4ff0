"""Tests of the RoI extractors."""

import torch

from mmwsl.models import GridRoIExtractor, SPPRoIExtractor


def test_grid_extractor_with_interleaved_images_keeps_roi_order():
    maps = torch.tensor([1.0, 2]).view(2, 1, 1, 1).expand(2, 1, 4, 4)
    rois = torch.tensor([[image_index, 0, 0, 8, 8] for image_index in (1.0, 0, 1)])
    assert GridRoIExtractor(2, bins=1, context=0)([maps], rois).flatten().tolist() == [2, 1, 2]


def test_spp_extractor_assigns_regions_to_feature_maps_by_size():
    strides = [4, 8, 16]
    maps = [torch.full((1, 2, 512 // stride, 512 // stride), float(stride)) for stride in strides]
    rois = torch.tensor([[0.0, 0, 0, side, side] for side in (400, 30, 112, 111, 224)])
    pooled = SPPRoIExtractor([3, 1], strides)(maps, rois)
    assert pooled.shape == (5, 2, 10)
    assert pooled.amin(dim=(1, 2)).tolist() == [16, 4, 8, 4, 16]
