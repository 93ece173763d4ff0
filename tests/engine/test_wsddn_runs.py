"""End-to-end tests of the shipped WSDDN config, with a tiny random backbone."""

import pickle
import re
import shutil

import cv2
import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector

from mmwsl import InputError
from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model
from mmwsl.datasets.synthetic import CLASSES
from mmwsl.proposals.making import make_proposals


@pytest.fixture(scope="module")
def config(tiny_config):
    return tiny_config("wsddn")


@pytest.fixture(scope="module")
def run_directory(config, tool, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    result = tool("train.py", config, "--work-dir", directory)
    assert result.returncode == 0, result.stderr
    return directory


@pytest.fixture
def make_cfg(config, tmp_path):
    """A function that loads the config with overrides and a temporary work directory."""
    return lambda **options: load_config(config, dict(options, work_dir=str(tmp_path / "work")))


def read_weights(checkpoint):
    return torch.load(checkpoint, weights_only=True)["state_dict"]


def assert_same_weights(first, second):
    torch.testing.assert_close(read_weights(first), read_weights(second), atol=0, rtol=0)


def test_resume_matches_uninterrupted_weights(config, run_directory, tool, tmp_path):
    result = tool(
        "train.py", config, "--work-dir", tmp_path, "--resume", run_directory / "epoch_1.pth"
    )
    assert "resumed epoch: 1" in result.stdout, result.stderr
    assert_same_weights(tmp_path / "epoch_2.pth", run_directory / "epoch_2.pth")
    with pytest.raises(AssertionError):
        assert_same_weights(run_directory / "epoch_1.pth", run_directory / "epoch_2.pth")


def test_train_ignores_ground_truth_boxes_and_masks(make_cfg, run_directory, voc, tmp_path):
    data_root = shutil.copytree(
        voc, tmp_path / "voc", ignore=shutil.ignore_patterns("Segmentation*")
    )
    for index, file in enumerate(sorted(data_root.glob("Annotations/train*"))):
        pattern, replacement = [(r"<bndbox>.*?</bndbox>", ""), (r">\d+<", ">7<")][index % 2]
        file.write_text(re.sub(pattern, replacement, file.read_text()))
    train_model(make_cfg(data_root=data_root))
    assert_same_weights(tmp_path / "work/epoch_2.pth", run_directory / "epoch_2.pth")


def test_test_tool_evaluates_and_saves_detections_and_visualizations(
    config, run_directory, tool, tmp_path
):
    outputs = ["--out", tmp_path / "predictions.pkl", "--show-dir", tmp_path / "visualizations"]
    checkpoints = sorted(run_directory.glob("epoch_*.pth"))
    result = tool(
        "test.py", config, *checkpoints, "--tta", "--amp", "--work-dir", tmp_path, *outputs
    )
    assert re.search(r"mAP: [\d.]+ .*CorLoc: [\d.]+", result.stdout), result.stderr
    assert len(pickle.loads((tmp_path / "predictions.pkl").read_bytes())) == 4
    assert len(list(tmp_path.glob("visualizations/*.jpg"))) == 4


def test_ensemble_of_identical_checkpoints_matches_single_model(make_cfg, run_directory):
    single, ensemble = (
        evaluate_checkpoints(make_cfg(), [run_directory / "epoch_2.pth"] * count)
        for count in (1, 2)
    )
    assert single["pascal_voc/mAP"] == ensemble["pascal_voc/mAP"] > 0


def test_train_amp_on_cpu_approximates_fp32(make_cfg, run_directory, tmp_path):
    train_model(make_cfg(), amp=True)
    key = "roi_head.class_stream.weight"
    half, full = (
        read_weights(directory / "epoch_2.pth")[key]
        for directory in (tmp_path / "work", run_directory)
    )
    assert 0 < (half - full).abs().max() < 0.02


def test_inference_detector_path_and_array_match(config, run_directory, voc):
    model = init_detector(str(config), str(run_directory / "epoch_2.pth"), device="cpu")
    path = str(voc / "JPEGImages/test_0000.jpg")
    first, second = (inference_detector(model, x).pred_instances for x in (path, cv2.imread(path)))
    assert set(first.labels.tolist()) == {0, 1, 2, 3}
    assert torch.equal(first.bboxes, second.bboxes)
    assert len(inference_detector(model, np.zeros((1, 1, 3), np.uint8)).pred_instances) == 4


def test_evaluate_split_without_annotations_only_predicts(make_cfg, run_directory, voc, tmp_path):
    data_root = shutil.copytree(voc, tmp_path / "voc", ignore=shutil.ignore_patterns("*.xml"))
    output_path = tmp_path / "predictions.pkl"
    cfg = make_cfg(data_root=data_root)
    assert evaluate_checkpoints(cfg, [run_directory / "epoch_2.pth"], out=str(output_path)) == {}
    assert len(pickle.loads(output_path.read_bytes())) == 4


def test_train_tool_missing_data_root_prints_one_error(config, tool, tmp_path):
    result = tool("train.py", config, "--work-dir", tmp_path, "--data-root", "nowhere")
    assert result.returncode == 1
    assert "error: the VOC directory nowhere/VOC2007 does not exist" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.roi_head.num_classes": 20}, "dataset has 4 classes .* num_classes=20"),
        ({"model.backbone.weights": "missing.pth"}, r"missing\.pth does not exist"),
        ({"optim_wrapper.optimizer.lr": 1e30}, r"loss_tags.* non-finite at step \d, on .*\.jpg"),
    ],
)
def test_train_failure_reports_cause_and_saves_no_checkpoint(make_cfg, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train_model(make_cfg(**options))
    assert not list(tmp_path.rglob("*.pth"))


def test_train_proposal_loader_before_resize_raises(make_cfg):
    cfg = make_cfg()
    pipeline = cfg.train_dataloader.dataset.pipeline
    pipeline.insert(1, pipeline.pop(-2))
    with pytest.raises(InputError, match="must come after RandomChoiceResize, RandomFlip"):
        train_model(cfg)


def test_box_score_gain_without_edge_boxes_raises(make_cfg):
    cfg = make_cfg()
    cfg.train_dataloader.dataset.pipeline[-2].method = "selective-search"
    with pytest.raises(InputError, match="box_score_gain=0"):
        train_model(cfg)


def test_train_store_must_be_complete_and_matches_cache(make_cfg, run_directory, voc, tmp_path):
    cfg, images = make_cfg(), sorted(voc.glob("JPEGImages/train*"))
    cfg.train_dataloader.dataset.pipeline[-2].store = str(tmp_path / "boxes.db")
    make_proposals(images[1:], tmp_path / "boxes.db", "edge-boxes", {}, workers=1)
    with pytest.raises(InputError, match=r"no proposals for 1 .*train_0000"):
        train_model(cfg)
    make_proposals(images, tmp_path / "boxes.db", "edge-boxes", {}, workers=1)
    train_model(cfg)
    assert_same_weights(tmp_path / "work/epoch_2.pth", run_directory / "epoch_2.pth")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.roi_head.region_mlp.out_features": 8}, "does not match the config"),
        ({"test_dataloader.dataset.metainfo.classes": CLASSES[::-1]}, "was trained on 4 classes"),
    ],
)
def test_evaluate_mismatched_checkpoint_raises(make_cfg, run_directory, options, message):
    with pytest.raises(InputError, match=message):
        evaluate_checkpoints(make_cfg(**options), [run_directory / "epoch_2.pth"])


