"""A subclass of mmengine's `Runner` with safe checkpoints, config checks and CPU ranks."""

import uuid
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar

from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.fileio import LocalBackend, get_file_backend
from mmengine.model import MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.registry import RUNNERS
from mmengine.runner import BaseLoop, Runner
from mmengine.runner.checkpoint import CheckpointLoader, _load_checkpoint_to_model
from torch import nn

from mmwsl.compat import disable_cuda_device_selection
from mmwsl.engine.checkpoints import find_last_checkpoint, sanitize_checkpoint
from mmwsl.engine.compilation import compile_backbone
from mmwsl.engine.hooks.checkpoint_guard_hook import CheckpointGuardHook
from mmwsl.engine.hooks.config_check_hook import ConfigCheckHook, check_checkpoint
from mmwsl.engine.hooks.epoch_seed_hook import EpochSeedHook
from mmwsl.engine.hooks.finite_loss_hook import FiniteLossHook
from mmwsl.engine.hooks.fused_optimizer_hook import FusedOptimizerHook
from mmwsl.engine.ranks import run_on_main_rank
from mmwsl.models.utils.training import has_weak_head
from mmwsl.utils.errors import InputError
from mmwsl.utils.fileio import remove_stale_temp_files, write_atomically
from mmwsl.utils.output_directory import open_output_file
from mmwsl.utils.output_lock import OutputDirectoryError, lock_directory


