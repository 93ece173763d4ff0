"""Tests of the conversion between mask numberings."""

import torch
from mmengine.structures import PixelData

from mmwsl.models.utils.data_samples import get_predicted_mask, pack_mmdet_mask


def test_mask_round_trips_through_mmdet_numbering():
    mask = torch.tensor([[0, 1], [3, 0]])
    pixels = pack_mmdet_mask(mask)
    assert pixels.sem_seg.tolist() == [[[-1, 0], [2, -1]]]
    assert pixels.ignore_index == -1
    for pred_sem_seg in (pixels, pixels.to_dict(), PixelData(data=mask[None])):
        assert torch.equal(get_predicted_mask(pred_sem_seg), mask)
