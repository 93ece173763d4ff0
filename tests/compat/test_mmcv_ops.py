"""mmcv's NMS and RoIAlign work with a compiled mmcv and with mmcv-lite."""

import sys

import pytest
import torch
from mmcv import ops
from mmengine.utils.dl_utils import mmcv_full_available

IS_COMPILED = hasattr(sys.modules["mmcv._ext"], "__file__")


def test_mmcv_full_available_matches_installation():
    assert mmcv_full_available() == IS_COMPILED


def test_nms_offset_changes_iou():
    boxes, scores = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 1]]), torch.tensor([0.5, 0.9])
    assert ops.nms(boxes, scores, 0.6)[1].tolist() == [1, 0]  # IoU 2/4
    assert ops.nms(boxes, scores, 0.6, offset=1)[1].tolist() == [1]  # IoU 6/9


def test_roi_align_averages_and_backpropagates():
    ramp = torch.arange(8.0).expand(1, 1, 8, 8).clone().requires_grad_()
    pooled = ops.RoIAlign(output_size=(1, 2))(ramp, torch.tensor([[0.0, 2, 2, 6, 6]]))
    pooled.sum().backward()
    assert pooled.flatten().tolist() == pytest.approx([2.5, 4.5])
    assert ramp.grad.sum() == pytest.approx(2)


@pytest.mark.skipif(IS_COMPILED, reason="mmcv is compiled")
def test_missing_op_error_includes_op_name():
    with pytest.raises(NotImplementedError, match="softnms needs a compiled mmcv"):
        ops.soft_nms(torch.rand(2, 4), torch.rand(2))
