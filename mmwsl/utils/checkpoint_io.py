"""Reading checkpoints, from `torch.save` or safetensors, without executing code from them.

`weights_only=True` is not enough. It rejects OpenMMLab's checkpoints, which contain the logger's
objects, and before torch 2.6 it still executes TorchScript archives and the pickles in tar files.
"""

import _codecs
import io
import os
import pickle
import re
import zipfile
from collections import Counter, OrderedDict, defaultdict
from pathlib import Path
from types import ModuleType
from typing import IO, Any
from urllib.error import URLError
from urllib.parse import urlparse

import numpy as np
import safetensors.torch
import torch

from mmwsl.utils.errors import InputError

CHECKPOINT_FORMAT_VERSION = 1  # stored as `meta.mmwsl_format`


def read_checkpoint(path: str | Path, data: bytes | None = None) -> dict[str, Any]:
    """Read an mmengine checkpoint with `read_torch_file`, and remove its config and logs.

    Args:
        path: The checkpoint file. A leading `~` is expanded.
        data: The content of a remote file. If given, `path` is only used in error messages.

    Returns:
        The checkpoint, with its tensors on the CPU.

    Raises:
        InputError: If `read_torch_file` rejects the file, or a newer mmwsl wrote it.
    """
    checkpoint = read_torch_file(os.path.expanduser(path), data)
    meta = checkpoint.get("meta") or {}
    message_hub = checkpoint.get("message_hub") or {}
    if meta.get("mmwsl_format", CHECKPOINT_FORMAT_VERSION) > CHECKPOINT_FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer mmwsl; upgrade to load it")
    # mmengine executes a stored config on resuming, and in an inferencer that is given no other.
    for section in (meta, message_hub.get("runtime_info", {})):
        section.pop("config", None)
        section.pop("cfg", None)
    if "runtime_info" in message_hub:
        drop_logged_scalars(message_hub)
    return checkpoint


def download_checkpoint(url: str, directory: str | Path | None, progress: bool) -> Path:
    """Download a checkpoint, unless `directory` already has a file of its name.

    Args:
        url: The URL of the checkpoint.
        directory: The download directory. None selects the one that `torch.hub` uses.
        progress: Whether to show a progress bar.

    Returns:
        The path of the local file.

    Raises:
        InputError: If the download fails.
    """
    path = Path(directory or f"{torch.hub.get_dir()}/checkpoints", Path(urlparse(url).path).name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path), progress=progress)
        except URLError as error:
            raise InputError(f"cannot download {url}: {error.reason}") from error
    return path


def drop_logged_scalars(message_hub: dict[str, Any]) -> None:
    """Remove the logger's history buffers, which are Python objects, from a checkpoint.

    Args:
        message_hub: The checkpoint's `message_hub` entry. It is modified in place.
    """
    message_hub["log_scalars"] = {}
    message_hub["resumed_keys"] = {key: True for key in message_hub["runtime_info"]}


def read_torch_file(path: str | Path, data: bytes | None = None) -> dict[str, Any]:
    """Read a dict that `torch.save` or safetensors wrote, as data only.

    Tensors, built-in containers and NumPy arrays of numbers, strings or objects are restored. A
    NumPy scalar becomes the equal Python scalar. Any other object becomes an empty placeholder.

    Args:
        path: The file, in torch's zip format, its legacy format or the safetensors format.
        data: The content of a remote file. If given, `path` is only used in error messages.

    Returns:
        The saved dict, with its tensors on the CPU.

    Raises:
        InputError: If the file is missing, damaged or TorchScript, or its weights are not tensors.
    """
    if data is None and not Path(path).is_file():
        raise InputError(f"the checkpoint {path} does not exist")
    with open(path, "rb") if data is None else io.BytesIO(data) as file:
        try:
            if _is_safetensors(file):
                return safetensors.torch.load(file.read())
            if _is_torchscript(file):
                raise pickle.UnpicklingError("it is a TorchScript program, which is unsafe to load")
            content = torch.load(file, map_location="cpu", pickle_module=_PICKLE_MODULE)
            content = _restore_arrays(content, {})
        except Exception as error:  # torch raises many exception types for a damaged file
            raise InputError(f"{path} is damaged, or is not a valid checkpoint: {error}") from error
    weights = content.get("state_dict", {}) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or any(
        isinstance(value, _Placeholder | np.ndarray)
        for value in (content, weights, *weights.values())
    ):
        raise InputError(f"the weights in {path} are Python objects, which are unsafe to load")
    return content


def _is_safetensors(file: IO[bytes]) -> bool:
    """Return whether the file starts with an 8-byte length and a JSON object."""
    signature = file.read(9)[8:]
    file.seek(0)
    return signature == b"{"


def _is_torchscript(file: IO[bytes]) -> bool:
    """Return whether torch would pass the file to `torch.jit.load`, bypassing the unpickler."""
    names = zipfile.ZipFile(file).namelist() if file.read(2) == b"PK" else ()
    file.seek(0)
    return any(name.lower().endswith("/constants.pkl") for name in names)


