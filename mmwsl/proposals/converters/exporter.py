"""Export of a proposal store to mmdet's `proposal_file` format."""

import os
import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmwsl.proposals.store import ProposalStore
from mmwsl.utils.errors import InputError
from mmwsl.utils.output_directory import open_output_file


def export_proposals(
    store: ProposalStore, image_paths: Sequence[Path], output_path: str | Path
) -> None:
    """Write a pickle of `{"<directory>/<file>": {"bboxes": ..., "scores": ...}}`.

    Args:
        store: A store with an entry for every image.
        image_paths: The images of one dataset. mmdet requires exactly one entry per image, and no
            other entries.
        output_path: The file to write, with the suffix `.pkl` or `.pickle`.

    Raises:
        InputError: If the suffix is wrong, two images have the same key, an image has no entry,
            or `output_path` is a file that this function did not write.
    """
    if Path(output_path).suffix not in (".pkl", ".pickle"):
        raise InputError(
            f"mmdet infers a file's format from its suffix, so {output_path} must end with .pkl"
        )
    paths_by_key: dict[str, Path] = {}
    for path in image_paths:
        key = os.path.join(*Path(os.path.abspath(path)).parts[-2:])
        if paths_by_key.setdefault(key, path) != path:
            raise InputError(f"mmdet would identify both {paths_by_key[key]} and {path} as {key}")
    store.require(image_paths)
    entries = {}
    for key, path in paths_by_key.items():
        proposals = store.get(path)
        entries[key] = {"bboxes": _PortableArray(proposals.boxes)}
        if proposals.scores is not None:
            entries[key]["scores"] = _PortableArray(proposals.scores)
    with (
        open_output_file(output_path, "proposals export") as temp_path,
        temp_path.open("wb") as stream,
    ):
        pickle.dump(entries, stream, protocol=5)


class _PortableArray:
    """Unpickles as an array in NumPy 1 and 2. NumPy 2's own pickles need modules that 1.x lacks."""

    def __init__(self, array: np.ndarray) -> None:
        self.arguments = array.shape, array.dtype.str, bytearray(array.tobytes())

    def __reduce__(self) -> tuple:
        return np.ndarray, self.arguments
