"""Tests of the per-class scores of a run."""

from statistics import fmean

import numpy as np
import pytest
import torch
from mmengine.registry import DATASETS, METRICS

from mmwsl.datasets.gt_masks import read_gt_mask
from mmwsl.datasets.synthetic import CLASSES
from mmwsl.evaluation.functional.per_class_scores import compute_class_scores
from mmwsl.readers import read_voc
from mmwsl.structures.prediction import Prediction


def make_instances(boxes, labels, scores=()):
    return dict(
        bboxes=torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
        labels=torch.tensor(labels, dtype=torch.long),
        scores=torch.tensor(scores),
    )


def test_class_scores_noisy_predictions_match_registered_metrics(voc):
    config = dict(type="VOCTagDataset", data_root=voc, split="train", test_mode=True)
    dataset = DATASETS.build(dict(config, metainfo=dict(classes=CLASSES)))
    records = {record.id: record for record in read_voc(voc, "train")}
    rng = np.random.default_rng(0)
    items, samples = [], []
    for index in range(len(dataset)):
        info = dataset.get_data_info(index)
        gt_boxes = [instance["bbox"] for instance in info["instances"]]
        gt_labels = [instance["bbox_label"] for instance in info["instances"]]
        labels = np.repeat(gt_labels, 3).astype(int)
        boxes = np.reshape(gt_boxes, (-1, 4)).repeat(3, axis=0) + rng.normal(0, 4, (len(labels), 4))
        scores, tags = rng.random(len(labels), np.float32), rng.random(len(CLASSES))
        mask = read_gt_mask(info["true_mask"]).roll(5, dims=1).clamp(max=len(CLASSES))
        prediction = Prediction(CLASSES, (96, 96), tags, boxes, scores, labels, mask.numpy())
        items.append((records[info["img_id"]], prediction))
        samples.append(
            dict(
                info,
                gt_instances=make_instances(gt_boxes, gt_labels),
                ignored_instances=make_instances([], []),
                pred_instances=make_instances(boxes, labels, scores),
                pred_tags=torch.from_numpy(tags),
                pred_sem_seg=dict(data=mask[None]),
            )
        )

    class_scores = compute_class_scores(iter(items), dataset)
    cases = [
        ("Tag AP", dict(type="TagAPMetric"), "tags/AP", 1),
        ("Box AP", dict(type="VOCBoxMetric", eval_mode="area"), "pascal_voc/mAP", 1),
        ("CorLoc", dict(type="CorLocMetric"), "corloc/CorLoc", 1),
        ("Mask IoU", dict(type="MaskIoUMetric"), "mIoU", 100),
    ]
    assert list(class_scores) == [title for title, *_ in cases]
    for title, metric_config, key, scale in cases:
        metric = METRICS.build(dict(metric_config, _scope_="mmdet"))
        metric.dataset_meta = dataset.metainfo
        metric.process(None, samples)
        expected = metric.evaluate(len(samples))[key] / scale
        assert 0 < expected < 1
        # mmseg rounds mIoU to two decimals of a percentage.
        assert fmean(class_scores[title].values()) == pytest.approx(expected, abs=1e-4)
