"""Run the MIL paper's ablation of mean, max and LSE pooling, and of the priors.

    python benchmarks/mil_ablation.py configs/mil/mil_r50_voc07.py --data-root data/VOCdevkit

Checkpoints are kept in the work directory, so an interrupted run resumes.
"""

import copy
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.apis.train import train_model
from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.cli.tool_args import build_tool_parser, load_config_from_args

SUPERPIXEL_PRIOR = dict(type="SuperpixelPrior")
BOX_PRIOR = dict(type="BoxPrior")
SEGMENT_PRIOR = dict(type="SegmentPrior")
# Without the image-level prior, which scales the scores down, the threshold is the probability at
# which a class exceeds all other labels combined.
NO_PRIOR = dict(image_prior=False, thresholds=0.5)


def evaluate_variant(cfg: Config, pooling: dict, **head_options: Any) -> float:
    """Evaluate one row of the ablation, after training if its pooling has no checkpoint yet.

    Args:
        cfg: The base config. It is not modified.
        pooling: The config of the pooling layer.
        **head_options: Overrides for the config of the decode head.

    Returns:
        The mIoU on the test split.
    """
    cfg = copy.deepcopy(cfg)
    cfg.update(work_dir=f"{cfg.work_dir}/{pooling['type']}", log_level="WARNING", resume=True)
    cfg.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
    cfg.model.decode_head.update(head_options)
    cfg.model.decode_head.pooling = pooling
    checkpoint = Path(cfg.work_dir, f"epoch_{cfg.train_cfg.max_epochs}.pth")
    if not checkpoint.exists():
        train_model(copy.deepcopy(cfg))
    return evaluate_checkpoints(cfg, [checkpoint])["mIoU"]


def main() -> None:
    with exit_on_bad_input():
        cfg = load_config_from_args(build_tool_parser(__doc__).parse_args())
        mean_pool, max_pool = dict(type="MeanPool"), dict(type="MaxPool")
        lse_pool = cfg.model.decode_head.pooling
        rows = {
            "Mean pooling": (mean_pool, NO_PRIOR),
            "Mean + ILP": (mean_pool, {}),
            "Max pooling": (max_pool, NO_PRIOR),
            "Max + ILP": (max_pool, {}),
            "LSE pooling": (lse_pool, NO_PRIOR),
            "LSE, at ILP's threshold": (lse_pool, dict(image_prior=False)),
            "LSE + ILP": (lse_pool, {}),
            "LSE + ILP + SP-sppxl": (lse_pool, dict(priors=[SUPERPIXEL_PRIOR])),
            "LSE + ILP + SP-bb": (lse_pool, dict(priors=[BOX_PRIOR])),
            "LSE + ILP + SP-seg": (lse_pool, dict(priors=[SEGMENT_PRIOR])),
            "LSE + ILP + SP-seg + SP-sppxl": (
                lse_pool,
                dict(priors=[SEGMENT_PRIOR, SUPERPIXEL_PRIOR]),
            ),
        }
        scores = {}
        for name, (pooling, options) in rows.items():
            scores[name] = evaluate_variant(cfg, pooling, **options)
            print(f"{name}: {scores[name]:.1f}", flush=True)
    print("\n| Step | mIoU |\n|---|---:|")
    print("\n".join(f"| {name} | {value:.1f} |" for name, value in scores.items()))


if __name__ == "__main__":
    main()
