"""Each stock component of mmdet, mmseg and timm works with tags, or is refused by name."""

import copy
import runpy
import sys
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import mmdet
import mmseg
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import MODELS, init_default_scope
from mmengine.runner import Runner

from mmwsl import InputError
from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model

# fmt: off
RESNET = dict(depth=50, base_channels=8, stem_channels=8)
RESNEXT = dict(RESNET, groups=2, base_width=4)
SWIN = dict(embed_dims=8, depths=[1] * 4, num_heads=[1] * 4)
PYRAMID = dict(num_layers=[1] * 4, embed_dims=8, num_heads=[1] * 4)
VIT = dict(img_size=64, embed_dims=8, num_layers=1, num_heads=1)
TWINS = dict(embed_dims=[8] * 4, num_heads=[1] * 4, depths=[1] * 4)
HRNET = dict(extra={
    f"stage{n}": dict(
        num_modules=1, num_branches=n, block="BASIC", num_blocks=[1] * n, num_channels=[8] * n
    )
    for n in (1, 2, 3, 4)
})
# Each table maps a type to its arguments.
MMDET_BACKBONES = {
    "ResNet": RESNET, "ResNetV1d": RESNET, "ResNeXt": RESNEXT, "ResNeSt": dict(depth=50),
    "Res2Net": RESNET, "DetectoRS_ResNet": RESNET, "DetectoRS_ResNeXt": RESNEXT,
    "TridentResNet": dict(
        RESNET, num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,),
        num_branch=3, test_branch_idx=1, trident_dilations=(1, 2, 3),
    ),
    "RegNet": dict(arch="regnetx_400mf"), "MobileNetV2": dict(widen_factor=0.25),
    "EfficientNet": dict(arch="b0", out_indices=(4,)), "Darknet": {}, "HRNet": HRNET,
    "CSPDarknet": dict(widen_factor=0.125), "CSPNeXt": dict(widen_factor=0.125),
    "HourglassNet": dict(
        downsample_times=1, num_stacks=1, stage_channels=(8, 8), stage_blocks=(1, 1), feat_channel=8
    ),
    "PyramidVisionTransformer": PYRAMID, "PyramidVisionTransformerV2": PYRAMID,
    "SwinTransformer": SWIN, "SSDVGG": dict(depth=16, out_feature_indices=(22,)),
    "mmcv.cnn.VGG": dict(depth=11, out_indices=(3,)),
}
MMSEG_BACKBONES = {
    "ResNetV1c": RESNET, "ResNeXt": RESNEXT, "ResNeSt": dict(depth=50), "HRNet": HRNET,
    "MobileNetV2": dict(widen_factor=0.25), "MobileNetV3": {}, "UNet": dict(base_channels=4),
    "CGNet": {}, "ERFNet": {}, "FastSCNN": {}, "BiSeNetV2": {},
    "BiSeNetV1": dict(backbone_cfg=dict(type="ResNet", depth=18)),
    "ICNet": dict(backbone_cfg=dict(RESNET, type="ResNetV1c"), layer_channels=(64, 256)),
    "STDCNet": dict(
        stdc_type="STDCNet1", in_channels=3, channels=(8, 16, 32, 32, 32), bottleneck_type="cat",
        norm_cfg=dict(type="BN"), act_cfg=dict(type="ReLU"),
    ),
    "DDRNet": dict(channels=8), "PIDNet": dict(channels=8), "SwinTransformer": SWIN,
    "VisionTransformer": VIT, "BEiT": VIT, "MAE": VIT, "MixVisionTransformer": PYRAMID,
    "PCPVT": TWINS,
    "SVT": dict(TWINS, mlp_ratios=[1] * 4, sr_ratios=[1] * 4, windiow_sizes=[2] * 4),
    "MSCAN": dict(embed_dims=[8] * 4, depths=[1] * 4, norm_cfg=dict(type="BN")),
    "TIMMBackbone": dict(model_name="test_resnet", pretrained=False),
    "mmcv.cnn.VGG": dict(depth=11, out_indices=(3,)),
}
TIMM_BACKBONES = {
    "test_convnext": {}, "test_efficientnet": {}, "test_vit": {}, "hrnet_w18_small": {},
    "swin_tiny_patch4_window7_224": dict(embed_dim=24),
    "swinv2_tiny_window8_256": dict(embed_dim=24), "sam2_hiera_tiny": dict(embed_dim=8),
    "hiera_tiny_224": dict(embed_dim=8), "maxvit_pico_rw_256": {},
    "beit_base_patch16_224": dict(embed_dim=24, depth=1),
}
CROP = dict(crop_size=(48, 48))
FLIP = dict(type="RandomFlip", prob=1.0)
MMDET_TRANSFORMS = {
    "RandomResize": dict(scale=(64, 64), ratio_range=(0.8, 1.2)), "RandomCrop": CROP,
    "FixShapeResize": dict(width=64, height=48), "ResizeShortestEdge": dict(scale=48),
    "Pad": dict(size_divisor=32), "PhotoMetricDistortion": {}, "YOLOXHSVRandomAug": {},
    "RandomGrayscale": dict(prob=1.0, keep_channels=True), "Rotate": {}, "ShearX": {},
    "TranslateY": {}, "Color": {}, "AutoAugment": {}, "RandAugment": {}, "LoadAnnotations": {},
    "CutOut": dict(n_holes=1, cutout_shape=(8, 8)), "RandomErasing": dict(n_patches=1, ratio=0.2),
    "RandomApply": dict(transforms=[FLIP]), "RandomOrder": dict(transforms=[FLIP]),
    "CenterCrop": CROP, "Expand": {}, "mmcv.transforms.RandomFlip": dict(prob=1.0),
    "MinIoURandomCrop": {}, "RandomShift": {}, "RandomAffine": {}, "FilterAnnotations": {},
    "Mosaic": {}, "MixUp": {}, "CachedMosaic": {}, "CachedMixUp": {}, "CopyPaste": {},
}
MMSEG_TRANSFORMS = {
    "RandomResize": dict(scale=(64, 64), ratio_range=(0.8, 1.2)), "RandomCrop": CROP,
    "RandomFlip": dict(prob=1.0), "RandomRotate": dict(prob=1.0, degree=10), "RandomRotFlip": {},
    "ResizeToMultiple": {}, "PhotoMetricDistortion": {}, "CLAHE": {}, "AdjustGamma": {},
    "RGB2Gray": {}, "Rerange": {}, "Pad": dict(size_divisor=32), "CenterCrop": CROP,
    "RandomCutOut": dict(prob=1.0, n_holes=1, cutout_shape=(8, 8)),
    "LoadAnnotations": {}, "GenerateEdge": {}, "RandomMosaic": dict(prob=1.0),
}
WRAPPERS = {
    "RepeatDataset": dict(times=2), "ConcatDataset": {},
    "ClassBalancedDataset": dict(oversample_thr=0.9), "MultiImageMixDataset": dict(pipeline=[]),
}
SOURCES = dict(batch_size=2, source_ratio=[1, 1])
SAMPLERS = {
    "InfiniteSampler": {}, "ClassAwareSampler": {}, "MultiSourceSampler": SOURCES,
    "GroupMultiSourceSampler": SOURCES, "MultiDataSampler": dict(dataset_ratio=[1, 1]),
    "CustomSampleSizeSampler": dict(dataset_size=[2, -1]), "AspectRatioBatchSampler": {},
    "MultiDataAspectRatioBatchSampler": dict(num_datasets=2),
}
FCN_HEAD = dict(type="FCNHead", in_channels=48, channels=8, num_classes=5)

