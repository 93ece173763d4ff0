"""Files that name the classes of a dataset whose labels are indices or ids."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from mmwsl.readers.tagged_data import TaggedData
from mmwsl.readers.text_files import read_text
from mmwsl.structures.record import BACKGROUND, Instance
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name

YAML_SUFFIXES = (".yaml", ".yml")


def read_yaml(file: Path, encoding: str | None = None) -> Any:
    """Parse a YAML file.

    Args:
        file: The file.
        encoding: As for `read_text`.

    Returns:
        Lists, dicts and strings. Class names such as `no` and `007` are not converted.

    Raises:
        InputError: If the file is not valid YAML.
    """
    try:
        return yaml.load(read_text(file, encoding), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error


def read_class_file(file: Path, encoding: str | None = None) -> dict[str, str]:
    """Read the class name of each label.

    Args:
        file: A text file with one name per line, a CSV file with the columns id and name, or a
            JSON or YAML file with a list or mapping, optionally under the key `names`.
        encoding: As for `read_text`.

    Returns:
        The names by label. The labels of a list are its zero-based indices, as strings.

    Raises:
        InputError: If the file has another structure, or a name is empty.
    """
    suffix = file.suffix.lower()
    try:
        if suffix in YAML_SUFFIXES:
            names = read_yaml(file, encoding)
        elif suffix == ".json":
            names = json.loads(read_text(file, encoding))
        elif suffix == ".csv":
            names = dict(filter(any, csv.reader(read_text(file, encoding).split("\n"))))
        else:
            names = read_text(file, encoding).rstrip().split("\n")
    except InputError:
        raise
    except (ValueError, RecursionError, csv.Error):
        names = None
    if isinstance(names, dict):
        names = names.get("names", names)
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise InputError(
            f"{file} does not list class names. Use one name per line, a CSV file with the columns "
            "id and name, or a JSON or YAML list or mapping of names"
        )
    for label, name in names.items():
        if not name.strip():
            raise InputError(f"{file} has an empty name for the class {label}; name or remove it")
    return {str(label).strip(): name.strip() for label, name in names.items()}


def apply_class_file(dataset: TaggedData, file: Path, encoding: str | None = None) -> TaggedData:
    """Replace each label of a dataset with its class name.

    Args:
        dataset: A dataset whose tags are labels or names of `file`.
        file: A file for `read_class_file`.
        encoding: As for `read_text`.

    Returns:
        The dataset with class names.

    Raises:
        InputError: If `file` does not contain a tag.
    """
    names = read_class_file(file, encoding)
    name_by_key = {casefold_name(name): name for name in (BACKGROUND, *names.values())}
    name_by_key |= {casefold_name(label): name for label, name in names.items()}

    def rename_instance(instance: Instance) -> Instance:
        if (name := name_by_key.get(casefold_name(instance.name))) is None:
            raise InputError(
                f"{dataset.source} has the label {instance.name!r}, which is not in {file}"
            )
        return replace(instance, name=name)

    records = [
        replace(record, instances=tuple(map(rename_instance, record.instances or ())))
        for record in dataset.records
    ]
    declared = [name_by_key.get(casefold_name(name), name) for name in dataset.declared_classes]
    return replace(dataset, records=records, declared_classes=declared)
