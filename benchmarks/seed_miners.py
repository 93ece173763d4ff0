"""Compare WSDDN, OICR, PCL, MIST and mask seeds on the same frozen features, proposals and epochs.

    python benchmarks/seed_miners.py configs/wsddn/wsddn_r50_cpu_voc07.py --data-root data/VOCdevkit

OICR, PCL and MIST use the settings of their VGG16 configs, with a weight of 3 on the first stage's
loss and 10 times the base config's learning rate. Checkpoints are kept in the work directory.
`true-boxes` is a fully supervised control: OICR with the ground-truth boxes as its seeds.
"""

import copy
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.registry import MODELS

from mmwsl.apis.config import load_config
from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model
from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.cli.tool_args import build_tool_parser, load_config_from_args
from mmwsl.models import WSDDNRoIHead
from mmwsl.models.utils.training import average_losses
from mmwsl.ops.seed_boxes import Seeds

CONFIG_DIRECTORY = Path(__file__).parents[1] / "configs"
METHODS = ("wsddn", "oicr", "pcl", "mist", "masks", "true-boxes")


def _add_refinement(cfg: Config, method: str) -> None:
    published = load_config(CONFIG_DIRECTORY / method / f"{method}_vgg16_voc07.py").model
    cfg.model.roi_head.refinement = dict(published.roi_head.refinement, stage_weights=[3, 1, 1])
    cfg.optim_wrapper.paramwise_cfg = dict(custom_keys=dict(refinement=dict(lr_mult=10)))
    cfg.model.test_cfg = published.test_cfg


@MODELS.register_module()
class GroundTruthSeedHead(WSDDNRoIHead):
    """A WSDDN head that supervises its refinement stages with the ground-truth boxes."""

    def loss(self, x, proposals, samples):
        per_image_losses = []
        for fc7, regions, sample in zip(self._extract_roi_feats(x, proposals), proposals, samples):
            gt_boxes, gt_labels = sample.gt_instances.bboxes, sample.gt_instances.labels
            seeds = Seeds(gt_boxes, gt_labels + 1, torch.ones_like(gt_boxes[:, 0]))
            losses = self.refinement.loss_from_seeds(self.dropout(fc7), regions.bboxes, seeds)
            per_image_losses.append(losses)
        return average_losses(per_image_losses)


def _use_ground_truth_seeds(cfg: Config) -> None:
    _add_refinement(cfg, "oicr")
    cfg.model.roi_head.type = "GroundTruthSeedHead"
    dataset_cfg = cfg.train_dataloader.dataset
    dataset_cfg.test_mode = True
    dataset_cfg.pipeline.insert(1, dict(type="LoadAnnotations"))


def _use_mask_seeds(cfg: Config) -> None:
    """Use the no-prior recipe's heads, with its four stages compressed into the base's epochs."""
    fast_cfg = load_config(CONFIG_DIRECTORY / "fast/fast_vit-s_no-prior_voc07.py")
    standardize = cfg.model.neck[0]
    (num_channels,) = channels = standardize.in_channels
    (stride,) = cfg.model.roi_head.bbox_roi_extractor.featmap_strides
    fast_cfg.merge_from_dict(
        {
            "model.mask_head.in_channels": channels,
            "model.mask_head.tag_head": dict(in_channels=num_channels, channels=num_channels),
            "model.mask_head.masker.in_channels": num_channels,
            "model.roi_head.neck.in_channels": channels,
            "model.roi_head.bbox_roi_extractor.stride": stride,
        }
    )
    cfg.model = dict(fast_cfg.model, backbone=cfg.model.backbone, neck=standardize)
    for loader in ("train_dataloader", "test_dataloader"):
        cfg[loader].dataset.pipeline[-1] = fast_cfg[loader].dataset.pipeline[-1]
    stages = [
        dict(train=["masks.tag_head", "masks.masker"], epochs=1, lr=1e-3),
        dict(train=["masks.student"], epochs=1, lr=1e-3),
        dict(train=["roi_head"], epochs=cfg.train_cfg.max_epochs - 2, lr=1e-3),
    ]
    cfg.update(custom_hooks=[dict(type="StageHook", stages=stages)], param_scheduler=None)
    cfg.test_evaluator = fast_cfg.test_evaluator


def _evaluate_method(cfg: Config, method: str) -> dict[str, float]:
    cfg.update(work_dir=f"{cfg.work_dir}/{method}", resume=True)
    cfg.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
    if method == "masks":
        _use_mask_seeds(cfg)
    elif method == "true-boxes":
        _use_ground_truth_seeds(cfg)
    elif method != "wsddn":
        _add_refinement(cfg, method)
    checkpoint = Path(cfg.work_dir, f"epoch_{cfg.train_cfg.max_epochs}.pth")
    if not checkpoint.exists():
        train_model(copy.deepcopy(cfg))
    return evaluate_checkpoints(cfg, [checkpoint])


def main() -> None:
    parser = build_tool_parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    args = parser.parse_args()
    with exit_on_bad_input(parser):
        scores = {
            method: _evaluate_method(load_config_from_args(args), method) for method in args.methods
        }
    print("\n| Method | mAP | CorLoc |\n|---|---:|---:|")
    for method, metrics in scores.items():
        values = (f"{100 * metrics[key]:.1f}" for key in ("pascal_voc/mAP", "corloc/CorLoc"))
        print(f"| {method} | {' | '.join(values)} |")


if __name__ == "__main__":
    main()
