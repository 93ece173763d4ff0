"""Fit on generated images, score the model, and predict on new images."""

import os
from pathlib import Path

from mmwsl.cli import main as run_mmwsl
from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.datasets.synthetic import generate_dataset
from mmwsl.utils.output_directory import open_output_directory

WORK_DIRECTORY = Path("work_dirs/synthetic")


def generate_data() -> None:
    """Generate the images. Those of an earlier demo are replaced only if they are unmodified."""
    with open_output_directory(
        WORK_DIRECTORY, "tools/demo.py", parameter="WORK_DIRECTORY"
    ) as directory:
        generate_dataset(directory.staging_directory / "data", dict(train=80, test=30))
        generate_dataset(directory.staging_directory / "new", dict(new=6), seed=1)


def main() -> None:
    data, run = WORK_DIRECTORY / "data", WORK_DIRECTORY / "run"
    # Keep the features of these temporary images out of the user's cache.
    os.environ.setdefault("MMWSL_CACHE", str(WORK_DIRECTORY / "cache"))
    with exit_on_bad_input():  # The commands below handle their own errors and logging.
        generate_data()
    for command in (
        f"fit {data} --split train --val {data} --val-split test --out {run}",
        f"predict {run} {WORK_DIRECTORY}/new/JPEGImages --out {WORK_DIRECTORY}/results",
    ):
        print(f"$ mmwsl {command}", flush=True)
        run_mmwsl(command.split())
    print(f"\nVisualizations are in {WORK_DIRECTORY}/results/pictures. Open {run}/report.html")


if __name__ == "__main__":
    main()
