"""A hook that prevents a training run from replacing the checkpoints of another."""

import json
import os
from pathlib import Path
from typing import Any

import xxhash
from mmengine.hooks import CheckpointHook, Hook

from mmwsl.engine.checkpoints import find_last_checkpoint
from mmwsl.engine.ranks import run_on_main_rank
from mmwsl.utils.errors import InputError

_SIGNATURE_KEY = "mmwsl_training"


class CheckpointGuardHook(Hook):
    """Allows training in a directory that has checkpoints only to resume the run that wrote them.

    Each checkpoint stores a signature: hashes of the model config and of the training images' base
    names. The schedule, the number of ranks and the dataset's location may change on resuming.
    """

    priority = "HIGHEST"  # `CheckpointHook.before_train` can delete checkpoints.

    def __init__(self) -> None:
        self._signature: dict[str, str] = {}
        self._loaded_signature: dict[str, str] = {}

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Read the checkpoint's signature, if it has one.

        Args:
            runner: The runner.
            checkpoint: The checkpoint.
        """
        self._loaded_signature = checkpoint.get("meta", {}).get(_SIGNATURE_KEY, {})

    def before_train(self, runner: Any) -> None:
        """Check that training will replace no checkpoint of another run.

        Args:
            runner: The `WeakRunner`.

        Raises:
            InputError: If it could.
        """
        if not self._signature:  # A runner may continue its own training.
            self._signature = run_on_main_rank(lambda: self._check_checkpoints(runner))
            _forget_other_best_checkpoints(runner)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Add the signature to a checkpoint.

        Args:
            runner: The runner.
            checkpoint: The checkpoint. It is modified in place.
        """
        checkpoint["meta"][_SIGNATURE_KEY] = self._signature

    def _check_checkpoints(self, runner: Any) -> dict[str, str]:
        """Check the existing checkpoints, and return the signature of this run."""
        signature = _compute_signature(runner)
        checkpoints = _find_checkpoints(runner)
        if not checkpoints:
            return signature
        directories = set(map(_get_parent_directory, checkpoints))
        if not runner.resumed_from or _get_parent_directory(runner.resumed_from) not in directories:
            raise InputError(
                f"{checkpoints[0]} is from an earlier training run, whose checkpoints would be "
                "replaced: continue that run with `resume`, or choose another `work_dir`"
            )
        for key, digest in signature.items():
            if self._loaded_signature.get(key, digest) != digest:
                raise InputError(
                    f"{runner.resumed_from} was trained with a different {key}, and resuming would "
                    "replace the checkpoints of that run: choose another `work_dir`"
                )
        return signature


def _list_checkpoint_directories(runner: Any) -> list[Path]:
    work_directory = Path(runner.work_dir)
    return [work_directory] + [
        Path(hook.out_dir, work_directory.name)
        for hook in runner.hooks
        if isinstance(hook, CheckpointHook) and hook.out_dir
    ]


def _forget_other_best_checkpoints(runner: Any) -> None:
    """Keep `CheckpointHook` from deleting the best checkpoint of the directory resumed from."""
    directories = set(map(os.path.realpath, _list_checkpoint_directories(runner)))
    for key, path in list(runner.message_hub.runtime_info.items()):
        if key.startswith("best_ckpt") and path and _get_parent_directory(path) not in directories:
            runner.message_hub.pop_info(key)


def _find_checkpoints(runner: Any) -> list[str]:
    """Return the last and the best checkpoints of each directory that the runner writes to."""
    directories = _list_checkpoint_directories(runner)
    last_paths = [path for path in map(find_last_checkpoint, directories) if path]
    best_paths = [str(path) for directory in directories for path in directory.glob("best_*.pth")]
    return last_paths + best_paths


def _get_parent_directory(path: str) -> str:
    return os.path.realpath(os.path.dirname(path))


def _compute_signature(runner: Any) -> dict[str, str]:
    dataset = runner.train_dataloader.dataset
    indices = range(len(dataset)) if hasattr(dataset, "get_data_info") else ()
    names = {os.path.basename(dataset.get_data_info(i).get("img_path") or "") for i in indices}
    values = {"model config": runner.cfg.get("model"), "set of training images": sorted(names)}
    return {
        key: xxhash.xxh3_64_hexdigest(json.dumps(value, default=str).encode())
        for key, value in values.items()
    }
