"""A config that contradicts its backbone or misaligns its proposals is refused."""

import copy
from functools import cache

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner

from mmwsl import InputError
from mmwsl.apis.config import load_config
from mmwsl.apis.train import train_model
from mmwsl.datasets.synthetic import CLASSES
from mmwsl.engine.checks.backbone import FeatureMapChecker

IMAGENET = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
FLIP = dict(type="RandomFlip", prob=0.5)
FPN = dict(type="FPN", in_channels=[32, 48, 192], out_channels=192, num_outs=3)


@pytest.fixture(scope="module")
def load_recipe(tiny_config):
    return cache(lambda name: load_config(tiny_config(name)))


@pytest.fixture
def make_cfg(load_recipe, tmp_path, monkeypatch):
    """A function that returns a tiny config with overrides."""
    monkeypatch.setattr(Runner, "_log_env", lambda *args: None)
    monkeypatch.setattr(Config, "pretty_text", "")

    def build_cfg(name, options=()):
        cfg = copy.deepcopy(load_recipe(name))
        cfg.merge_from_dict({"train_dataloader.num_workers": 0, **dict(options)})
        cfg.update(work_dir=str(tmp_path), log_level="ERROR")
        cfg.default_hooks.checkpoint = None
        return cfg

    return build_cfg


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fast", {"model.data_preprocessor": IMAGENET}, r"pretrained with mean=\[127.5"),
        ("mil", {"model.data_preprocessor.bgr_to_rgb": False}, "bgr_to_rgb=False"),
        ("fast", {"model.roi_head.bbox_roi_extractor.stride": 14}, r"stride=14.* strides \[16\]"),
        ("fast", {"train_dataloader.dataset.pipeline.2.cell": 14}, "cell=14.* is 16"),
        ("fast", {"test_dataloader": None, "test_cfg": None, "test_evaluator": None,
                  "test_pipeline.2.cell": 14}, "cell=14.* is 16"),
        ("wsddn", {"model.backbone.out_indices": [1, 2, 3], "model.neck": FPN},
         r"featmap_strides=\[16\].* strides \[4, 8, 16\]"),
        ("wsddn", {"model.backbone": dict(_delete_=True, type="ResNet", depth=18)},
         r"featmap_strides=\[16\].* strides \[4, 8, 16, 32\]"),
        ("wsddn", {"model.neck": FPN}, r"3 entries in in_channels.* \[192\]"),
        ("mil", {"model.decode_head.in_channels": 7}, "decode_head.* 7 channels, but receives 48"),
        ("wsddn", {"val_dataloader.dataset.metainfo.classes": CLASSES[::-1]}, "same metainfo"),
        ("wsddn", {"train_dataloader.sampler.type": "InfiniteSampler"}, "never ends an epoch"),
    ],
)  # fmt: skip
def test_train_inconsistent_config_raises(make_cfg, name, options, message):
    with pytest.raises(InputError, match=message):
        train_model(make_cfg(name, options))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda dataset: dict(type="RepeatDataset", times=2, dataset=dataset),
        lambda dataset: dict(type="ConcatDataset", datasets=[dataset]),
        lambda dataset: dict(
            type="MultiImageMixDataset",
            dataset=dict(dataset, pipeline=dataset.pipeline[:-2]),
            pipeline=dataset.pipeline[-2:],
        ),
    ],
)
@pytest.mark.parametrize(
    "flip", [FLIP, dict(type="RandomChoice", transforms=[[dict(type="Color")], [FLIP]])]
)
def test_train_flip_after_proposals_in_wrapper_raises(make_cfg, wrap, flip):
    cfg = make_cfg("wsddn")
    cfg.train_dataloader.dataset.pipeline.insert(-1, flip)
    cfg.train_dataloader.dataset = wrap(cfg.train_dataloader.dataset)
    with pytest.raises(InputError, match="must come after RandomFlip"):
        train_model(cfg)


def test_train_class_aware_sampler_without_absent_images_raises(make_cfg):
    cfg = make_cfg("wsddn", {"model.roi_head.num_classes": 1})
    for dataloader in (cfg.train_dataloader, cfg.val_dataloader):
        dataloader.dataset.metainfo.classes = CLASSES[:1]
    cfg.train_dataloader.sampler = dict(type="ClassAwareSampler")
    with pytest.raises(InputError, match=r"omits the \d+ images without tags"):
        train_model(cfg)


def test_feature_map_checker_changes_no_weight_or_statistic(make_cfg, monkeypatch):
    options = {"train_dataloader.dataset.indices": 2, "val_dataloader.dataset.indices": 1}
    checked = train_model(make_cfg("fast", options)).model
    hooks = [
        hook
        for module in checked.modules()
        for hook in (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
    ]
    assert hooks == [checked.backbone._store_projection]  # The backbone's own hook.
    monkeypatch.setattr(FeatureMapChecker, "_register_once", lambda *args: None)
    unchecked = train_model(make_cfg("fast", options)).model
    torch.testing.assert_close(checked.state_dict(), unchecked.state_dict(), atol=0, rtol=0)
