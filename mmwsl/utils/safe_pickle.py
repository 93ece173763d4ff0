"""A restricted unpickler that loads built-in types and NumPy arrays and executes no untrusted code.

A pickle may reference only the globals in `_ALLOWED_GLOBALS`. NumPy's own classes are replaced by
inert stubs, because a crafted pickle could make them interpret its bytes as pointers.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np


def load_safe_pickle(path: Path) -> Any:
    """Load a pickle of dicts, lists, strings, numbers and arrays, written by Python 2 or 3.

    Args:
        path: The pickle file.

    Returns:
        The unpickled value. Tuples become lists, and mmengine's `InstanceData` becomes a dict.

    Raises:
        pickle.UnpicklingError: If the pickle references any other class or function, or contains
            an array of an unsupported dtype.
    """
    with path.open("rb") as stream:
        return _resolve_stubs(_RestrictedUnpickler(stream, encoding="latin1").load())


class _DtypeStub:
    """Records the arguments and state of a `numpy.dtype`."""

    def __init__(self, code: str, *flags: bool) -> None:
        self.code = code
        self.byte_order: Any = "="

    def __setstate__(self, state: tuple) -> None:
        self.byte_order = state[1]


class _ArrayStub:
    """Records the arguments and state of a `numpy.ndarray` or a NumPy scalar."""

    def __init__(self, shape: Any, dtype: Any, data: Any = b"", order: str = "C") -> None:
        self.arguments: tuple = shape, dtype, data, order

    def __setstate__(self, state: tuple) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.arguments = shape, dtype, data, "F" if is_fortran else "C"

    def build_array(self) -> Any:
        """Validate the dtype and build the array, or a Python scalar if it has no dimensions."""
        shape, dtype, data, order = self.arguments
        if isinstance(data, list):  # An object array, such as one array of boxes per image.
            items = _resolve_stubs(data)
            return items if len(shape) == 1 else np.array(items).reshape(shape)
        if isinstance(dtype, _DtypeStub):
            dtype = np.dtype(dtype.code).newbyteorder(dtype.byte_order)
        if np.dtype(dtype).kind not in "biufSU":
            raise pickle.UnpicklingError(f"the pickle contains an array of dtype {dtype}")
        data = data.encode("latin1") if isinstance(data, str) else data
        array = np.frombuffer(data, dtype).reshape(shape, order=order)
        return array if array.ndim else array.item()


class _InstanceDataStub:
    """Receives the fields of an `InstanceData` as attributes."""


def _encode_bytes(text: str = "", encoding: str = "latin1") -> bytes:
    """Rebuild a bytes object, which protocol 2 serializes as a call that encodes a string."""
    return text.encode("latin1")


_ALLOWED_GLOBALS = {
    "numpy.dtype": _DtypeStub,
    "numpy.ndarray": _ArrayStub,
    "numpy.core.multiarray._reconstruct": lambda cls, shape, dtype: _ArrayStub(shape, dtype),
    "numpy.core.multiarray.scalar": lambda dtype, data: _ArrayStub((), dtype, data),
    "numpy.core.numeric._frombuffer": lambda data, dtype, shape, order: _ArrayStub(
        shape, dtype, data, order
    ),
    "mmengine.structures.instance_data.InstanceData": _InstanceDataStub,
    "collections.OrderedDict": OrderedDict,
    "builtins.set": set,
    "builtins.bytes": _encode_bytes,
    "_codecs.encode": _encode_bytes,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        qualified_name = f"{module}.{name}"
        if qualified_name not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(
                f"the pickle references {qualified_name}, which could run code; only built-in "
                "types and NumPy arrays are loaded"
            )
        return _ALLOWED_GLOBALS[qualified_name]


def _resolve_stubs(value: Any) -> Any:
    """Recursively replace the stubs in `value` with arrays and dicts."""
    if isinstance(value, _ArrayStub):
        return value.build_array()
    if isinstance(value, _InstanceDataStub):
        return _resolve_stubs(vars(value))
    if isinstance(value, dict):
        return {_resolve_stubs(key): _resolve_stubs(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_resolve_stubs(item) for item in value]
    return value
