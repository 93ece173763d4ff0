"""Layout detection: a dataset is read only if one reading explains its files and directories."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmwsl.images import find_images
from mmwsl.readers.class_directories import check_class_directories, read_class_directories
from mmwsl.readers.class_files import YAML_SUFFIXES
from mmwsl.readers.coco import is_coco_file, read_tagged_coco
from mmwsl.readers.cvat import read_cvat
from mmwsl.readers.label_files import find_label_files
from mmwsl.readers.options import ReaderOptions
from mmwsl.readers.splits import (
    check_no_split,
    find_directory_split,
    find_file_split,
    is_other_split,
    parse_split_name,
    select_split,
)
from mmwsl.readers.tables.rows import TABLE_SUFFIXES
from mmwsl.readers.tables.tag_table import read_tag_table
from mmwsl.readers.tagged_data import TaggedData
from mmwsl.readers.voc import find_default_split, find_voc_directory, read_voc
from mmwsl.readers.yolo import find_yolo_class_file, read_yolo
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

LABEL_FILE_SUFFIXES = (*TABLE_SUFFIXES, ".xml", *YAML_SUFFIXES)


def read_layout(
    data: Path, tags: Path | None, split: str | None, images: Path | None, options: ReaderOptions
) -> TaggedData:
    """Detect the layout of a dataset, and read it.

    Args:
        data: An existing directory or label file.
        tags: The label file for the images in `data`, or a directory of class directories.
        split: The split to read.
        images: The image directory of a label file.
        options: The reader options.

    Returns:
        The dataset, with its tags as they are spelled in the source.

    Raises:
        InputError: If no reading, or more than one, explains the dataset.
    """
    if not data.is_dir():
        if tags:
            raise InputError(f"with `tags`, pass the image directory instead of the file {data}")
        if data.suffix.lower() not in LABEL_FILE_SUFFIXES:
            raise InputError(
                f"{data} is not a directory or a label file ({', '.join(LABEL_FILE_SUFFIXES)})"
            )
        return _read_label_file(data, data.parent, split, images, options)
    if tags and tags.is_dir():
        _check_no_images(images, tags)
        return _read_class_layout(tags, find_images(tags), split, is_confirmed=True)
    file = tags or _find_default_table(data)
    # A split of a VOC directory refers to its own annotations.
    if file and (tags or split is None or not find_voc_directory(data)):
        return _read_label_file(file, data, split, images, options)
    if voc_directory := find_voc_directory(data):
        _check_no_images(images, data)
        split = split or find_default_split(voc_directory)
        records = read_voc(voc_directory, split, True, encoding=options.get("encoding"))
        image_directory = None if split else voc_directory / "JPEGImages"
        return TaggedData(records, "voc", voc_directory, image_directory, split=split)
    return _read_directory(data, split, images, options)


def _read_directory(
    root: Path, split: str | None, images: Path | None, options: ReaderOptions
) -> TaggedData:
    """Read YOLO labels, otherwise the only label file of the split, otherwise class directories."""
    image_paths = find_images(images or root)
    if not image_paths:
        raise InputError(f"{images or root} contains no images")
    files = find_label_files(root, image_paths)
    if class_file := options.get("classes"):
        files = [file for file in files if file.resolve() != Path(class_file).resolve()]
    if not images and (yolo_file := find_yolo_class_file(root, image_paths, options)):
        if others := [file for file in files if file.suffix not in (".txt", *YAML_SUFFIXES)]:
            raise InputError(
                f"{root} has both YOLO labels and {format_items(others, 3)}. Select that file or "
                f"{yolo_file} with `tags`"
            )
        return read_yolo(root, yolo_file, split, options)

    split_by_file = {file: find_file_split(file.relative_to(root)) for file in files}
    if file_splits := set(filter(None, split_by_file.values())):
        # A split without a label file may consist of class directories.
        directory_splits = {
            name
            for name in _list_split_directories(root, [] if images else image_paths)
            if all(is_other_split(name, other) for other in file_splits)
        }
        file_split = select_split(file_splits | directory_splits, split, root)
        files = [file for file, name in split_by_file.items() if name in (None, file_split)]
    if not files:
        _check_no_images(images, root)
        return _read_class_layout(root, image_paths, split)

    advice = f"If the directories are the classes, set `tags` to {root}"
    if len(files) > 1:
        raise InputError(
            f"{root} has several files that could contain the tags: {format_items(files, 5)}. "
            f"Select one with `tags`, or for YOLO labels, specify `classes`. {advice}"
        )
    [file] = files
    relative_paths = [path.relative_to(images or root) for path in image_paths]
    # The top-level directories that could be classes instead.
    directories = {path.parts[0] for path in relative_paths if len(path.parts) > 1}
    directories = {name for name in directories if not parse_split_name(name)}
    has_own_images = any(path.is_relative_to(file.parent) for path in image_paths)
    try:
        dataset = _read_label_file(
            file,
            file.parent if has_own_images else root,
            None if split_by_file[file] else split,
            images,
            options,
        )
        if len(directories) > 1 and not images:
            _check_coverage(dataset, [root / name for name in sorted(directories)], image_paths)
    except InputError as error:
        message = str(error)
        if split is None and len(file_splits) > 1:
            message += f". Another `split` can be selected: {format_items(sorted(file_splits))}"
        if len(directories) > 1:
            message += f". {advice}"
        raise InputError(message) from None
    return replace(dataset, split=dataset.split or split_by_file[file])


def _read_label_file(
    file: Path, directory: Path, split: str | None, images: Path | None, options: ReaderOptions
) -> TaggedData:
    """Read a label file whose images are in `images`, or otherwise in or near `directory`."""
    suffix = file.suffix.lower()
    if suffix in YAML_SUFFIXES or suffix == ".names" or file.name.lower() == "classes.txt":
        _check_no_images(images, file)
        return read_yolo(directory, file, split, options)
    if suffix == ".xml":
        return read_cvat(file, images or directory, split, options)
    if is_coco_file(file, options.get("encoding")):
        check_no_split(split, file)
        return read_tagged_coco(file, images, directory, options.get("encoding"))
    return read_tag_table(file, images or directory, split, options)


def _read_class_layout(
    root: Path, image_paths: Sequence[Path], split: str | None, is_confirmed: bool = False
) -> TaggedData:
    """Read class directories, which may be inside one directory per split."""
    names = {path.relative_to(root).parts[0] for path in image_paths if path.parent != root}
    splits = _list_split_directories(root, image_paths)
    if splits and (splits == names or not is_confirmed):
        if other_names := sorted(names - splits):
            raise InputError(
                f"{root} has both splits ({format_items(sorted(splits))}) and other directories "
                f"({format_items(other_names)}). Pass the directory of one split, or if all of "
                f"them are classes, set `tags` to {root}"
            )
        split = select_split(splits, split, root)
        root = root / split
        image_paths = [path for path in image_paths if path.is_relative_to(root)]
    else:
        check_no_split(split, root)
    if not is_confirmed:
        check_class_directories(root, image_paths)
    return TaggedData(read_class_directories(root, image_paths), "folders", root, split=split)


def _list_split_directories(root: Path, image_paths: Sequence[Path]) -> set[str]:
    """List the top-level directories that are splits. A `train` of images may be a class."""
    names = {path.relative_to(root).parts[0] for path in image_paths if path.parent != root}
    splits = set(filter(parse_split_name, names))
    parents = {path.parent for path in image_paths}
    if [name.lower() for name in splits] == ["train"] and root / min(splits) in parents:
        return splits if names == splits else set()
    return splits


def _check_coverage(
    dataset: TaggedData, directories: Sequence[Path], image_paths: Sequence[Path]
) -> None:
    """Check that a label file lists most images of the directories that could be classes."""
    if dataset.image_directory is None:  # The file also lists other splits.
        return
    listed_paths = {record.path.absolute() for record in dataset.records}
    root, names = directories[0].parent, {directory.name for directory in directories}
    relative_paths = [path.relative_to(root) for path in image_paths]
    candidates = [
        path for path in relative_paths if path.parts[0] in names and not find_directory_split(path)
    ]
    listed_count = sum((root / path).absolute() in listed_paths for path in candidates)
    if candidates and 2 * listed_count <= len(candidates):
        raise InputError(
            f"{dataset.source} lists only {listed_count} of the {len(candidates)} images in "
            f"{format_items(sorted(names))}. To read it, specify it with `tags`"
        )


def _find_default_table(directory: Path) -> Path | None:
    """Find `tags.csv`, otherwise a table named `tags` with any table suffix except `.txt`."""
    tables = [
        path
        for path in sorted(directory.iterdir())
        if path.stem.lower() == "tags" and path.suffix.lower() in {*TABLE_SUFFIXES} - {".txt"}
    ]
    tables = [path for path in tables if path.suffix.lower() == ".csv"] or tables
    if len(tables) > 1:
        raise InputError(
            f"{directory} has several tag tables ({format_items(tables)}); select one with `tags`"
        )
    return tables[0] if tables else None


def _check_no_images(images: Path | None, source: Path) -> None:
    if images:
        raise InputError(
            f"`images` applies only to a tag table, a COCO file or a CVAT file, not to {source}"
        )
