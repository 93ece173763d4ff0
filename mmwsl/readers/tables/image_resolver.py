"""Resolution of the image names in a tag table to files."""

import os
import posixpath
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from mmwsl.images import find_images
from mmwsl.readers.splits import find_directory_split, is_other_split
from mmwsl.structures.record import make_image_id
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items, normalize_name

# Top-level directories that a table may omit from its paths.
_IMAGE_DIRECTORIES = ("images", "jpegimages")
# Each missing image still needs a record and an error message, about 1 kB in total.
MAX_MISSING_IMAGES = 10**6
_URL = re.compile(r"(?:.*/data/local-files/\?d=|[a-z][a-z0-9]+://[^/]*/)([^?#]*)", re.IGNORECASE)
# Label Studio prefixes an uploaded file with 8 random digits, and Django sanitizes its name.
_UPLOAD = re.compile(r"(?:^|/)upload/\d+/(?:[0-9a-f]{8}-)?([^/]+)$")


class ImageResolver:
    """Resolver of the image names of one table.

    It accepts Windows paths, different letter case, a missing suffix, missing leading zeros, URLs,
    Label Studio's names of uploads, and paths that were written before the images were moved.

    Args:
        image_directory: The directory that contains the images.
        split: The table's split. It excludes other splits' directories if several files match.
    """

    def __init__(self, image_directory: Path, split: str | None = None) -> None:
        self.image_directory = image_directory
        self.split = split
        self._id_by_name: dict[str, str] = {}
        # Image id -> the leading directories that were removed from its name to match it.
        self._removed_prefixes: dict[str, str] = {}
        self._external_paths: dict[str, Path] = {}  # Images outside the directory, by id.
        self._missing_count = 0

    def resolve_name(self, name: str) -> str:
        """Resolve an image name to the only file that matches it.

        Args:
            name: A file name, relative path, absolute path or URL from the table's image column.

        Returns:
            The image id. If there is no match, it is that of a file that does not exist.

        Raises:
            InputError: If several files match, if a previous name with different leading
                directories resolved to the same file, or if too many images are missing.
        """
        if name not in self._id_by_name:
            self._id_by_name[name] = self._resolve_new_name(name)
        return self._id_by_name[name]

    def get_path(self, image_id: str) -> Path:
        """Get the path of a resolved image.

        Args:
            image_id: A result of `resolve_name`.

        Returns:
            The path, which does not exist for a missing image.
        """
        return self._external_paths.get(image_id) or self.image_directory / image_id

    def _resolve_new_name(self, original_name: str) -> str:
        name = original_name.strip('"').replace("\\", "/")
        if url := _URL.match(name):
            name = ("/" if name.startswith("file:") else "") + unquote(url[1])
        name = posixpath.normpath(name)
        directory, removed_prefix = self.image_directory, ""
        if os.path.isfile(os.path.join(directory, name)):
            image_id = name
        else:
            matches, removed_prefix = self._find_matches(name)
            if len(matches) > 1:
                matches = [match for match in matches if self._is_in_split(match)] or matches
            if len(matches) > 1:
                raise InputError(
                    f"{name!r} could be any of {format_items(matches)}; specify its full path, or "
                    "the image directory with `images`"
                )
            image_id = matches[0] if matches else name
            self._missing_count += not matches
            if self._missing_count > MAX_MISSING_IMAGES:
                raise InputError(
                    f"the limit of {MAX_MISSING_IMAGES:,} missing images is exceeded: they are not "
                    f"in {directory}. Specify their directory with `images`, or remove their rows"
                )
        if os.path.isabs(image_id) or image_id.startswith(".."):
            path = directory / image_id
            image_id = make_image_id(path, directory)
            if os.path.abspath(directory / image_id) != os.path.abspath(path):
                self._external_paths[image_id] = path
        if self._removed_prefixes.setdefault(image_id, removed_prefix) != removed_prefix:
            raise InputError(
                f"{name!r} and the path in a previous row differ, but both resolve to "
                f"{self.get_path(image_id)}"
            )
        return image_id

    def _is_in_split(self, image_id: str) -> bool:
        return not is_other_split(find_directory_split(Path(image_id)), self.split)

    def _find_matches(self, name: str) -> tuple[list[str], str]:
        """Return the matching ids, and the leading directories removed from `name` to match."""
        files_by_full_path, files_by_partial_path, subdirectories = self._file_index
        key = _make_key(name)
        for files_by_key in (files_by_full_path, files_by_partial_path):
            if matches := files_by_key.get(key) or files_by_key.get(_make_numeric_key(key)):
                return matches, ""
        parts = key.split("/")
        for start in range(1, len(parts)):
            # If the directory `dogs` exists, a missing `dogs/1.jpg` must not match `1.jpg`.
            if parts[start - 1] in subdirectories:
                continue
            if matches := files_by_full_path.get("/".join(parts[start:])):
                return matches, "/".join(parts[:start])
        if upload := _UPLOAD.search(key):
            # The prefix distinguishes two uploads of the same name.
            matches = files_by_partial_path.get(upload[0].rpartition("/")[2])
            return matches or self._upload_index.get(_sanitize_name(upload[1]), []), key
        return [], ""

    @cached_property
    def _image_ids(self) -> list[str]:
        directory = self.image_directory
        return [path.relative_to(directory).as_posix() for path in find_images(directory)]

    @cached_property
    def _upload_index(self) -> dict[str, list[str]]:
        """The image ids by the file name that Label Studio would give their uploads."""
        ids_by_name = defaultdict(list)
        for image_id in self._image_ids:
            ids_by_name[_sanitize_name(_make_key(posixpath.basename(image_id)))].append(image_id)
        return ids_by_name

    @cached_property
    def _file_index(self) -> tuple[dict[str, list[str]], dict[str, list[str]], set[str]]:
        """The files by full relative path, the files by trailing path, and the subdirectory names.

        Keys are case-folded, and each path is indexed with and without its suffix.
        """
        files_by_full_path: dict[str, list[str]] = defaultdict(list)
        files_by_partial_path: dict[str, list[str]] = defaultdict(list)
        subdirectories: set[str] = set()
        for image_id in self._image_ids:
            parts = _make_key(image_id).split("/")
            optional_part_count = int(parts[0] in _IMAGE_DIRECTORIES)
            subdirectories.update(parts[optional_part_count:-1])
            for start in range(len(parts)):
                is_full_path = start <= optional_part_count
                files_by_key = files_by_full_path if is_full_path else files_by_partial_path
                name = "/".join(parts[start:])
                stem = name.rpartition(".")[0]
                for key in {name, stem, _make_numeric_key(stem)}:
                    files_by_key[key].append(image_id)
        return files_by_full_path, files_by_partial_path, subdirectories


def _make_key(name: str) -> str:
    return normalize_name(name).casefold()


def _sanitize_name(name: str) -> str:
    """Apply the rule of Django's `get_valid_filename`."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _make_numeric_key(stem: str) -> str:
    """Return one key for `007` and `7`, because spreadsheets remove leading zeros.

    The NUL prefix prevents collisions with file names. A non-numeric stem is returned unchanged.
    """
    return f"\0{stem.lstrip('0')}" if stem.isdecimal() else stem