GROUND_TRUTH, MIXING = "needs boxes or masks", "combines several images"
HOMOGRAPHY, IMAGE_SIZE = "records no homography", "fails at the input size"
# The reason in the error message of each type that is refused. docs/configs.md lists them.
REFUSALS = {
    "TridentResNet": "several feature maps per image", "PIDNet": "other feature maps in testing",
    "hiera_tiny_224": IMAGE_SIZE, "maxvit_pico_rw_256": IMAGE_SIZE,
    "beit_base_patch16_224": IMAGE_SIZE, "wsddn-CenterCrop": HOMOGRAPHY, "Expand": HOMOGRAPHY,
    "mmcv.transforms.RandomFlip": HOMOGRAPHY, "MinIoURandomCrop": GROUND_TRUTH,
    "RandomShift": GROUND_TRUTH, "RandomAffine": GROUND_TRUTH, "FilterAnnotations": GROUND_TRUTH,
    "mil-LoadAnnotations": GROUND_TRUTH, "GenerateEdge": GROUND_TRUTH, "FCNHead": GROUND_TRUTH,
    "Mosaic": MIXING, "MixUp": MIXING, "CachedMosaic": MIXING, "CachedMixUp": MIXING,
    "CopyPaste": MIXING, "RandomMosaic": MIXING, "BatchSyncRandomResize": "not their proposals",
}
QUICK_CASES = {
    "wsddn-backbone-mmcv.cnn.VGG", "mil-wrapper-ClassBalancedDataset", "mil-head-FCNHead",
    "wsddn-sampler-ClassAwareSampler", "wsddn-sampler-AspectRatioBatchSampler",
    "wsddn-transform-Mosaic", "wsddn-transform-Expand", "wsddn-transform-RandomShift",
}
# fmt: on


