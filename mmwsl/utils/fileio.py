"""Atomic file writes and file hashing."""

import glob
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

from mmwsl.utils.errors import InputError

_HASH_CHUNK_BYTES = 2**20


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Write a file through a temporary path, so that readers never see a partial file.

    The temporary file replaces `path` if the block succeeds, and is deleted if the block raises.

    Args:
        path: The destination file. Missing parent directories are created.

    Yields:
        A hidden temporary path with the same directory and suffix as `path`.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield temp_path
        temp_path.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # ENOSPC from write() has no file name.
            error.filename = str(path)
        raise
    finally:
        temp_path.unlink(missing_ok=True)


def remove_stale_temp_files(path: Path) -> None:
    """Delete the temporary files that killed processes left while writing a file.

    Args:
        path: The destination that was passed to `write_atomically`. No process may be writing it.
    """
    for temp_path in path.parent.glob(f".*.{glob.escape(path.name)}"):
        temp_path.unlink()


def write_new_file(path: Path, content: bytes) -> None:
    """Create a file atomically. An existing file with the same content is left as it is.

    Args:
        path: The destination file.
        content: The content.

    Raises:
        InputError: If `path` exists and has other content.
    """
    if not os.path.lexists(path):
        with write_atomically(path) as temp_path:
            temp_path.write_bytes(content)
    elif not path.is_file() or path.read_bytes() != content:
        raise InputError(f"{path} already exists with other content: move it, or delete it")


def write_json(path: str | Path, content: object) -> None:
    """Write an indented JSON file atomically.

    Args:
        path: The destination file.
        content: A JSON-serializable value.
    """
    with write_atomically(path) as temp_path:
        temp_path.write_text(json.dumps(content, indent=1) + "\n")


def hash_file(path: str | Path) -> str:
    """Hash the content of a file.

    Args:
        path: The file.

    Returns:
        The hexadecimal XXH3-128 digest.
    """
    hasher = xxhash.xxh3_128()
    with open(path, "rb") as file:
        while chunk := file.read(_HASH_CHUNK_BYTES):
            hasher.update(chunk)
    return hasher.hexdigest()
