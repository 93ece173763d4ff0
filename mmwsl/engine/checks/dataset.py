"""Checks of tag datasets, inside any dataset wrappers, against a model and a sampler."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from mmdet.datasets.samplers import ClassAwareSampler, MultiSourceSampler
from mmdet.models import BatchResize, BatchSyncRandomResize
from mmengine.dataset import InfiniteSampler
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch import nn

from mmwsl.datasets import BaseTagDataset, ProposalLoader
from mmwsl.datasets.base import ABSENT, PRESENT
from mmwsl.engine.checks.pipeline import (
    check_proposal_alignment,
    check_tag_transforms,
    expand_pipeline,
    list_ground_truth_transforms,
)
from mmwsl.images import read_image
from mmwsl.models import SeededRoIHead, WSDDNRoIHead
from mmwsl.proposals.source import ProposalSource
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name, format_items


def unwrap_dataset(dataset: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Iterate over the innermost datasets of nested dataset wrappers.

    Args:
        dataset: A built dataset or wrapper.

    Yields:
        Each innermost dataset, and its transforms followed by those of its wrappers.
    """
    pipeline = getattr(dataset, "pipeline", [])
    transforms = pipeline if isinstance(pipeline, list) else [pipeline]
    children = (
        [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", ())
    )
    if not children:
        yield dataset, transforms
    for child in children:
        for inner_dataset, inner_transforms in unwrap_dataset(child):
            yield inner_dataset, inner_transforms + transforms


def check_datasets(datasets: Sequence[Any], model: nn.Module) -> None:
    """Check the classes, transform order and proposals of tag datasets against a model.

    Args:
        datasets: Datasets or wrappers. Only each `BaseTagDataset` in them is checked.
        model: The model, without wrappers.

    Raises:
        InputError: If the classes differ between datasets or from a head's, proposals would be
            misaligned, the proposal store lacks an image, or the proposal scores are unsuitable
            for `box_score_gain`.
    """
    tag_datasets = [pair for dataset in datasets for pair in _list_tag_datasets(dataset)]
    for dataset, pipeline in tag_datasets:
        _check_classes(dataset, tag_datasets[0][0], model)
        sequences = expand_pipeline(pipeline)
        for transforms in sequences:
            check_proposal_alignment(transforms)
        for transform in sequences[0]:
            if isinstance(transform, ProposalLoader):
                _check_proposal_source(transform.source, dataset, model)


def check_tag_supervision(dataset: Any, model: nn.Module) -> None:
    """Check that the training pipeline and the heads need nothing but tags.

    Args:
        dataset: The training dataset or wrapper. Only each `BaseTagDataset` in it is checked.
        model: The model, without wrappers.

    Raises:
        InputError: If a stock component needs boxes or masks, or invalidates tags or proposals.
    """
    for inner_dataset, pipeline in _list_tag_datasets(dataset):
        has_ground_truth = {"instances", "seg_map_path"} & inner_dataset.get_data_info(0).keys()
        for transforms in expand_pipeline(pipeline):
            check_tag_transforms(transforms)
            # A user's own transform may generate pseudo-labels.
            is_stock = all(_is_from(item, "mmcv", "mmdet", "mmseg", "mmwsl") for item in transforms)
            names = [*list_ground_truth_transforms(transforms), *_list_supervised_heads(model)]
            if names and is_stock and not has_ground_truth:
                raise InputError(
                    f"{format_items(names)} needs boxes or masks, but the training samples of "
                    f"{type(inner_dataset).__name__} have only tags. Remove it from the config"
                )
        for module in model.modules():
            if isinstance(module, BatchResize | BatchSyncRandomResize):
                raise InputError(
                    f"{type(module).__name__} in batch_augments resizes the images but not their "
                    "proposals. Use RandomChoiceResize in the pipeline"
                )


def check_sampler(runner: Runner) -> None:
    """Check that the training sampler ends each epoch, and samples the absence of every class.

    Args:
        runner: The runner, with a built training loop.

    Raises:
        InputError: If an epoch-based loop has an infinite sampler, or `ClassAwareSampler` omits
            all the images that lack a class.
    """
    dataloader = runner.train_dataloader
    sampler = getattr(dataloader.batch_sampler, "sampler", dataloader.sampler)
    is_infinite = isinstance(sampler, InfiniteSampler | MultiSourceSampler)
    if is_infinite and isinstance(runner.train_loop, EpochBasedTrainLoop):
        raise InputError(
            f"{type(sampler).__name__} never ends an epoch, so it needs an IterBasedTrainLoop"
        )
    datasets = [dataset for dataset, _ in _list_tag_datasets(dataloader.dataset)]
    # In a segmentation dataset, negatives belong to the background class, so they are sampled.
    if not isinstance(sampler, ClassAwareSampler) or not datasets or datasets[0].segmentation:
        return
    tags = np.stack([d.get_data_info(i)["tags"] for d in datasets for i in range(len(d))])
    is_sampled, is_absent = (tags == PRESENT).any(axis=1), tags == ABSENT
    is_unlearnable = is_absent.any(axis=0) & ~is_absent[is_sampled].any(axis=0)
    message = f"ClassAwareSampler omits the {(~is_sampled).sum()} images without tags"
    if is_unlearnable.any():
        names = np.array(datasets[0].tag_names)[is_unlearnable].tolist()
        raise InputError(
            f"{message}, and every other image has {format_items(names)}. Use ClassBalancedDataset"
        )
    if not is_sampled.all():
        runner.logger.warning(f"{message}. ClassBalancedDataset keeps them.")


def _list_tag_datasets(dataset: Any) -> list[tuple[BaseTagDataset, list[Any]]]:
    return [pair for pair in unwrap_dataset(dataset) if isinstance(pair[0], BaseTagDataset)]


def _is_from(instance: Any, *packages: str) -> bool:
    """Check whether the class of `instance` is defined in one of the top-level `packages`."""
    return type(instance).__module__.partition(".")[0] in packages


def _iter_heads(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Iterate over the model's heads and their attribute names. mmseg allows lists of heads."""
    for name, child in model.named_children():
        if name.endswith("_head"):
            yield from ((name, h) for h in (child if isinstance(child, nn.ModuleList) else [child]))


def _list_supervised_heads(model: nn.Module) -> list[str]:
    """Describe the heads whose losses read ground-truth boxes or masks."""
    return [
        f"model.{name} ({type(head).__name__})"
        for name, head in _iter_heads(model)
        if _is_from(head, "mmdet", "mmseg")
        or (isinstance(head, SeededRoIHead) and head.seeds == "gt_instances")
    ]


def _check_classes(dataset: BaseTagDataset, reference: BaseTagDataset, model: nn.Module) -> None:
    """Check that a dataset has the classes of `reference`, and as many as each head."""
    classes = dataset.metainfo["classes"]
    for name, head in _iter_heads(model):
        # The head may be one of mmdet's or mmseg's, and not all of those have `num_classes`.
        if getattr(head, "num_classes", len(classes)) != len(classes):
            raise InputError(
                f"the dataset has {len(classes)} classes ({format_items(classes, 5)}), but "
                f"model.{name} has num_classes={head.num_classes}"
            )
    expected = reference.metainfo["classes"]
    if list(map(casefold_name, classes)) != list(map(casefold_name, expected)):
        raise InputError(
            f"{reference.data_root} has the classes ({format_items(expected, 30)}), but "
            f"{dataset.data_root} has ({format_items(classes, 30)}). Set the same metainfo.classes "
            "in every dataset"
        )


def _check_proposal_source(
    source: ProposalSource, dataset: BaseTagDataset, model: nn.Module
) -> None:
    """Check that a store has every image, and that scores which scale features are suitable."""
    if source.store is not None:
        paths = [dataset.get_data_info(index)["img_path"] for index in range(len(dataset))]
        source.store.require(paths)
    if any(isinstance(head, WSDDNRoIHead) and head.box_score_gain for head in model.modules()):
        _check_box_scores(source, dataset.get_data_info(0)["img_path"])


def _check_box_scores(source: ProposalSource, image_path: str) -> None:
    """Reject scores outside [0, 1), as ranks, logits and segment scores are but not Edge Boxes'."""
    scores = source.fetch_proposals(read_image(image_path), image_path).scores
    if scores is not None and not 0 <= scores.min() <= scores.max() < 1:
        raise InputError(
            f"box-score scaling expects raw Edge Boxes scores, but those for {image_path} span "
            f"{scores.min():.3g} to {scores.max():.3g}. Set model.roi_head.box_score_gain=0"
        )
