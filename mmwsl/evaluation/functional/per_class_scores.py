"""Per-class scores of `Prediction` objects, for a run's `scores.json` and report.

This module implements no metric. It calls the same functions as the registered metrics, which
take a runner's data samples and report only the mean over classes.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from mmdet.evaluation.functional import eval_map
from mmseg.evaluation import IoUMetric

from mmwsl.datasets import BaseTagDataset
from mmwsl.datasets.gt_masks import read_gt_mask
from mmwsl.evaluation.functional.average_precision import compute_tag_average_precision
from mmwsl.evaluation.functional.corloc import compute_class_corloc, compute_top_box_hits
from mmwsl.evaluation.functional.eval_map_format import build_annotation, build_detections
from mmwsl.evaluation.functional.ground_truth import check_ground_truth
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.record import BACKGROUND, Record
from mmwsl.utils.constants import IGNORE_INDEX


def compute_class_scores(
    items: Iterable[tuple[Record, Prediction]], dataset: BaseTagDataset
) -> dict[str, dict[str, float]]:
    """Score predictions against the ground truth of a dataset, per class.

    Box AP is the area under the precision-recall curve. Box AP and CorLoc use an IoU threshold of
    0.5.

    Args:
        items: Each image with its prediction. It is iterated once, and no mask is retained.
        dataset: The ground truth. It must contain the ID of every record in `items`.

    Returns:
        Values from 0 to 1, by metric title and then by class name. The titles are "Tag AP";
            "Box AP" and "CorLoc" if there are predicted and ground-truth boxes; and "Mask IoU",
            which includes the background, if there are predicted and ground-truth masks. A class
            or a metric that has no ground truth is omitted.

    Raises:
        InputError: If the dataset found an error in its boxes or masks.
    """
    check_ground_truth(dataset.metainfo, "boxes", "masks")
    classes = dataset.tag_names
    mask_classes = [BACKGROUND, *classes]
    data_infos = {info["img_id"]: info for info in map(dataset.get_data_info, range(len(dataset)))}
    tag_scores, gt_tags, detections, annotations, mask_areas = [], [], [], [], []
    for record, prediction in items:
        data_info = data_infos[record.id]
        tag_scores.append(prediction.tags)
        gt_tags.append(data_info["tags"])
        if dataset.is_labeled and prediction.boxes is not None:
            box_scores, labels = np.asarray(prediction.scores), np.asarray(prediction.labels)
            detections.append(build_detections(prediction.boxes, box_scores, labels, len(classes)))
            annotations.append(build_annotation(data_info["instances"]))
        if "true_mask" in data_info and prediction.mask is not None:
            mask = torch.from_numpy(prediction.mask.astype(int))
            gt_mask = read_gt_mask(data_info["true_mask"])
            areas = IoUMetric.intersect_and_union(mask, gt_mask, len(mask_classes), IGNORE_INDEX)
            mask_areas.append(torch.stack(areas))

    scores = {}
    if tag_scores:
        tag_aps = compute_tag_average_precision(np.stack(tag_scores), np.stack(gt_tags), classes)
        scores["Tag AP"] = _map_names_to_scores(classes, tag_aps)
    if detections:
        _, class_results = eval_map(
            detections, annotations, logger="silent", nproc=1, use_legacy_coordinate=True
        )
        box_aps = [result["ap"] if result["num_gts"] else np.nan for result in class_results]
        scores["Box AP"] = _map_names_to_scores(classes, box_aps)
        class_corloc = compute_class_corloc(
            list(map(compute_top_box_hits, detections, annotations))
        )
        scores["CorLoc"] = {classes[label]: value for label, value in class_corloc.items()}
    if mask_areas:
        total_areas = torch.stack(mask_areas).double().sum(dim=0)
        ious = IoUMetric.total_area_to_metrics(*total_areas, metrics=["mIoU"])["IoU"]
        scores["Mask IoU"] = _map_names_to_scores(mask_classes, ious)
    return {title: values for title, values in scores.items() if values}


def _map_names_to_scores(names: Sequence[str], values: Iterable[float]) -> dict[str, float]:
    """Pair class names with their values, omitting NaN."""
    return {name: float(value) for name, value in zip(names, values) if not np.isnan(value)}
