"""Tests of the feature extractors that are built from timm models."""

import pytest
import timm
import torch
from torch import nn

from mmwsl.ops.cpu import layers
from mmwsl.ops.cpu.layers import HalvingMaxPool, TokenLinear
from mmwsl.ops.cpu.winograd_conv import WinogradConv2d
from mmwsl.utils.timm_models import build_feature_extractor, create_timm_model


@torch.no_grad()
def test_transformer_extractor_with_convolution_fast_path_matches_timm(tiny_weights, monkeypatch):
    monkeypatch.setattr(layers, "_USE_ONEDNN", True)
    network = create_timm_model("test_vit", tiny_weights("test_vit", 0)).eval()
    images = torch.randn(2, 3, 64, 96)
    for layer in network.modules():
        if isinstance(layer, nn.Linear) and layer.bias is not None:
            layer.bias.normal_()
    expected = network.forward_intermediates(images, [-1], norm=True, intermediates_only=True)
    monkeypatch.setattr(nn.Linear, "forward", None)  # only the fast path can run
    features = build_feature_extractor(network, [-1])(images)
    torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-4)


def create_small_vgg():
    return timm.models.VGG([8, "M", 8, "M"], mlp_ratio=1 / 512)


def create_small_vit():
    return timm.create_model("test_vit", qkv_bias=False)


@pytest.mark.parametrize(
    ("create_network", "expected_types"),
    [
        (create_small_vgg, {nn.Conv2d: WinogradConv2d, nn.MaxPool2d: HalvingMaxPool}),
        (create_small_vit, {nn.Linear: TokenLinear}),
    ],
)
def test_layer_replacement_keeps_parameters_settings_and_rng_state(create_network, expected_types):
    network = create_network().eval()
    original_layers = dict(network.named_modules())
    original_parameters = dict(network.named_parameters())
    rng_state = torch.get_rng_state()

    model = build_feature_extractor(network, [-1]).model

    assert torch.equal(torch.get_rng_state(), rng_state)
    parameters = dict(model.named_parameters())
    assert list(parameters) == [name for name in original_parameters if name in parameters]
    assert all(parameter is original_parameters[name] for name, parameter in parameters.items())
    replaced_types = set()
    for name, layer in model.named_modules():
        original = original_layers.get(name)
        if type(original) in expected_types and type(layer) is not nn.Identity:
            assert type(layer) is expected_types[type(original)]
            assert layer.extra_repr() == original.extra_repr()
            assert not layer.training
            replaced_types.add(type(original))
    assert replaced_types == set(expected_types)
