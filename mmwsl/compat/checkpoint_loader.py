"""A patch that routes mmengine's checkpoint loading through `mmwsl.utils.checkpoint_io`."""

import json
from pathlib import Path
from typing import Any

import torch
from mmengine import fileio
from mmengine.runner import checkpoint

from mmwsl.structures.record import BACKGROUND
from mmwsl.utils.checkpoint_io import download_checkpoint, read_checkpoint
from mmwsl.utils.errors import InputError
from mmwsl.utils.palette import build_voc_palette

_STORAGE_SCHEMES = [r"(\S+\:)?s3://", r"(\S+\:)?petrel://"]  # mmengine's keys, to replace them


def patch_checkpoint_loader() -> None:
    """Use `read_checkpoint` for `load_from`, `init_cfg` and the inference APIs, in every scheme.

    mmengine calls `torch.load` with its defaults. Before torch 2.6 that executes code from the
    file, and from 2.6 it rejects mmengine's own checkpoints. `torch.load` itself is not changed.
    """
    checkpoint.CheckpointLoader.register_scheme("", load_from_local, force=True)
    checkpoint.CheckpointLoader.register_scheme(_STORAGE_SCHEMES, load_from_storage, force=True)
    checkpoint.load_url = _load_from_url  # serves https://, torchvision:// and open-mmlab://
    checkpoint.torch = _TorchProxy()  # serves pavi://, and open-mmlab:// names of local files


def load_from_local(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Replace mmengine's function of this name, from which it derives the logged backend name.

    Args:
        filename: The checkpoint's path, or a URI with the prefix of a registered file backend.
        map_location: Ignored: tensors are loaded on the CPU.

    Returns:
        The checkpoint. For a run's `model.safetensors`, it has the classes of the run.
    """
    prefix, separator, _ = str(filename).partition("://")
    if separator and prefix in fileio.backends.prefix_to_backends:
        return load_from_storage(filename)
    content, path = read_checkpoint(filename), Path(filename).expanduser()
    if path.name == "model.safetensors" and (manifest_path := path.with_name("run.json")).is_file():
        return dict(state_dict=content, meta=_read_run_meta(manifest_path))
    return content


def load_from_storage(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Read a checkpoint through the mmengine file backend that is registered for its prefix.

    Args:
        filename: The checkpoint's URI, such as `s3://bucket/epoch_1.pth`.
        map_location: Ignored: tensors are loaded on the CPU.

    Returns:
        The checkpoint.

    Raises:
        InputError: If the backend's client library is not installed.
    """
    try:
        return read_checkpoint(filename, fileio.get(filename))
    except ImportError as error:
        raise InputError(f"cannot read {filename}: {error}") from error


def _load_from_url(url: str, model_dir: str | None = None, **options: Any) -> dict[str, Any]:
    """Replace torch's `load_url` in mmengine, with the same download directory."""
    return read_checkpoint(download_checkpoint(url, model_dir, bool(options.get("progress"))))


def _read_run_meta(manifest_path: Path) -> dict[str, Any]:
    """Build a checkpoint's `meta` from a run's manifest, so that its classes can be checked."""
    try:
        manifest = json.loads(manifest_path.read_bytes())
    except ValueError as error:
        raise InputError(f"{manifest_path} is not valid JSON: {error}") from error
    if not isinstance(manifest, dict) or not {"classes", "scope"} <= manifest.keys():
        return {}  # another program's file of the same name
    classes = (BACKGROUND, *manifest["classes"])
    palette = build_voc_palette(len(classes))
    start = 0 if manifest["scope"] == "mmseg" else 1  # Only mmseg lists the background.
    return dict(dataset_meta=dict(classes=classes[start:], palette=palette[start:]))


class _TorchProxy:
    """The `torch` module as seen by mmengine's checkpoint module, with a safe `load`."""

    load = staticmethod(load_from_local)

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)
