"""Recall of ground-truth objects by proposals.

Shapes: G ground-truth objects, N proposals.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmwsl.proposals.box_ops import compute_box_iou
from mmwsl.proposals.store import ProposalStore
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.output_directory import open_output_file
from mmwsl.utils.text import casefold_name

IOU_THRESHOLDS = (0.5, 0.7)
# COCO's object size ranges, as the square root of the box area in pixels.
SIZE_RANGES = {"small": (0, 32), "medium": (32, 96), "large": (96, math.inf)}
_REPORTED_PROPOSAL_COUNTS = (10, 100, 300, 1000, 2000)


@dataclass(frozen=True)
class ProposalMatches:
    """The result of matching proposals to the G ground-truth objects of a dataset.

    Attributes:
        class_names: (G,) case-folded class names.
        box_sizes: (G, 2) widths and heights, in pixels.
        hit_ranks: For each IoU threshold, the (G,) output of `compute_hit_ranks`.
        best_ious: (G,) the highest IoU with any proposal.
        proposal_counts: The number of proposals of each image that contains objects.
    """

    class_names: np.ndarray
    box_sizes: np.ndarray
    hit_ranks: dict[float, np.ndarray]
    best_ious: np.ndarray
    proposal_counts: np.ndarray

    def compute_recall(self, iou_threshold: float, max_rank: float = math.inf) -> float:
        """Compute the recall over all objects.

        Args:
            iou_threshold: A key of `hit_ranks`.
            max_rank: The number of top-ranked proposals per image to consider.

        Returns:
            The fraction of objects that are matched.
        """
        return _compute_recall(self.hit_ranks[iou_threshold], max_rank)


def compute_hit_ranks(ious: np.ndarray, iou_threshold: float) -> np.ndarray:
    """Find the rank of the first proposal that matches each object.

    Args:
        ious: (G, N) IoUs between objects and proposals, with the proposals best first.
        iou_threshold: The minimum IoU of a match, inclusive.

    Returns:
        (G,) one-based ranks, with infinity for unmatched objects.
    """
    ranks = np.arange(1.0, ious.shape[1] + 1)
    return np.where(ious >= iou_threshold, ranks, np.inf).min(axis=1, initial=np.inf)


def match_objects(
    records: Iterable[Record], get_boxes: Callable[[Record], np.ndarray]
) -> ProposalMatches:
    """Match the ground-truth objects of each image to its proposals.

    Difficult objects, crowd regions and objects without a box are excluded.

    Args:
        records: The annotated images.
        get_boxes: Returns a record's (N, 4) xyxy proposal boxes, best first.

    Returns:
        The matches at each IoU threshold in `IOU_THRESHOLDS`.

    Raises:
        InputError: If no record has a ground-truth box.
    """
    class_names, gt_boxes, best_ious, proposal_counts = [], [], [], []
    hit_ranks: dict[float, list[float]] = {threshold: [] for threshold in IOU_THRESHOLDS}
    for record in records:
        instances = [
            instance
            for instance in record.instances or ()
            if instance.box and not instance.difficult
        ]
        if not instances:
            continue
        image_gt_boxes = [instance.box for instance in instances]
        ious = compute_box_iou(np.array(image_gt_boxes), get_boxes(record))
        class_names += [casefold_name(instance.name) for instance in instances]
        gt_boxes += image_gt_boxes
        best_ious += ious.max(axis=1, initial=0).tolist()
        proposal_counts.append(ious.shape[1])
        for threshold in IOU_THRESHOLDS:
            hit_ranks[threshold] += compute_hit_ranks(ious, threshold).tolist()
    if not class_names:
        raise InputError(
            "recall requires ground-truth boxes in VOC or COCO format, and the dataset has none"
        )
    corners = np.array(gt_boxes)
    return ProposalMatches(
        class_names=np.array(class_names),
        box_sizes=corners[:, 2:] - corners[:, :2],
        hit_ranks={threshold: np.array(ranks) for threshold, ranks in hit_ranks.items()},
        best_ious=np.array(best_ious),
        proposal_counts=np.array(proposal_counts),
    )


def match_stored_proposals(
    store: ProposalStore,
    records: Sequence[Record],
    min_size: float = 0,
    max_proposals: int | None = None,
) -> ProposalMatches:
    """Match ground-truth objects to stored proposals, filtered as `ProposalLoader` filters them.

    Args:
        store: A store with an entry for every record that has instances.
        records: The annotated images.
        min_size: The minimum width and height of a proposal, in pixels.
        max_proposals: The number of top-ranked proposals to keep per image, or None for all.

    Returns:
        The output of `match_objects`.
    """

    def get_boxes(record: Record) -> np.ndarray:
        return store.get(record.path).filter_boxes(min_size).boxes[:max_proposals]

    store.require(record.path for record in records if record.instances)
    return match_objects(records, get_boxes)


def format_recall_report(matches: ProposalMatches, min_size: float = 0) -> str:
    """Format recall by class, by object size and by the number of proposals.

    Args:
        matches: The output of `match_objects`.
        min_size: The minimum side of a proposal, in pixels. If it is not 0, an extra column counts
            the objects with a shorter side.

    Returns:
        Three text tables, separated by blank lines.
    """
    is_below_min_size = matches.box_sizes.min(axis=1) < min_size
    iou_headers = [f"IoU {threshold}" for threshold in matches.hit_ranks]
    headers = ["objects", *iou_headers, "best IoU"]
    if min_size:
        headers.append(f"< {min_size:g} px")

    def format_row(name: str, selected: np.ndarray) -> list[str]:
        metrics = [_compute_recall(ranks[selected]) for ranks in matches.hit_ranks.values()]
        metrics.append(matches.best_ious[selected].mean())
        row = [name, str(selected.sum()), *(f"{metric:.3f}" for metric in metrics)]
        if min_size:
            row.append(str(is_below_min_size[selected].sum()))
        return row

    class_rows = [
        format_row(name, matches.class_names == name) for name in np.unique(matches.class_names)
    ]
    class_rows.append(format_row("all", np.ones(len(matches.class_names), bool)))

    sizes = np.sqrt(matches.box_sizes.clip(min=0).prod(axis=1))
    size_masks = {
        name: (low <= sizes) & (sizes < high) for name, (low, high) in SIZE_RANGES.items()
    }
    size_rows = [format_row(name, mask) for name, mask in size_masks.items() if mask.any()]

    max_count = int(matches.proposal_counts.max())
    counts = [count for count in _REPORTED_PROPOSAL_COUNTS if count < max_count]
    count_rows = [
        [str(count), *(f"{matches.compute_recall(iou, count):.3f}" for iou in matches.hit_ranks)]
        for count in [*counts, max_count]
    ]

    tables = [
        [["class", *headers], *class_rows],
        [["size", *headers], *size_rows],
        [["proposals", *iou_headers], *count_rows],
    ]
    name_width = max(len(row[0]) for table in tables for row in table)
    return "\n\n".join(_format_table(table, name_width) for table in tables)


def plot_recall(matches: ProposalMatches, output_path: str | Path, title: str = "") -> None:
    """Save a plot of recall against the number of proposals per image.

    Args:
        matches: The output of `match_objects`.
        output_path: The file to write. Its suffix selects the format.
        title: The title of the plot.

    Raises:
        InputError: If matplotlib does not support the suffix of `output_path`, or it is a file
            that this function did not write.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), dpi=150, layout="constrained")
    if Path(output_path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"cannot write a plot to {output_path}; use the suffix .png, .svg or .pdf")
    axes = figure.subplots()
    counts = np.arange(1, max(matches.proposal_counts.max(), 10) + 1)
    for threshold, ranks in matches.hit_ranks.items():
        recalls = np.searchsorted(np.sort(ranks), counts, side="right") / len(ranks)
        axes.step(counts, recalls, where="post", label=f"IoU {threshold}")
    axes.set(xscale="log", xlim=(1, counts[-1]), ylim=(0, 1.02), title=title)
    axes.set(xlabel="proposals per image", ylabel=f"recall of {len(matches.class_names):,} objects")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    with open_output_file(output_path, "proposals recall", "plot") as temp_path:
        figure.savefig(temp_path)


def _compute_recall(hit_ranks: np.ndarray, max_rank: float = math.inf) -> float:
    """Return the fraction of the (G,) `hit_ranks` that are finite and at most `max_rank`."""
    return float(np.mean(np.isfinite(hit_ranks) & (hit_ranks <= max_rank)))


def _format_table(rows: list[list[str]], name_width: int) -> str:
    """Left-align the first column to `name_width`, and right-align the others."""
    return "\n".join(
        name.ljust(name_width) + "".join(value.rjust(10) for value in values)
        for name, *values in rows
    )
