"""Reader for datasets with one directory per class, as in ImageNet."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mmwsl.images import find_images
from mmwsl.readers.duplicates import merge_duplicate_tags
from mmwsl.structures.record import BACKGROUND, NO_LABEL, Instance, Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name, format_items

_NON_CLASS_DIRECTORIES = {
    "images", "image", "imgs", "img", "img_dir", "jpegimages", "annotations", "unlabeled",
    "unlabelled",
}  # fmt: skip


def read_class_directories(
    root: str | Path, image_paths: Sequence[Path] | None = None
) -> list[Record]:
    """Tag each image with the name of the top-level directory that contains it.

    Images under `background` are negatives. Byte-identical images receive the union of their tags.

    Args:
        root: The directory that contains the class directories.
        image_paths: The result of `find_images(root)`, if it is known.

    Returns:
        One record per image, sorted by path. The id is the path relative to `root`.

    Raises:
        InputError: If `root` contains no images, or has images outside the class directories.
    """
    root = Path(root)
    relative_paths = [path.relative_to(root) for path in image_paths or find_images(root)]
    if not relative_paths:
        raise InputError(f"{root} contains no images")
    if top_level_paths := [path for path in relative_paths if len(path.parts) == 1]:
        raise InputError(
            f"{root} has images outside the class directories: {format_items(top_level_paths)}. "
            f"Move negative images, which contain no class, to {root / BACKGROUND}"
        )
    records = [
        Record(path.as_posix(), root / path, _build_instances(path.parts[0].strip()))
        for path in relative_paths
    ]
    return merge_duplicate_tags(records)


def check_class_directories(root: Path, image_paths: Sequence[Path]) -> None:
    """Check that the top-level directories can only be classes.

    Args:
        root: A directory without label files.
        image_paths: The images under `root`.

    Raises:
        InputError: If there is no directory, if one has a name such as `images`, or if the
            directories of the next level could be the classes.
    """
    parents = {path.parent.relative_to(root).parts[:2] for path in image_paths} - {()}
    names = sorted({parts[0] for parts in parents})
    non_classes = [name for name in names if casefold_name(name) in _NON_CLASS_DIRECTORIES]
    if non_classes == names:
        raise InputError(
            f"found no tags for the images in {root}. Add a tags.csv with the columns image,tags, "
            "or pass a directory that contains one directory per class"
        )
    advice = f"If the classes are {format_items(names)}, set `tags` to {root}"
    if non_classes:
        raise InputError(
            f"{root / non_classes[0]} is not named like a class. Move negative images to "
            f"{root / BACKGROUND}, and other images out of {root}. {advice}"
        )
    # As in day1/cat, day1/dog, day2/cat and day2/dog, or in a single directory around the classes.
    counts = Counter(parts[1] for parts in parents if len(parts) > 1)
    inner_names = sorted(name for name, count in counts.items() if count > 1 or len(names) == 1)
    if len(inner_names) > 1:
        raise InputError(
            f"the classes of {root} could also be {format_items(inner_names)}. If they are, pass a "
            f"directory that contains them directly, or add a tags.csv. {advice}"
        )


def _build_instances(directory_name: str) -> tuple[Instance, ...]:
    is_negative = casefold_name(directory_name) in (BACKGROUND, NO_LABEL)
    return () if is_negative else (Instance(directory_name),)
