"""Tests of `WSDDNRoIHead`."""

import pytest
import torch
from mmengine.structures import InstanceData
from torch.nn import functional as F
from torchvision.ops import box_iou, roi_pool

from mmwsl import InputError
from mmwsl.models import SPPRoIExtractor


def compute_reference_wsddn(head, feature_map, proposals, tags):
    """Return one image's scores, tag loss and spatial loss, by the paper's formulas."""
    mlp, boxes = head.region_mlp, proposals.bboxes
    pooled = roi_pool(feature_map[None], [boxes], 2, 1 / 4).permute(0, 2, 3, 1).flatten(1)
    pooled = pooled * (1 + 10 * proposals.scores[:, None])
    fc7 = F.relu(mlp.fc7(F.relu(F.linear(pooled, mlp.fc6.weight, mlp.fc6_bias))))
    scores = head.class_stream(fc7).softmax(1) * (head.region_stream(fc7) / 2).softmax(0)
    tag_loss, penalty = 0, 0
    for class_scores, tag in zip(scores.T, tags):
        if tag >= 0:
            tag_loss -= torch.log(class_scores.sum() if tag else 1 - class_scores.sum())
        best, *others = class_scores.argsort(descending=True)[:10].tolist()
        for region in others:
            if tag == 1 and box_iou(boxes[[best]], boxes[[region]]) > 0.6:
                squared_distance = (fc7[region] - fc7[best]).square().sum()
                penalty += 0.5 * class_scores[region].detach() * squared_distance
    return scores, tag_loss, 0.5 * penalty


def test_scores_losses_and_gradients_match_per_image_reference(build_wsddn_head, make_det_sample):
    head = build_wsddn_head()
    features = torch.randn(3, 5, 12, 12, requires_grad=True)
    samples = [
        make_det_sample(3, [1, 0, -1]),
        make_det_sample(17, [1, 1, 0]),
        make_det_sample(7, [0, 0, 0]),
    ]
    proposals = [sample.proposals for sample in samples]
    references = [
        compute_reference_wsddn(head, feature_map, sample.proposals, sample.tags)
        for feature_map, sample in zip(features, samples)
    ]
    scores, tag_losses, spatial_losses = zip(*references)
    assert sum(spatial_losses) > 0.01

    losses = head.loss([features], proposals, samples)
    torch.testing.assert_close(head([features], proposals), scores)
    torch.testing.assert_close(losses["loss_tags"], sum(tag_losses) / 3)
    torch.testing.assert_close(losses["loss_spatial"], sum(spatial_losses) / 3)
    inputs = [features, *head.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(sum(losses.values()), inputs),
        torch.autograd.grad((sum(tag_losses) + sum(spatial_losses)) / 3, inputs),
    )


def test_loss_under_autocast_with_large_features_stays_finite(build_wsddn_head, make_det_sample):
    head, sample = build_wsddn_head(), make_det_sample(9, [1, 0, 0])
    features = 1e4 * torch.randn(1, 5, 12, 12).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        losses = head.loss([features], [sample.proposals], [sample])
    sum(losses.values()).backward()
    assert all(loss.isfinite() for loss in losses.values())
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())


def test_forward_proposals_without_scores_have_gain_one(build_wsddn_head, make_det_sample):
    features = [torch.randn(1, 5, 12, 12)]
    scored = make_det_sample(5, [1, 0, 0]).proposals
    unscored = InstanceData(bboxes=scored.bboxes)
    expected = build_wsddn_head(box_score_gain=0)(features, [scored])
    torch.testing.assert_close(build_wsddn_head()(features, [unscored]), expected)


def test_loss_class_count_mismatch_raises_with_both_counts(build_wsddn_head, make_det_sample):
    sample = make_det_sample(3, [1, 0])
    with pytest.raises(InputError, match="data has 2 classes, but the head has 3"):
        build_wsddn_head().loss([torch.randn(1, 5, 12, 12)], [sample.proposals], [sample])


def test_predict_undoes_resize_and_flip_and_ignores_tags(build_wsddn_head, make_det_sample):
    head, features = build_wsddn_head(), [torch.randn(1, 5, 24, 24)]
    view = dict(scale_factor=(2.0, 2.0), flip=True, flip_direction="horizontal")
    proposals = InstanceData(bboxes=torch.tensor([[8.0, 4, 40, 20]]))
    first, second = (
        head.predict(features, [proposals], [make_det_sample(1, tags, **view)], rescale=True)[0]
        for tags in ([1, 0, 0], [0, 1, 1])
    )
    assert first.bboxes.tolist() == [[28, 2, 44, 10]] * 3
    assert torch.equal(first.scores, second.scores)


@pytest.mark.skipif(torch.__version__ < "2.3", reason="roi_pool has no meta kernel before 2.3")
def test_training_step_does_not_synchronize_with_device(build_wsddn_head, make_det_sample):
    """Tensors on the meta device have no values, so reading one on the host raises."""
    head = build_wsddn_head().train().to("meta")
    sample = make_det_sample(6, [1, 0, -1]).to("meta")
    features = torch.empty(1, 5, 12, 12, device="meta", requires_grad=True)
    sum(head.loss([features], [sample.proposals], [sample]).values()).backward()
    assert features.grad.shape == features.shape


def test_roi_deduplication_reduces_fc6_rows_and_preserves_gradients(
    build_wsddn_head, make_det_sample, monkeypatch
):
    head = build_wsddn_head()
    samples = [make_det_sample(60, [1, 0, 1]), make_det_sample(40, [0, 1, 0])]
    proposals = [sample.proposals for sample in samples]
    features = torch.rand(2, 5, 12, 12, requires_grad=True)
    row_counts = []
    head.region_mlp.register_forward_pre_hook(lambda _, inputs: row_counts.append(len(inputs[0])))

    def compute_loss_and_gradients():
        loss = sum(head.loss([features], proposals, samples).values())
        return loss, *torch.autograd.grad(loss, [features, head.region_mlp.fc6.weight])

    deduplicated = compute_loss_and_gradients()
    monkeypatch.setattr(SPPRoIExtractor, "deduplicate_rois", lambda self, feats, rois: (rois, None))
    torch.testing.assert_close(deduplicated, compute_loss_and_gradients())
    assert row_counts[0] < row_counts[1] == 100
