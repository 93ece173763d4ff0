"""Tests of loading weight files into timm models."""

import pytest
import timm
import torch
from safetensors.torch import save_file

from mmwsl import InputError
from mmwsl.utils.timm_models import build_feature_extractor, create_timm_model

DINOV2 = "vit_small_patch14_reg4_dinov2.lvd142m"
SMALL_VIT = dict(embed_dim=12, depth=1, img_size=28)


@pytest.mark.parametrize("suffix", [".bin", ".safetensors"])
@pytest.mark.parametrize(
    ("name", "model_args", "num_classes"),
    [(DINOV2, SMALL_VIT, 0), ("test_resnet", {}, 0), ("test_resnet", {}, 7), ("test_vit", {}, 7)],
)
def test_weight_file_with_any_classifier_loads(name, model_args, num_classes, suffix, tmp_path):
    source = timm.create_model(name, num_classes=num_classes, **model_args)
    path = tmp_path / f"weights{suffix}"
    (torch.save if suffix == ".bin" else save_file)(source.state_dict(), path)
    loaded = create_timm_model(name, str(path), **model_args)
    expected, actual = (build_feature_extractor(m, [-1]).state_dict() for m in (source, loaded))
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


@pytest.mark.parametrize(("depth", "message"), [(1, "lacks .*blocks.1"), (3, "another .*blocks.2")])
def test_weight_file_of_other_depth_raises(depth, message, tmp_path):
    torch.save(timm.create_model("test_vit", depth=depth).state_dict(), tmp_path / "weights.pth")
    with pytest.raises(InputError, match=rf"weights\.pth: .*{message}"):
        create_timm_model("test_vit", str(tmp_path / "weights.pth"), depth=2)
