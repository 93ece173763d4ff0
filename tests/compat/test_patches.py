"""The patches leave the results of mmengine and mmdet unchanged."""

import multiprocessing
import pkgutil

import numpy as np
import pytest
from mmdet.evaluation import eval_map
from mmdet.evaluation.functional import mean_ap
from mmengine.config import Config, config
from yapf.yapflib.yapf_api import FormatCode

from mmwsl import register
from mmwsl.compat import apply_patches


def test_apply_patches_repeated_call_changes_nothing(monkeypatch):
    user_override = object()
    monkeypatch.setattr(mean_ap, "Pool", user_override)
    apply_patches()
    register()
    assert mean_ap.Pool is user_override


def test_config_pretty_text_matches_unpatched(root, monkeypatch):
    cfg = Config.fromfile(root / "configs/wsddn/wsddn_vgg16_voc07.py")
    texts = [cfg.pretty_text, cfg.pretty_text]
    monkeypatch.setattr(config, "FormatCode", FormatCode)
    assert texts == [cfg.pretty_text] * 2


def test_format_code_caches_by_text_and_options():
    text, results = "if x:\n y = 1\n", []
    for indent_width in (2, 4, 2):
        style = dict(based_on_style="pep8", indent_width=indent_width)
        results.append(config.FormatCode(text, style_config=style))
        assert results[-1] == FormatCode(text, style_config=style)
    assert results[0] != results[1]
    assert results[0] is results[2]


def test_find_loader_distinguishes_missing_module():
    assert pkgutil.find_loader("json") is not None
    assert pkgutil.find_loader("mmcv.missing_module") is None


def test_eval_map_starts_no_process(monkeypatch):
    monkeypatch.setattr(
        "multiprocessing.process.BaseProcess.start", lambda _: pytest.fail("a process was started")
    )
    detections = [[np.array([[0, 0, 9, 9, 0.9]])]] * 2
    ground_truth = [dict(bboxes=np.array([[0.0, 0, 9, 9]]), labels=np.array([0]))] * 2
    assert eval_map(detections, ground_truth, logger="silent")[0] == 1


def test_eval_map_matches_process_pool(monkeypatch):
    rng = np.random.default_rng(0)
    boxes = np.array([[0.0, 0, 10, 10], [20, 20, 30, 30]])
    ground_truth = [dict(bboxes=boxes, labels=np.array([0, 1]))] * 6
    detections = [
        [np.c_[box + rng.normal(0, 2, (3, 4)), rng.random(3)] for box in boxes] for _ in range(6)
    ]
    threaded_map, _ = eval_map(detections, ground_truth, logger="silent")
    monkeypatch.setattr(mean_ap, "Pool", multiprocessing.get_context("fork").Pool)
    assert 0 < threaded_map < 1
    assert threaded_map == eval_map(detections, ground_truth, logger="silent", nproc=2)[0]
