"""The lock that gives an output directory a single writer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mmwsl.utils.errors import InputError

LOCK_FILE = ".mmwsl-lock"


class OutputDirectoryError(InputError):
    """An output cannot be written without losing a file."""


@contextmanager
def lock_directory(
    path: str | Path, parameter: str = "out", lock_name: str = LOCK_FILE
) -> Iterator[None]:
    """Create a directory, and hold an exclusive lock on it while the block runs.

    The operating system releases the lock if the process dies. It is not reentrant, and does not
    cover subdirectories. On exit, the lock file is deleted, and so are the directories that this
    call created, if they are empty.

    Args:
        path: The directory.
        parameter: The name of the public parameter that holds `path`, for error messages.
        lock_name: The name of the lock file in the directory.

    Yields:
        None.

    Raises:
        OutputDirectoryError: If `path` is a file, or another call holds the lock.
    """
    root = Path(path).resolve()
    if root.exists() and not root.is_dir():
        raise OutputDirectoryError(f"{path} is a file, but `{parameter}` must be a directory")
    new_directories = [directory for directory in (root, *root.parents) if not directory.exists()]
    root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / lock_name)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise OutputDirectoryError(
            f"another command is writing to {path}: wait for it, or choose another `{parameter}`"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # After the release, the file could be another process's lock.
            (root / lock_name).unlink()
        lock.release()
        with suppress(OSError):  # The directory is not empty.
            for directory in new_directories:
                directory.rmdir()
