"""Necks and heads receive a tuple from a backbone that returns one tensor."""

import pytest
import torch
from mmengine.registry import MODELS, init_default_scope

VGG = dict(type="mmcv.cnn.VGG", depth=11, out_indices=(0,))


@pytest.mark.parametrize(
    ("head", "neck", "expected_type"),
    [
        ("ILPDecodeHead", None, tuple),
        ("ILPDecodeHead", dict(type="Standardize", in_channels=[64]), tuple),
        ("FCNHead", None, torch.Tensor),
    ],
)
def test_extract_feat_wraps_tensor_only_for_weak_heads(head, neck, expected_type):
    init_default_scope("mmseg")
    decode_head = dict(type=head, in_channels=64, channels=4, num_classes=3)
    model = MODELS.build(
        dict(type="EncoderDecoder", backbone=VGG, neck=neck, decode_head=decode_head)
    )
    assert type(model.extract_feat(torch.zeros(2, 3, 32, 32))) is expected_type
