"""A patch for backbones that return one feature map as a tensor instead of a tuple."""

from typing import Any

from mmcv.cnn import VGG
from mmdet.models import FastRCNN
from mmseg.models import EncoderDecoder
from torch import Tensor

from mmwsl.structures.decode_head import WholeImageDecodeHead

_extract_stock_segmentor_features = EncoderDecoder.extract_feat


def patch_extract_feat() -> None:
    """Make `FastRCNN` and `EncoderDecoder` pass a tuple of feature maps to their heads.

    mmcv's `VGG`, mmdet's `SSDVGG` and mmseg's `DDRNet` can return a bare tensor, whose batch axis
    necks and heads would index as if it were the list of maps. Tuples pass through unchanged, and
    segmentors with other heads behave as before.
    """
    FastRCNN.extract_feat = _extract_features
    EncoderDecoder.extract_feat = _extract_segmentor_features


def _extract_features(self: Any, batch_inputs: Tensor) -> Any:
    features = self.backbone(batch_inputs)
    if self.with_neck:
        # A user's own backbone and neck may have agreed on a bare tensor.
        features = self.neck(_wrap_tensor(features) if isinstance(self.backbone, VGG) else features)
    return _wrap_tensor(features)


def _extract_segmentor_features(self: EncoderDecoder, inputs: Tensor) -> Any:
    if isinstance(self.decode_head, WholeImageDecodeHead):
        return _extract_features(self, inputs)
    return _extract_stock_segmentor_features(self, inputs)


def _wrap_tensor(features: Any) -> Any:
    return (features,) if isinstance(features, Tensor) else features
