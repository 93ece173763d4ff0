"""Checks of the normalization, strides and channels in a config against its backbone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Normalize
from mmdet.models import FPN, ChannelMapper
from mmseg.models import PIDNet
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from mmwsl.models import FrozenTimmTrunk, GridRoIExtractor, SeededRoIHead, TimmTrunk
from mmwsl.models.roi_heads.base_roi_head import BaseWeakRoIHead
from mmwsl.utils.errors import InputError

# The number of rows or columns by which unpadded convolutions, as in Inception, shrink a map.
_MAX_BORDER_LOSS = 3


def check_normalization(model: Any, transforms: Sequence[Any]) -> None:
    """Check that each pretrained timm backbone receives RGB images with its own statistics.

    Args:
        model: The model, without wrappers.
        transforms: The transforms of the training pipeline, which may include `Normalize`.

    Raises:
        InputError: If the mean, the standard deviation or the channel order differs.
    """
    preprocessor = model.data_preprocessor
    steps = [(t.mean, t.std) for t in transforms if isinstance(t, Normalize)]
    is_rgb = any(t.to_rgb for t in transforms if isinstance(t, Normalize))
    if hasattr(preprocessor, "mean"):
        steps.append((preprocessor.mean.flatten().tolist(), preprocessor.std.flatten().tolist()))
    # mmseg and mmengine name the attribute differently.
    is_rgb ^= any(getattr(preprocessor, f"{p}channel_conversion", False) for p in ("", "_"))
    mean, std = np.zeros(3), np.ones(3)
    for step_mean, step_std in steps:
        mean, std = mean + std * step_mean, std * step_std
    for backbone in _list_timm_backbones(model):
        if isinstance(backbone, TimmTrunk) and backbone.weights is None:
            continue
        pretrained_cfg = backbone.trunk.model.pretrained_cfg
        expected = np.multiply([pretrained_cfg["mean"], pretrained_cfg["std"]], 255).round(3)
        if not is_rgb or not np.allclose([mean, std], expected, rtol=0.02):
            raise InputError(
                f"{backbone.model_name} was pretrained with mean={expected[0].tolist()}, "
                f"std={expected[1].tolist()} and bgr_to_rgb=True, but the config normalizes with "
                f"mean={mean.round(3).tolist()}, std={std.round(3).tolist()} and "
                f"bgr_to_rgb={is_rgb}. Set the backbone's values in model.data_preprocessor"
            )


class FeatureMapChecker:
    """Compares the config with the feature maps of the first training step.

    It observes the step through forward hooks, each of which runs once. It therefore reads no
    sample, draws no random number, and changes no statistic or cache.

    Args:
        model: The model, without wrappers. It must have a `backbone`.
        grid_cells: The `cell` of each `ResizeToGrid` in the config.

    Raises:
        InputError: If the backbone is unsupported. The hooks raise it from the model's forward
            pass, if a stride or a number of channels differs.
    """

    def __init__(self, model: Any, grid_cells: set[int]) -> None:
        if isinstance(model.backbone, PIDNet):
            raise InputError("PIDNet outputs other feature maps in testing than in training")
        self._model, self._grid_cells = model, grid_cells
        self._handles: list[RemovableHandle] = []
        self._input_shape = torch.Size()
        self._backbone_channels: list[int] = []
        # The strides that timm declares, by map size. Sizes alone cannot distinguish close strides.
        self._declared_strides: dict[torch.Size, set[int]] = {}
        for backbone in _list_timm_backbones(model):
            self._register_once(backbone.register_forward_hook, self._record_declared_strides)
        self._register_once(model.backbone.register_forward_hook, self._check_backbone_output)
        last_module = getattr(model, "neck", None) or model.backbone
        self._register_once(last_module.register_forward_hook, self._check_roi_heads)
        for name, layer in model.named_modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and not name.startswith("backbone."):
                check = partial(self._check_layer_input, name)
                self._register_once(layer.register_forward_pre_hook, check)

    def remove_hooks(self) -> None:
        """Remove the hooks that have not run."""
        for handle in self._handles:
            handle.remove()

    def _register_once(self, register: Callable[..., RemovableHandle], check: Callable) -> None:
        """Register `check` as a hook that removes itself."""

        def run_check(*args: Any) -> None:
            handle.remove()
            check(*args)

        handle = register(run_check)
        self._handles.append(handle)

    def _record_declared_strides(self, backbone: Any, args: tuple, maps: Sequence[Tensor]) -> None:
        # A subclass may append maps, or change the strides without updating `feature_info`.
        for level, stride in zip(maps, backbone.trunk.feature_info.reduction()):
            if _compute_size_error(args[0].shape, level, stride) < _MAX_BORDER_LOSS:
                self._declared_strides.setdefault(level.shape[2:], set()).add(stride)

    def _check_backbone_output(self, backbone: nn.Module, args: tuple, output: Any) -> None:
        maps, name = _list_maps(output), type(backbone).__name__
        self._input_shape = args[0].shape
        self._backbone_channels = [level.shape[1] for level in maps]
        if any(len(level) != len(args[0]) for level in maps):
            raise InputError(f"{name} outputs several feature maps per image along the batch axis")
        neck: Any = getattr(self._model, "neck", None)
        if isinstance(neck, FPN | ChannelMapper):
            input_count = len(neck.in_channels if isinstance(neck, FPN) else neck.convs)
            if input_count != len(maps):
                raise InputError(
                    f"model.neck has {input_count} entries in in_channels, but {name} outputs "
                    f"{self._backbone_channels} channels"
                )
        for cell in self._grid_cells:
            if cell % (stride := min(map(self._measure_stride, maps))):
                raise InputError(
                    f"ResizeToGrid has cell={cell}, but the stride of {name} is {stride}, so the "
                    f"feature map would not span the image. Set cell={stride} in every pipeline"
                )

    def _check_roi_heads(self, module: nn.Module, args: tuple, output: Any) -> None:
        for name, head in self._model.named_modules():
            if not isinstance(head, BaseWeakRoIHead):
                continue
            maps = _list_maps(output)
            if isinstance(head, SeededRoIHead):  # a later stage is the first to run it
                maps = _run_without_side_effects(head.neck, maps)
            extractor = head.bbox_roi_extractor
            if isinstance(extractor, GridRoIExtractor):
                strides, setting = [extractor.stride], f"stride={extractor.stride}"
            else:
                strides = list(getattr(extractor, "featmap_strides", ()))
                setting = f"featmap_strides={strides}"
            if len(maps) < len(strides) or not all(map(self._has_stride, maps, strides)):
                raise InputError(
                    f"model.{name}.bbox_roi_extractor has {setting}, but its feature maps have "
                    f"the strides {list(map(self._measure_stride, maps))}"
                )

    def _check_layer_input(self, name: str, layer: nn.Conv2d | nn.Linear, args: tuple) -> None:
        if isinstance(layer, nn.Conv2d):
            expected, actual = layer.in_channels, args[0].shape[-3]
        else:
            expected, actual = layer.in_features, args[0].shape[-1]
        if expected != actual:
            raise InputError(
                f"model.{name} expects {expected} channels, but receives {actual}. Set in_channels "
                f"to match the backbone, which outputs {self._backbone_channels} channels"
            )

    def _has_stride(self, level: Tensor, stride: float) -> bool:
        if declared := self._declared_strides.get(level.shape[2:]):
            return stride in declared
        return _compute_size_error(self._input_shape, level, stride) < 1

    def _measure_stride(self, level: Tensor) -> int:
        """Return the declared stride, or else a power of 2 that fits, or else the size ratio."""
        if declared := self._declared_strides.get(level.shape[2:]):
            return min(declared)
        ratio = max(self._input_shape[2:]) / max(level.shape[2:])
        power = 2 ** round(np.log2(ratio))
        return power if self._has_stride(level, power) and not ratio.is_integer() else round(ratio)


def _list_timm_backbones(model: nn.Module) -> list[Any]:
    return [module for module in model.modules() if isinstance(module, TimmTrunk | FrozenTimmTrunk)]


def _list_maps(output: Any) -> list[Tensor]:
    """Return the feature maps in a module's output, which may be one tensor or nested sequences."""
    if isinstance(output, list | tuple):
        return [level for item in output for level in _list_maps(item)]
    return [output] if isinstance(output, Tensor) and output.ndim == 4 else []


def _compute_size_error(input_shape: torch.Size, level: Tensor, stride: float) -> float:
    """Return the number of rows or columns by which a map differs from the size at `stride`."""
    return max(abs(a / stride - b) for a, b in zip(input_shape[2:], level.shape[2:]))


@torch.no_grad()
def _run_without_side_effects(neck: nn.Module, maps: Sequence[Tensor]) -> list[Tensor]:
    """Run a neck in evaluation mode, and without filling autocast's cache of weights."""
    was_training = neck.training
    neck.eval()
    with torch.autocast("cuda" if maps[0].is_cuda else "cpu", enabled=False):
        output = neck([level.float() for level in maps])
    neck.train(was_training)
    return _list_maps(output)
