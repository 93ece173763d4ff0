"""The manifest, `run.json`: a run's classes, model config and training inputs.

It is JSON, and may name only allowlisted module types, so loading a run executes no code from it.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmwsl.images.levels import HIGH_BYTE, Levels, check_levels
from mmwsl.registry import check_module_types
from mmwsl.utils.errors import InputError

# Format 2 adds numeric `levels` and `tiling`. A run is written in the lowest format that describes
# it, so that an older mmwsl either reads it correctly or rejects it.
FORMAT_VERSION = 2
_REQUIRED_TYPES = dict(classes=list, scope=str, model=dict, pipeline=list, fitted_on=dict)
_SIZE_KEYS = ("scale", "scale_factor", "size")


def build_manifest(
    cfg: Config,
    classes: Sequence[str],
    fitted_on: dict[str, Any],
    levels: Levels = None,
    tiling: dict[str, int] | None = None,
) -> dict[str, Any]:
    """Build the manifest of a run.

    Args:
        cfg: The training config, with `default_scope`, `model` and `test_pipeline`.
        classes: The class names in label order, without the background.
        fitted_on: The values that identify the training inputs, such as the data fingerprint.
        levels: The conversion of images with more than 8 bits per channel.
        tiling: If given, an image whose long side exceeds `max_image_side` is predicted in tiles of
            `tile_side` pixels.

    Returns:
        The JSON-serializable manifest.

    Raises:
        InputError: If the model or the pipeline names a type that a run may not contain.
    """
    options = cfg.to_dict()
    manifest = dict(
        format=1 if levels in (None, HIGH_BYTE) and not tiling else 2,
        classes=list(classes),
        fitted_on=fitted_on,
        scope=options["default_scope"],
        model=options["model"],
        pipeline=options["test_pipeline"],
    )
    if levels != HIGH_BYTE:
        manifest["levels"] = levels
    if tiling:
        manifest["tiling"] = tiling
    check_module_types([manifest["model"], manifest["pipeline"]])
    return manifest


def read_manifest(path: Path) -> dict[str, Any]:
    """Read and validate a manifest.

    Args:
        path: The manifest file.

    Returns:
        The manifest, as `build_manifest` returns it.

    Raises:
        InputError: If the file is malformed, has a newer format version, or names a type that a
            run may not contain.
    """
    try:
        manifest = json.loads(path.read_bytes(), object_hook=_convert_sizes_to_tuples)
        version = int(manifest["format"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or was not written by mmwsl") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path.parent} was written by a newer mmwsl; upgrade to open it")
    invalid_keys = [
        k for k, kind in _REQUIRED_TYPES.items() if not isinstance(manifest.get(k), kind)
    ]
    if "tiling" in manifest and not _is_valid_tiling(manifest["tiling"]):
        invalid_keys.append("tiling")
    if invalid_keys:
        raise InputError(f"{path} is damaged: it lacks a valid {', '.join(invalid_keys)}")
    try:
        check_levels(get_levels(manifest))
    except InputError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    check_module_types([manifest["model"], manifest["pipeline"]])
    check_module_types(dict(_scope_=manifest["scope"]))
    return manifest


def get_levels(manifest: dict[str, Any]) -> Levels:
    """Get a run's conversion of images with more than 8 bits per channel.

    Args:
        manifest: The run's manifest.

    Returns:
        The levels of its training images, None if those all had 8 bits, or "high-byte" for a run
        that was fitted before levels were stored.
    """
    return manifest.get("levels", HIGH_BYTE)


def find_changed_key(stored: dict[str, Any], requested: dict[str, Any]) -> str | None:
    """Compare two manifests as JSON, so that a tuple equals a list.

    Args:
        stored: The manifest of an existing run.
        requested: The manifest of the run to write.

    Returns:
        The first key of `requested` whose value differs, or None. The keys inside `fitted_on` are
        compared individually, and first.
    """
    stored, requested = _flatten_manifest(stored), _flatten_manifest(requested)
    for key, value in requested.items():
        if json.dumps(stored.get(key)) != json.dumps(value):
            return key
    return None


def _is_valid_tiling(tiling: Any) -> bool:
    keys = "tile_side", "max_image_side"
    return isinstance(tiling, dict) and all(
        isinstance(tiling.get(key), int) and tiling[key] > 0 for key in keys
    )


def _flatten_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    flattened = manifest["fitted_on"] | manifest
    del flattened["fitted_on"]
    return flattened


def _convert_sizes_to_tuples(options: dict[str, Any]) -> dict[str, Any]:
    """Restore the tuples that mmcv's transforms require for sizes; JSON stores them as lists."""
    size_keys = [key for key in _SIZE_KEYS if isinstance(options.get(key), list)]
    return options | {key: tuple(options[key]) for key in size_keys}
