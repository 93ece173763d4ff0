"""Tests of `COCOBoxMetric`."""

import json

import torch
from mmengine.registry import DATASETS, METRICS


def make_instances(boxes, labels):
    scores = torch.ones(len(labels))
    return dict(bboxes=torch.tensor(boxes).float(), labels=torch.tensor(labels), scores=scores)


def test_coco_metric_tag_dataset_uses_annotation_file_ids(tmp_path):
    for directory in ("annotations", "val"):
        (tmp_path / directory).mkdir()
    images = [
        dict(id=image_id, file_name=f"{image_id}.jpg", width=90, height=90) for image_id in (42, 7)
    ]
    for image in images:
        (tmp_path / "val" / image["file_name"]).touch()
    annotations = [
        dict(
            id=image_id,
            image_id=image_id,
            category_id=18,
            bbox=[10, 10, 40, 40],
            area=1600,
            iscrowd=0,
        )
        for image_id in (42, 7)
    ]
    categories = [dict(id=18, name="dog"), dict(id=3, name="car")]
    content = dict(info={}, images=images, annotations=annotations, categories=categories)
    (tmp_path / "annotations/instances_val.json").write_text(json.dumps(content))
    dataset = DATASETS.build(
        dict(type="COCOTagDataset", data_root=tmp_path, split="val", test_mode=True)
    )
    assert (dataset.metainfo["classes"], dataset[0]["tags"].tolist()) == (("car", "dog"), [0, 1])

    metric = METRICS.build(dict(type="COCOBoxMetric", _scope_="mmdet"))
    metric.dataset_meta = dataset.metainfo
    sample = dict(
        dataset[0], ori_shape=(90, 90), pred_instances=make_instances([[10, 10, 50, 50]], [1])
    )
    metric.process(None, [sample])
    assert metric.evaluate(1)["coco/bbox_mAP"] == 1
