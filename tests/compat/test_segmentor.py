"""`EncoderDecoder` calls a `WholeImageDecodeHead`, and is unchanged for mmseg's heads."""

import torch
from mmengine.registry import MODELS, init_default_scope
from mmseg.models import BaseSegmentor, FCNHead

from mmwsl.structures.decode_head import WholeImageDecodeHead


class InvertedHead(FCNHead, WholeImageDecodeHead):
    def compute_label_scores(self, logits, sample):
        return (-logits).softmax(dim=0)


def build_segmentor(head_type):
    init_default_scope("mmseg")
    backbone = dict(type="ResNet", depth=18, stem_channels=2, base_channels=2)
    head = dict(type=head_type, in_channels=16, channels=2, num_classes=3)
    return MODELS.build(dict(type="EncoderDecoder", backbone=backbone, decode_head=head))


def test_postprocess_result_stock_head_matches_unpatched():
    model, logits = build_segmentor("FCNHead"), torch.randn(2, 3, 4, 5)
    expected_samples = BaseSegmentor.postprocess_result(model, logits)
    for sample, expected in zip(model.postprocess_result(logits), expected_samples, strict=True):
        assert torch.equal(sample.seg_logits.data, expected.seg_logits.data)
        assert torch.equal(sample.pred_sem_seg.data, expected.pred_sem_seg.data)


def test_postprocess_result_whole_image_head_sets_labels():
    model, logits = build_segmentor(InvertedHead), torch.randn(1, 3, 4, 5)
    (sample,) = model.postprocess_result(logits)
    assert torch.equal(sample.pred_sem_seg.data, logits.argmin(dim=1))
    torch.testing.assert_close(sample.seg_logits.data, (-logits[0]).log_softmax(dim=0))
