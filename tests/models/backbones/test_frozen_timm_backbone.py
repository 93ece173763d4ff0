"""Tests of the frozen timm backbone, its feature cache and its fingerprint."""

import pytest
import torch
from mmengine.runner.checkpoint import load_state_dict

from mmwsl import InputError
from mmwsl.models import FrozenTimmTrunk


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMWSL_CACHE", str(tmp_path))


@pytest.fixture
def weights(tiny_weights):
    return tiny_weights("test_resnet", 0)


@pytest.mark.parametrize("model_name", ["test_resnet", "test_vit"])
def test_features_with_cold_warm_or_no_cache_match_exactly(tiny_weights, model_name):
    weights, image = tiny_weights(model_name, 0), torch.randn(1, 3, 70, 100)
    cached = FrozenTimmTrunk(model_name, [1, -1], weights, cache_gb=1).train()
    uncached = FrozenTimmTrunk(model_name, [1, -1], weights)
    cold_features = cached(image)
    cached.trunk.forward = None  # a cache miss now raises
    for features in (cached(image), uncached(image)):
        torch.testing.assert_close(features, cold_features, atol=0, rtol=0)


def test_cache_misses_for_different_weights_pixels_or_precision(tmp_path, tiny_weights, weights):
    image = torch.randn(1, 3, 32, 32)
    backbone = FrozenTimmTrunk("test_resnet", weights=weights, cache_gb=1)
    for inputs in (image, image, image + 1):
        backbone(inputs)
    with torch.autocast("cpu", torch.bfloat16):
        backbone(image)
    FrozenTimmTrunk("test_resnet", weights=tiny_weights("test_resnet", 1), cache_gb=1)(image)
    assert len(list(tmp_path.glob("features-*/*/*"))) == 4


def test_state_dict_holds_only_fingerprint_and_rejects_different_weights(tiny_weights, weights):
    state_dict = FrozenTimmTrunk("test_resnet", weights=weights).state_dict()
    assert list(state_dict) == ["fingerprint"]
    load_state_dict(FrozenTimmTrunk("test_resnet", weights=weights), state_dict, strict=True)
    other_backbone = FrozenTimmTrunk("test_resnet", weights=tiny_weights("test_resnet", 1))
    with pytest.raises(InputError, match="another backbone"):
        other_backbone.load_state_dict(state_dict)


def test_backbone_missing_or_truncated_weight_file_raises_with_cause(tmp_path):
    (tmp_path / "truncated.safetensors").write_bytes(b"1234")
    with pytest.raises(InputError, match=r"missing\.pth does not exist"):
        FrozenTimmTrunk("test_resnet", weights=str(tmp_path / "missing.pth"))
    with pytest.raises(InputError, match=r"cannot load test_resnet's weights from .*truncated"):
        FrozenTimmTrunk("test_resnet", weights=str(tmp_path / "truncated.safetensors"))