class _Placeholder(dict):
    """Replaces an object that is not in the allowlist, and discards its arguments and state."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, *args: Any) -> None:
        pass

    __call__ = append = extend = add = __setstate__


# NumPy's own classes are never exposed to the pickle, as their `__setstate__` can be made to treat
# bytes as object pointers. The next two classes record the fields; `_build_array` validates them.
class _PickledDtype(_Placeholder):
    """The type code and byte order of a NumPy dtype."""

    def __init__(self, code: Any, *flags: Any) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: Any) -> None:  # type: ignore[override]
        self.byte_order = state[1]


class _PickledArray(_Placeholder):
    """The fields of a NumPy array. The constructor has the signature of NumPy's `_frombuffer`."""

    def __init__(
        self, data: Any, dtype: Any, shape: Any, order: Any = "C", axis_order: Any = None
    ) -> None:
        self.data, self.dtype, self.shape = data, dtype, shape
        self.order, self.axis_order = order, axis_order

    def __setstate__(self, state: Any) -> None:  # type: ignore[override]
        self.shape, self.dtype, is_fortran, self.data = state[-4:]
        self.order = "F" if is_fortran else "C"


def _build_array(pickled: _PickledArray, memo: dict[int, Any]) -> np.ndarray | _Placeholder:
    """Build a writable array, or a placeholder for another dtype, such as a structured one."""
    if not isinstance(pickled.dtype, _PickledDtype):
        return _Placeholder()
    if pickled.dtype.code in ("O4", "O8") and isinstance(pickled.data, list):
        objects = np.empty(len(pickled.data), object)
        for index, item in enumerate(pickled.data):
            objects[index] = _restore_arrays(item, memo)
        return objects.reshape(pickled.shape)  # NumPy lists objects in C order
    is_supported = re.fullmatch(r"[biufcSU]\d+", pickled.dtype.code)
    if not is_supported or not isinstance(pickled.data, bytes | bytearray):
        return _Placeholder()
    dtype = np.dtype(pickled.dtype.code).newbyteorder(pickled.dtype.byte_order)
    if dtype.itemsize == 0:  # an empty string scalar, which `frombuffer` rejects
        return np.zeros((), dtype)
    values = np.frombuffer(bytearray(pickled.data), dtype)
    if pickled.axis_order is not None:
        return values.reshape(pickled.shape).transpose(pickled.axis_order)
    return values.reshape(pickled.shape, order=pickled.order)


def _build_scalar(dtype: Any, data: Any = b"") -> Any:
    """Convert a NumPy scalar, such as the best validation score, to a Python scalar."""
    array = _build_array(_PickledArray(data, dtype, ()), {})
    return array.item() if isinstance(array, np.ndarray) else array


def _restore_arrays(value: Any, memo: dict[int, Any]) -> Any:
    """Replace each `_PickledArray` in `value` with an array.

    Dicts and lists are modified in place, which preserves a state dict's `_metadata`. `memo` maps
    the id of each visited object to (object, result), for shared and circular references.
    """
    if not isinstance(value, dict | list) and type(value) is not tuple:
        return value
    if id(value) in memo:
        return memo[id(value)][1]
    memo[id(value)] = value, value
    result: Any = value
    if isinstance(value, _PickledArray):
        result = _build_array(value, memo)
    elif isinstance(value, dict):
        for key, item in value.items():
            value[key] = _restore_arrays(item, memo)
    elif isinstance(value, list):
        value[:] = [_restore_arrays(item, memo) for item in value]
    else:
        result = tuple(_restore_arrays(item, memo) for item in value)
    memo[id(value)] = value, result
    return result


_TORCH_TYPES = (torch.dtype, torch.storage._LegacyStorageMeta)
_ALLOWED_GLOBALS: dict[str, Any] = {
    f"{value.__module__}.{value.__name__}": value
    for value in (
        *(OrderedDict, Counter, defaultdict, dict, set, _codecs.encode, torch.Size),
        *(torch._utils._rebuild_tensor, torch._utils._rebuild_tensor_v2),
        torch._utils._rebuild_parameter,
    )
} | {
    "builtins.bytes": lambda *args: b"",  # protocol 2 writes empty bytes as a call
    "numpy.dtype": _PickledDtype,
    "numpy.core.multiarray._reconstruct": lambda *args: _PickledArray(None, None, ()),
    "numpy.core.multiarray.scalar": _build_scalar,
    "numpy.core.numeric._frombuffer": _PickledArray,
}


class _RestrictedUnpickler(pickle.Unpickler):
    """Resolves only allowlisted globals; every other global becomes `_Placeholder`."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and isinstance(vars(torch).get(name), _TORCH_TYPES):
            return vars(torch)[name]
        module = module.replace("__builtin__", "builtins").replace("numpy._core", "numpy.core")
        return _ALLOWED_GLOBALS.get(f"{module}.{name}", _Placeholder)


# `torch.load` takes its unpickler as a module with `Unpickler` and `load`.
_PICKLE_MODULE = ModuleType("restricted_pickle")
vars(_PICKLE_MODULE).update(
    Unpickler=_RestrictedUnpickler,
    load=lambda *args, **kwargs: _RestrictedUnpickler(*args, **kwargs).load(),
)
