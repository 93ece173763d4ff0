"""Creation of timm models, and of feature extractors from them."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from timm.models import is_model_in_modules, split_model_name_tag
from timm.models._features import FeatureGetterNet
from torch import Tensor, nn
from torch.nn.functional import pad

from mmwsl.ops.cpu.layers import HalvingMaxPool, TokenLinear
from mmwsl.ops.cpu.winograd_conv import WinogradConv2d
from mmwsl.utils.errors import InputError
from mmwsl.utils.timm_weights import create_model_from_file

PRETRAINED = "pretrained"
_HUB_DESCRIPTION = (
    "the Hugging Face hub (to work offline, copy its cache to HF_HOME or set `weights` to a file)"
)

# The families that require image sides to be multiples of a number of pixels.
_SIZE_DIVISORS = dict(hrnet=32, hieradet_sam2=32)
_FAMILIES_WITHOUT_NORM = ("hiera", "hieradet_sam2")  # `forward_intermediates` rejects norm=True

# Subclasses with a CPU fast path, by the type of layer that they replace.
_VGG_REPLACEMENTS: dict[type, type] = {nn.Conv2d: WinogradConv2d, nn.MaxPool2d: HalvingMaxPool}
_VIT_REPLACEMENTS: dict[type, type] = {nn.Linear: TokenLinear}
# The constructor arguments that each type of layer stores as attributes of the same name.
_LAYER_ARGUMENTS: dict[type, tuple[str, ...]] = {
    nn.Conv2d: (
        "in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups",
        "padding_mode",
    ),
    nn.MaxPool2d: ("kernel_size", "stride", "padding", "dilation", "return_indices", "ceil_mode"),
    nn.Linear: ("in_features", "out_features"),
}  # fmt: skip


def create_timm_model(model_name: str, weights: str | None = PRETRAINED, **model_args: Any) -> Any:
    """Create a timm classifier, configured to accept any image size if timm supports that.

    Args:
        model_name: The name of the model in timm, such as 'vgg16.tv_in1k'.
        weights: 'pretrained' to download the weights of `model_name`, the path of a weight file,
            or None for random initialization.
        **model_args: Passed to `timm.create_model`, such as `output_stride`.

    Returns:
        The model, in training mode.

    Raises:
        InputError: If timm has no such model, or the weights cannot be loaded.
    """
    architecture, _ = split_model_name_tag(model_name)
    if not timm.is_model(architecture):
        raise InputError(f"timm has no model called {model_name!r}")
    if is_model_in_modules(architecture, ["vision_transformer", "deit", "eva"]):
        model_args = dict(dynamic_img_size=True, dynamic_img_pad=True) | model_args
    if is_model_in_modules(architecture, ["swin_transformer", "swin_transformer_v2"]):
        model_args = dict(strict_img_size=False) | model_args
    if weights is None:
        return timm.create_model(model_name, **model_args)
    if weights != PRETRAINED and not Path(weights).is_file():
        raise InputError(f"the weight file {weights} does not exist")
    try:
        if weights != PRETRAINED:
            return create_model_from_file(model_name, Path(weights), model_args)
        overlay = dict(model_args.pop("pretrained_cfg_overlay", {}))
        if weight_path := _find_cached_weights(model_name):
            overlay.update(file=weight_path, custom_load=False)
        return timm.create_model(model_name, True, pretrained_cfg_overlay=overlay, **model_args)
    except Exception as error:  # the hub client, torch and safetensors raise unrelated types
        source = _HUB_DESCRIPTION if weights == PRETRAINED else weights
        reason = textwrap.shorten(str(error), 300)
        raise InputError(f"cannot load {model_name}'s weights from {source}: {reason}") from error


def _find_cached_weights(model_name: str) -> str | None:
    """Return the path of the model's weights in the Hugging Face cache, or None.

    The hub client sends a request before it reads its cache, and fails if a proxy rejects it.
    """
    repository = getattr(timm.get_pretrained_cfg(model_name), "hf_hub_id", None)
    weight_path = repository and try_to_load_from_cache(repository, "model.safetensors")
    return weight_path if isinstance(weight_path, str) else None


class _FeatureExtractor(FeatureGetterNet):
    """timm's feature extractor, with padding or a clear error where a model restricts the size."""

    def forward(self, images: Tensor) -> list[Tensor]:
        """Map (N, 3, H, W) images to one (N, D, h, w) feature map per index."""
        divisor = _SIZE_DIVISORS.get(_get_family(self.model))
        if divisor is None:
            return self._run_model(images)
        height, width = images.shape[2:]
        maps = self._run_model(pad(images, (0, -width % divisor, 0, -height % divisor)))
        return [
            level[..., : math.ceil(height / stride), : math.ceil(width / stride)]
            for level, stride in zip(maps, self.feature_info.reduction())
        ]

    def _run_model(self, images: Tensor) -> list[Tensor]:
        try:
            return super().forward(images)
        except torch.cuda.OutOfMemoryError:
            raise
        except (AssertionError, RuntimeError) as error:
            cfg = getattr(self.model, "pretrained_cfg", {})
            size = tuple(cfg.get("input_size", images.shape[1:])[1:])
            if size == images.shape[2:]:
                raise
            raise InputError(
                f"timm's {cfg['architecture']} fails at the input size {tuple(images.shape[2:])}: "
                f"{textwrap.shorten(str(error), 200)} Resize to its pretraining size with "
                f"scale={size[::-1]} and keep_ratio=False, or use a backbone that accepts any size"
            ) from error


