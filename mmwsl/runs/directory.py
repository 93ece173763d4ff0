"""The layout of a run directory, and the rules for writing to one."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from mmengine.config import Config
from torch import Tensor

from mmwsl.engine.checkpoints import find_last_checkpoint
from mmwsl.engine.hooks.progress_hook import LOSS_CURVES_FILE, read_loss_curves
from mmwsl.runs.manifest import find_changed_key, read_manifest
from mmwsl.runs.snapshot import SnapshotImage, read_snapshot, write_snapshot
from mmwsl.utils.constants import OUTPUT_MARK
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import write_atomically, write_json
from mmwsl.utils.output_lock import lock_directory


class RunDirectory:
    """The directory that `fit` writes. Constructing one does not access the file system.

    Args:
        path: The directory, which need not exist.

    Attributes:
        manifest_path: The classes, model config and training inputs.
        config_path: A config that trains the same model with `tools/train.py`.
        weights_path: The final weights. They exist once training has finished.
        train_snapshot_path: The training images and their tags.
        holdout_snapshot_path: The held-out images and their tags.
        scores_path: The per-class scores.
        localization_path: The per-class results of the localization check.
        report_path: The HTML report.
        training_directory: mmengine's work directory, with checkpoints, logs and loss curves.
        downscaled_directory: The downscaled copies of large images.
        staging_directory: New downscaled copies, until `write_snapshots` moves them.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest_path = self.path / "run.json"
        self.config_path = self.path / "config.py"
        self.weights_path = self.path / "model.safetensors"
        self.train_snapshot_path = self.path / "train.json"
        self.holdout_snapshot_path = self.path / "held_out.json"
        self.scores_path = self.path / "scores.json"
        self.localization_path = self.path / "localization.json"
        self.report_path = self.path / "report.html"
        self.training_directory = self.path / "training"
        self.downscaled_directory = self.path / "small"
        self.staging_directory = self.path / ".mmwsl-staging"

    def get_downscaled_path(self, digest: str) -> Path:
        """Return the path of an image's downscaled copy.

        Args:
            digest: The hash of the original file's bytes.

        Returns:
            A path in `downscaled_directory`.
        """
        return self.downscaled_directory / f"{digest}.jpg"

    def has_trained_weights(self) -> bool:
        """Check whether the run has final weights or a checkpoint.

        Returns:
            False if replacing the run would lose no training.
        """
        has_local_weights = self.weights_path.exists() or any(self.path.glob("*/*.pth"))
        return has_local_weights or bool(find_last_checkpoint(self.training_directory))

    def read_manifest(self) -> dict[str, Any]:
        """Read and validate the manifest.

        Returns:
            The manifest; see `mmwsl.runs.manifest`.

        Raises:
            InputError: If the manifest is missing or invalid.
        """
        if not self.manifest_path.is_file():
            raise InputError(
                f"{self.path} is not a run: it has no {self.manifest_path.name}. "
                "`mmwsl fit` creates a run"
            )
        return read_manifest(self.manifest_path)

    def read_images(self) -> list[SnapshotImage]:
        """Read both snapshots.

        Returns:
            The training images, followed by the held-out images.

        Raises:
            InputError: If a snapshot is missing.
        """
        for path in self._snapshot_paths:
            if not path.is_file():
                raise InputError(
                    f"{self.path} has no {path.name}, which lists the images that it was fitted on"
                )
        return [image for path in self._snapshot_paths for image in read_snapshot(path)]

    def read_trained_manifest(self) -> dict[str, Any] | None:
        """Read the manifest of a run that has started training, which `fit` must not replace.

        Returns:
            The manifest, or None if there is no run or it has no trained weights.
        """
        is_trained_run = self.manifest_path.exists() and self.has_trained_weights()
        return self.read_manifest() if is_trained_run else None

    def read_trained_images(self) -> list[SnapshotImage]:
        """Read the snapshots that exist, if the run has started training.

        Returns:
            The training images followed by the held-out images, or an empty list.
        """
        paths = [path for path in self._snapshot_paths if path.exists()]
        if not self.has_trained_weights():
            return []
        return [image for path in paths for image in read_snapshot(path)]

    def read_loss_curves(self) -> dict[str, list[tuple[float, float]]]:
        """Read and validate the loss curves.

        Returns:
            The (epoch, mean loss) points of each loss, by name.

        Raises:
            InputError: If the file is damaged.
        """
        try:
            curves = read_loss_curves(self.training_directory)
            return {name: [(int(x), float(y)) for x, y in pairs] for name, pairs in curves.items()}
        except (ValueError, TypeError, AttributeError) as error:
            path = self.training_directory / LOSS_CURVES_FILE
            raise InputError(f"{path} is damaged. Delete it: only the report uses it") from error

    def read_previous_holdout_ids(self, image_ids: set[str]) -> set[str]:
        """Read the holdout set of a run that has started training.

        Such a run keeps its holdout set, so that it is never scored on a training image.

        Args:
            image_ids: The ids of all images of the current `fit`.

        Returns:
            The stored ids if they are a proper subset of `image_ids`, otherwise an empty set.
        """
        if not self.holdout_snapshot_path.is_file() or not self.has_trained_weights():
            return set()
        holdout_ids = {image.record.id for image in read_snapshot(self.holdout_snapshot_path)}
        return holdout_ids if holdout_ids < image_ids else set()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Reserve the directory for one `fit`, from its first read to its last write.

        The block may write to `staging_directory` before `init_run` has accepted the run. Staged
        files are on the run's file system, because the system's temporary directory may be small
        or in memory. On exit, they are deleted, and so are the new directories that are empty.

        Yields:
            None.

        Raises:
            InputError: If the directory is locked, or is neither empty nor a run.
        """
        with lock_directory(self.path):
            self._check_empty_or_run()
            try:
                yield
            finally:
                shutil.rmtree(self.staging_directory, ignore_errors=True)

    def init_run(self, manifest: dict[str, Any]) -> None:
        """Start a run, or verify that the directory already holds the same run.

        A different run is replaced only if it has no trained weights.

        Args:
            manifest: The manifest of the run, from `build_manifest`.

        Raises:
            InputError: If the directory holds a different trained run, or files that are not a run.
        """
        self._check_empty_or_run()
        stored = self.read_trained_manifest()
        if stored is None:  # An earlier attempt may have been on other data.
            results = self.scores_path, self.localization_path, self.report_path
            for path in (*results, *self._snapshot_paths):
                path.unlink(missing_ok=True)
            (self.training_directory / LOSS_CURVES_FILE).unlink(missing_ok=True)
        elif changed_key := find_changed_key(stored, manifest):
            raise InputError(
                f"{self.path} holds a different run (its {changed_key} is different). Choose "
                "another `out`, or delete the directory"
            )
        write_json(self.manifest_path, manifest)
        if not (self.path / OUTPUT_MARK).exists():
            write_json(self.path / OUTPUT_MARK, {})

    def write_config(self, cfg: Config) -> None:
        """Write the training config.

        Args:
            cfg: The config, with all of its bases merged.
        """
        with write_atomically(self.config_path) as temp_path:
            temp_path.write_text(cfg.pretty_text, encoding="utf-8")

    def write_snapshots(
        self,
        train_images: Sequence[SnapshotImage],
        holdout_images: Sequence[SnapshotImage],
        classes: Sequence[str],
    ) -> None:
        """Move the staged copies to `downscaled_directory`, and write both snapshots.

        Args:
            train_images: The training images, from `scan_images`.
            holdout_images: The held-out images, from `scan_images`.
            classes: The class names in label order.
        """
        for image in (*train_images, *holdout_images):
            staged_path = self.staging_directory / image.working_path.name
            if image.working_path.parent == self.downscaled_directory and staged_path.exists():
                self.downscaled_directory.mkdir(exist_ok=True)
                shutil.move(staged_path, image.working_path)
        write_snapshot(self.train_snapshot_path, train_images, classes)
        write_snapshot(self.holdout_snapshot_path, holdout_images, classes)

    def write_weights(self, state_dict: Mapping[str, Tensor], manifest: dict[str, Any]) -> None:
        """Write the final weights, which marks training as finished.

        Args:
            state_dict: The model's state dict, on any device.
            manifest: The manifest that was passed to `init_run`.

        Raises:
            InputError: If the directory no longer holds that run. Deleting it deletes the lock.
        """
        if find_changed_key(self.read_manifest(), manifest):
            raise InputError(f"{self.path} was replaced by a different run during training")
        tensors = {name: tensor.cpu().contiguous() for name, tensor in state_dict.items()}
        # `safetensors.torch.save_file` would create a file that only its owner can read.
        with write_atomically(self.weights_path) as temp_path:
            temp_path.write_bytes(safetensors.torch.save(tensors))

    @property
    def _snapshot_paths(self) -> tuple[Path, Path]:
        return self.train_snapshot_path, self.holdout_snapshot_path

    def _check_empty_or_run(self) -> None:
        """Require a valid manifest, or no entries other than hidden ones."""
        if self.manifest_path.exists():
            self.read_manifest()
        elif self.path.exists() and any(not p.name.startswith(".") for p in self.path.iterdir()):
            raise InputError(f"{self.path} is not empty, and is not a run. Choose another `out`")
