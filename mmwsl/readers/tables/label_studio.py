"""The structures of Label Studio's exports.

Its CSV and JSON-MIN exports are tables with one row per annotation and one column per control of
the labeling interface. Its full JSON export is converted to the same table.
"""

from pathlib import Path
from typing import Any

from mmwsl.utils.errors import InputError


def is_task(entry: dict[str, Any]) -> bool:
    """Recognize an entry of the full JSON export.

    Args:
        entry: An object of a JSON table.

    Returns:
        Whether it has a task's `data` and `annotations`.
    """
    return isinstance(entry.get("data"), dict) and "annotations" in entry


def flatten_tasks(
    file: Path, tasks: list[dict[str, Any]]
) -> tuple[list[int], list[dict[str, Any]]]:
    """Convert tasks to one object per annotation. Predictions and drafts are not annotations.

    Canceled annotations are omitted. If a task has a ground-truth annotation, so are its others.

    Args:
        file: The export, for the error message.
        tasks: Its entries.

    Returns:
        The one-based task number of each object, and the objects.

    Raises:
        InputError: If a task is malformed.
    """
    numbers, inputs, outputs = [], [], []
    for number, task in enumerate(tasks, 1):
        try:
            submitted = [item for item in task["annotations"] if not item.get("was_cancelled")]
            for annotation in [item for item in submitted if item.get("ground_truth")] or submitted:
                values: dict[str, list[Any]] = {}
                for result in annotation["result"]:
                    if "from_name" in result:  # A relation between regions has no control.
                        control = result["from_name"].strip() or "label"
                        values.setdefault(control, []).append(result["value"])
                numbers.append(number)
                inputs.append(dict(task["data"]))
                outputs.append(values)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"{file}, entry {number}: not a valid Label Studio task ({error!r})"
            ) from error
    # A field that was imported with the task must not replace the control of the same name.
    controls = dict.fromkeys(name for values in outputs for name in values)
    return numbers, [
        {**data, **controls, **values, "annotation_id": number, "annotator": None}
        for number, data, values in zip(numbers, inputs, outputs)
    ]


def extract_labels(value: dict[str, Any]) -> list[Any] | None:
    """Extract the labels from the value of one control.

    Args:
        value: An object such as `{"choices": ["cat", "dog"]}`.

    Returns:
        The choices, the leaves of a taxonomy or the labels of a region. None for any other object.
    """
    for key, labels in value.items():
        if isinstance(labels, list) and (key in ("choices", "taxonomy") or key.endswith("labels")):
            return [label[-1] if isinstance(label, list) and label else label for label in labels]
    return None