def _get_family(network: nn.Module) -> str:
    """Return the name of the module of `timm.models` that defines the model."""
    return type(network).__module__.rpartition(".")[2]


def build_feature_extractor(network: nn.Module, out_indices: Sequence[int]) -> Any:
    """Convert a timm classifier to a module that returns intermediate feature maps.

    Args:
        network: A timm model. It is modified in place: the layers after the last requested stage
            are removed, and layers that have a CPU fast path are replaced.
        out_indices: The stages, or the blocks of a transformer, whose outputs are returned.

    Returns:
        A channels-last module that maps (N, 3, H, W) images to a list of (N, D, h, w) feature
            maps, one per index.

    Raises:
        InputError: If the model cannot return intermediate feature maps.
    """
    if not hasattr(network, "forward_intermediates"):
        raise InputError(f"timm's {type(network).__name__} does not provide feature maps")
    norm = _get_family(network) not in _FAMILIES_WITHOUT_NORM
    extractor = _FeatureExtractor(network, out_indices=tuple(out_indices), norm=norm)
    if isinstance(network, timm.models.VGG):
        _replace_layers(extractor, _VGG_REPLACEMENTS)
    elif isinstance(network, timm.models.VisionTransformer):
        _replace_layers(extractor, _VIT_REPLACEMENTS)
    return extractor.to(memory_format=torch.channels_last)


def _replace_layers(model: nn.Module, replacements: dict[type, type]) -> None:
    """Replace each layer whose exact type is a key of `replacements`, in place."""
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) in replacements:
                setattr(parent, name, _convert_layer(layer, replacements[type(layer)]))


def _convert_layer(layer: nn.Module, subclass: type) -> nn.Module:
    """Build an instance of `subclass` with the settings and the Parameter objects of `layer`."""
    arguments = {name: getattr(layer, name) for name in _LAYER_ARGUMENTS[type(layer)]}
    if isinstance(layer, nn.Conv2d | nn.Linear):
        # On the meta device, initialization allocates no memory and draws no random numbers.
        replacement = subclass(**arguments, device="meta")
        replacement.weight, replacement.bias = layer.weight, layer.bias
    else:
        replacement = subclass(**arguments)
    return replacement.train(layer.training)
