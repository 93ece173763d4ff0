"""An in-memory cache for the per-image outputs of frozen modules, reused across epochs."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mmwsl.utils.hashing import hash_array

_ENTRY_OVERHEAD_BYTES = 300  # the size of a key, its offsets and its shape


class TensorCache:
    """A cache of tensors in host memory, keyed by the contents of another tensor.

    Args:
        max_bytes: The size from which no entry is added. Entries are never evicted.
    """

    def __init__(self, max_bytes: float) -> None:
        self.max_bytes = max_bytes
        self.clear()

    def clear(self) -> None:
        """Remove all entries."""
        # Values are packed into one buffer. A separate allocation per image would fragment the
        # heap between the large temporary tensors of each step.
        self._buffer = bytearray()
        self._entries: dict[str, tuple[int, int, tuple[int, ...]]] = {}

    def get_or_compute(self, key: Tensor, compute_value: Callable[[], Tensor]) -> Tensor:
        """Return the cached value, or compute and cache it.

        Args:
            key: A tensor that determines the value.
            compute_value: Called on a cache miss. It returns a tensor without gradients, on the
                device of `key`.

        Returns:
            The float32 value. Modifying it does not affect the cache.
        """
        digest = hash_array(key.float().cpu().numpy())
        if digest in self._entries:
            start, stop, shape = self._entries[digest]
            values = np.frombuffer(self._buffer[start:stop], np.float32).reshape(shape)
            return torch.tensor(values, device=key.device)
        value = compute_value().float()
        start = len(self._buffer)
        if start + len(self._entries) * _ENTRY_OVERHEAD_BYTES < self.max_bytes:
            self._buffer += value.cpu().numpy().tobytes()
            self._entries[digest] = start, len(self._buffer), tuple(value.shape)
        return value
