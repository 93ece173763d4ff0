"""Resumable, parallel generation of proposals into a store."""

from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmwsl.images import read_image
from mmwsl.proposals.methods import REVISION, propose, resolve_settings
from mmwsl.proposals.store import ImageKey, ProposalStore, compute_image_key
from mmwsl.utils.errors import InputError
from mmwsl.utils.parallel import count_usable_cores, map_in_processes
from mmwsl.utils.progress import ProgressReporter, track_progress


@dataclass(frozen=True)
class GenerationSummary:
    """The result of `make_proposals`.

    Attributes:
        generated_count: The number of images added to the store.
        skipped_count: The number of images that were already in the store.
        failures: One error message per unreadable image, sorted.
    """

    generated_count: int
    skipped_count: int
    failures: list[str]


def make_proposals(
    paths: Sequence[Path],
    out: str | Path,
    method: str = "edge-boxes",
    settings: dict[str, Any] | None = None,
    workers: int | None = None,
) -> GenerationSummary:
    """Generate proposals for the images that are missing from a store.

    Each image is committed when it completes, so repeating an interrupted call resumes it. Worker
    processes are spawned, so a script must call this under `if __name__ == "__main__":`.

    Args:
        paths: The image files.
        out: The store file. It is created if it does not exist.
        method: One of `mmwsl.proposals.METHODS`.
        settings: Keyword arguments of the method's generator, such as `max_proposals`.
        workers: The number of processes. Defaults to all usable cores, or to 1 if a setting is
            callable.

    Returns:
        The counts of generated and skipped images, and the errors of unreadable images.

    Raises:
        InputError: If the settings are invalid or differ from the store's, or a worker terminates.
    """
    _validate_settings(method, settings or {})
    settings = resolve_settings(method, settings or {})
    store = ProposalStore.open_for_writing(out, method, settings, REVISION)
    missing_paths = [
        path for path in track_progress(paths, "checking", delay=2) if path not in store
    ]
    skipped_count = len(paths) - len(missing_paths)
    if workers is None:
        workers = 1 if any(map(callable, settings.values())) else count_usable_cores()
    worker_count = min(workers, len(missing_paths))

    failures = []
    generate_entry = partial(_generate_entry, method=method, settings=settings)
    with ProgressReporter(method, len(paths), skipped_count) as progress:
        try:
            for results in map_in_processes(generate_entry, missing_paths, worker_count):
                store.add_entries(result for result in results if not isinstance(result, str))
                failures += [result for result in results if isinstance(result, str)]
                progress.update(len(results))
        except BrokenExecutor as error:
            raise InputError(
                "a worker process terminated, possibly because it ran out of memory. Completed "
                "images are saved: run again with fewer `workers`"
            ) from error
    return GenerationSummary(len(missing_paths) - len(failures), skipped_count, sorted(failures))


def _validate_settings(method: str, settings: dict[str, Any]) -> None:
    """Run the method on a small image, to reject invalid settings before a store records them.

    This also populates numba's compilation cache once for all workers.
    """
    noise_image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    try:
        propose(noise_image, method, **settings)
    except Exception as error:
        if isinstance(error, InputError) or not settings:
            raise
        raise InputError(f"{method} cannot run with the settings {settings}: {error}") from error


def _generate_entry(
    path: Path, method: str, settings: dict[str, Any]
) -> tuple[ImageKey, bytes] | str:
    """Return an image's key and serialized proposals, or an error message if it is unreadable."""
    try:
        image = read_image(path)
        key = compute_image_key(path, image)
    except (InputError, OSError) as error:
        return str(error)
    return key, propose(image, method, **settings).to_bytes()
