"""A hook that stops training when the loss is NaN or infinite."""

import math
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items


class FiniteLossHook(Hook):
    """Stops training at a non-finite loss, before a checkpoint can be written."""

    priority = "HIGH"

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        """Check the total loss of the iteration.

        Args:
            runner: The runner.
            batch_idx: The index of the batch in the epoch.
            data_batch: The batch, whose image paths are reported.
            outputs: Scalar loss tensors by name, with the total as 'loss'.

        Raises:
            InputError: If the total loss is not finite.
        """
        losses: dict[str, Tensor] = outputs or {}
        if "loss" not in losses or math.isfinite(losses["loss"].item()):
            return
        loss_names = [name for name, value in losses.items() if not value.isfinite().all()]
        image_paths = [sample.get("img_path") for sample in data_batch["data_samples"]]
        raise InputError(
            f"{format_items(loss_names)} became non-finite at step {runner.iter + 1}, on "
            f"{format_items(image_paths)}. The last checkpoint is unchanged; a lower learning "
            "rate usually helps."
        )
