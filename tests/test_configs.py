"""Every shipped or documented config builds a model that runs a training step and predicts."""

import re
from pathlib import Path

import pytest
import timm
import torch
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DATASETS, MODELS, init_default_scope
from torchvision.ops import box_iou

from mmwsl.apis.config import iter_dataset_cfgs, load_config
from mmwsl.datasets.synthetic import CLASSES

CONFIG_PATHS = sorted((Path(__file__).parents[1] / "configs").glob("[!_]*/*.py"))


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """Make timm create every model with random weights."""
    create_model = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained=False, **kwargs: create_model(name, **kwargs)
    )


def build_small_batch(cfg, stage, voc):
    """Run the config's pipeline, resized to about 64 pixels, on a synthetic image with one tag."""
    dataset_cfg = next(iter_dataset_cfgs(cfg, stage))
    pipeline = dataset_cfg["pipeline"]
    small_sizes = dict(scale=(64, 64), scales=[(64, 64)], long_side=56)
    for transform in pipeline:
        transform.update({key: value for key, value in small_sizes.items() if key in transform})
        if transform["type"] == "ProposalLoader":
            transform["max_proposals"] = 8
    segmentation = dataset_cfg.get("segmentation", False)
    # A decode head's num_classes includes the background.
    num_classes = (
        cfg.model.decode_head["num_classes"] - 1 if segmentation else cfg.model.roi_head.num_classes
    )
    classes = [*CLASSES, *map(str, range(num_classes - len(CLASSES)))]
    dataset = DATASETS.build(
        dict(
            type="VOCTagDataset",
            data_root=voc,
            split=stage,
            test_mode=stage == "test",
            pipeline=pipeline,
            segmentation=segmentation,
            metainfo=dict(classes=classes),
        )
    )
    tag_counts = [dataset.get_data_info(index)["tags"].sum() for index in range(len(dataset))]
    return pseudo_collate([dataset[tag_counts.index(1)]])


def assert_trains_and_predicts(cfg, voc):
    if "region_mlp" in cfg.model.get("roi_head", ()):
        cfg.model.roi_head.region_mlp.out_features = 32  # VGG's fc6 takes seconds to build
    init_default_scope(cfg.default_scope)
    model = revert_sync_batchnorm(MODELS.build(cfg.model)).to(get_device())
    batch = model.data_preprocessor(build_small_batch(cfg, "train", voc), training=True)
    loss, _ = model.train().parse_losses(model(**batch, mode="loss"))
    loss.backward()
    assert all(
        parameter.grad.isfinite().all()
        for parameter in model.parameters()
        if parameter.requires_grad
    )
    with torch.no_grad():
        (prediction,) = model.eval().test_step(build_small_batch(cfg, "test", voc))
    if "pred_sem_seg" in prediction:
        assert prediction.pred_sem_seg.shape == (96, 96)
    if "pred_instances" in prediction:
        boxes = prediction.pred_instances.bboxes
        assert 0 <= boxes.min() < boxes.max() <= 96


def read_python_blocks(markdown_path):
    return re.findall(r"```python\n(.*?)```", markdown_path.read_text(), re.DOTALL)


@pytest.mark.parametrize("path", CONFIG_PATHS, ids=lambda path: path.stem)
def test_shipped_config_trains_and_predicts(path, voc):
    assert_trains_and_predicts(load_config(path), voc)


@pytest.mark.parametrize("example_index", range(3))
def test_documented_extension_trains_and_predicts(example_index, root, voc, tmp_path):
    blocks = read_python_blocks(root / "docs/extending.md")
    module_source, config_source = blocks[2 * example_index : 2 * example_index + 2]
    exec(module_source, {"__name__": __name__})
    (tmp_path / "new.py").write_text(config_source.replace("configs/", f"{root}/configs/"))
    assert_trains_and_predicts(load_config(tmp_path / "new.py"), voc)


@pytest.mark.parametrize("example_index", range(2))
def test_documented_drop_in_config_trains_and_predicts(example_index, root, voc, tmp_path):
    (tmp_path / "weak.py").write_text(read_python_blocks(root / "docs/configs.md")[example_index])
    cfg = load_config(tmp_path / "weak.py")
    if example_index == 1:  # the mmseg example
        cfg.model.update(pretrained=None)
        cfg.model.data_preprocessor.size = (64, 64)
        cfg.test_dataloader.dataset.segmentation = True
    assert_trains_and_predicts(cfg, voc)


def test_seeded_roi_head_in_fast_rcnn_learns_from_dataset_boxes(root, voc):
    cfg = load_config(root / "configs/fast/fast_vit-s_no-prior_voc07.py")
    del cfg.model.mask_head
    cfg.merge_from_dict({"model.type": "FastRCNN", "model.roi_head.seeds": "gt_instances"})
    # As in a supervised pipeline, load the boxes before the resize.
    pipeline = cfg.test_dataloader.dataset.pipeline
    pipeline.insert(1, pipeline.pop(-2))
    batch = build_small_batch(cfg, "test", voc)
    (ground_truth,) = batch["data_samples"][0].gt_instances
    assert ground_truth.bboxes.tensor.max() <= 56
    torch.manual_seed(0)
    model = MODELS.build(cfg.model)
    optimizer = torch.optim.Adam(model.roi_head.parameters(), 1e-3)
    data = model.data_preprocessor(batch, training=True)
    features, (sample,) = model.extract_feat(data["inputs"]), data["data_samples"]
    for _ in range(60):
        optimizer.zero_grad()
        sum(model.roi_head.loss(features, [sample.proposals], [sample]).values()).backward()
        optimizer.step()
    assert model(**data, mode="loss")["loss_cls0"] < 1
    (detections,) = model.eval().roi_head.predict(features, [sample.proposals], [sample])
    assert detections.labels[0] == ground_truth.labels
    assert box_iou(detections.bboxes[:1], ground_truth.bboxes.tensor) > 0.5


def test_self_trained_head_in_encoder_decoder_trains_and_predicts(root, voc):
    fast_cfg = load_config(root / "configs/fast/fast_vit-s_voc07.py")
    cfg = load_config(root / "configs/mil/mil_r50_voc07.py")
    cfg.model.backbone, cfg.model.neck = fast_cfg.model.backbone, fast_cfg.model.neck
    cfg.model.decode_head = dict(fast_cfg.model.mask_head, num_classes=21)
    cfg.train_dataloader.dataset.pipeline[-1].meta_keys = ("img", "tags")
    assert_trains_and_predicts(cfg, voc)