def train_and_validate(cfg, context):
    """Train one step, check that it updates the head, and validate."""
    cfg.train_cfg = dict(type="IterBasedTrainLoop", max_iters=1, val_interval=1)
    cfg.update(param_scheduler=None, custom_hooks=[], log_processor=dict(by_epoch=False))
    cfg.default_hooks.checkpoint = None
    cfg.optim_wrapper.accumulative_counts = 1
    cfg.train_dataloader.batch_size = cfg.pop("batch_size", 2)
    cfg.val_dataloader.dataset.indices = 1
    runner = train_model(cfg)
    assert runner.message_hub.get_scalar("train/loss").current() > 0
    assert any(name.startswith("val/") for name in runner.message_hub.log_scalars)


def run_backbone(component, cfg, context):
    """Use a backbone, with the channels and strides that it has on a square image."""
    init_default_scope(cfg.default_scope)
    side = 64
    if component["type"] == "TimmTrunk":
        feature_info = MODELS.build(component).trunk.feature_info
        channels, strides = feature_info.channels(), feature_info.reduction()
        side = 72  # not a multiple of any stride above 8
    else:
        with torch.no_grad():
            backbone = MODELS.build(component)
            backbone.eval()
            maps = backbone(torch.zeros(1, 3, side, side))
        maps = [maps] if isinstance(maps, torch.Tensor) else maps
        channels, strides = [m.shape[1] for m in maps], [side // m.shape[2] for m in maps]
    cfg.model.update(neck=None)
    cfg.model.backbone = component
    if "roi_head" in cfg.model:
        cfg.model.roi_head.bbox_roi_extractor.featmap_strides = strides[:1]
        cfg.model.roi_head.region_mlp.in_features = 5 * channels[0]
    else:
        cfg.model.decode_head.in_channels = channels[-1]
    for dataloader in (cfg.train_dataloader, cfg.val_dataloader):
        for transform in dataloader.dataset.pipeline:
            sizes = dict(scale=(side, side), scales=[(side, side)])
            transform.update({key: value for key, value in sizes.items() if key in transform})
    train_and_validate(cfg, context)


def run_timm_backbone(component, cfg, context):
    arguments = dict(model_name=component.pop("type"), weights=None, model_args=component)
    run_backbone(dict(arguments, type="TimmTrunk"), cfg, context)


def run_transform(component, cfg, context):
    pipeline = cfg.train_dataloader.dataset.pipeline
    pipeline.insert(-3 if "roi_head" in cfg.model else -1, component)
    train_and_validate(cfg, context)


def wrap_dataset(component, cfg):
    dataset = cfg.train_dataloader.dataset
    is_concatenation = component["type"] == "ConcatDataset"
    inner = dict(datasets=[dataset, dataset]) if is_concatenation else dict(dataset=dataset)
    cfg.train_dataloader.dataset = component | inner


def run_wrapper(component, cfg, context):
    wrap_dataset(component, cfg)
    train_and_validate(cfg, context)


def run_sampler(component, cfg, context):
    wrap_dataset(dict(type="RepeatDataset", times=1), cfg)
    wrap_dataset(dict(type="ConcatDataset"), cfg)
    cfg.train_dataloader["batch_sampler" if "Batch" in component["type"] else "sampler"] = component
    if "num_datasets" in component:
        cfg.batch_size = [2, 2]
    train_and_validate(cfg, context)


def run_head(component, cfg, context):
    cfg.model.auxiliary_head = component
    train_and_validate(cfg, context)


def run_batch_augment(component, cfg, context):
    cfg.model.data_preprocessor.batch_augments = [component]
    train_and_validate(cfg, context)


def run_compile(component, cfg, context):
    graphs = []

    def record_graph(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    context.monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record_graph))
    cfg.compile = True
    if "cache_gb" in cfg.model.backbone:
        cfg.model.backbone.cache_gb = 0
    train_and_validate(cfg, context)
    assert graphs


def run_tool(component, cfg, context):
    """Run an analysis tool in this process, and check its output text or file."""
    host = mmdet if "roi_head" in cfg.model else mmseg
    script = Path(host.__path__[0], ".mim/tools", component["type"])
    values = dict(context.get_run_files(), out=context.output_directory)
    arguments = component["arguments"].format(**values).split()
    context.monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    context.capsys.readouterr()
    runpy.run_path(str(script), run_name="__main__")
    expected = component["expected"]
    assert expected in context.capsys.readouterr().out or any(values["out"].rglob(expected))


def build_tool_table(*rows):
    return {
        f"analysis_tools/{name}.py": dict(arguments=arguments, expected=expected)
        for name, arguments, expected in rows
    }


