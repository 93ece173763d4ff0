import pytest
import timm
import torch
from safetensors.torch import load_file

from mmwsl import InputError
from mmwsl.models import ForegroundViT, FrozenTimmTrunk


@pytest.fixture(scope="module")
def weights(tiny_weights):
    return tiny_weights("test_vit")


def build_backbone(weights, **options):
    return ForegroundViT("test_vit", [0, 2], learned_prior=False, weights=weights, **options)


def create_images(height, width):
    return torch.randn(2, 3, height, width, generator=torch.Generator().manual_seed(0))


def test_forward_matches_frozen_features_and_timm_attention(weights):
    images = create_images(48, 80)
    *feature_maps, prior_logits = build_backbone(weights, attention_weight=1)(images)
    torch.testing.assert_close(feature_maps, FrozenTimmTrunk("test_vit", [0, 2], weights)(images))

    network = timm.create_model("test_vit", dynamic_img_size=True).eval()
    network.load_state_dict(load_file(weights))
    layer, matrices = network.blocks[2].attn, []
    layer.fused_attn = False
    layer.attn_drop.register_forward_hook(lambda _, __, output: matrices.append(output.detach()))
    network(images)
    to_patches = matrices[0][:, :, 0, 1:]
    expected = 15 * (to_patches / to_patches.sum(dim=2, keepdim=True)).mean(dim=1)
    torch.testing.assert_close(prior_logits.exp().flatten(1), expected, atol=1e-3, rtol=0)


def test_forward_large_image_equals_tile_away_from_overlap(weights):
    backbone, images = build_backbone(weights, cache_gb=1), create_images(32, 72 * 16)
    for _ in ("cold cache", "warm cache"):
        for whole, tile in zip(backbone(images), backbone(images[..., 34 * 16 :]), strict=True):
            assert whole.shape[2:] == (2, 72)
            torch.testing.assert_close(whole[..., 38:], tile[..., 4:], atol=1e-2, rtol=0)


def test_forward_adds_stored_linear_prior(weights):
    backbone, images = build_backbone(weights, attention_weight=0), create_images(32, 32)
    state = dict(prior_weight=torch.eye(64)[5] * 2, prior_bias=torch.tensor([-1.0]))
    backbone.load_state_dict(backbone.state_dict() | state)
    features, _, prior_logits = backbone(images)
    torch.testing.assert_close(prior_logits[:, 0], 2 * features[:, 5] - 1)


def test_init_other_backbone_raises(weights, tiny_weights):
    with pytest.raises(InputError, match="learned_prior=False"):
        ForegroundViT("test_vit", [2], weights=weights)
    with pytest.raises(InputError, match="class token, not test_resnet"):
        ForegroundViT("test_resnet", weights=tiny_weights("test_resnet"))
