"""Trainable timm backbones for mmdet and mmseg."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmwsl.utils.timm_models import PRETRAINED, build_feature_extractor, create_timm_model

# Indices into the `features` of timm's VGG16.
_VGG_POOL4_INDEX = 23
_VGG_CONV5_INDICES = 24, 26, 28


@MODELS.register_module()
class TimmTrunk(BaseModule):
    """A timm model as a trainable backbone.

    Batch normalization keeps its pretrained statistics, unless `weights` is None.

    Args:
        model_name: The name of the model in timm, such as 'vgg16.tv_in1k'.
        out_indices: The stages, or the blocks of a transformer, whose outputs are returned.
        weights: 'pretrained' to download the weights of `model_name`, the path of a weight file,
            or None for random initialization.
        frozen_layers: The names of the timm submodules that are not trained, such as 'features.0'.
        model_args: Passed to `timm.create_model`, such as `output_stride`.
        init_cfg: mmengine's initialization config, applied after `weights` is loaded.
    """

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int] = (-1,),
        weights: str | None = PRETRAINED,
        frozen_layers: Sequence[str] = (),
        model_args: dict[str, Any] | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.model_name = model_name
        self.weights = weights
        self.model_args = model_args or {}
        network = create_timm_model(model_name, None, **self.model_args)
        self.trunk = build_feature_extractor(network, out_indices)
        for name in frozen_layers:
            self.trunk.model.get_submodule(name).requires_grad_(False)

    def init_weights(self) -> None:
        """Load `weights`.

        The constructor does not load them, so that testing a checkpoint needs no download.
        """
        if self.weights is not None:
            network = create_timm_model(self.model_name, self.weights, **self.model_args)
            pretrained = build_feature_extractor(network, self.trunk.out_indices)
            self.trunk.load_state_dict(pretrained.state_dict())
        super().init_weights()

    def train(self, mode: bool = True) -> "TimmTrunk":
        """Set the training mode, but keep pretrained batch normalization in evaluation mode.

        Args:
            mode: True for training mode, False for evaluation mode.

        Returns:
            This module.
        """
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm) and self.weights is not None:
                module.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Extract feature maps.

        Args:
            images: (N, 3, H, W) normalized images.

        Returns:
            One (N, D, h, w) feature map per entry of `out_indices`.
        """
        return tuple(self.trunk(images.contiguous(memory_format=torch.channels_last)))


@MODELS.register_module()
class DilatedVGG16(TimmTrunk):
    """VGG16 up to conv5_3 at stride 8, as in OICR: pool4 is removed and conv5 is dilated.

    Args:
        model_name: The name of a VGG16 without batch normalization in timm.
        **kwargs: `weights`, `frozen_layers`, `model_args` and `init_cfg`, as for `TimmTrunk`.
    """

    def __init__(self, model_name: str = "vgg16.tv_in1k", **kwargs: Any) -> None:
        super().__init__(model_name, [4], **kwargs)
        layers = self.trunk.model.features
        layers[_VGG_POOL4_INDEX] = nn.Identity()
        for index in _VGG_CONV5_INDICES:
            layers[index].dilation = layers[index].padding = 2, 2
        self.trunk.feature_info.info[4]["reduction"] = 8
