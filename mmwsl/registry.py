"""The imports that fill OpenMMLab's registries, and the allowlist of types in a run directory."""

from typing import Any

import mmwsl.datasets
import mmwsl.engine
import mmwsl.evaluation
import mmwsl.models
from mmwsl.utils.errors import InputError

_STOCK_TYPES = (
    "FastRCNN", "EncoderDecoder", "DetDataPreprocessor", "SegDataPreProcessor",
    "ResNet", "ResNetV1c", "FPN", "ChannelMapper", "SingleRoIExtractor", "RoIAlign",
    "BN", "SyncBN", "GN", "ReLU", "Resize", "Pad", "PackDetInputs", "PackSegInputs",
)  # fmt: skip
_PLUGIN_TYPES = [
    name
    for package in (mmwsl.models, mmwsl.datasets)
    for name, value in vars(package).items()
    if isinstance(value, type)
]
# mmengine imports and calls whatever a config's `type` or `_scope_` names.
_ALLOWED_VALUES = dict(type=(*_STOCK_TYPES, *_PLUGIN_TYPES), _scope_=("mmdet", "mmseg"))
_ALLOWED_TIMM_ARGUMENTS = {"output_stride"}


def check_module_types(value: Any) -> None:
    """Check that building a config cannot run untrusted code.

    Args:
        value: A config, or any part of one. Dicts, lists and tuples are checked recursively.

    Raises:
        InputError: If a `type`, a `_scope_` or a key of `model_args` is not in the allowlist.
    """
    if isinstance(value, dict):
        for key, allowed_values in _ALLOWED_VALUES.items():
            if key in value and value[key] not in allowed_values:
                raise InputError(
                    f"a run cannot hold {key}={value[key]!r}: loading a run must not execute "
                    "untrusted code. Train and test such a config with tools/train.py and "
                    "tools/test.py"
                )
        if set(value.get("model_args") or ()) - _ALLOWED_TIMM_ARGUMENTS:
            raise InputError(
                f"a run's model_args may only set {', '.join(_ALLOWED_TIMM_ARGUMENTS)}"
            )
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return
    for item in value:
        # `dict` would convert a list of (key, value) pairs to a config.
        if isinstance(item, str) and item in _ALLOWED_VALUES:
            raise InputError(f"a run cannot hold {item!r} in a list: it could name untrusted code")
        check_module_types(item)
