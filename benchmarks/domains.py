"""Box AP of `mmwsl fit` outside VOC, on two-class tasks cut from VOC, and on VOC itself.

    python benchmarks/domains.py wildlife/ nwpu/ neudet/ --voc VOCdevkit/VOC2007 --out domains/

Each directory has the VOC layout. `fit` gets the tags of `trainval` and no option but the seed, and
is scored on `test`. The generated task is always included. Finished runs are not repeated.
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from generated_cells import generate_cells

import mmwsl
from mmwsl.apis.config import load_config
from mmwsl.apis.input_size import get_input_size
from mmwsl.apis.recipes import CONFIG_DIRECTORY
from mmwsl.apis.report import RecordDataset
from mmwsl.apis.train import train_model
from mmwsl.apis.trained_model import TrainedModel
from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.evaluation.functional.per_class_scores import compute_class_scores
from mmwsl.readers import read_voc
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.snapshot import SnapshotImage
from mmwsl.utils.constants import RECIPES
from mmwsl.utils.fileio import write_json
from mmwsl.utils.parallel import map_in_processes

PAIRS = "cat+dog", "aeroplane+boat", "bicycle+motorbike", "bus+train", "cow+horse"
IMAGES_PER_CLASS = 50


@dataclass(frozen=True)
class Task:
    name: str
    train_data: Path
    test_data: Path
    test_split: str


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("domains", type=Path, nargs="*", help="VOC-layout directories with trainval and test")
    add("--voc", type=Path, help="VOC2007, for the two-class tasks and all 20 classes")
    add("--voc-split", default="val", help="the list of --voc to score (default: val)")
    add("--out", type=Path, required=True, help="the directory for the runs and their results")
    add("--recipe", default="fast")
    add("--size", type=int, help="the input size, instead of the automatic one")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2])
    add("--only", nargs="+", help="the names of the tasks to run, such as cells, voc or cat+dog")
    add("--workers", type=int, default=1, help="runs at a time, on one thread each")
    args = parser.parse_args()
    with exit_on_bad_input(parser):
        jobs = [(task, seed) for task in prepare_tasks(args) for seed in args.seeds]
        for _ in map_in_processes(partial(run_job, args), jobs, args.workers):
            pass
        print_table(args.out)


def prepare_tasks(args):
    """Yield the selected tasks, after writing the data of those that need it."""

    def is_selected(name):
        return not args.only or name in args.only

    if args.voc and is_selected("voc"):
        yield Task("voc", args.voc, args.voc, args.voc_split)
    for directory in args.domains:
        if is_selected(directory.name):
            yield Task(directory.name, directory, directory, "test")
    if is_selected("cells"):
        if not (directory := args.out / "data/cells").exists():
            generate_cells(directory, dict(trainval=120, test=60))
        yield Task("cells", directory, directory, "test")
    for pair in filter(is_selected, PAIRS if args.voc else ()):
        if not (directory := args.out / "data" / pair).exists():
            link_class_directories(args.voc, pair.split("+"), directory)
        yield Task(pair, directory, args.voc, args.voc_split)


def link_class_directories(voc, names, directory):
    """Link the first images of VOC's train that show only one of `names`, by class."""
    records = read_voc(voc, "train")
    for name in names:
        (directory / name).mkdir(parents=True)
        paths = [
            record.path
            for record in records
            if {instance.name for instance in record.instances}.intersection(names) == {name}
            and any(i.name == name and not i.difficult for i in record.instances)
        ]
        for path in paths[:IMAGES_PER_CLASS]:
            (directory / name / path.name).symlink_to(path.resolve())


def run_job(args, job):
    """Train and score one task with one seed, unless its result file exists."""
    task, seed = job
    run_path = args.out / f"{task.name}-{seed}"
    if not (result_path := run_path.with_name(f"{run_path.name}.json")).exists():
        run_task = run_voc if task.name == "voc" else run_domain
        write_json(result_path, dict(task=task.name, **run_task(args, task, run_path, seed)))


