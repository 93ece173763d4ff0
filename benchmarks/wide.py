"""Time each command and entry point on small and large inputs, to detect superlinear scaling.

    python benchmarks/wide.py data/VOCdevkit/VOC2007/JPEGImages

The inputs are resized crops of the directory's images, with random tags. `fit` uses the default
recipe with a tiny random backbone and one epoch per stage, so the times show all other costs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from mmengine.logging import MMLogger
from mmengine.registry import METRICS, init_default_scope
from PIL import Image
from safetensors.torch import save_file
from timing import measure_seconds
from torch.nn.functional import pad

import mmwsl
from mmwsl.images import find_images
from mmwsl.models import RefinementHead
from mmwsl.ops.nms import select_detections
from mmwsl.ops.spp import pool_spatial_pyramid

ROOT = Path(__file__).parents[1]
PARTS = ("start", "commands", "functions")
# A child process inherits its parent's peak memory, so a small intermediate process starts it.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
CASES = {  # image count, image size, class count
    "small": (50, (200, 150), 1),
    "many": (5000, (200, 150), 80),
    "large": (20, (6000, 4000), 2),
}


def _measure_process(*arguments, **environment):
    """Run Python in a new process, and return a table cell with its time and peak memory."""
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", PEAK_MEMORY_SCRIPT, sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        check=True,
    )
    return f"{time.perf_counter() - start:.1f} s, {int(result.stdout.split()[-1]) / 1e6:.1f} GB"


def _measure_startup(source_paths, directory):
    predict = ("-m", "mmwsl", "predict", "voc", source_paths[0], "--out", directory / "one")
    print("| Startup | Time, memory |\n|---|---:|")
    print(f"| `mmwsl --help` | {_measure_process('-m', 'mmwsl', '--help')} |")
    registration = "import mmwsl; mmwsl.register()"
    print(f"| `{registration}` | {_measure_process('-c', registration)} |")
    print(f"| `mmwsl doctor` | {_measure_process('-m', 'mmwsl', 'doctor')} |")
    environment = dict(NUMBA_CACHE_DIR=str(directory / "numba"))
    first_run = _measure_process(*predict, **environment)
    print(f"| `mmwsl predict voc`, one image, first run | {first_run} |")
    environment.update(MMWSL_CACHE=str(directory / "unused"))
    second_run = _measure_process(*predict, **environment)
    print(f"| The same, with compiled Numba kernels | {second_run} |\n")


def _write_images(source_paths, directory, image_count, size, num_classes):
    rng, rows = np.random.default_rng(0), ["image,tags"]
    directory.mkdir()
    for index in range(image_count):
        image = Image.open(source_paths[index % len(source_paths)]).convert("RGB")
        margin = index // len(source_paths)  # each reuse of a source image has a different crop
        image.resize(size, box=(margin, margin, *image.size)).save(directory / f"{index}.jpg")
        tags = {f"class{label}" for label in rng.integers(num_classes, size=index % 3)}
        rows.append(f"{index}.jpg,{'|'.join(tags)}")
    (directory / "tags.csv").write_text("\n".join(rows))


def _write_recipe(directory):
    """Write the tests' tiny recipe with 0 epochs per stage, which `fit` raises to 1."""
    torch.manual_seed(0)
    weights_path = directory / "vit.safetensors"
    save_file(timm.create_model("test_vit").state_dict(), weights_path)
    values = dict(configs=ROOT / "configs", vit=str(weights_path), data="", classes=())
    text = (ROOT / "tests/tiny/fast.template").read_text().format(**values)
    stages = "custom_hooks = _base_.custom_hooks\nfor _s in custom_hooks[0].stages: _s.epochs = 0\n"
    (directory / "tiny.py").write_text(text + stages + "del _s\n")
    return directory / "tiny.py"


def _measure_commands(source_paths, directory, case_names):
    names = "inspect", "proposals make", "fit", "predict", "export"
    print(f"| Images | Classes | {' | '.join(names)} |\n|---|---:|{'---:|' * len(names)}")
    for case_name in case_names:
        image_count, size, num_classes = CASES[case_name]
        image_directory, run_directory, output_directory = (
            directory / f"{case_name}_{suffix}" for suffix in ("images", "run", "out")
        )
        _write_images(source_paths, image_directory, image_count, size, num_classes)
        commands = [
            ("inspect", image_directory),
            ("proposals", "make", image_directory, "--out", f"{output_directory}.db"),
            ("fit", image_directory, "--recipe", _write_recipe(directory), "--out", run_directory),
            ("predict", run_directory, image_directory, "--out", output_directory),
            ("export", run_directory, "--format", "coco", "--out", output_directory),
        ]
        cells = " | ".join(_measure_process("-m", "mmwsl", *command) for command in commands)
        print(f"| {image_count:,} of {size[0]} x {size[1]} | {num_classes} | {cells} |", flush=True)


