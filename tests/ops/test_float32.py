"""Training and inference create no float64 tensor, because Apple's MPS does not support it."""

import traceback

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from mmwsl.apis.config import load_config
from mmwsl.apis.train import train_model
from mmwsl.ops.nms import select_detections
from mmwsl.ops.smoothing import compute_box_objectness


class Float64Recorder(TorchDispatchMode):
    """Records the innermost line of mmwsl's ops or models that creates each float64 tensor."""

    def __init__(self):
        super().__init__()
        self.locations = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if any(getattr(item, "dtype", None) is torch.float64 for item in tree_flatten(result)[0]):
            frames = [
                frame
                for frame in traceback.extract_stack()
                if "mmwsl/ops/" in frame.filename or "mmwsl/models/" in frame.filename
            ]
            # `new_tensor` wraps a NumPy array on the host, and converts it before the transfer.
            if frames and "new_tensor(np." not in frames[-1].line:
                self.locations.add(f"{frames[-1].filename}:{frames[-1].lineno}")
        return result


def make_boxes(count, side):
    corners = torch.rand(count, 2, generator=torch.manual_seed(0)) * side / 2
    return torch.cat([corners, corners + (0.5 + torch.rand(count, 2)) * side / 3], dim=1)


def test_float64_recorder_float64_input_is_recorded():
    with Float64Recorder() as recorder:
        compute_box_objectness(make_boxes(2, 8).double(), torch.ones(2), (8, 8))
    assert recorder.locations


@pytest.mark.parametrize("autocast", [False, True])
def test_box_voting_float32_matches_float64_mean(autocast):
    boxes, scores = make_boxes(2000, 4000), torch.rand(2000, 1)
    boxes[:, 2] = 4000
    with Float64Recorder() as recorder, torch.autocast("cpu", enabled=autocast):
        voted_boxes, _, _ = select_detections(boxes, scores, 0, 0.4, 1, vote_iou=-1)
    assert not recorder.locations
    expected = scores.double().T @ boxes.double() / scores.double().sum()
    torch.testing.assert_close(voted_boxes, expected.float())
    assert voted_boxes[0, 2] == 4000


@pytest.mark.parametrize("scale", [0, 1e-20, 1, 1e6])
def test_box_objectness_float32_matches_float64_mean(scale):
    boxes, scores = make_boxes(2000, 48).round(), scale * 10 ** (-5 * torch.rand(2000))
    with Float64Recorder() as recorder:
        objectness = compute_box_objectness(boxes, scores, (64, 64))
    assert not recorder.locations
    pixels = torch.arange(64)
    is_covered = (boxes[:, :2, None] <= pixels) & (pixels < boxes[:, 2:, None])
    columns, rows = is_covered.double().unbind(dim=1)
    expected = (rows.T * scores.double() @ columns / (rows.T @ columns)).nan_to_num()
    torch.testing.assert_close(objectness, expected.float(), rtol=1e-6, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fast", "wsddn", "mil"])
def test_training_and_validation_create_no_float64(name, tiny_config, tmp_path):
    cfg = load_config(tiny_config(name), dict(work_dir=str(tmp_path)))
    with Float64Recorder() as recorder:
        train_model(cfg)
    assert not recorder.locations