def run_voc(args, task, run_path, seed):
    """Train the recipe's config as tools/train.py does, and return its 11-point mAP and mIoU."""
    path = CONFIG_DIRECTORY / RECIPES[args.recipe] if args.recipe in RECIPES else args.recipe
    options = dict(data_root=task.train_data, train_split="train", test_split=task.test_split)
    options.update(work_dir=str(run_path), val_cfg=None, val_dataloader=None, val_evaluator=None)
    runner = train_model(load_config(path, options | {"randomness.seed": seed}))
    scores = runner.test()
    return dict(mAP=100 * float(scores["pascal_voc/mAP"]), mIoU=float(scores["mIoU"]))


def run_domain(args, task, run_path, seed):
    """Fit, and return the box AP, the localization check and the inverted classes."""
    start_time = time.perf_counter()
    mmwsl.fit(task.train_data, run_path, recipe=args.recipe, size=args.size, seed=seed)
    fit_seconds = time.perf_counter() - start_time
    model, run = TrainedModel(run_path, cache=True), RunDirectory(run_path)
    records = read_voc(task.test_data, task.test_split)
    if task.name in PAIRS:
        records = [r for r in records if any(i.name in model.classes for i in r.instances)]
    items = list(model.predict_images([SnapshotImage(record, record.path) for record in records]))
    box_ap = compute_class_scores(items, RecordDataset(records, model.classes))["Box AP"]
    return dict(
        mAP=100 * statistics.mean(box_ap.values()),
        class_ap={name: 100 * value for name, value in box_ap.items()},
        inverted=[name for name in model.classes if is_inverted(items, model.classes, name)],
        localization=json.loads(run.localization_path.read_bytes()),
        size=get_input_size(run.read_manifest()["pipeline"]),
        fit_seconds=fit_seconds,
    )


def is_inverted(items, classes, name):
    """Check whether a class's masks cover more of the area outside its boxes than inside them."""
    pixel_counts = np.zeros((2, 2))  # By inside a box, and by inside the mask.
    for record, prediction in items:
        is_inside = np.zeros(prediction.mask.shape, bool)
        for instance in record.instances:
            if instance.name == name:
                x1, y1, x2, y2 = map(round, instance.box)
                is_inside[y1:y2, x1:x2] = True
        if is_inside.any():
            codes = 2 * is_inside + (prediction.mask == classes.index(name) + 1)
            pixel_counts += np.bincount(codes.ravel(), minlength=4).reshape(2, 2)
    outside_coverage, inside_coverage = pixel_counts[:, 1] / pixel_counts.sum(axis=1)
    return bool(inside_coverage <= outside_coverage)


def print_table(directory):
    """Print the means over seeds, and how well the localization check predicts low AP."""
    results = defaultdict(list)
    for path in sorted(directory.glob("*.json")):
        result = json.loads(path.read_bytes())
        results[result["task"]].append(result)
    print("| Task | Size | Box AP | Seeds | Per class |\n|---|---:|---:|---|---|")
    checks = []
    for task, runs in results.items():
        details = [f"mIoU {np.mean([run['mIoU'] for run in runs]):.1f}"] if task == "voc" else []
        for name in runs[0].get("class_ap", ()):
            note = " (inverted)" if any(name in run["inverted"] for run in runs) else ""
            details.append(f"{name} {np.mean([run['class_ap'][name] for run in runs]):.0f}{note}")
            checks += [
                (run["class_ap"][name], run["localization"][name]["problem"]) for run in runs
            ]
        values = [run["mAP"] for run in runs]
        sizes = ", ".join(sorted({str(run.get("size", "")) for run in runs}))
        seeds = ", ".join(f"{value:.1f}" for value in values)
        print(f"| {task} | {sizes} | {np.mean(values):.1f} | {seeds} | {', '.join(details)} |")
    for title, low, high in (("under 15 AP", -1, 15), ("over 50 AP", 50, 101)):
        flags = [bool(problem) for ap, problem in checks if low < ap < high]
        print(f"Classes {title} that the check flags, over all runs: {sum(flags)} of {len(flags)}")


if __name__ == "__main__":
    main()
