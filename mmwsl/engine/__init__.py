"""The runner, its hooks and checkpoint handling."""

from mmwsl.engine.hooks.progress_hook import ProgressHook
from mmwsl.engine.hooks.stage_hook import StageHook
from mmwsl.engine.optim_wrapper import CpuAmpOptimWrapper
from mmwsl.engine.runner import WeakRunner

__all__ = ["CpuAmpOptimWrapper", "ProgressHook", "StageHook", "WeakRunner"]