def test_evaluate_and_resume_execute_no_checkpoint_code(make_cfg, run_directory, tmp_path):
    marker = tmp_path / "executed"

    class Payload:
        def __reduce__(self):
            return open, (str(marker), "w")

    checkpoint = torch.load(run_directory / "epoch_2.pth", weights_only=True)
    torch.save(dict(checkpoint, extra=Payload()), tmp_path / "pickled.pth")
    assert evaluate_checkpoints(make_cfg(), [tmp_path / "pickled.pth"])["pascal_voc/mAP"] > 0
    checkpoint["meta"]["config"] = f"open({str(marker)!r}, 'w').close()"
    torch.save(checkpoint, tmp_path / "config.pth")
    train_model(make_cfg(resume=True, load_from=str(tmp_path / "config.pth")))
    assert not marker.exists()


def test_resume_after_move_with_empty_last_checkpoint_file(make_cfg, run_directory, tmp_path):
    shutil.copytree(run_directory, tmp_path / "work", ignore=shutil.ignore_patterns("epoch_2.pth"))
    (tmp_path / "work/last_checkpoint").write_text("")
    runner = train_model(make_cfg(resume=True))
    assert runner._load_from == str(tmp_path / "work/epoch_1.pth")
    assert_same_weights(tmp_path / "work/epoch_2.pth", run_directory / "epoch_2.pth")


def test_show_dir_never_overwrites_input_images(make_cfg, run_directory, voc, tmp_path):
    data_root = shutil.copytree(voc, tmp_path / "voc")
    with pytest.raises(InputError, match="JPEGImages contains other files"):
        evaluate_checkpoints(
            make_cfg(data_root=data_root),
            [run_directory / "epoch_2.pth"],
            show_dir=str(data_root / "JPEGImages"),
        )
