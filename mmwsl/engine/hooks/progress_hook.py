"""Progress bars and loss curves for `fit`."""

import json
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmwsl.utils.fileio import write_json
from mmwsl.utils.progress import ProgressReporter

logger = logging.getLogger(__name__)

LOSS_CURVES_FILE = "losses.json"


@HOOKS.register_module()
class ProgressHook(Hook):
    """Shows the remaining time, and writes each epoch's mean losses to the work directory.

    The first epoch has a separate progress bar, because it fills the caches and is much slower.
    """

    def before_train(self, runner: Runner) -> None:
        """Record the starting epoch, and log it if training resumes.

        Args:
            runner: The runner.
        """
        self.start_epoch = runner.epoch
        if 0 < runner.epoch < runner.max_epochs:
            logger.info("Resuming after epoch %d of %d", runner.epoch, runner.max_epochs)

    def before_train_epoch(self, runner: Runner) -> None:
        """Reset the loss sums, and open a progress bar if none covers this epoch.

        Args:
            runner: The runner.
        """
        self.loss_sums: dict[str, Any] = defaultdict(float)
        num_iterations = len(runner.train_dataloader)
        if runner.epoch == 0:
            self.progress = ProgressReporter("First pass", num_iterations)
        elif runner.epoch in (1, self.start_epoch):
            remaining = (runner.max_epochs - runner.epoch) * num_iterations
            self.progress = ProgressReporter("Training", remaining, smoothing=0.02)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        """Accumulate the losses, and advance the progress bar.

        Args:
            runner: The runner.
            batch_idx: The index of the batch in the epoch.
            data_batch: The batch.
            outputs: Scalar loss tensors by name.
        """
        for name, value in outputs.items():
            self.loss_sums[name] += value.detach()
        self.progress.update()

    def after_train_epoch(self, runner: Runner) -> None:
        """Append the epoch's mean losses to the loss curves.

        Args:
            runner: The runner.
        """
        if self.progress.count == self.progress.total:
            self.progress.close()
        curves = read_loss_curves(Path(runner.work_dir))
        for name in sorted(self.loss_sums.keys() - {"loss"}):
            # An interrupted run may have written points beyond the checkpoint that was resumed.
            previous_points = [point for point in curves.get(name, []) if point[0] <= runner.epoch]
            mean_loss = float(self.loss_sums[name]) / len(runner.train_dataloader)
            curves[name] = [*previous_points, (runner.epoch + 1, mean_loss)]
        write_json(Path(runner.work_dir, LOSS_CURVES_FILE), curves)


def read_loss_curves(directory: Path) -> dict[str, list[tuple[float, float]]]:
    """Read the loss curves that `ProgressHook` wrote.

    Args:
        directory: The runner's work directory.

    Returns:
        The (epoch, mean loss) points of each loss, by name. Empty if no epoch has finished.
    """
    path = directory / LOSS_CURVES_FILE
    return json.loads(path.read_bytes()) if path.exists() else {}