def _make_random_boxes(count):
    corners = torch.rand(count, 2) * 400
    return torch.cat([corners, corners + 10 + torch.rand(count, 2) * 200], dim=1)


def _measure_functions(source_paths):
    def print_row(name, input_description, seconds):
        print(f"| {name} | {input_description} | {seconds:.2g} s |")

    print("\n| Function | Input | Time |\n|---|---|---:|")
    for size in ((200, 150), (6000, 4000)):
        image = np.asarray(Image.open(source_paths[0]).convert("RGB").resize(size))
        for method in ("edge-boxes", "selective-search", "segments"):
            mmwsl.propose(image[:32, :32], method)  # compiles the kernels
            seconds = measure_seconds(mmwsl.propose, image, method)
            print_row(f"`propose`, {method}", f"{size[0]} x {size[1]}", seconds)
    for region_count, num_classes in ((100, 1), (2000, 20), (10_000, 80)):
        # All of these scores are above the score threshold.
        scores = torch.randn(region_count, num_classes + 1).softmax(dim=1)[:, 1:]
        boxes = _make_random_boxes(region_count)
        seconds = measure_seconds(select_detections, boxes, scores, 1e-4, 0.4, 300, 0.6)
        print_row("NMS and voting", f"{region_count:,} proposals, {num_classes} classes", seconds)
    init_default_scope("mmdet")
    MMLogger.get_current_instance().setLevel("ERROR")
    for region_count, num_classes in ((100, 1), (10_000, 80)):
        for name, operation in _build_head_operations(region_count, num_classes).items():
            seconds = min(measure_seconds(operation) for _ in range(2))
            print_row(name, f"{region_count:,} proposals, {num_classes} classes", seconds)
    for image_count, num_classes in ((50, 1), (5000, 80)):
        for metric_type in ("VOCBoxMetric", "CorLocMetric"):
            metric = METRICS.build(dict(type=metric_type))
            metric.dataset_meta = dict(classes=list(map(str, range(num_classes))), dataset_type="")
            samples = [_make_random_sample(num_classes) for _ in range(image_count)]
            seconds = measure_seconds(_evaluate_samples, metric, samples)
            print_row(f"`{metric_type}`", f"{image_count:,} images, {num_classes} classes", seconds)


def _build_head_operations(region_count, num_classes):
    """Return the forward and backward passes whose cost depends on the proposal count, by name."""
    boxes = _make_random_boxes(region_count)
    scores = torch.rand(region_count, num_classes) / region_count
    maps, fc7 = torch.randn(1, 512, 38, 38, requires_grad=True), torch.randn(region_count, 4096)

    def run_pooling():
        pool_spatial_pyramid(maps, pad(boxes, (1, 0)), [7], 16).square().sum().backward()

    def run_refinement(head):
        sum(head.loss_from_scores(fc7, boxes, scores, range(num_classes)[:3]).values()).backward()

    operations = {"Pooling": run_pooling}
    for name in ("OICR", "PCL", "MIST"):
        head = RefinementHead(4096, num_classes, (1, 1, 1), miner=dict(type=f"{name}Miner"))
        operations[f"{name}'s mining and loss"] = partial(run_refinement, head)
    return operations


def _make_random_sample(num_classes):
    def make_instances(count):
        labels = torch.randint(num_classes, (count,))
        return dict(bboxes=_make_random_boxes(count), labels=labels, scores=torch.rand(count))

    return dict(
        pred_instances=make_instances(100),
        gt_instances=make_instances(3),
        ignored_instances=make_instances(1),
    )


def _evaluate_samples(metric, samples):
    metric.process(None, samples)
    metric.evaluate(len(samples))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    args = parser.parse_args()
    source_paths = find_images(args.directory)
    with tempfile.TemporaryDirectory() as temp_directory:
        os.environ["MMWSL_CACHE"] = f"{temp_directory}/cache"
        for part in args.parts:
            if part == "start":
                _measure_startup(source_paths, Path(temp_directory))
            elif part == "commands":
                _measure_commands(source_paths, Path(temp_directory), args.cases)
            else:
                _measure_functions(source_paths)


if __name__ == "__main__":
    main()