@RUNNERS.register_module()
class WeakRunner(Runner):
    """The default runner of mmwsl's tools. A config selects it with `runner_type = 'WeakRunner'`.

    It writes checkpoints atomically, in a form that loads with `weights_only=True`, and supports
    distributed training on CPUs. It locks the work directory while it trains, and always registers
    `CheckpointGuardHook`, `ConfigCheckHook`, `EpochSeedHook`, `FiniteLossHook` and
    `FusedOptimizerHook`.

    Args:
        *args: Passed to mmengine's `Runner`.
        **kwargs: Passed to mmengine's `Runner`.

    Attributes:
        resumed_from: The checkpoint that training was resumed from, if any.
    """

    resumed_from: str | None = None
    _resume: bool
    _has_loaded: bool
    _load_from: str | None
    _timestamp: str
    # The number of runners that this process has created in each second.
    _timestamp_counts: ClassVar[Counter[str]] = Counter()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for hook in (ConfigCheckHook(), EpochSeedHook(), FiniteLossHook(), FusedOptimizerHook()):
            self.register_hook(hook)
        self.register_hook(CheckpointGuardHook())

    @property
    def unwrapped_model(self) -> Any:
        """The model without its data-parallel wrapper."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict) -> None:
        """Set up the process, with the gloo backend on CPUs, and make the timestamp unique.

        Args:
            env_cfg: The config's `env_cfg`.
        """
        if self.distributed and get_device() == "cpu":
            with disable_cuda_device_selection():
                super().setup_env(dict(env_cfg, dist_cfg=dict(backend="gloo")))
        else:
            super().setup_env(env_cfg)
        # Runners with equal timestamps would use the same scope, logger, message hub and log
        # directory.
        self._timestamp_counts[self._timestamp] += 1
        if (count := self._timestamp_counts[self._timestamp]) > 1:
            self._timestamp += f"_{count}"

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        """Wrap the model for distributed training. mmengine's default wrapper requires a GPU.

        Args:
            model_wrapper_cfg: The config of a custom wrapper, or None for the default.
            model: The model to wrap.

        Returns:
            The wrapped model, or the model itself in a single process.
        """
        if not self.distributed or get_device() != "cpu" or model_wrapper_cfg is not None:
            return super().wrap_model(model_wrapper_cfg, model)
        return MMDistributedDataParallel(
            module=revert_sync_batchnorm(model),
            broadcast_buffers=False,
            find_unused_parameters=self.cfg.get("find_unused_parameters", False),
        )

    def _maybe_compile(self, target: str) -> None:
        """Apply the config's `compile`; for a weakly supervised model, only to the backbone."""
        if not has_weak_head(self.model):
            super()._maybe_compile(target)
        elif (options := self.cfg.get("compile")) not in (None, False):
            compile_backbone(self.unwrapped_model, options)

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Build a visualizer with a unique name.

        mmengine caches one instance per name, so a second runner in the process would otherwise
        write to the first runner's log directory.

        Args:
            visualizer: A visualizer, its config, or None for the default.

        Returns:
            The visualizer.
        """
        if isinstance(visualizer, dict):
            visualizer = dict(visualizer, name=uuid.uuid4().hex)
        return super().build_visualizer(visualizer)

    @master_only
    def dump_config(self, replace: bool = False) -> None:
        """Save the merged config in the work directory, unless its file name is taken.

        The visualizer also saves it in the log directory, whatever this does.

        Args:
            replace: Replace an unmodified earlier dump, unless the config was loaded from it.
        """
        source = Path(self.cfg.filename or f"{self.timestamp}.py")
        path = Path(self.work_dir, source.name)
        if path.exists() and (not replace or path.resolve() == source.resolve()):
            return
        with suppress(OutputDirectoryError), open_output_file(path, "runner") as staging_path:
            self.cfg.dump(str(staging_path))

    def train(self) -> nn.Module:
        """Lock the work directory, and train.

        Returns:
            The trained model.

        Raises:
            InputError: If another process is training in the work directory, or it has the
                checkpoints of a run that is not being resumed.
        """
        with ExitStack() as stack:
            run_on_main_rank(lambda: stack.enter_context(lock_directory(self.work_dir, "work_dir")))
            # The dump describes the checkpoints, so it is replaced only while there are none.
            self.dump_config(replace=find_last_checkpoint(Path(self.work_dir)) is None)
            return super().train()

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        """Restore the training state from a checkpoint.

        Args:
            filename: The checkpoint's path or URL.
            *args: Passed to `Runner.resume`.
            **kwargs: Passed to `Runner.resume`.
        """
        super().resume(filename, *args, **kwargs)
        self.resumed_from = str(filename)

    def load_or_resume(self) -> None:
        """Load or resume. Resuming starts a new run if the work directory has no checkpoint."""
        if self._resume and self._load_from is None and not self._has_loaded:
            self._load_from = find_last_checkpoint(Path(self.work_dir))
            self._resume = self._load_from is not None
        super().load_or_resume()

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        """Call a method of every hook, and sanitize a checkpoint that is about to be saved.

        Args:
            fn_name: The name of the hook method.
            **kwargs: Passed to the hook method.
        """
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_save_checkpoint":  # after all hooks, since any may add entries
            sanitize_checkpoint(kwargs["checkpoint"])

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        """Save a checkpoint: atomically to a local directory, or with one upload to a remote one.

        Args:
            out_dir: The output directory.
            filename: The checkpoint's file name.
            *args: Passed to `Runner.save_checkpoint`.
            **kwargs: Passed to `Runner.save_checkpoint`.
        """
        if "://" in str(out_dir) or not isinstance(
            get_file_backend(out_dir, backend_args=kwargs.get("backend_args")), LocalBackend
        ):
            super().save_checkpoint(out_dir, filename, *args, **kwargs)
            return
        remove_stale_temp_files(Path(out_dir, filename))
        with write_atomically(Path(out_dir, filename)) as temp_path:
            super().save_checkpoint(out_dir, temp_path.name, *args, **kwargs)

    def load_checkpoint(self, filename: str, map_location: Any = "cpu", **kwargs: Any) -> dict:
        """Load a checkpoint into the model.

        Initial weights may match the model in part. A checkpoint that is resumed or tested must
        match the dataset's classes and every tensor of the model.

        Args:
            filename: The checkpoint's path or URL.
            map_location: Ignored: the checkpoint is read on the CPU.
            **kwargs: mmengine's `strict` and `revise_keys`.

        Returns:
            The checkpoint.

        Raises:
            InputError: If the checkpoint cannot be read, or does not match.
        """
        checkpoint = CheckpointLoader.load_checkpoint(str(filename))
        if self._resume and "epoch" not in checkpoint.get("meta", {}):
            raise InputError(f"{filename} has no training state to resume: use it as `load_from`")
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        loop = self._train_loop if self._resume else self._test_loop
        if isinstance(loop, BaseLoop):
            check_checkpoint(filename, checkpoint, self.unwrapped_model, loop.dataloader.dataset)
        _load_checkpoint_to_model(self.unwrapped_model, checkpoint, **kwargs)
        self._has_loaded = True
        return checkpoint
