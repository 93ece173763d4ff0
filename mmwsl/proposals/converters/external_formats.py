"""Parsers for other tools' proposal files. Coordinates are returned unconverted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.io import loadmat
from scipy.io.matlab import matfile_version

from mmwsl.structures.proposals import Proposals
from mmwsl.utils.errors import InputError
from mmwsl.utils.safe_pickle import load_safe_pickle
from mmwsl.utils.text import format_items


class FileLayout(NamedTuple):
    """A type of proposal file, and the box format that its writers use.

    Attributes:
        name: The name that a store records in its settings.
        order: `"xyxy"` or `"yxyx"`, or None if writers differ.
        base: `"0"` or `"1"`, the index of the first pixel in inclusive coordinates; `"edges"` for
            continuous coordinates; or None if writers differ.
    """

    name: str
    order: str | None
    base: str | None


MAT_SPLIT = FileLayout("MATLAB cells", "yxyx", "1")
MAT_SCORED_SPLIT = FileLayout("MATLAB cells with scores", "yxyx", "1")
MAT_IMAGE = FileLayout("MATLAB boxes", None, None)
MCG_BOXES = FileLayout("MCG boxes", "yxyx", "1")
MCG_MASKS = FileLayout("MCG masks", "xyxy", "edges")  # The boxes are computed from the masks.
DETECTRON = FileLayout("Detectron", "xyxy", "0")
DETECTRON2 = FileLayout("Detectron2", "xyxy", "edges")
MMDET = FileLayout("mmdet", "xyxy", "edges")


@dataclass(frozen=True)
class ExternalProposalFile:
    """The parsed content of one proposal file.

    Attributes:
        layout: The type of the file.
        regions: The regions of each image, unsorted and in the file's box format.
        ids: The ID of each image, or None if images are identified by their index in a split or by
            the name of the file.
        is_single_image: Whether the file contains one image's regions and is named after it.
    """

    layout: FileLayout
    regions: list[Proposals]
    ids: list[str | int] | None = None
    is_single_image: bool = False


def read_external_file(path: Path) -> ExternalProposalFile:
    """Parse a proposal file, detecting its layout from its content.

    Args:
        path: A `.mat`, `.pkl` or `.pickle` file.

    Returns:
        The layout, regions and image IDs.

    Raises:
        InputError: If the file is corrupt or has no supported layout.
    """
    suffix = path.suffix.lower()
    if suffix not in (".mat", ".pkl", ".pickle"):
        raise InputError(
            f"{path} is not a proposal file: only .mat, .pkl and .pickle are supported"
        )
    try:
        data = _load_mat(path) if suffix == ".mat" else load_safe_pickle(path)
    except InputError:
        raise
    except Exception as error:  # Both loaders raise arbitrary exception types on corrupt input.
        raise InputError(f"{path} is truncated, corrupt or not a proposal file: {error}") from error
    try:
        return _parse_mat(data) if suffix == ".mat" else _parse_pickle(data)
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a supported proposal file: {error}") from error


def _load_mat(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        if matfile_version(stream)[0] < 2:
            return loadmat(stream)
    try:
        import hdf5storage
    except ImportError as error:
        raise InputError(
            f"{path} is a MATLAB v7.3 file: `pip install hdf5storage`, or save it again with -v7"
        ) from error
    return hdf5storage.loadmat(str(path), appendmat=False)


def _parse_mat(data: dict[str, Any]) -> ExternalProposalFile:
    if "superpixels" in data and "labels" in data:
        regions = _parse_segments(data["superpixels"], data["labels"], data.get("scores"))
        return ExternalProposalFile(MCG_MASKS, [regions], is_single_image=True)
    if "boxes" not in data:
        variable_names = [name for name in data if not name.startswith("__")]
        raise ValueError(
            "it has no variable `boxes` or `superpixels`, only "
            f"{format_items(variable_names) or 'a header'}"
        )
    scores = data.get("boxScores", data.get("scores"))
    if data["boxes"].dtype != object:
        layout = MCG_BOXES if "scores" in data else MAT_IMAGE
        regions = _parse_boxes(data["boxes"], scores)
        return ExternalProposalFile(layout, [regions], is_single_image=True)
    ids = [_parse_mat_id(cell) for cell in data["images"].ravel()] if "images" in data else None
    if scores is None:
        return _parse_parallel_lists(MAT_SPLIT, data["boxes"].ravel(), None, ids)
    return _parse_parallel_lists(MAT_SCORED_SPLIT, data["boxes"].ravel(), scores.ravel(), ids)


def _parse_pickle(data: Any) -> ExternalProposalFile:
    if isinstance(data, dict) and "boxes" in data:
        if data.get("bbox_mode", 0) != 0:
            raise ValueError(f"its bbox_mode is {data['bbox_mode']}, not 0 (xyxy)")
        ids = data.get("ids", data.get("indexes"))
        if "objectness_logits" in data:
            return _parse_parallel_lists(DETECTRON2, data["boxes"], data["objectness_logits"], ids)
        return _parse_parallel_lists(DETECTRON, data["boxes"], data.get("scores"), ids)
    if not isinstance(data, dict) or not data:
        raise ValueError(f"it contains a {type(data).__name__}, not a dict of proposals")
    if not all(isinstance(entry, dict) and "bboxes" in entry for entry in data.values()):
        raise ValueError(
            "it has neither a key `boxes` nor `bboxes` in every entry; its keys are "
            f"{format_items(list(data))}"
        )
    regions = [_parse_boxes(entry["bboxes"], entry.get("scores")) for entry in data.values()]
    return ExternalProposalFile(MMDET, regions, [_parse_id(key) for key in data])


def _parse_parallel_lists(
    layout: FileLayout, boxes: Any, scores: Any, ids: Any
) -> ExternalProposalFile:
    """Parse lists that have one item per image. `scores` and `ids` may be None."""
    for name, values in (("scores", scores), ("ids", ids)):
        if values is not None and len(values) != len(boxes):
            raise ValueError(f"it has boxes for {len(boxes)} images and {name} for {len(values)}")
    regions = [
        _parse_boxes(image_boxes, None if scores is None else scores[index])
        for index, image_boxes in enumerate(boxes)
    ]
    parsed_ids = None if ids is None else [_parse_id(value) for value in ids]
    return ExternalProposalFile(layout, regions, parsed_ids)


def _parse_boxes(boxes: Any, scores: Any) -> Proposals:
    """Validate one image's boxes and optional scores, and convert them to float32."""
    # Cast before any arithmetic, in which uint16 coordinates would wrap around.
    boxes = np.asarray(boxes, np.float32)
    if boxes.size and (boxes.ndim > 2 or boxes.shape[-1:] != (4,)):
        raise ValueError(f"boxes must be N x 4, and an image's have the shape {boxes.shape}")
    boxes = boxes.reshape(-1, 4)
    if scores is not None:
        scores = np.asarray(scores, np.float32).ravel()
        if len(scores) != len(boxes):
            raise ValueError(f"an image has {len(boxes)} boxes and {len(scores)} scores")
    if not np.isfinite(boxes).all() or (scores is not None and not np.isfinite(scores).all()):
        raise ValueError("a box coordinate or score is NaN or infinite")
    return Proposals(boxes, scores)


