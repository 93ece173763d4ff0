"""Tests of `RegionAverage`."""

import torch
from torch import nn

from mmwsl.models import RegionAverage


class StubDetector(nn.Module):
    """The part of FastRCNN that `RegionAverage` uses, with a multiplication as the backbone."""

    test_step = None  # BaseTTAModel requires the attribute, but must not call it

    def __init__(self, roi_head, gain):
        super().__init__()
        self.roi_head, self.gain = roi_head, gain
        self.data_preprocessor = lambda data, training: data

    def extract_feat(self, inputs):
        return [self.gain * inputs]

    def add_pred_to_datasample(self, samples, detections):
        return detections


def test_region_average_merges_views_and_checkpoints_before_nms(build_wsddn_head, make_det_sample):
    gains = 1, 2
    models = [StubDetector(build_wsddn_head(), gain) for gain in gains]
    sample = make_det_sample(6, [1, 0, 0])
    views = list(torch.randn(2, 1, 5, 12, 12))
    data = dict(inputs=views, data_samples=[[sample], [sample]])
    (detections,) = RegionAverage(models[0], models[1:]).test_step(data)

    head = models[0].roi_head
    scores = [head([gain * view], [sample.proposals])[0] for gain in gains for view in views]
    expected = head.select_detections(sample.proposals.bboxes, sum(scores) / 4)
    torch.testing.assert_close(detections.scores, expected.scores)
