"""Statistics and problems of a tagged dataset. This module imports no torch and no OpenMMLab."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from mmwsl.apis.tag_dependence import describe_dependent_tags, find_exclusive_pairs
from mmwsl.images import find_images, read_image
from mmwsl.images.discovery import find_unsupported_images
from mmwsl.readers import collect_class_names
from mmwsl.readers.class_names import describe_unlearnable_classes
from mmwsl.readers.options import ReaderOptions
from mmwsl.readers.splits import find_directory_split, is_other_split
from mmwsl.readers.tagged_data import TaggedData
from mmwsl.readers.tagged_dataset import read_tagged_data
from mmwsl.structures.record import BACKGROUND, Record, make_image_id
from mmwsl.utils.errors import InputError
from mmwsl.utils.parallel import map_in_threads
from mmwsl.utils.progress import track_progress
from mmwsl.utils.text import casefold_name, format_items

if TYPE_CHECKING:
    from typing_extensions import Unpack

MIN_IMAGES_PER_CLASS = 20  # A class with fewer images is reported.
_MAX_COMPARED_CLASSES = 300  # The search for similar names takes quadratic time.


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect_data`. Counts include unreadable images.

    The field names are the keys of the JSON that `mmwsl inspect` prints.

    Args:
        images: The number of images.
        classes: The class names, sorted.
        counts: The number of images per class, not counting "difficult" instances.
        negatives: The number of images without tags.
        boxes: The number of ground-truth boxes.
        layout: "table", "folders", "voc", "coco", "yolo", "cvat" or "label-studio".
        pairs: (class, class, image count) for classes that co-occur, most frequent first.
        unreadable: An error message for each missing or undecodable image, by record id.
        unlisted: The relative paths of image files that the annotations do not list.
        problems: One message per problem.
        source: The file or directory that the tags were read from.
        split: The split that was read, if the dataset has splits.
        exclusive_pairs: Classes that never co-occur, although independent ones would.
    """

    images: int
    classes: list[str]
    counts: dict[str, int]
    negatives: int
    boxes: int
    layout: str
    pairs: list[tuple[str, str, int]]
    unreadable: dict[str, str]
    unlisted: list[str]
    problems: list[str]
    source: str
    split: str | None
    exclusive_pairs: list[tuple[str, str]]


def inspect_data(
    data: str | Path,
    tags: str | Path | None = None,
    split: str | None = None,
    images: str | Path | None = None,
    **options: "Unpack[ReaderOptions]",
) -> Inspection:
    """Read a dataset as `mmwsl.readers.read_tagged` does, and decode every image.

    Args:
        data: A dataset directory, or a label file in or near the directory of its images.
        tags: The label file for the images in `data`, instead of the one that is found there.
        split: The split to read.
        images: The image directory of a label file.
        **options: The keyword-only parameters of `ReaderOptions`.

    Returns:
        The dataset's statistics and problems.
    """
    dataset = read_tagged_data(data, tags, split, images, **options)
    records, classes = dataset.records, collect_class_names(dataset.records)
    counts = Counter(name for record in records for name in _get_positive_tags(record))
    image_tags = (sorted(_get_positive_tags(record), key=str.casefold) for record in records)
    pair_counts = Counter(pair for names in image_tags for pair in combinations(names, 2))
    pairs = sorted(pair_counts, key=lambda pair: (-pair_counts[pair], pair))
    instances = (instance for record in records for instance in record.instances or ())
    unreadable = {record.id: error for record, error in find_unreadable_images(records).items()}
    unlisted = _find_unlisted_images(dataset)
    problems = list(unreadable.values())
    if unlisted:
        problems.append(f"Not listed, and so left out: {format_items(unlisted)}")
    directory = dataset.image_directory or Path(data)
    if directory.is_dir() and (unsupported := find_unsupported_images(directory)):
        problems.append(
            f"In an unsupported format, and so left out ({len(unsupported)}): "
            f"{format_items([path.relative_to(directory) for path in unsupported])}"
        )
    return Inspection(
        images=len(records),
        classes=list(classes),
        counts={name: counts[name] for name in classes},
        negatives=sum(not record.instances for record in records),
        boxes=sum(instance.box is not None for instance in instances),
        layout=dataset.layout,
        pairs=[(*pair, pair_counts[pair]) for pair in pairs],
        unreadable=unreadable,
        unlisted=unlisted,
        problems=problems + find_tag_problems(records, dataset.declared_classes),
        source=str(dataset.source),
        split=dataset.split,
        exclusive_pairs=find_exclusive_pairs(counts, pair_counts, len(records)),
    )


