"""A hook that trains a model's submodules in consecutive stages."""

import math
from collections.abc import Sequence
from typing import Any

from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.registry import HOOKS
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmwsl.utils.errors import InputError

_WARMUP_FRACTION = 0.05  # of each stage


@HOOKS.register_module()
class StageHook(Hook):
    """Trains only the named submodules in each stage. It replaces a `param_scheduler`.

    In each stage, the learning rate warms up linearly and then decays to 0 along a cosine.

    Args:
        stages: One dict per stage, with `train` (submodule names), `epochs` and `lr` (the peak
            learning rate). The epochs must sum to `train_cfg.max_epochs`.
    """

    priority = "HIGH"  # so that the learning rate is set before it is logged

    def __init__(self, stages: Sequence[dict[str, Any]]) -> None:
        # For each epoch of the run: its stage, and its index within that stage.
        self.schedule = [(stage, epoch) for stage in stages for epoch in range(stage["epochs"])]

    def before_train(self, runner: Runner) -> None:
        """Check the stages against the training loop.

        Args:
            runner: The runner.

        Raises:
            InputError: If the loop is not epoch-based, or has another number of epochs.
        """
        if not isinstance(runner.train_loop, EpochBasedTrainLoop):
            raise InputError("StageHook counts epochs, so it needs an EpochBasedTrainLoop")
        if len(self.schedule) != runner.max_epochs:
            raise InputError(
                f"StageHook's stages add up to {len(self.schedule)} epochs, but "
                f"train_cfg.max_epochs is {runner.max_epochs}"
            )

    def before_train_epoch(self, runner: Runner) -> None:
        """Freeze every parameter outside the current stage's submodules.

        Args:
            runner: The runner.
        """
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        stage, stage_epoch = self.schedule[runner.epoch]
        model.requires_grad_(False)
        for name in stage["train"]:
            model.get_submodule(name).requires_grad_(True)
        if stage_epoch == 0:
            runner.logger.info(f"Training {', '.join(stage['train'])}")
            # Otherwise the logger would keep reporting the previous stage's losses.
            scalars = runner.message_hub.log_scalars
            for name in [name for name in scalars if "loss" in name]:
                del scalars[name]

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        """Set the learning rate of every parameter group.

        Args:
            runner: The runner.
            batch_idx: The index of the batch in the epoch.
            data_batch: The batch.
        """
        stage, stage_epoch = self.schedule[runner.epoch]
        epoch_progress = (batch_idx + 0.5) / len(runner.train_dataloader)
        stage_progress = (stage_epoch + epoch_progress) / stage["epochs"]
        warmup_factor = stage_progress / _WARMUP_FRACTION
        cosine_factor = (1 + math.cos(math.pi * stage_progress)) / 2
        learning_rate = stage["lr"] * min(warmup_factor, cosine_factor)
        for group in runner.optim_wrapper.param_groups:
            group["lr"] = learning_rate
        runner.message_hub.update_scalar("train/lr", learning_rate)
