"""Tests of the smoothing priors."""

import numpy as np
import pytest
import torch
from mmseg.structures import SegDataSample
from scipy.io import savemat

from mmwsl.cli import main
from mmwsl.images import read_image
from mmwsl.models import BoxPrior, SegmentPrior, SuperpixelPrior


def make_sample(**metainfo):
    return SegDataSample(metainfo=metainfo)


@pytest.mark.parametrize("prior_class", [SuperpixelPrior, BoxPrior, SegmentPrior])
def test_prior_shrinks_oversized_mask_to_object(prior_class):
    image = np.full((120, 160, 3), 200, np.uint8)
    image[40:80, 50:110] = 200, 30, 30
    ground_truth = image[..., 1] < 100
    scores = torch.zeros(2, 120, 160)
    scores[0], scores[1, 25:95, 35:125] = 0.85, 0.9
    input_mask = scores.argmax(dim=0).numpy()

    smoothed_mask = prior_class()(scores, make_sample(original_rgb=image)).argmax(dim=0).numpy()
    assert smoothed_mask[ground_truth].mean() > 0.75
    assert (smoothed_mask != ground_truth).sum() < (input_mask != ground_truth).sum() * 0.8

    one_pixel_sample = make_sample(original_rgb=image[:1, :1])
    one_pixel_scores = prior_class()(scores[:, 50:51, 60:61], one_pixel_sample)
    assert one_pixel_scores.argmax(dim=0).item() == 1


def test_segment_prior_with_imported_mcg_store_uses_segment_scores(voc, tmp_path):
    image_path = voc / "JPEGImages/test_0000.jpg"
    superpixels = np.repeat(np.uint16([[1, 2, 3]]), 32, axis=1).repeat(96, axis=0)
    labels = np.array([np.uint16([1, 2]), np.uint16([2])], object)[:, None]
    (tmp_path / "mcg").mkdir()
    variables = dict(superpixels=superpixels, labels=labels, scores=[[0.8], [0.4]])
    savemat(tmp_path / "mcg/test_0000.mat", variables)
    store_path = str(tmp_path / "mcg.db")
    main(["proposals", "import", str(tmp_path / "mcg"), str(image_path), "-o", store_path])
    sample = make_sample(img_path=str(image_path), original_rgb=read_image(image_path))
    scores = SegmentPrior(store=store_path)(torch.ones(2, 96, 96), sample)
    assert scores[1, 0, ::32].tolist() == pytest.approx([0.8 * 3 / 1.4, 0.6 * 3 / 1.4, 0])
