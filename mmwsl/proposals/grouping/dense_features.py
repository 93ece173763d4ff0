"""Feature maps of a pretrained timm backbone, for grouping and ranking segments."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch

from mmwsl.images.resize import resize_to_grid
from mmwsl.utils.timm_models import build_feature_extractor, create_timm_model


@torch.no_grad()
def extract_dense_features(image: np.ndarray, model_name: str, long_side: int = 504) -> np.ndarray:
    """Compute the last feature map of a pretrained backbone on the CPU.

    Args:
        image: An (H, W, 3) uint8 RGB array.
        model_name: The name of a timm model.
        long_side: The long side of the network's input in pixels, before both sides are rounded to
            multiples of the backbone's stride.

    Returns:
        A channels-last (h, w, D) feature map that covers the image without padding.
    """
    backbone = _load_frozen_backbone(model_name)
    stride = backbone.feature_info.reduction()[-1]
    pixels = torch.from_numpy(resize_to_grid(image, long_side, stride))
    mean, std = (torch.tensor(backbone.model.pretrained_cfg[key]) for key in ("mean", "std"))
    (feature_map,) = backbone(((pixels / 255 - mean) / std).permute(2, 0, 1)[None])
    return feature_map[0].permute(1, 2, 0).numpy()


@lru_cache(maxsize=1)
def _load_frozen_backbone(model_name: str) -> Any:
    return build_feature_extractor(create_timm_model(model_name), [-1]).eval()
