"""Writing checkpoints that load with `weights_only=True`, and finding the one to resume from."""

import re
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmwsl.utils.checkpoint_io import CHECKPOINT_FORMAT_VERSION, drop_logged_scalars


def sanitize_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Reduce a checkpoint to tensors and built-in types, and record its format version.

    Logged scalars are dropped; they remain in the log files.

    Args:
        checkpoint: The dict that mmengine's runner is about to save. It is modified in place.
    """
    drop_logged_scalars(checkpoint["message_hub"])
    checkpoint["meta"]["mmwsl_format"] = CHECKPOINT_FORMAT_VERSION
    for key, value in checkpoint.items():
        if key != "state_dict":
            checkpoint[key] = _convert_to_builtins(value)


def find_last_checkpoint(directory: Path) -> str | None:
    """Find the checkpoint to resume from.

    This is the file that mmengine's `last_checkpoint` names, even if `directory` has moved since.
    mmengine does not write that file atomically, so a killed process can leave it empty. The
    fallback is the `epoch_N.pth` or `iter_N.pth` with the highest N.

    Args:
        directory: The runner's work directory.

    Returns:
        The checkpoint's path or URL, or None if there is no checkpoint.
    """
    pointer_file = directory / "last_checkpoint"
    location = pointer_file.read_text(errors="replace").strip() if pointer_file.exists() else ""
    if "://" in location:
        return location
    recorded_path = Path(location)
    numbered_paths = [
        path for path in directory.glob("*.pth") if re.fullmatch(r"(epoch|iter)_\d+", path.stem)
    ]
    numbered_paths.sort(key=lambda path: -int(path.stem.partition("_")[2]))
    candidates = (directory / recorded_path.name, recorded_path, *numbered_paths)
    return next((str(path) for path in candidates if path.is_file()), None)


def _convert_to_builtins(value: Any) -> Any:
    """Recursively convert container subclasses, NumPy values and paths to built-in types."""
    if isinstance(value, Mapping):
        mapping_type = OrderedDict if isinstance(value, OrderedDict) else dict
        return mapping_type(
            (_convert_to_builtins(key), _convert_to_builtins(item)) for key, item in value.items()
        )
    if isinstance(value, list | tuple):
        sequence_type = list if isinstance(value, list) else tuple
        return sequence_type(_convert_to_builtins(item) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value
