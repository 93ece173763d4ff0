"""mmwsl in an existing OpenMMLab environment, and with mmdet's and mmseg's tools."""

import json
import re
import shutil
import sys

import pytest
import torch

from mmwsl.datasets.synthetic import CLASSES
from mmwsl.readers import read_voc

MIM = ("-c", "from mim.cli import cli; cli()")

# Overrides for the manual's two examples: small models, small images and the synthetic dataset.
DETECTION_OVERRIDES = """
model = dict(
    backbone=dict(model_name="test_resnet", weights=None),
    neck=dict(in_channels=[32, 48, 192, 96]),
    roi_head=dict(num_classes=4, region_mlp=dict(out_features=16)),
)
_train, _test = _base_.train_pipeline, _base_.test_pipeline
_train[2].scale = _test[2].scale = (96, 96)
train_dataloader = dict(num_workers=1, dataset=dict(pipeline=_train))
val_dataloader = test_dataloader = dict(num_workers=1, dataset=dict(pipeline=_test))
train_cfg = dict(max_epochs=1)
"""
SEGMENTATION_OVERRIDES = f"""
model = dict(
    pretrained=None,
    data_preprocessor=dict(size=(96, 96)),
    backbone=dict(depth=18),
    decode_head=dict(in_channels=512, channels=8, num_classes=5),
)
_train, _test = _base_.train_pipeline, _base_.test_pipeline
_train[1].scale = _test[1].scale = (96, 96)
_names = dict(classes={("background", *CLASSES)}, palette=[[0, 0, 0]] * 5)
train_dataloader = dict(num_workers=1, dataset=dict(pipeline=_train, metainfo=_names))
val_dataloader = test_dataloader = dict(
    num_workers=1, dataset=dict(type="BaseSegDataset", pipeline=_test, metainfo=_names)
)
train_cfg = dict(max_iters=2, val_interval=2)
"""


@pytest.fixture(scope="module")
def openmmlab_environment(root, distributions, overlay, shell):
    """mmwsl, installed with its dependencies on top of `make test-slow`'s second environment."""
    base_python = root / ".venv-openmmlab/bin/python"
    bin_directory, site_packages = overlay(base_python)
    shell(bin_directory / "python", "-m", "pip", "install", f"{distributions['wheel']}[matlab]")
    return base_python, bin_directory, site_packages


@pytest.fixture
def project(root, voc, tmp_path):
    """A directory with the manual's example configs, and datasets at their default paths."""
    voc_directory = shutil.copytree(voc, tmp_path / "data/VOCdevkit/VOC2012")
    (voc_directory / "ImageSets/Segmentation").mkdir()
    (tmp_path / "data/coco/annotations").mkdir(parents=True)
    for split, segmentation_split, coco in (
        ("train", "trainaug", "train2017"),
        ("test", "val", "val2017"),
    ):
        image_sets = voc_directory / "ImageSets"
        shutil.copy(
            image_sets / f"Main/{split}.txt", image_sets / f"Segmentation/{segmentation_split}.txt"
        )
        (tmp_path / f"data/coco/{coco}").symlink_to(voc_directory / "JPEGImages")
        file = tmp_path / f"data/coco/annotations/instances_{coco}.json"
        file.write_text(json.dumps(convert_to_coco(read_voc(voc, split))))
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs/configs.md").read_text(), re.DOTALL)
    host_overrides = dict(mmdet=DETECTION_OVERRIDES, mmsegmentation=SEGMENTATION_OVERRIDES)
    for (name, overrides), block in zip(host_overrides.items(), blocks):
        (tmp_path / f"weak_{name}.py").write_text(block)
        (tmp_path / f"small_{name}.py").write_text(f"_base_ = ['weak_{name}.py']{overrides}")
    return tmp_path


def convert_to_coco(records):
    images = [dict(id=n, file_name=r.path.name, width=96, height=96) for n, r in enumerate(records)]
    objects = [
        dict(image_id=n, category_id=CLASSES.index(name), bbox=[x, y, right - x, bottom - y])
        for n, record in enumerate(records)
        for name, (x, y, right, bottom) in ((i.name, i.box) for i in record.instances)
    ]
    return dict(
        images=images,
        categories=[dict(id=n, name=name) for n, name in enumerate(CLASSES)],
        annotations=[dict(o, id=n + 1, area=900, iscrowd=0) for n, o in enumerate(objects)],
    )


def test_install_changes_no_existing_package(openmmlab_environment, shell):
    def list_packages(python, *options):
        lines = shell(python, "-m", "pip", "list", "--format=freeze", *options).splitlines()
        return {line.partition("==")[0].lower() for line in lines if "==" in line}

    base_python, bin_directory, site_packages = openmmlab_environment
    added = list_packages(bin_directory / "python", "--path", site_packages)
    assert "mmwsl" in added
    assert not added & list_packages(base_python)
    assert not any(name.startswith(("mmcv", "opencv")) for name in added)
    assert "compiled mmcv" in shell(bin_directory / "mmwsl", "doctor")


@pytest.mark.parametrize(("host", "metric"), [("mmdet", "bbox_mAP"), ("mmsegmentation", "mIoU")])
@pytest.mark.parametrize("tools", ["mmwsl", "host"])
def test_stock_config_trains_and_evaluates(host, metric, tools, project, shell, root, request):
    config, options = f"small_{host}.py", ("--work-dir", "out")
    if tools == "mmwsl":
        train, test = ([sys.executable, root / f"tools/{x}.py", config] for x in ("train", "test"))
    else:
        mim = (request.getfixturevalue("openmmlab_environment")[1] / "python", *MIM)
        train, test = [*mim, "train", host, config], [*mim, "test", host, config, "--checkpoint"]
    train_output = shell(*train, *options, cwd=project)
    (checkpoint,) = project.glob("out/*.pth")
    assert torch.load(checkpoint, weights_only=True)["meta"]["mmwsl_format"] == 1
    config_dump = (project / "out" / config).read_bytes()
    # mmseg's test tool ignores `runner_type`, and its runner rewrites the work directory's dump.
    test_options = (
        ("--work-dir", "test") if (tools, host) == ("host", "mmsegmentation") else options
    )
    test_output = shell(*test, checkpoint, *test_options, cwd=project)
    with pytest.raises(AssertionError, match="is from an earlier training run"):
        shell(*train, *options, cwd=project)
    assert (project / "out" / config).read_bytes() == config_dump
    first, second = (
        re.findall(rf"{metric}: ([\d.]+)", output) for output in (train_output, test_output)
    )
    assert first[-1] == second[-1]


def test_fast_suite_passes_in_openmmlab_environment(openmmlab_environment, checkout, shell):
    python = openmmlab_environment[1] / "python"
    shell(python, "-m", "pip", "install", "pytest", "tensorboard")
    assert " passed" in shell(python, "-m", "pytest", "-q", "--tb=line", cwd=checkout)
