"""Recognition and selection of the train, validation and test splits of a dataset."""

import re
from collections.abc import Iterable
from pathlib import Path

from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

_SPLIT_BY_WORD = dict(
    train="train", training="train", val="val", valid="val", validation="val", test="test",
    testing="test",
)  # fmt: skip
_FILLER_WORDS = {"images", "image", "imgs", "img", "data", "dataset", "set", "obj", "dev"}


def parse_split_name(name: str) -> str | None:
    """Recognize a name that denotes a split, such as `valid`, `train2017` or `test_images`.

    Args:
        name: A directory name, or a value of `split`.

    Returns:
        `train`, `val` or `test`, or None for any other name, such as `test_tube`.
    """
    words = [word for word in re.findall(r"[^\W\d_]+", name.lower()) if word not in _FILLER_WORDS]
    return _SPLIT_BY_WORD.get(words[0]) if len(words) == 1 else None


def find_directory_split(relative_path: Path) -> str | None:
    """Find the first directory of a file's path whose name denotes a split.

    Args:
        relative_path: The path of a file, relative to the dataset's root.

    Returns:
        The directory's name, or None.
    """
    return next(filter(parse_split_name, relative_path.parts[:-1]), None)


def find_file_split(relative_path: Path) -> str | None:
    """Find the split of a label file, such as `train2017` for `instances_train2017.json`.

    Args:
        relative_path: The path of the file, relative to the dataset's root.

    Returns:
        The directory name or the word of the file name that denotes a split, or None.
    """
    words = list(filter(parse_split_name, re.findall(r"[^\W_]+", relative_path.stem)))
    return find_directory_split(relative_path) or (words[0] if len(words) == 1 else None)


def is_other_split(name: str | None, split: str | None) -> bool:
    """Check whether two names denote different splits.

    Args:
        name: The split of a file or directory, if it has one.
        split: The selected split, if there is one.

    Returns:
        False if either is None, or if they are synonyms such as `val` and `valid`.
    """
    return bool(name and split and parse_split_name(name) != parse_split_name(split))


def select_split(names: Iterable[str], split: str | None, source: Path) -> str:
    """Select one of the splits of a dataset.

    Args:
        names: The names of the splits, as the dataset spells them.
        split: The requested name or a synonym. The default is the only split, otherwise `train`.
        source: The dataset, for the error message.

    Returns:
        One of `names`.

    Raises:
        InputError: If no name matches, or several do.
    """
    names = sorted(set(names))
    if split is None and len(names) == 1:
        return names[0]
    requested = (split or "train").casefold()
    matches = [name for name in names if name.casefold() == requested]
    if not matches and requested in _SPLIT_BY_WORD:
        matches = [name for name in names if not is_other_split(name, requested)]
    if len(matches) != 1:
        raise InputError(
            f"{source} has {'several splits that match' if matches else 'no split'} "
            f"{split or 'train'!r}; select one with `split`: {format_items(names)}"
        )
    return matches[0]


def check_no_split(split: str | None, source: Path) -> None:
    """Check that no split is requested from a dataset that has none.

    Args:
        split: The requested split.
        source: The dataset, for the error message.

    Raises:
        InputError: If `split` is not None.
    """
    if split is not None:
        raise InputError(f"`split` applies only to a dataset with splits, and {source} has none")
