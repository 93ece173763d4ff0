"""The proposal store: the proposals of many images in one SQLite file.

docs/proposals.md describes the format.
"""

import json
import sqlite3
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmwsl.images import read_image
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import hash_file, write_atomically
from mmwsl.utils.hashing import hash_array
from mmwsl.utils.text import format_items

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"MWSL", "big")
LOCK_TIMEOUT_SECONDS = 60

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE source (method TEXT NOT NULL, settings TEXT NOT NULL, revision INTEGER NOT NULL);
CREATE TABLE images (
    name TEXT NOT NULL,
    folder TEXT NOT NULL,
    file_size INTEGER NOT NULL,
    file_digest TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    pixel_digest TEXT NOT NULL,
    proposals BLOB NOT NULL,
    UNIQUE (name, file_digest, folder)
);
CREATE INDEX by_pixels ON images (name, pixel_digest);
CREATE INDEX by_folder ON images (name, folder, file_size);
"""


class ImageKey(NamedTuple):
    """The identity of an image in a store, in the column order of the `images` table.

    Attributes:
        name: The file name.
        directory_name: The name of the parent directory.
        file_size: The size of the file, in bytes.
        file_digest: The hash of the file's bytes.
        width: The width after EXIF rotation, in pixels.
        height: The height after EXIF rotation, in pixels.
        pixel_digest: The hash of the decoded RGB array.
    """

    name: str
    directory_name: str
    file_size: int
    file_digest: str
    width: int
    height: int
    pixel_digest: str


def compute_image_key(path: str | Path, image: np.ndarray) -> ImageKey:
    """Compute the key under which an image is stored.

    Args:
        path: The image file.
        image: The (H, W, 3) uint8 RGB array decoded from that file.

    Returns:
        The image's names, sizes and digests.
    """
    height, width = image.shape[:2]
    file_size = Path(path).stat().st_size
    return ImageKey(
        *_get_path_names(path), file_size, _hash_image_file(path), width, height, hash_array(image)
    )


class ProposalStore:
    """A file that maps images to their proposals.

    Images are identified by file name and content. Their directory can be moved or renamed, and a
    different image with the same name never matches. Each call opens a new connection and nothing
    is cached, so a store is safe to fork, to pickle and to use from several threads.

    Args:
        path: An existing store file.

    Attributes:
        method: The name of the proposal method, or `"imported"`.
        settings: Every setting of the method, or the layout and box format of the imported files.
        revision: The revision of the generators when the store was created; 0 if imported.

    Raises:
        InputError: If the file is missing, corrupt, not a store or of a newer format version.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        if self.path.is_dir():
            raise InputError(
                f"{path} is a directory; a proposal store is one file, such as boxes.db"
            )
        if not self.path.is_file():
            raise InputError(
                f"the proposal store {path} does not exist; `mmwsl proposals make` creates one"
            )
        with self._open_connection() as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise self._build_format_error()
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has store format version {version}, and this mmwsl reads up to "
                    f"version {FORMAT_VERSION}; upgrade mmwsl"
                )
            method, settings_json, revision = db.execute("SELECT * FROM source").fetchone()
        self.method: str = method
        self.settings: dict[str, Any] = json.loads(settings_json)
        self.revision: int = revision

    @classmethod
    def open_for_writing(
        cls, path: str | Path, method: str, settings: dict[str, Any], revision: int = 0
    ) -> "ProposalStore":
        """Open a store to add entries, creating it if it does not exist.

        Args:
            path: The store file.
            method: The name of the proposal method, or `"imported"`.
            settings: The settings to record as JSON. A callable is recorded by its qualified name.
            revision: The revision of the generators.

        Returns:
            The store.

        Raises:
            InputError: If an existing store has a different method, revision or settings.
        """
        settings_json = json.dumps(settings, default=_serialize_setting)
        if not Path(path).exists():
            with write_atomically(path) as temp_path:
                # If the directory is unusable, this error gives the cause and SQLite's does not.
                temp_path.touch()
                with closing(sqlite3.connect(temp_path)) as db, db:
                    db.executescript(_SCHEMA)
                    db.execute(
                        "INSERT INTO source VALUES (?, ?, ?)", (method, settings_json, revision)
                    )
        store = cls(path)
        stored = {"method": store.method, "revision": store.revision} | store.settings
        requested = {"method": method, "revision": revision} | json.loads(settings_json)
        compared_names = ["method"] if store.method != method else list(stored | requested)
        differences = [
            f"{name}={stored.get(name)}, not {requested.get(name)}"
            for name in compared_names
            if stored.get(name) != requested.get(name)
        ]
        if differences:
            raise InputError(
                f"{path} contains proposals with {'; '.join(differences)}. Write to another store"
            )
        return store

    def __len__(self) -> int:
        with self._open_connection() as db:
            return db.execute("SELECT count(*) FROM images").fetchone()[0]

    def __contains__(self, image_path: str | Path) -> bool:
        """Return whether the store has an entry with this file's name and exact bytes."""
        with self._open_connection() as db, suppress(InputError, OSError):
            # Look up the name first, so that new files are not read and hashed.
            name, _ = _get_path_names(image_path)
            if db.execute("SELECT 1 FROM images WHERE name = ?", (name,)).fetchone():
                return _find_row_by_file(db, image_path) is not None
        return False

    def get(self, image_path: str | Path, image: np.ndarray | None = None) -> Proposals:
        """Read the proposals of one image.

        Args:
            image_path: The image file.
            image: The (H, W, 3) uint8 RGB array decoded from that file. If given, the entry is
                looked up by these pixels, which must be unmodified.

        Returns:
            The stored proposals, in the image's coordinate system.

        Raises:
            InputError: If the image has no entry, or its entry is corrupt.
        """
        with self._open_connection() as db:
            if image is None:
                row_id = _find_row_by_file(db, image_path)
            else:
                row_id = _find_row(db, image_path, "pixel_digest", hash_array(image))
                # JPEG decoders round differently, so the same file may have another pixel digest.
                if row_id is None and np.array_equal(image, read_image(image_path)):
                    row_id = _find_row_by_file(db, image_path)
            if row_id is None:
                raise self._build_missing_entry_error(db, image_path, image)
            query = "SELECT proposals FROM images WHERE rowid = ?"
            (data,) = db.execute(query, (row_id,)).fetchone()
        try:
            return Proposals.from_bytes(data)
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"{self.path} is corrupt in the entry for {image_path}: {error}"
            ) from error

    def require(self, image_paths: Iterable[str | Path]) -> None:
        """Check that every image has an entry.

        For speed, a file is not read if its name, directory name and size match an entry.

        Args:
            image_paths: The image files.

        Raises:
            InputError: If any images have no entry. The message lists them.
        """
        with self._open_connection() as db:
            missing_paths = [path for path in image_paths if not _is_probably_stored(db, path)]
        if missing_paths:
            raise InputError(
                f"{self.path} has no proposals for {len(missing_paths)} of the images, which are "
                f"new or have changed: {format_items(missing_paths)}. {self._format_add_hint()}"
            )

    def add_entries(self, entries: Iterable[tuple[ImageKey, Proposals | bytes]]) -> None:
        """Insert or replace entries in one transaction, which any error rolls back.

        Args:
            entries: Pairs of an image's key and its proposals, optionally already serialized by
                `Proposals.to_bytes`.
        """
        with self._open_connection() as db, db:
            rows = (
                (*key, proposals if isinstance(proposals, bytes) else proposals.to_bytes())
                for key, proposals in entries
            )
            db.executemany("INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        """Yield a new connection, and convert SQLite's errors to `InputError`."""
        # Mode "rw" never creates a file, falls back to read-only without write permission, and,
        # unlike "ro", can roll back the incomplete transaction of a killed writer.
        uri = f"{self.path.as_uri()}?mode=rw"
        try:
            with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_TIMEOUT_SECONDS)) as db:
                yield db
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot use the proposal store {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            if "not a database" in str(error):
                raise self._build_format_error() from error
            raise InputError(f"{self.path} is truncated or corrupt: {error}") from error

    def _build_format_error(self) -> InputError:
        return InputError(
            f"{self.path} is not a proposal store; `mmwsl proposals import` converts other "
            "tools' files into one"
        )

    def _build_missing_entry_error(
        self, db: sqlite3.Connection, image_path: str | Path, image: np.ndarray | None
    ) -> InputError:
        query = "SELECT width, height FROM images WHERE name = ? ORDER BY folder != ? LIMIT 1"
        cause = ""
        if size := db.execute(query, _get_path_names(image_path)).fetchone():
            cause = ": the entry with that name has different image content"
            if image is not None and size != image.shape[1::-1]:
                cause += f" ({size[0]}x{size[1]}, not {image.shape[1]}x{image.shape[0]})"
        return InputError(
            f"{self.path} has no proposals for {image_path}{cause}. {self._format_add_hint()}"
        )

    def _format_add_hint(self) -> str:
        action = "import" if self.method == "imported" else "make"
        return f"`mmwsl proposals {action}` adds images to a store"


def _serialize_setting(value: Any) -> Any:
    """Convert a value that JSON does not support: NumPy to built-in types, callables to names."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if not callable(value):
        return str(value)
    definition = value if hasattr(value, "__qualname__") else type(value)
    return f"{definition.__module__}.{definition.__qualname__}"


def _find_row(db: sqlite3.Connection, path: str | Path, column: str, digest: str) -> int | None:
    """Return the row ID for a file name and digest, preferring a matching directory name."""
    name, directory_name = _get_path_names(path)
    query = f"SELECT rowid FROM images WHERE name = ? AND {column} = ? ORDER BY folder != ? LIMIT 1"
    row = db.execute(query, (name, digest, directory_name)).fetchone()
    return row[0] if row else None


def _find_row_by_file(db: sqlite3.Connection, path: str | Path) -> int | None:
    return _find_row(db, path, "file_digest", _hash_image_file(path))


def _is_probably_stored(db: sqlite3.Connection, path: str | Path) -> bool:
    """Match by name, directory name and size, and hash the file only if that fails."""
    if not Path(path).is_file():
        return False
    query = "SELECT 1 FROM images WHERE name = ? AND folder = ? AND file_size = ?"
    if db.execute(query, (*_get_path_names(path), Path(path).stat().st_size)).fetchone():
        return True
    return _find_row_by_file(db, path) is not None


def _get_path_names(path: str | Path) -> tuple[str, str]:
    """Return the names of a file and of its parent directory, as valid UTF-8."""
    path = Path(path).absolute()
    name, directory_name = (
        text.encode(errors="replace").decode() for text in (path.name, path.parent.name)
    )
    return name, directory_name


def _hash_image_file(path: str | Path) -> str:
    if not Path(path).is_file():
        raise InputError(f"the image {path} does not exist")
    return hash_file(path)
