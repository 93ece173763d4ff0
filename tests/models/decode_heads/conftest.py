"""Fixtures for the tests of the self-training heads."""

import numpy as np
import pytest
from mmdet.structures import DetDataSample


@pytest.fixture
def linear_head_cfg():
    """The config of an `ILPDecodeHead` that is one linear layer on 4 channels."""
    return dict(type="mmseg.ILPDecodeHead", in_channels=4, channels=4, num_convs=0, dropout_ratio=0)


@pytest.fixture
def make_sample():
    """A function that builds a data sample with the given tags and a random 24 x 24 image."""

    def build_sample(tags):
        image = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
        metainfo = dict(tags=np.array(tags), img=image, original_rgb=image, img_shape=(24, 24))
        return DetDataSample(metainfo=metainfo)

    return build_sample
