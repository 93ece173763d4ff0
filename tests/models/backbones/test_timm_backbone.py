"""Tests of the trainable timm backbones."""

import pytest
import timm
import torch
from mmdet.registry import MODELS

from mmwsl import InputError
from mmwsl.models import DilatedVGG16, TimmTrunk


def test_backbone_in_training_mode_keeps_pretrained_weights_and_statistics(tiny_weights):
    weights = tiny_weights("test_resnet", 0)
    backbone = TimmTrunk("test_resnet", [-1], weights, frozen_layers=["layer1"])
    backbone.init_weights()
    reference = timm.create_model("test_resnet", checkpoint_path=weights).eval()
    images = torch.randn(2, 3, 64, 96)
    (features,) = backbone.train()(images)
    torch.testing.assert_close(features, reference.forward_features(images), atol=1e-4, rtol=1e-4)
    frozen_layers = {
        name.split(".")[2]
        for name, parameter in backbone.named_parameters()
        if not parameter.requires_grad
    }
    assert frozen_layers == {"layer1"}


def test_backbone_unknown_model_name_raises():
    with pytest.raises(InputError, match="no model called 'vgg99'"):
        TimmTrunk("vgg99")


def test_dilated_vgg16_loads_vgg16_weights_and_has_stride_8():
    vgg16 = MODELS.build(dict(type="TimmTrunk", model_name="vgg16", out_indices=[4], weights=None))
    dilated = DilatedVGG16(weights=None)
    dilated.load_state_dict(vgg16.state_dict())
    assert dilated(torch.zeros(1, 3, 32, 48))[0].shape == (1, 512, 4, 6)
