"""Training the model of a config."""

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.registry import RUNNERS
from mmengine.runner import Runner


def train_model(cfg: Config, amp: bool = False) -> Runner:
    """Build a runner from a config, and train.

    Args:
        cfg: The config. `amp` modifies it in place.
        amp: Use mixed precision: float16 on a GPU and bfloat16 on a CPU.

    Returns:
        The runner, with the trained model.
    """
    if amp:
        is_cpu = get_device() == "cpu"
        cfg.optim_wrapper.type = "CpuAmpOptimWrapper" if is_cpu else "AmpOptimWrapper"
        if cfg.get("val_cfg") is not None:
            cfg.val_cfg.fp16 = True
    runner = RUNNERS.build(cfg)
    runner.train()
    return runner
