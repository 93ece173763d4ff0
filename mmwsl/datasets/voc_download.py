"""Downloading and unpacking PASCAL VOC, with torchvision's URLs and checksums."""

import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchvision.datasets import SBDataset
from torchvision.datasets.utils import calculate_md5, download_url
from torchvision.datasets.voc import DATASET_YEAR_DICT

from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import write_atomically, write_new_file
from mmwsl.utils.text import format_items


@dataclass(frozen=True)
class Archive:
    """An official dataset archive.

    Attributes:
        url: The download URL.
        filename: The name of the downloaded file.
        md5: The file's MD5 checksum, in hexadecimal.
    """

    url: str
    filename: str
    md5: str


def _get_voc_archive(key: str) -> Archive:
    entry = DATASET_YEAR_DICT[key]
    return Archive(entry["url"], entry["filename"], entry["md5"])


ARCHIVES = {
    "2007": [_get_voc_archive("2007"), _get_voc_archive("2007-test")],
    "2012": [_get_voc_archive("2012")],
    "sbd": [Archive(SBDataset.url, SBDataset.filename, SBDataset.md5)],
}


def download_archives(parts: Sequence[str], directory: Path) -> list[Path]:
    """Download archives, except those that are already present with the correct checksum.

    Args:
        parts: Keys of `ARCHIVES`.
        directory: The download directory.

    Returns:
        The paths of the archives.

    Raises:
        InputError: If a download fails, or the checksum of a download or an existing file is wrong.
    """
    archives = [archive for part in parts for archive in ARCHIVES[part]]
    for archive in archives:
        path = directory / archive.filename
        if path.exists():
            if calculate_md5(str(path)) == archive.md5:
                continue
            raise InputError(
                f"{path} already exists, and its checksum is not that of the official archive: "
                "move it, or delete it if it is an incomplete download"
            )
        try:
            with write_atomically(path) as temp_path:
                download_url(archive.url, str(directory), temp_path.name, archive.md5)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"cannot download {archive.url}: {error}. If you have the archive, pass it in "
                "`archives`"
            ) from error
    return [directory / archive.filename for archive in archives]


def unpack_archives(archives: Sequence[Path], directory: Path) -> None:
    """Verify all the archives, and then unpack them.

    SBD is not unpacked; it only adds the split `Segmentation/trainaug` to VOC 2012.

    Args:
        archives: The paths of the archives. Each is identified by its checksum, not its name.
        directory: The output directory, which receives `VOCdevkit`.

    Raises:
        InputError: If a checksum is unknown, SBD is given without VOC 2012, or an existing file
            differs from the archive's.
    """
    part_by_md5 = {archive.md5: part for part in ARCHIVES for archive in ARCHIVES[part]}
    part_by_path = {path: part_by_md5.get(calculate_md5(str(path))) for path in archives}
    if unknown_paths := [path for path, part in part_by_path.items() if part is None]:
        raise InputError(
            f"the checksum of {format_items(unknown_paths)} is not that of an official VOC 2007, "
            "VOC 2012 or SBD archive; the download may be incomplete"
        )
    # SBD is last, because its split is derived from those of VOC 2012.
    for path in sorted(archives, key=lambda path: part_by_path[path] == "sbd"):
        with tarfile.open(path) as tar:
            if part_by_path[path] == "sbd":
                _write_augmented_split(tar, directory / "VOCdevkit/VOC2012/ImageSets/Segmentation")
            else:
                _extract_new_files(tar, directory)


def _extract_new_files(tar: tarfile.TarFile, directory: Path) -> None:
    """Extract the regular files, without replacing any that was edited since an earlier call."""
    for member in tar:
        if member.isfile() and (file := tar.extractfile(member)):
            name = tarfile.data_filter(member, str(directory)).name
            write_new_file(directory / name, file.read())


def _write_augmented_split(sbd: tarfile.TarFile, split_directory: Path) -> None:
    """Write the 10,582 ids of VOC 2012's segmentation train and SBD, minus segmentation val."""
    if not split_directory.is_dir():
        raise InputError(f"SBD's split needs VOC 2012, and {split_directory} does not exist")
    image_ids = set((split_directory / "train.txt").read_text().split())
    for split in ("train", "val"):
        if member := sbd.extractfile(f"benchmark_RELEASE/dataset/{split}.txt"):
            image_ids.update(member.read().decode().split())
    image_ids -= set((split_directory / "val.txt").read_text().split())
    text = "".join(f"{image_id}\n" for image_id in sorted(image_ids))
    write_new_file(split_directory / "trainaug.txt", text.encode())
