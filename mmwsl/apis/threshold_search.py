"""Searching per-class thresholds on ground-truth masks. This is pixel-level supervision."""

import copy
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.registry import RUNNERS

from mmwsl.apis.config import get_model_task
from mmwsl.datasets import BaseTagDataset
from mmwsl.models import ILPDecodeHead
from mmwsl.ops.threshold_search import compute_score_histogram, find_best_thresholds
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import write_new_file
from mmwsl.utils.progress import track_progress

_CANDIDATE_THRESHOLDS = torch.tensor(
    [0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
)


@torch.no_grad()
def search_thresholds(cfg: Config, checkpoint: str | Path) -> dict[str, float]:
    """Find the per-class thresholds with the best mIoU on the config's test split.

    Args:
        cfg: The config of a segmentor with an `ILPDecodeHead`. It is not modified.
        checkpoint: The checkpoint file.

    Returns:
        The threshold of each class by name, without the background.

    Raises:
        InputError: If the model has no `ILPDecodeHead`, or the split has no masks.
    """
    runner = RUNNERS.build(copy.deepcopy(cfg))
    model, dataloader = runner.unwrapped_model.eval(), runner.test_dataloader
    is_segmentor = get_model_task(cfg.model) == "segmentation"
    if not is_segmentor or not isinstance(model.decode_head, ILPDecodeHead):
        raise InputError("the config's model has no thresholds: it needs an ILPDecodeHead")
    if isinstance(dataloader.dataset, BaseTagDataset) and not dataloader.dataset.is_labeled:
        raise InputError("the split has no masks to search on")
    runner.load_checkpoint(str(checkpoint))
    # A voting prior replaces scores by thresholded labels, so the search runs without it.
    postprocessor = model.decode_head.postprocessor
    postprocessor.remove_voting_priors()

    initial_thresholds = postprocessor.thresholds.cpu()
    candidates = torch.cat([_CANDIDATE_THRESHOLDS, initial_thresholds]).unique()
    histogram = sum(
        compute_score_histogram(
            sample.seg_logits.data[1:].exp().cpu(), sample.gt_sem_seg.data[0].cpu(), candidates
        )
        for batch in track_progress(dataloader, "Predicting")
        for sample in model.test_step(batch)
    )
    initial_indices = torch.bucketize(initial_thresholds, candidates)
    thresholds = candidates[find_best_thresholds(torch.as_tensor(histogram), initial_indices)]
    class_names = dataloader.dataset.metainfo["classes"][1:]
    return {name: round(value, 6) for name, value in zip(class_names, thresholds.tolist())}


def write_threshold_config(
    path: Path, base: str | Path, thresholds: dict[str, float], split: str
) -> None:
    """Write a config that sets thresholds, and prefixes its metrics with `thresholds_from_masks`.

    Args:
        path: The config file to create.
        base: The config to inherit from.
        thresholds: The threshold of each class by name, in label order.
        split: The split that the thresholds were searched on, which is recorded in a comment.

    Raises:
        InputError: If `path` exists and has other content.
    """
    values = "".join(f"    {value},  # {name!r}\n" for name, value in thresholds.items())
    text = (
        f"# Thresholds searched on the ground-truth masks of {split!r}: pixel-level supervision.\n"
        f"_base_ = [{str(Path(base).resolve())!r}]\n\n"
        f"_thresholds = [\n{values}]\n"
        "model = dict(decode_head=dict(thresholds=_thresholds))\n"
        'val_evaluator = test_evaluator = dict(prefix="thresholds_from_masks")\n'
    )
    write_new_file(path, text.encode())
