"""Tests of `ILPDecodeHead` inside mmseg's EncoderDecoder."""

import math

import numpy as np
import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.registry import MODELS, init_default_scope
from mmseg.models import EncoderDecoder
from mmseg.structures import SegDataSample
from torch import nn

from mmwsl import InputError


@MODELS.register_module(force=True)
class IdentityBackbone(nn.Module):
    def forward(self, images):
        return (images,)


def build_segmentor(test_cfg=None, head_type="ILPDecodeHead", **head_options):
    """Build a model whose logits equal the three channels of its input."""
    init_default_scope("mmseg")
    sizes = dict(num_classes=3, in_channels=3, channels=3, num_convs=0, concat_input=False)
    model = EncoderDecoder(
        dict(type="IdentityBackbone"),
        dict(type=head_type, dropout_ratio=0, **sizes, **head_options),
        data_preprocessor=dict(type="SegDataPreProcessor", size_divisor=4),
        test_cfg=ConfigDict(test_cfg or dict(mode="whole")),
    )
    conv = model.decode_head.conv_seg
    conv.weight.data = torch.eye(3)[..., None, None]
    conv.bias.data.zero_()
    conv.bias.data -= model.decode_head([torch.zeros(1, 3, 1, 1)]).data.flatten()
    return model


def compute_tag_loss(model, images, batch_tags):
    samples = [
        SegDataSample(metainfo=dict(tags=np.int8(tags), img_path="a.jpg")) for tags in batch_tags
    ]
    batch = model.data_preprocessor(dict(inputs=images, data_samples=samples), training=True)
    return model(**batch, mode="loss")["decode.loss_tags"]


def predict_image(model, image, **metainfo):
    size = tuple(image.shape[1:])
    sample = SegDataSample(metainfo=dict(ori_shape=size, img_shape=size, **metainfo))
    with torch.no_grad():
        return model.eval().test_step(dict(inputs=[image], data_samples=[sample]))[0]


def test_loss_multi_label_and_single_label_match_formulas():
    image = torch.tensor([4.0, 3, 1]).log().view(3, 1, 1).expand(3, 4, 4)
    multi_label_loss = compute_tag_loss(build_segmentor(), [image], [[1, 0]])
    assert multi_label_loss.item() == pytest.approx(-math.log(3 / 4 / 2))
    single_label_model = build_segmentor(multi_label=False)
    single_label_loss = compute_tag_loss(single_label_model, [image], [[1, 0]])
    assert single_label_loss.item() == pytest.approx(-math.log(3 / 8))
    with pytest.raises(InputError, match=r"a\.jpg has several tags"):
        compute_tag_loss(single_label_model, [image], [[1, 1]])


@pytest.mark.parametrize("pooling", ["LSEPool", "MeanPool", "MaxPool"])
def test_loss_of_padded_batch_equals_mean_of_per_image_losses(pooling):
    torch.manual_seed(0)
    model = build_segmentor(pooling=dict(type=pooling))
    images = [torch.randn(3, 4, 12) - 5, torch.randn(3, 8, 4) - 5]
    batch_tags = [[1, 0], [0, 1]]
    per_image_losses = [
        compute_tag_loss(model, [image], [tags]) for image, tags in zip(images, batch_tags)
    ]
    batch_loss = compute_tag_loss(model, images, batch_tags)
    torch.testing.assert_close(batch_loss, sum(per_image_losses) / 2)


def test_image_prior_suppresses_class_with_low_image_probability():
    image = torch.full((3, 1, 4), -2.0)
    image[1, 0, :3], image[2, 0, 3] = 4, 1
    options = dict(pooling=dict(type="MeanPool"))
    prediction = predict_image(build_segmentor(**options), image)
    assert prediction.pred_sem_seg.data.tolist() == [[[1, 1, 1, 0]]]
    expected_score = math.e / (1 + math.exp(-2) + math.e) / (1 + math.exp(5 / 4))
    assert prediction.seg_logits.data[2, 0, 3].exp().item() == pytest.approx(expected_score)
    for overrides in (dict(image_prior=False), dict(thresholds=[0.2, 0.1])):
        prediction = predict_image(build_segmentor(**options, **overrides), image)
        assert prediction.pred_sem_seg.data[0, 0, 3] == 2


def test_predict_sliding_window_matches_whole_image_and_ignores_tags():
    torch.manual_seed(0)
    image = torch.randn(3, 9, 14) + torch.linspace(-6, 3, 14)
    sliding_model = build_segmentor(dict(mode="slide", crop_size=(4, 5), stride=(3, 3)))
    expected = predict_image(build_segmentor(), image).seg_logits.data
    prediction = predict_image(sliding_model, image, tags=np.int8([0, 0]))
    torch.testing.assert_close(prediction.seg_logits.data, expected)


def test_predict_with_mmseg_head_leaves_logits_unchanged():
    image = torch.randn(3, 4, 4)
    prediction = predict_image(build_segmentor(head_type="FCNHead"), image)
    torch.testing.assert_close(prediction.seg_logits.data, image)


@pytest.mark.parametrize("thresholds", [[0.1, 0.2, 0.3], 20, float("nan")])
def test_head_invalid_thresholds_raise(thresholds):
    with pytest.raises(InputError, match="one number from 0 to 1, or 2 of them"):
        build_segmentor(thresholds=thresholds)
