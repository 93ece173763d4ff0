"""A disk cache for recomputable values: proposals and frozen backbone features."""

import json
import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
import xxhash

from mmwsl.utils.fileio import write_atomically

FORMAT_VERSION = 1
_CHECKSUM_BYTES = 8
# The fraction of the limit that an eviction frees, and that is written between two size checks.
_BATCH_FRACTION = 0.05
_MAX_EVICTED_KEYS = 10**6


def get_cache_root() -> Path:
    """Get the directory that contains all caches.

    Returns:
        `$MMWSL_CACHE` if it is set and not empty, otherwise the platform's user cache directory.
    """
    return Path(os.environ.get("MMWSL_CACHE") or platformdirs.user_cache_dir("mmwsl")).expanduser()


class DiskCache:
    """A persistent mapping from JSON-serializable keys to bytes.

    Each entry is one file: an XXH3-64 checksum followed by the value. Writes are atomic, so
    processes can use one cache concurrently and a killed process corrupts no entry. An entry with
    a wrong checksum is recomputed. If the cache is not writable, it warns once and computes
    uncached values on every request.

    A full cache evicts its least recently used entries; a file's modification time is its last
    use. On a cyclic scan that exceeds the limit, such as an epoch, that alone would evict each
    entry before its next use. A key that this object has evicted is therefore stored again only if
    it needs no further eviction, so the entries that fit keep hitting.

    Args:
        namespace: The prefix of the cache's directory name under `get_cache_root()`.
        max_gb: The size limit, in units of 10^9 bytes.
    """

    def __init__(self, namespace: str, max_gb: float) -> None:
        self.directory = get_cache_root() / f"{namespace}-v{FORMAT_VERSION}"
        self.max_bytes = max_gb * 1e9
        self._bytes_until_size_check = 0.0
        self._evicted_digests: set[str] = set()
        self._is_writable = True
        self._has_warned = False

    def get_or_compute(self, key: object, compute_value: Callable[[], bytes]) -> bytes:
        """Get a cached value, computing and storing it on a cache miss.

        Args:
            key: A JSON-serializable value that identifies the entry.
            compute_value: Computes the value if the entry is missing or corrupt.

        Returns:
            The cached or newly computed value.
        """
        key_digest = xxhash.xxh3_128_hexdigest(json.dumps(key, sort_keys=True).encode())
        path = self.directory / key_digest[:2] / key_digest
        with suppress(OSError), path.open("rb", buffering=0) as file:
            checksum, value = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == xxhash.xxh3_64_digest(value):
                _record_use(path)
                return value
        value = compute_value()
        if self._is_writable:
            try:
                self._write_entry(path, xxhash.xxh3_64_digest(value) + value)
            except OSError as error:
                self._is_writable = False
                self._warn_once(
                    f"cannot add entries to the cache {self.directory}, so this run is slower: "
                    f"{error}. Delete that directory, or set MMWSL_CACHE to another directory."
                )
        return value

    def _write_entry(self, path: Path, entry: bytes) -> None:
        """Write one entry, unless it is larger than the limit or would cause thrashing."""
        if len(entry) > self._bytes_until_size_check:
            if len(entry) > self.max_bytes or path.name in self._evicted_digests:
                self._warn_once(
                    f"the cache {self.directory} has reached its size limit of "
                    f"{self.max_bytes / 1e9:g} GB, so some values are recomputed at each use"
                )
                return
            self._free_space(len(entry))
        self._bytes_until_size_check -= len(entry)
        with write_atomically(path) as temp_path:
            temp_path.write_bytes(entry)
        _record_use(path)

    def _free_space(self, required_bytes: int) -> None:
        """Measure the cache, which other processes also write to, and evict a batch if needed."""
        entries = []
        for path in self.directory.glob("*/[!.]*"):
            with suppress(FileNotFoundError):  # Another process has evicted it.
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        free_bytes = self.max_bytes - sum(size for _, size, _ in entries)
        batch_bytes = max(required_bytes, self.max_bytes * _BATCH_FRACTION)
        if len(self._evicted_digests) > _MAX_EVICTED_KEYS:
            self._evicted_digests.clear()
        for _, size, path in sorted(entries):
            if free_bytes >= batch_bytes:
                break
            path.unlink(missing_ok=True)
            self._evicted_digests.add(path.name)
            free_bytes += size
        self._bytes_until_size_check = batch_bytes

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(message, stacklevel=3)


def _record_use(path: Path) -> None:
    """Set the modification time, with a finer clock than the kernel's default."""
    with suppress(OSError):  # The cache is read-only, or the entry was evicted.
        os.utime(path, ns=(time.time_ns(),) * 2)