def find_unreadable_images(records: Sequence[Record]) -> dict[Record, str]:
    """Find the images that are missing or cannot be decoded.

    Args:
        records: The images to check.

    Returns:
        An error message that names the file, for each unreadable image.
    """
    errors = map_in_threads(_find_read_error, records)
    bar = track_progress(errors, "Checking images", len(records), leave=False)
    return {record: error for error, record in zip(bar, records) if error}


def find_tag_problems(records: Sequence[Record], declared: Sequence[str] = ()) -> list[str]:
    """Find the properties of the tags that will hinder training.

    Args:
        records: The tagged images.
        declared: The classes that the annotation file declares, whether or not they are used.

    Returns:
        One message per kind of problem: classes on every image, nearly every image or none,
        inseparable classes, rare classes, similar class names, and names that appear to be
        several tags.
    """
    classes = collect_class_names(records)
    counts = Counter(name for record in records for name in _get_positive_tags(record))
    counts_with_difficult = Counter(
        name for record in records for name in {i.name for i in record.instances or ()}
    )
    universal_names = [name for name in classes if counts_with_difficult[name] == len(records)]
    used_keys = {BACKGROUND, *map(casefold_name, counts)}
    all_names = dict.fromkeys((*classes, *declared))
    unused_names = [name for name in all_names if casefold_name(name) not in used_keys]
    problems = list(describe_unlearnable_classes(universal_names, unused_names))
    problems += describe_dependent_tags(list(map(_get_positive_tags, records)))

    rare_names = [name for name in classes if 0 < counts[name] < MIN_IMAGES_PER_CLASS]
    if rare_names:
        listing = format_items([f"{name} ({counts[name]})" for name in rare_names])
        problems.append(
            f"On fewer than {MIN_IMAGES_PER_CLASS} images, too few to learn well: {listing}"
        )
    if similar := [f"{first} and {second}" for first, second in _find_similar_names(classes)]:
        problems.append(f"Separate classes with nearly the same name: {format_items(similar)}")
    if joined := [repr(name) for name in classes if _is_joined_tag_list(name, used_keys)]:
        problems.append(f"Read as one tag each (several are joined with |): {format_items(joined)}")
    return problems


def _get_positive_tags(record: Record) -> set[str]:
    return {instance.name for instance in record.instances or () if not instance.difficult}


def _find_read_error(record: Record) -> str | None:
    try:
        # A copy is passed, because a path that has been used retains its parsed parts.
        read_image(Path(record.path), min_long_side=1)
    except InputError as error:
        return str(error)
    return None


def _find_unlisted_images(dataset: TaggedData) -> list[str]:
    directory = dataset.image_directory
    if directory is None:
        return []
    listed_ids = {
        make_image_id(record.path, directory) if dataset.layout == "voc" else record.id
        for record in dataset.records
    }
    relative_paths = (path.relative_to(directory) for path in find_images(directory))
    return [
        path.as_posix()
        for path in relative_paths
        if path.as_posix() not in listed_ids
        and not is_other_split(find_directory_split(path), dataset.split)
    ]


def _find_similar_names(classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield pairs that differ by accents, punctuation, a plural or a typo, but not by a number."""
    keys = {name: _make_comparison_key(name) for name in classes[:_MAX_COMPARED_CLASSES]}
    for first, second in combinations(keys, 2):
        if keys[first] and re.findall(r"\d+", first) == re.findall(r"\d+", second):
            matcher = difflib.SequenceMatcher(None, keys[first], keys[second])
            if matcher.quick_ratio() >= 0.85 and matcher.ratio() >= 0.82:
                yield first, second


def _make_comparison_key(name: str) -> str:
    """Remove case, accents, punctuation and a final "s"."""
    decomposed = unicodedata.normalize("NFKD", casefold_name(name))
    return re.sub(r"[\W_]", "", decomposed).removesuffix("s")


def _is_joined_tag_list(name: str, class_keys: set[str]) -> bool:
    """Check whether `name` contains a list separator, or consists of other class names."""
    words = re.split(r"\s*[/+&]\s*|\s", casefold_name(name))
    return "," in name or ";" in name or (len(words) > 1 and class_keys.issuperset(words))
