"""Time `fit` and `predict` with cold caches, relative to the backbone's float32 forward pass.

    python benchmarks/flagship_cost.py data/VOCdevkit/VOC2007 --split train --images 100

Both times include building the model and writing every file, and exclude imports. `fit` uses all
the images. `predict` and the default backbone, timed before and after `fit`, use about 100 of them.
"""

import argparse
import os
import tempfile
from pathlib import Path

import torch
from mmengine.device import get_device
from timing import measure_seconds

import mmwsl
from mmwsl.apis.predict import predict_files
from mmwsl.images import read_image
from mmwsl.images.resize import resize_to_grid
from mmwsl.readers import read_tagged
from mmwsl.results.writers.csv_table import format_csv
from mmwsl.utils.timm_models import create_timm_model


@torch.no_grad()
def measure_forward_pass(backbone, records):
    """Time the backbone alone, without image loading.

    Args:
        backbone: The timm model.
        records: The records of the images.

    Returns:
        The mean time per image in seconds.
    """
    total_seconds = 0.0
    for record in records:
        pixels = torch.from_numpy(resize_to_grid(read_image(record.path), 504, 14))
        inputs = (pixels / 64 - 2).permute(2, 0, 1)[None].to(get_device())
        total_seconds += measure_seconds(backbone, inputs)
    return total_seconds / len(records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--split")
    parser.add_argument("--images", type=int, default=100)
    args = parser.parse_args()
    records = read_tagged(args.data, split=args.split)[: args.images]
    subset = records[:: max(1, len(records) // 100)]
    model_name = mmwsl.load("voc").model.backbone.model_name
    backbone = create_timm_model(model_name).to(get_device()).eval()
    with tempfile.TemporaryDirectory() as temp_directory:
        tags_path, run_directory, output_directory = (
            Path(temp_directory, name) for name in ("tags.csv", "run", "out")
        )
        rows = [
            (record.path.name, "|".join({item.name for item in record.instances}))
            for record in records
        ]
        tags_path.write_text(format_csv([("image", "tags"), *rows]))
        image_directory = records[0].path.parent
        initial_backbone_time = measure_forward_pass(backbone, subset)
        os.environ["MMWSL_CACHE"] = f"{temp_directory}/first"
        fit_time = measure_seconds(
            lambda: mmwsl.fit(image_directory, run_directory, tags=tags_path)
        )
        backbone_time = (initial_backbone_time + measure_forward_pass(backbone, subset)) / 2
        os.environ["MMWSL_CACHE"] = f"{temp_directory}/second"
        predict_time = measure_seconds(predict_files, run_directory, subset, output_directory)
    seconds_per_image = {
        "Backbone forward pass": backbone_time,
        "`fit`": fit_time / len(records),
        "`predict`": predict_time / len(subset),
    }
    print("| Operation | Seconds per image | Relative to the backbone |\n|---|---:|---:|")
    for name, seconds in seconds_per_image.items():
        print(f"| {name} | {seconds:.3g} | {seconds / backbone_time:.2f} |")


if __name__ == "__main__":
    main()
