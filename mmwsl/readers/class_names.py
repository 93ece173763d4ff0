"""Canonical spellings of class names, and warnings about unlearnable classes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from mmwsl.structures.record import BACKGROUND, Record
from mmwsl.utils.text import casefold_name, format_items, normalize_name

_WORD_SEPARATOR = re.compile(r"(?<=[^\W\d_])[_-](?=[^\W\d_])")


def collect_class_names(records: Iterable[Record]) -> tuple[str, ...]:
    """Collect the distinct class names of a dataset.

    Args:
        records: The dataset's records.

    Returns:
        The most frequent spelling of each class except `background`, sorted case-insensitively.
    """
    names = _build_canonical_names(records, casefold_name).values()
    return tuple(sorted(set(names), key=str.casefold))


def unify_class_names(records: Sequence[Record], classes: Sequence[str] = ()) -> list[Record]:
    """Replace each class name with its most frequent spelling.

    Spellings are equal as for `casefold_name`, or if they join words with `_`, `-` or a space.

    Args:
        records: The dataset's records.
        classes: Spellings that have priority, such as those of a trained model.

    Returns:
        The records, without the instances whose name is empty or `background`. An
        unlabeled record becomes a negative.
    """
    name_by_key = {_make_spelling_key(name): name for name in classes}
    canonical_names = {
        raw_name: name_by_key.get(_make_spelling_key(name), name)
        for raw_name, name in _build_canonical_names(records, _make_spelling_key).items()
    }
    unified_records = []
    for record in records:
        instances = record.instances
        if instances is None or any(canonical_names.get(i.name) != i.name for i in instances):
            instances = tuple(
                replace(instance, name=canonical_names[instance.name])
                for instance in instances or ()
                if instance.name in canonical_names
            )
        unified_records.append(
            record if instances is record.instances else replace(record, instances=instances)
        )
    return unified_records


def describe_unlearnable_classes(
    ubiquitous_classes: Sequence[str], absent_classes: Sequence[str]
) -> Iterator[str]:
    """Generate warnings about classes that image-level tags cannot supervise.

    Args:
        ubiquitous_classes: The classes that are tagged on every image.
        absent_classes: The classes that are tagged on no image.

    Yields:
        One message for each of the two sequences that is not empty.
    """
    if ubiquitous_classes:
        yield (
            f"On every image: {format_items(ubiquitous_classes)}. Without negative images for a "
            "class, the model cannot distinguish it from the background. Add images without it."
        )
    if absent_classes:
        yield (
            f"On no image: {format_items(absent_classes)}. The model cannot learn these classes."
        )


def _make_spelling_key(name: str) -> str:
    return _WORD_SEPARATOR.sub(" ", casefold_name(name))


def _build_canonical_names(
    records: Iterable[Record], make_key: Callable[[str], str]
) -> dict[str, str]:
    """Map each raw name to the most frequent spelling of its class, or the first one on a tie."""
    raw_counts = Counter(instance.name for record in records for instance in record.instances or ())
    normalized_counts: Counter[str] = Counter()
    for name, count in raw_counts.items():
        normalized_counts[normalize_name(name)] += count
    name_by_key: dict[str, str] = {}
    # `dog` has priority over `dog.` and over full-width letters.
    for name in sorted(
        normalized_counts,
        key=lambda name: (name.casefold() != casefold_name(name), -normalized_counts[name]),
    ):
        name_by_key.setdefault(make_key(name), name)
    return {
        name: name_by_key[make_key(normalize_name(name))]
        for name in raw_counts
        if casefold_name(name) not in ("", BACKGROUND)
    }
