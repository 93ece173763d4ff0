"""Loading configs, and querying their datasets and task."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from mmengine.config import Config

from mmwsl.utils.errors import InputError

# For each option: the stages whose datasets it changes, and the dataset key that it sets.
SHORT_OPTIONS = {
    "data_root": (("train", "val", "test"), "data_root"),
    "train_split": (("train",), "split"),
    "test_split": (("val", "test"), "split"),
}


def load_config(path: str | Path, options: dict[str, Any] | None = None) -> Config:
    """Load a config file and apply overrides. The file is Python code, and is executed.

    Args:
        path: The config file.
        options: Overrides by dotted key. The keys `data_root`, `train_split` and `test_split` are
            applied to the datasets. A full key, such as `train_dataloader.dataset.split`, takes
            precedence over them.

    Returns:
        The config. `runner_type` defaults to `WeakRunner`, and `work_dir` to `work_dirs/<stem>`.

    Raises:
        InputError: If `path` is not a file.
    """
    if not Path(path).is_file():
        raise InputError(f"the config {path} does not exist")
    cfg = Config.fromfile(path)
    options = dict(options or {})
    for option, (stages, key) in SHORT_OPTIONS.items():
        if option in options:
            value = str(options.pop(option))
            for stage in stages:
                for dataset_cfg in iter_dataset_cfgs(cfg, stage):
                    dataset_cfg[key] = value
    cfg.merge_from_dict(options)
    cfg.setdefault("runner_type", "WeakRunner")
    if not cfg.get("work_dir"):
        cfg.work_dir = f"work_dirs/{Path(path).stem}"
    return cfg


def iter_dataset_cfgs(cfg: Config, stage: str) -> Iterator[dict]:
    """Iterate over the dataset configs of one stage, descending into dataset wrappers.

    Args:
        cfg: The config.
        stage: "train", "val" or "test".

    Yields:
        Each innermost dataset config. Modifying it modifies `cfg`.
    """
    if dataloader_cfg := cfg.get(f"{stage}_dataloader"):
        yield from _unwrap_dataset_cfg(dataloader_cfg["dataset"])


def get_model_task(model_cfg: Mapping[str, Any]) -> Literal["detection", "segmentation"]:
    """Return the task of a model config.

    Args:
        model_cfg: The `model` entry of a config or of a run's manifest.

    Returns:
        "segmentation" for an MMSegmentation segmentor, and "detection" for an MMDetection detector,
        including one that also predicts masks.
    """
    return "segmentation" if "decode_head" in model_cfg else "detection"


def _unwrap_dataset_cfg(dataset_cfg: dict) -> Iterator[dict]:
    if "dataset" in dataset_cfg:
        yield from _unwrap_dataset_cfg(dataset_cfg["dataset"])
    elif dataset_cfg.get("datasets"):
        for inner_cfg in dataset_cfg["datasets"]:
            yield from _unwrap_dataset_cfg(inner_cfg)
    else:
        yield dataset_cfg