BROWSE = ("browse_dataset", "{config} --not-show --output-dir {out}", "train_0000.jpg")
CONFUSION = ("confusion_matrix", "{config} {predictions} {out}", "confusion_matrix.png")
MMDET_TOOLS = build_tool_table(
    BROWSE,
    CONFUSION,
    ("benchmark", "{config} --task dataset --max-iter 2 --num-warmup 1 --work-dir {out}", "*.log"),
    (
        "analyze_results",
        "{config} {predictions} {out} --topk 1 "
        "--cfg-options train_dataloader.dataset.pipeline.1.type=LoadAnnotations",
        "good/*.jpg",
    ),
)
MODEL_TOOLS = build_tool_table(
    ("get_flops", "{config} --num-images 1", "Flops: "),
    ("eval_metric", "{config} {predictions}", "pascal_voc/mAP"),
)
GROUPS = [
    ("wsddn", "backbone", run_backbone, MMDET_BACKBONES),
    ("mil", "backbone", run_backbone, MMSEG_BACKBONES),
    ("wsddn", "timm", run_timm_backbone, TIMM_BACKBONES),
    ("wsddn", "transform", run_transform, MMDET_TRANSFORMS),
    ("mil", "transform", run_transform, MMSEG_TRANSFORMS),
    ("wsddn", "wrapper", run_wrapper, WRAPPERS),
    ("mil", "wrapper", run_wrapper, WRAPPERS),
    ("wsddn", "sampler", run_sampler, SAMPLERS),
    ("mil", "head", run_head, {"FCNHead": FCN_HEAD, "ILPDecodeHead": FCN_HEAD}),
    (
        "wsddn",
        "batch",
        run_batch_augment,
        {"BatchSyncRandomResize": dict(random_size_range=(1, 2))},
    ),
    *((name, "compile", run_compile, {"backbone": {}}) for name in ("wsddn", "fast")),
    ("wsddn", "tool", run_tool, MMDET_TOOLS | MODEL_TOOLS),
    ("fast", "tool", run_tool, MODEL_TOOLS),
    ("mil", "tool", run_tool, build_tool_table(BROWSE, CONFUSION)),
]


def list_cases():
    for recipe, kind, run_component, table in GROUPS:
        for name, arguments in table.items():
            case_id = f"{recipe}-{kind}-{name}"
            reason = REFUSALS.get(f"{recipe}-{name}", REFUSALS.get(name))
            marks = () if case_id in QUICK_CASES else pytest.mark.slow
            component = dict(arguments, type=name)
            yield pytest.param(recipe, run_component, component, reason, id=case_id, marks=marks)


@pytest.fixture(scope="module")
def load_recipe(tiny_config):
    """A function that loads a tiny config once, without worker processes."""

    @cache
    def load(recipe):
        overrides = "train_dataloader['num_workers'] = 0\n"
        if recipe == "mil":  # compiling the prior's proposal method takes longer than many cases
            overrides += "model['decode_head']['priors'] = []\n"
        return load_config(tiny_config(recipe, overrides))

    return load


@pytest.fixture(scope="module")
def get_run_files(load_recipe, tmp_path_factory):
    """A function that returns a tiny config's path and the predictions of its untrained model."""

    @cache
    def write_run_files(recipe):
        directory, cfg = tmp_path_factory.mktemp(recipe), copy.deepcopy(load_recipe(recipe))
        cfg.work_dir = str(directory / "work")
        init_default_scope(cfg.default_scope)
        torch.save(MODELS.build(cfg.model).state_dict(), directory / "model.pth")
        predictions = directory / ("out/boxes.pkl" if "roi_head" in cfg.model else "masks")
        evaluate_checkpoints(cfg, [directory / "model.pth"], out=str(predictions))
        for path in predictions.glob(".*"):  # mmseg's tool opens every file as an image
            path.unlink()
        return dict(config=cfg.filename, predictions=predictions)

    return write_run_files


@pytest.mark.parametrize(("recipe", "run_component", "component", "reason"), list(list_cases()))
def test_stock_component_works_or_is_refused_by_name(
    recipe, run_component, component, reason, load_recipe, get_run_files, tmp_path, request
):
    monkeypatch, capsys = map(request.getfixturevalue, ("monkeypatch", "capsys"))
    # Logging the environment and formatting the config take longer than the step.
    monkeypatch.setattr(Runner, "_log_env", lambda *args: None)
    monkeypatch.setattr(Config, "pretty_text", "")
    cfg = copy.deepcopy(load_recipe(recipe))
    cfg.update(work_dir=str(tmp_path / "work"), log_level="ERROR")
    context = SimpleNamespace(
        monkeypatch=monkeypatch,
        capsys=capsys,
        output_directory=tmp_path / "output",
        get_run_files=partial(get_run_files, recipe),
    )
    if reason is None:
        run_component(dict(component), cfg, context)
        return
    with pytest.raises(InputError, match=f"{component['type'].split('.')[-1]}.*{reason}"):
        run_component(dict(component), cfg, context)