def _parse_segments(label_map: np.ndarray, segment_labels: np.ndarray, scores: Any) -> Proposals:
    """Parse MCG's segments. The cell array `segment_labels` lists each one's `label_map` values."""
    if label_map.ndim != 2 or segment_labels.dtype != object:
        raise ValueError("`superpixels` must be H x W, and `labels` must be a cell array")
    unique_labels, inverse = np.unique(label_map, return_inverse=True)
    superpixels = inverse.reshape(label_map.shape)
    slices = ndimage.find_objects(superpixels + 1)
    superpixel_boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in slices])
    members = np.zeros((segment_labels.size, len(unique_labels)), bool)
    boxes = np.zeros((segment_labels.size, 4))
    for segment, labels in enumerate(segment_labels.flat):
        indices = np.searchsorted(unique_labels, labels.ravel()).clip(max=len(unique_labels) - 1)
        if (unique_labels[indices] != labels.ravel()).any():
            raise ValueError(
                f"segment {segment + 1} references a label that is not in `superpixels`"
            )
        if len(indices):
            members[segment, indices] = True
            boxes[segment, :2] = superpixel_boxes[indices, :2].min(axis=0)
            boxes[segment, 2:] = superpixel_boxes[indices, 2:].max(axis=0)
    regions = _parse_boxes(boxes, scores)
    superpixels = superpixels.astype(np.min_scalar_type(len(unique_labels)))
    return Proposals(regions.boxes, regions.scores, superpixels, members)


def _parse_mat_id(cell: Any) -> Any:
    value = np.asarray(cell).item()
    # MATLAB pads the rows of a char matrix with spaces.
    return value.rstrip() if isinstance(value, str) else value


def _parse_id(value: Any) -> str | int:
    if isinstance(value, bytes):
        return value.decode()
    return str(value) if isinstance(value, str) else int(value)
