"""Compare the accuracy of `fit`'s schedule with the config's, on 50 images of a few VOC classes.

    python benchmarks/few_images.py data/VOCdevkit/VOC2007 --test-split val

Each seed samples different images from the train split. Evaluation uses up to 120 images of the
same classes, preferring those with ground-truth masks. Each row is the mean of three tasks.
"""

import argparse
import random
import tempfile
from pathlib import Path
from statistics import fmean

import mmwsl
from mmwsl.apis import recipes
from mmwsl.apis.trained_model import TrainedModel
from mmwsl.datasets import VOCTagDataset
from mmwsl.evaluation.functional.per_class_scores import compute_class_scores
from mmwsl.readers import read_tagged
from mmwsl.results.writers.csv_table import format_csv
from mmwsl.runs.snapshot import SnapshotImage

TASKS = (("bird", "cat", "dog"), ("bicycle", "bus", "car", "train"), ("cow", "horse", "person"))
TRAIN_IMAGE_COUNT, TEST_IMAGE_COUNT = 50, 120


def select_balanced_records(records, classes, count):
    """Select the first records of each class, in equal numbers.

    Args:
        records: The candidate records. Difficult objects are ignored.
        classes: The class names.
        count: The maximum total number of records.

    Returns:
        The selected records, without duplicates.
    """
    selected = {}
    for class_index, name in enumerate(classes):
        candidates = [
            record
            for record in records
            if record not in selected
            and any(item.name == name and not item.difficult for item in record.instances)
        ]
        class_count = (count - len(selected)) // (len(classes) - class_index)
        selected |= dict.fromkeys(candidates[:class_count])
    return list(selected)


def evaluate_task(data_root, test_split, classes, seed):
    """Fit a model on a sample of the train split, and evaluate it.

    Args:
        data_root: The VOC directory.
        test_split: The split to evaluate on.
        classes: The class names of the task.
        seed: The seed of the sample and of training.

    Returns:
        Tag AP, box AP and mask IoU in percent, each averaged over the classes.
    """
    train_records = read_tagged(data_root, split="train")
    test_records = read_tagged(data_root, split=test_split)
    random.Random(seed).shuffle(train_records)
    mask_directory = Path(data_root, "SegmentationClass")
    test_records.sort(key=lambda record: not (mask_directory / f"{record.id}.png").exists())
    with tempfile.TemporaryDirectory() as temp_directory:
        tags_path, run_directory = Path(temp_directory, "tags.csv"), Path(temp_directory, "run")
        rows = [
            (record.path.name, "|".join({item.name for item in record.instances} & {*classes}))
            for record in select_balanced_records(train_records, classes, TRAIN_IMAGE_COUNT)
        ]
        tags_path.write_text(format_csv([("image", "tags"), *rows]))
        mmwsl.fit(Path(data_root, "JPEGImages"), run_directory, tags=tags_path, seed=seed)
        model = TrainedModel(run_directory, cache=True)
    metainfo = dict(classes=model.classes)
    dataset = VOCTagDataset(data_root, test_split, metainfo=metainfo, test_mode=True)
    images = [
        SnapshotImage(record, record.path)
        for record in select_balanced_records(test_records, classes, TEST_IMAGE_COUNT)
    ]
    scores = compute_class_scores(model.predict_images(images), dataset)
    return [100 * fmean(scores[title].values()) for title in ("Tag AP", "Box AP", "Mask IoU")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--test-split", default="val")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    print("| Schedule | Seed | Tag AP | Box AP | Mask IoU |\n|---|---:|---:|---:|---:|")
    # `fit` keeps the config's schedule if the reference image count equals that of its train split.
    reference_counts = {
        "`fit`'s": recipes._REFERENCE_IMAGE_COUNT,
        "The config's": 0.9 * TRAIN_IMAGE_COUNT,
    }
    for name, reference_count in reference_counts.items():
        recipes._REFERENCE_IMAGE_COUNT = reference_count
        for seed in args.seeds:
            scores = [evaluate_task(args.data, args.test_split, task, seed) for task in TASKS]
            means = " | ".join(f"{fmean(column):.1f}" for column in zip(*scores))
            print(f"| {name} | {seed} | {means} |", flush=True)


if __name__ == "__main__":
    main()
