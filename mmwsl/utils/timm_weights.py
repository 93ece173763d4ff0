"""Loading of a user's weight file into a timm model, whatever classifier the file has."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import timm
from safetensors.torch import load_file
from timm.models import clean_state_dict
from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from mmwsl.utils.checkpoint_io import read_torch_file
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

# The top-level submodules that follow the last feature map in timm's models.
_HEAD_MODULES = (
    "head", "head_dist", "fc", "fc_norm", "classifier", "classif", "last_linear", "pre_logits",
    "attn_pool",
)  # fmt: skip


def create_model_from_file(model_name: str, path: Path, model_args: dict[str, Any]) -> nn.Module:
    """Create a timm model with the weights of a file.

    timm converts the original authors' key names. The file's classifier is ignored, and the
    parameters of the model's head that the file does not provide are set to zero.

    Args:
        model_name: The name of the model in timm.
        path: A safetensors file, or a torch file with a state dict at its top level or under
            'state_dict' or 'model'.
        model_args: Passed to `timm.create_model`.

    Returns:
        The model.

    Raises:
        InputError: If the file lacks a tensor outside the head, or belongs to a larger model.
    """
    content: Any = load_file(path) if path.suffix == ".safetensors" else read_torch_file(path)
    state_dict = clean_state_dict(content.get("state_dict", content.get("model", content)))
    if not state_dict:  # timm would download the pretrained weights
        raise InputError("it contains no tensors")
    default_class_count = getattr(timm.get_pretrained_cfg(model_name), "num_classes", 1000)
    model_args = dict(num_classes=default_class_count) | model_args
    # With different class counts, timm drops the file's classifier and loads with strict=False.
    overlay = dict(
        model_args.pop("pretrained_cfg_overlay", {}),
        state_dict=state_dict,
        num_classes=model_args["num_classes"] + 1,
    )
    with _record_load_results() as results:
        model: Any = timm.create_model(
            model_name, True, pretrained_cfg_overlay=overlay, **model_args
        )
    model.pretrained_cfg.pop("state_dict", None)
    missing_keys, unexpected_keys = results[model]
    if keys := [key for key in missing_keys if _get_root(key) not in _HEAD_MODULES]:
        raise InputError(f"it lacks {len(keys)} tensors: {format_items(keys, 3)}")
    # Other top-level names, such as a decoder's, are left over from pretraining.
    if keys := [
        key
        for key in unexpected_keys
        if _get_root(key) not in _HEAD_MODULES and hasattr(model, _get_root(key))
    ]:
        raise InputError(f"it has {len(keys)} tensors of another model: {format_items(keys, 3)}")
    for name, parameter in model.named_parameters():
        if name in missing_keys:  # random values would change a frozen backbone's fingerprint
            nn.init.zeros_(parameter)
    return model


def _get_root(key: str) -> str:
    return key.partition(".")[0]


@contextmanager
def _record_load_results() -> Iterator[dict[nn.Module, Any]]:
    """Record the result of `load_state_dict` for each module that is built inside the context.

    `timm.create_model` discards it, and the key conversions of timm's models are not public.
    """
    results: dict[nn.Module, Any] = {}
    with ExitStack() as stack:

        def add_load_hook(parent: nn.Module, name: str, child: nn.Module) -> None:
            stack.enter_context(parent.register_load_state_dict_post_hook(results.__setitem__))

        stack.enter_context(register_module_module_registration_hook(add_load_hook))
        yield results
