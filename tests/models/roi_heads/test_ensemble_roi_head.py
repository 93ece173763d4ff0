"""Tests of `RoIHeadEnsemble`."""

import torch
from mmengine.registry import MODELS
from mmengine.structures import InstanceData

from mmwsl.apis.config import load_config


def test_ensemble_concatenates_predictions_of_all_heads(tiny_config):
    ensemble = MODELS.build(load_config(tiny_config("accurate")).model.roi_head).eval()
    maps = torch.randn(4, 2, 64, 5, 5).unbind()
    proposals = [InstanceData(bboxes=torch.tensor([[0.0, 0, 30, 40]] * count)) for count in (1, 3)]
    boxes, scores = ensemble.predict_region_scores(maps, proposals)[1]
    for head, *prediction in zip(ensemble.heads, boxes.split(3), scores.split(3), strict=True):
        torch.testing.assert_close(prediction, head.predict_region_scores(maps, proposals)[1])
    assert not torch.equal(*scores.split(3))
