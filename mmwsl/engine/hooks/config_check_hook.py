"""Checks that the dataset, the pipeline, the model and the checkpoint are consistent."""

from itertools import chain
from typing import Any

from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel
from mmengine.runner import Runner
from torch import nn

from mmwsl.datasets import BaseTagDataset, ResizeToGrid
from mmwsl.engine.checks.backbone import FeatureMapChecker, check_normalization
from mmwsl.engine.checks.dataset import (
    check_datasets,
    check_sampler,
    check_tag_supervision,
    unwrap_dataset,
)
from mmwsl.engine.checks.pipeline import expand_pipeline
from mmwsl.models.utils.training import has_weak_head
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import casefold_name, format_items


class ConfigCheckHook(Hook):
    """Reports an inconsistent config as one error, before the first weight update."""

    _feature_map_checker: FeatureMapChecker | None = None

    def before_train(self, runner: Runner) -> None:
        """Check the datasets, the sampler and the backbone. Skip validation without ground truth.

        Args:
            runner: The runner.
        """
        model = getattr(runner.model, "module", runner.model)
        datasets = [runner.train_dataloader.dataset]
        if runner.val_loop is not None:
            datasets.append(runner.val_dataloader.dataset)
        check_tag_supervision(datasets[0], model)
        check_datasets(datasets, model)
        check_sampler(runner)
        # The weights of a resumed run are already fitted to its strides and normalization.
        if runner.iter == 0 and has_weak_head(model):
            for _, pipeline in unwrap_dataset(datasets[0]):
                check_normalization(model, expand_pipeline(pipeline)[0])
            self._feature_map_checker = FeatureMapChecker(model, _list_grid_cells(runner, datasets))
        if runner.val_loop is not None and all(
            isinstance(dataset, BaseTagDataset) and not dataset.is_labeled
            for dataset, _ in unwrap_dataset(datasets[1])
        ):
            runner.logger.warning("The validation split has no ground truth, so it is skipped.")
            runner._val_loop = None

    def after_train(self, runner: Runner) -> None:
        """Remove the remaining forward hooks from the model.

        Args:
            runner: The runner.
        """
        if self._feature_map_checker is not None:
            self._feature_map_checker.remove_hooks()

    def before_test(self, runner: Runner) -> None:
        """Check the test dataset.

        Args:
            runner: The runner.
        """
        model = getattr(runner.model, "module", runner.model)
        check_datasets([runner.test_dataloader.dataset], model)


def check_checkpoint(path: str, checkpoint: dict, model: nn.Module, dataset: Any) -> None:
    """Check that a checkpoint to test or resume matches the model and the dataset.

    mmengine would only warn, and continue with untrained layers.

    Args:
        path: The checkpoint's path, for error messages.
        checkpoint: The loaded checkpoint, or a bare state dict.
        model: The model, optionally inside a TTA wrapper.
        dataset: The dataset to test or train on.

    Raises:
        InputError: If the classes differ, or a tensor is missing or has another shape.
    """
    saved_classes = _get_classes(checkpoint.get("meta", {}).get("dataset_meta", {}))
    classes = _get_classes(getattr(dataset, "metainfo", {}))
    if (
        saved_classes
        and classes
        and list(map(casefold_name, saved_classes)) != list(map(casefold_name, classes))
    ):
        raise InputError(
            f"{path} was trained on {len(saved_classes)} classes "
            f"({format_items(saved_classes, 30)}), but the dataset has {len(classes)} "
            f"({format_items(classes, 30)})"
        )
    saved_state = checkpoint.get("state_dict", checkpoint)
    model = model.module if isinstance(model, BaseTTAModel) else model
    mismatched_keys = [
        name
        for name, tensor in model.state_dict().items()
        if name not in saved_state or saved_state[name].shape != tensor.shape
    ]
    if "backbone.prior_weight" in mismatched_keys:
        raise InputError(
            f"{path} was trained without a foreground prior: use the config in its work directory, "
            "or fast_vit-s_no-prior_voc07.py"
        )
    if mismatched_keys:
        raise InputError(
            f"{path} does not match the config; these tensors are missing or have another shape: "
            f"{format_items(mismatched_keys, 5)}"
        )


def _get_classes(metainfo: dict | list[dict]) -> Any:
    """Return the classes. mmdet's `ConcatDataset` has a list if its datasets' metainfo differs."""
    return (metainfo[0] if isinstance(metainfo, list) else metainfo).get("classes")


def _list_grid_cells(runner: Runner, datasets: list[Any]) -> set[int]:
    """Return the `cell` of each `ResizeToGrid` that the trained model will be used with."""
    pipelines = [pipeline for dataset in datasets for _, pipeline in unwrap_dataset(dataset)]
    transforms = chain(*chain(*map(expand_pipeline, pipelines)))
    cells = {item.cell for item in transforms if isinstance(item, ResizeToGrid)}
    if runner.cfg.get("test_dataloader") is None:  # `fit` stores `test_pipeline` with the run
        test_pipeline = runner.cfg.get("test_pipeline") or ()
        cells |= {item["cell"] for item in test_pipeline if item["type"] == "ResizeToGrid"}
    return cells
