"""Fixtures for the tests of `WSDDNRoIHead` and of its test-time averaging."""

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import nn


@pytest.fixture
def build_wsddn_head():
    """A function that builds a seeded head for 3 classes on a 5-channel map of stride 4."""

    def build_head(**overrides):
        torch.manual_seed(0)
        cfg = dict(
            type="WSDDNRoIHead",
            num_classes=3,
            bbox_roi_extractor=dict(type="SPPRoIExtractor", levels=[2], featmap_strides=[4]),
            region_mlp=dict(type="RegionMLP", in_features=5 * 4, out_features=16),
            box_score_gain=10,
            spatial_weight=0.5,
        )
        head = MODELS.build(cfg | overrides).eval()
        for parameter in head.parameters():
            nn.init.normal_(parameter, std=0.15)
        return head

    return build_head


@pytest.fixture
def make_det_sample():
    """A function that builds a sample whose proposals overlap, as the spatial regularizer needs."""

    def build_sample(proposal_count, tags, **metainfo):
        boxes = torch.tensor([8.0, 8, 36, 32]) + 4 * torch.rand(proposal_count, 4).sub(0.5) * 3
        sample = DetDataSample(metainfo=dict(tags=np.int8(tags), ori_shape=(48, 48), **metainfo))
        sample.proposals = InstanceData(bboxes=boxes, scores=torch.rand(proposal_count) / 5)
        return sample

    return build_sample
