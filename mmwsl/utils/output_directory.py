"""Outputs in which a command replaces only the unmodified files that it wrote before.

The manifest, a JSON file named `OUTPUT_MARK`, records the command, its inputs and the digests of
its files. It contains no absolute path, because it is shared with the directory.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mmwsl.utils.constants import OUTPUT_MARK
from mmwsl.utils.fileio import hash_file
from mmwsl.utils.output_lock import LOCK_FILE, OutputDirectoryError, lock_directory
from mmwsl.utils.text import format_items

_STAGING_DIRECTORY = ".mmwsl-unfinished"
_IGNORED_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")  # created by file managers


@dataclass
class _Manifest:
    command: str | None = None  # None in the first format, which was only {name: digest}
    inputs: dict[str, str] = field(default_factory=dict)
    # While files are being moved, a name has the digests of both the old and the new file.
    files: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class OutputDirectory:
    """Stages files in a hidden subdirectory until `publish_files` moves them to their final paths.

    Create it with `open_output_directory`, which holds the lock and describes the other fields.

    Attributes:
        root: The resolved path of the output directory.
        prefix: The prefix of the names of the manifest and the staging directory.
        inputs: The digest of each input that has staged results, by name. The caller adds them.
    """

    root: Path
    command: str
    parameter: str = "out"
    overwrite: bool = False
    merge: bool = False
    prefix: str = ""
    inputs: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.staging_directory = self.root / f"{self.prefix}{_STAGING_DIRECTORY}"
        self._manifest_path = self.root / f"{self.prefix}{OUTPUT_MARK}"
        self._previous = self._read_previous_results()
        if self.has_previous_results and self._previous.command not in (None, self.command):
            self._require_overwrite(f"the results of another command ({self._previous.command})")

    @property
    def has_previous_results(self) -> bool:
        """Whether any file of a previous call exists."""
        return bool(self._previous.files)

    def check_path_available(self, name: str) -> None:
        """Check that an output file would not replace a file that no previous call wrote.

        Args:
            name: The final path, relative to `root`.

        Raises:
            OutputDirectoryError: If it would.
        """
        if name not in self._previous.files and os.path.lexists(self.root / name):
            raise OutputDirectoryError(
                f"{self.root / name} already exists and was not written by mmwsl: "
                f"choose another `{self.parameter}`"
            )

    def prepare_path(self, name: str) -> Path:
        """Return the staging path of an output file, and create its parent directories.

        Args:
            name: The final path, relative to `root`. It must pass `check_path_available`.

        Returns:
            The path at which to write the file.
        """
        self.check_path_available(name)
        staging_path = self.staging_directory / name
        staging_path.parent.mkdir(parents=True, exist_ok=True)
        return staging_path

    def write_text(self, name: str, text: str) -> None:
        """Stage a UTF-8 text file.

        Args:
            name: The final path, relative to `root`.
            text: The content. Line endings are not translated.
        """
        self.prepare_path(name).write_text(text, encoding="utf-8", errors="replace", newline="")

    def check_input_preserved(self, input_path: Path) -> None:
        """Check that publishing will not replace or delete an input file.

        Args:
            input_path: The path of the input file.

        Raises:
            OutputDirectoryError: If a previous call wrote the input.
        """
        path = Path(input_path).resolve()
        if path.is_relative_to(self.root) and self._get_name(path) in self._previous.files:
            raise OutputDirectoryError(
                f"the input {input_path} is a previous result that would be replaced: "
                f"choose another `{self.parameter}`"
            )

    def check_previous_inputs(self, inputs: Mapping[str, str]) -> None:
        """Check that no input loses its results. `publish_files` repeats this with `self.inputs`.

        Args:
            inputs: The digest of each input of this call, by name.

        Raises:
            OutputDirectoryError: If an input of the previous call is missing or different.
        """
        names = [
            name for name, digest in self._previous.inputs.items() if inputs.get(name) != digest
        ]
        if names and self.has_previous_results:
            self._require_overwrite(f"the results of other images ({format_items(names, 3)})")

    def publish_files(self) -> None:
        """Replace the previous results with the staged files.

        The manifest lists both sets of files until the last one is moved, so a later call
        recognizes every file if this process is killed.

        Raises:
            OutputDirectoryError: If a file would be lost.
        """
        staging = self.staging_directory
        paths = [Path(parent, name) for parent, _, names in os.walk(staging) for name in names]
        staged = {path.relative_to(staging).as_posix(): [hash_file(path)] for path in sorted(paths)}
        self._previous = self._read_previous_results()  # Files can change during a long call.
        previous = self._previous.files
        for name in staged:
            self.check_path_available(name)
        self.check_previous_inputs(self.inputs)
        is_changed = any(staged.get(name) != digests for name, digests in previous.items())
        if self._previous.command is None and is_changed:
            self._require_overwrite("different results, from an earlier version of mmwsl")
        try:
            self._move_staged_files(staged)
        except KeyboardInterrupt:  # Finish first: a mix of old and new results is unusable.
            self._move_staged_files(staged)
            raise

    def _move_staged_files(self, staged: dict[str, list[str]]) -> None:
        """Delete stale results and move the staged files. It is safe to repeat if interrupted."""
        previous = self._previous.files
        self._write_manifest(
            {name: previous.get(name, []) + staged.get(name, []) for name in previous | staged}
        )
        final_files = previous | staged if self.merge else staged
        stale_paths = [self.root / name for name in previous.keys() - final_files]
        for path in stale_paths:
            path.unlink(missing_ok=True)
        parents = {parent for path in stale_paths for parent in path.parents}
        for parent in sorted(parents - {self.root, *self.root.parents}, reverse=True):
            with suppress(OSError):  # The directory is not empty.
                parent.rmdir()
        for name in staged:
            source, destination = self.staging_directory / name, self.root / name
            if source.exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                source.replace(destination)
        self._write_manifest(final_files)

    def _write_manifest(self, files: dict[str, list[str]]) -> None:
        temp_path = self.staging_directory / OUTPUT_MARK
        manifest = _Manifest(self.command, self.inputs, files)
        temp_path.write_text(json.dumps(asdict(manifest)), encoding="ascii")
        temp_path.replace(self._manifest_path)

    def _read_previous_results(self) -> _Manifest:
        """Read the manifest, keep the files that exist, and check that they are unmodified."""
        manifest = _read_manifest(self._manifest_path)
        if manifest is None:
            return _Manifest()
        # Comparing resolved names excludes symbolic links, and paths outside `root`.
        paths = [(self.root / name).resolve() for name in manifest.files]
        digests = {
            name: hash_file(path)
            for name, path in zip(manifest.files, paths)
            if path.is_relative_to(self.root) and self._get_name(path) == name and path.is_file()
        }
        if modified := [name for name in digests if digests[name] not in manifest.files[name]]:
            raise OutputDirectoryError(
                f"{self.root} contains results that were modified ({format_items(modified, 3)}): "
                f"move them, or choose another `{self.parameter}`"
            )
        manifest.files = {name: [digest] for name, digest in digests.items()}
        return manifest

    def _require_overwrite(self, description: str) -> None:
        if not self.overwrite:
            advice = "" if self.merge else ", or replace them with `overwrite`"
            raise OutputDirectoryError(
                f"{self.root} contains {description}: choose another `{self.parameter}`{advice}"
            )

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


@contextmanager
def open_output_directory(
    path: str | Path,
    command: str,
    *,
    parameter: str = "out",
    overwrite: bool = False,
    merge: bool = False,
    allow_other_files: bool = False,
) -> Iterator[OutputDirectory]:
    """Lock an output directory, and publish the staged files when the block ends.

    If the block raises an exception, the directory is left unchanged.

    Args:
        path: A new or empty directory, or one that a previous call wrote.
        command: Identifies the writer. Another command's results are not replaced.
        parameter: The name of the public parameter that holds `path`, for error messages.
        overwrite: Replace the results of another command or of other inputs. Files that were
            modified, or that no call wrote, are still never replaced.
        merge: Keep the previous files that this call does not write again.
        allow_other_files: Accept a directory that is not empty and has no manifest.

    Yields:
        The directory in which to stage files.

    Raises:
        OutputDirectoryError: If another call holds the lock, or a file would be lost.
    """
    with lock_directory(path, parameter):
        root = Path(path).resolve()
        other_names = _list_other_names(root)
        if other_names and not allow_other_files:
            raise OutputDirectoryError(
                f"{root} contains other files ({format_items(other_names, 3)}): "
                f"choose a new or empty directory for `{parameter}`"
            )
        # `OUTPUT_MARK` would exclude the user's own images from image discovery.
        prefix = ".shared" if other_names else ""
        directory = OutputDirectory(root, command, parameter, overwrite, merge, prefix)
        with _stage_files(directory):
            yield directory


@contextmanager
def open_output_file(path: str | Path, command: str, parameter: str = "out") -> Iterator[Path]:
    """Write one file, in any directory, by the rules of `open_output_directory`.

    Its manifest is a hidden file beside it, so the rest of the directory is not claimed or locked.

    Args:
        path: A new file, or an unmodified one that `command` wrote.
        command: Identifies the writer.
        parameter: The name of the public parameter that holds `path`, for error messages.

    Yields:
        The staging path at which to write the file. It has the same base name as `path`.

    Raises:
        OutputDirectoryError: If another call is writing the file, or a file would be lost.
    """
    root, name = Path(path).parent.resolve(), Path(path).name
    with lock_directory(root, parameter, f".{name}{LOCK_FILE}"):
        directory = OutputDirectory(root, command, parameter, merge=True, prefix=f".{name}")
        with _stage_files(directory):
            yield directory.prepare_path(name)


@contextmanager
def _stage_files(directory: OutputDirectory) -> Iterator[None]:
    try:
        # A process that was killed leaves its staging directory behind.
        shutil.rmtree(directory.staging_directory, ignore_errors=True)
        directory.staging_directory.mkdir()
        yield
        directory.publish_files()
    finally:
        shutil.rmtree(directory.staging_directory, ignore_errors=True)


def _list_other_names(root: Path) -> list[str]:
    """List the entries of a directory that has no valid manifest."""
    if _read_manifest(root / OUTPUT_MARK):
        return []
    ignored_names = {_STAGING_DIRECTORY, LOCK_FILE, *_IGNORED_FILES}
    return sorted({path.name for path in root.iterdir()} - ignored_names)


def _read_manifest(path: Path) -> _Manifest | None:
    """Read a manifest of either format. Return None if it is missing or invalid."""
    try:
        content = dict(json.loads(path.read_bytes()))
        if all(isinstance(digest, str) for digest in content.values()):
            return _Manifest(files={name: [digest] for name, digest in content.items()})
        files = {name: list(digests) for name, digests in dict(content["files"]).items()}
        return _Manifest(str(content["command"]), dict(content["inputs"]), files)
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return None
