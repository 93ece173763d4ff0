"""mmdet's inference APIs and mmengine's TensorBoard backend, on the tiny default recipe."""

import pickle

import cv2
import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmdet.visualization import DetLocalVisualizer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model
from mmwsl.datasets.synthetic import CLASSES


@pytest.fixture(scope="module")
def trained(tiny_config, root, tmp_path_factory):
    """The config, checkpoint and work directory of a run with the manual's TensorBoard example."""
    example = (root / "docs/configs.md").read_text().split("## TensorBoard")[1].split("```")[1]
    config = tiny_config("fast", example.removeprefix("python"))
    work_directory = tmp_path_factory.mktemp("run")
    options = {"work_dir": str(work_directory), "default_hooks.visualization.interval": 2}
    train_model(load_config(config, options)).visualizer.close()
    return str(config), str(work_directory / "epoch_8.pth"), work_directory


def test_tensorboard_logs_losses_metrics_and_images(trained):
    (file,) = trained[2].rglob("events.out.*")
    tags = EventAccumulator(str(file)).Reload().Tags()
    assert {"loss_tags", "loss_mask", "loss_box0", "pascal_voc/mAP", "mIoU"} <= set(tags["scalars"])
    assert tags["images"] == ["val_img"]


def test_det_inferencer_accepts_path_and_array(trained, voc, tmp_path):
    path = str(voc / "JPEGImages/test_0000.jpg")
    expected = inference_detector(init_detector(*trained[:2], device="cpu"), path).pred_instances
    inferencer = DetInferencer(*trained[:2], device="cpu", show_progress=False)
    for prediction in inferencer([path, cv2.imread(path)], out_dir=str(tmp_path))["predictions"]:
        np.testing.assert_allclose(prediction["bboxes"], expected.bboxes, atol=1e-4)
    assert len(list(tmp_path.glob("vis/*.jpg"))) == 2


def test_det_visualizer_labels_mask_with_class_name(trained, voc, monkeypatch):
    model, drawn_texts = init_detector(*trained[:2], device="cpu"), []
    with torch.no_grad():
        model.masks.student.output.bias[-4:] = 100  # the last class, everywhere
    sample = inference_detector(model, str(voc / "JPEGImages/test_0000.jpg"))
    del sample.pred_instances
    visualizer = DetLocalVisualizer()
    visualizer.dataset_meta = model.dataset_meta
    monkeypatch.setattr(visualizer, "draw_texts", lambda text, *a, **kw: drawn_texts.append(text))
    visualizer.add_datasample("name", np.zeros((96, 96, 3), np.uint8), sample, draw_gt=False)
    assert drawn_texts == [CLASSES[-1]]


def test_dumped_detections_contain_no_images(trained, tmp_path):
    output_path = tmp_path / "predictions.pkl"
    evaluate_checkpoints(
        load_config(trained[0], dict(work_dir=str(tmp_path))), [trained[1]], out=str(output_path)
    )
    first_sample = pickle.loads(output_path.read_bytes())[0]
    assert len(first_sample["pred_instances"]["bboxes"])
    assert not {"original_rgb", "pred_sem_seg"} & first_sample.keys()
