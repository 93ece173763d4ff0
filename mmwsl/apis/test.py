"""Evaluating checkpoints on the test split of a config."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.dist import barrier
from mmengine.registry import MODELS, RUNNERS

from mmwsl.apis.config import get_model_task, iter_dataset_cfgs
from mmwsl.datasets import BaseTagDataset
from mmwsl.engine.hooks.save_predictions_hook import SavePredictionsHook
from mmwsl.engine.ranks import run_on_main_rank
from mmwsl.engine.runner import WeakRunner
from mmwsl.evaluation.metrics.dump_results import DumpBoxes
from mmwsl.utils.errors import InputError
from mmwsl.utils.output_directory import open_output_directory, open_output_file

_COMMAND = "tools/test.py"


def evaluate_checkpoints(
    cfg: Config,
    checkpoints: Sequence[str | Path],
    amp: bool = False,
    tta: bool = False,
    out: str | None = None,
    show_dir: str | None = None,
) -> dict[str, float]:
    """Evaluate one checkpoint, or several as an ensemble.

    A split without ground truth is predicted but not scored.

    Args:
        cfg: The config. It is not modified.
        checkpoints: The checkpoint files. An ensemble needs `RegionAverage` as the `tta_model`.
        amp: Use mixed precision.
        tta: Average over the views of the config's `tta_pipeline`.
        out: A `.pkl` file for a detector's boxes, or a directory for a segmentor's masks.
        show_dir: A directory for visualizations of the predictions.

    Returns:
        The metric values by name.

    Raises:
        InputError: If the config does not support the requested options, or if `out` or
            `show_dir` holds files that this function did not write.
    """
    cfg = copy.deepcopy(cfg)
    cfg.resume = False
    if amp:
        cfg.test_cfg.fp16 = True
    is_segmentor = get_model_task(cfg.model) == "segmentation"
    if show_dir and cfg.get("launcher", "none") != "none":
        raise InputError(
            "`show_dir` needs one process: OpenMMLab's visualizers draw on rank 0 only"
        )
    if tta:
        if "tta_pipeline" not in cfg or "tta_model" not in cfg:
            raise InputError("`tta` needs a tta_pipeline and a tta_model in the config")
        for dataset_cfg in iter_dataset_cfgs(cfg, "test"):
            dataset_cfg["pipeline"] = cfg.tta_pipeline
    if len(checkpoints) > 1 and cfg.get("tta_model", {}).get("type") != "RegionAverage":
        raise InputError("an ensemble needs tta_model = dict(type='RegionAverage') in the config")
    if out and not is_segmentor and not out.endswith((".pkl", ".pickle")):
        raise InputError(f"`out` takes a .pkl file, not {out}")

    if out or show_dir:
        for dataset_cfg in iter_dataset_cfgs(cfg, "test"):
            if str(dataset_cfg["type"]).endswith("VOCTagDataset"):
                dataset_cfg["allow_unlabeled"] = True

    runner = RUNNERS.build(cfg)
    dataset = runner.test_dataloader.dataset
    if isinstance(dataset, BaseTagDataset) and not dataset.is_labeled:
        annotation_type = "masks" if is_segmentor else "boxes"
        runner.logger.warning(
            f"The test split has no {annotation_type}, or lacks annotation files, so it is not "
            f"scored."
        )
        runner.test_evaluator.metrics.clear()
        pipeline = next(iter_dataset_cfgs(cfg, "test"))["pipeline"]
        dataset.pipeline = Compose(_remove_annotation_loaders(pipeline))
    with ExitStack() as stack:
        outputs = {name: path for name, path in dict(out=out, show_dir=show_dir).items() if path}
        staging_paths = run_on_main_rank(
            lambda: _open_outputs(stack, runner, outputs, is_out_file=not is_segmentor)
        )
        _register_writers(runner, is_segmentor, **staging_paths)
        _load_checkpoints(runner, checkpoints, tta)
        metrics = runner.test()
        barrier()  # Rank 0 publishes the files of all ranks.
    for path in outputs.values():
        runner.logger.info(f"Wrote {path}")
    return metrics


def _open_outputs(
    stack: ExitStack, runner: WeakRunner, outputs: dict[str, str], is_out_file: bool
) -> dict[str, str]:
    """Open each output on `stack`, and return its staging path by parameter name."""
    staging_paths: dict[Path, Path] = {}
    # A directory is opened before an output inside it makes it non-empty.
    for path, parameter in sorted((Path(path).resolve(), name) for name, path in outputs.items()):
        if parameter == "out" and is_out_file:
            output_file = open_output_file(outputs["out"], _COMMAND)
            staging_paths[path] = stack.enter_context(output_file)
        elif path not in staging_paths:
            # The runner has already written its log to the work directory.
            has_log = path == Path(runner.work_dir).resolve()
            directory = stack.enter_context(
                open_output_directory(
                    path, _COMMAND, parameter=parameter, merge=True, allow_other_files=has_log
                )
            )
            dataset = runner.test_dataloader.dataset
            for index in range(len(dataset)):
                directory.check_input_preserved(dataset.get_data_info(index)["img_path"])
            staging_paths[path] = directory.staging_directory
    return {name: str(staging_paths[Path(path).resolve()]) for name, path in outputs.items()}


def _register_writers(
    runner: WeakRunner, is_segmentor: bool, out: str | None = None, show_dir: str | None = None
) -> None:
    if out and not is_segmentor:
        runner.test_evaluator.metrics.append(DumpBoxes(out_file_path=out))
    if is_segmentor and (out or show_dir):
        runner.register_hook(SavePredictionsHook(out, show_dir))
    elif show_dir:
        min_score = runner.cfg.default_hooks.get("visualization", {}).get("score_thr", 0.3)
        runner.register_hook(SavePredictionsHook(None, show_dir, pred_score_thr=min_score))


def _load_checkpoints(runner: WeakRunner, checkpoints: Sequence[str | Path], tta: bool) -> None:
    """Load the weights, and wrap the model in the config's `tta_model` if that is needed."""
    other_models = []
    for checkpoint in checkpoints[1:]:
        runner.load_checkpoint(str(checkpoint))
        other_models.append(copy.deepcopy(runner.unwrapped_model))
    runner.load_checkpoint(str(checkpoints[0]))
    if tta or other_models:
        tta_cfg = dict(runner.cfg.tta_model, module=runner.unwrapped_model)
        if other_models:
            tta_cfg["ensemble"] = other_models
        runner.model = MODELS.build(tta_cfg)


def _remove_annotation_loaders(pipeline: list) -> list:
    """Return a pipeline config without `LoadAnnotations`, including inside `TestTimeAug`."""
    transforms = []
    for transform in pipeline:
        if transform["type"].endswith("TestTimeAug"):
            groups = map(_remove_annotation_loaders, transform["transforms"])
            transforms.append(dict(transform, transforms=[group for group in groups if group]))
        elif not transform["type"].endswith("LoadAnnotations"):
            transforms.append(transform)
    return transforms
