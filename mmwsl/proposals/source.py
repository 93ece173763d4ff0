"""One interface to stored proposals and to proposals that are generated on demand."""

import os
from typing import Any

import numpy as np

from mmwsl.proposals.methods import REVISION, propose, resolve_settings
from mmwsl.proposals.store import ProposalStore
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.disk_cache import DiskCache
from mmwsl.utils.errors import InputError
from mmwsl.utils.hashing import hash_array

_DEFAULT_CACHE_GB = 10


class ProposalSource:
    """Reads proposals from a store, or generates them and caches them on disk.

    The cache is limited to `$MMWSL_PROPOSAL_CACHE_GB`, by default 10 GB.

    Args:
        method: One of `mmwsl.proposals.METHODS`.
        settings: Keyword arguments of the method's generator. None of them may be callable.
        store: The path of a proposal store. If given, it is used instead of `method`.
    """

    def __init__(
        self, method: str, settings: dict[str, Any] | None = None, store: str | None = None
    ) -> None:
        self.store = None if store is None else ProposalStore(store)
        self.method = method
        self.settings = resolve_settings(method, dict(settings or {}))
        if any(callable(value) for value in self.settings.values()):
            raise InputError(
                "proposals cannot be cached when `settings` contains a function: write them to a "
                "proposal store"
            )
        self._cache = DiskCache("proposals", _get_cache_limit_gb())

    def fetch_proposals(self, image: np.ndarray, path: str | None) -> Proposals:
        """Get the proposals of one image.

        Args:
            image: The (H, W, 3) uint8 RGB image, before any resizing or flipping.
            path: The image file, or None for an in-memory image.

        Returns:
            The proposals in the coordinate system of `image`.

        Raises:
            InputError: If a store is used and `path` is None or has no entry.
        """
        if self.store is None:
            key = [hash_array(image), self.method, self.settings, REVISION]
            data = self._cache.get_or_compute(
                key, lambda: propose(image, self.method, **self.settings).to_bytes()
            )
            return Proposals.from_bytes(data)
        if path is None:
            raise InputError("a proposal store is indexed by file name, and an array has none")
        return self.store.get(path, image)


def _get_cache_limit_gb() -> float:
    text = os.environ.get("MMWSL_PROPOSAL_CACHE_GB") or str(_DEFAULT_CACHE_GB)
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"MMWSL_PROPOSAL_CACHE_GB must be a non-negative number, not {text!r}")
    return float(text)
