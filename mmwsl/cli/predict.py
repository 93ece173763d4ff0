"""`mmwsl predict`: run a trained model on images."""

import argparse
from pathlib import Path

from mmwsl.utils.errors import InputError


def add_parser(commands: argparse._SubParsersAction) -> None:
    """Add the `predict` subcommand.

    Args:
        commands: The subparsers of the `mmwsl` parser.
    """
    summary = "Predict tags, boxes and masks for new images."
    parser = commands.add_parser("predict", help=summary, description=summary)
    parser.set_defaults(run=_run_predict)
    add = parser.add_argument
    add(
        "run_directory",
        metavar="RUN",
        help="a directory written by `mmwsl fit`, or `voc` for the shipped model of VOC's 20 "
        "classes",
    )
    add("data", type=Path, metavar="IMAGES", help="an image, a directory, or a dataset")
    add("--out", type=Path, default=Path("results"), help="the output directory (default: results)")
    add(
        "--overwrite",
        action="store_true",
        help="replace the results of other images or of another command in --out",
    )
    add("--split", help="the split of a dataset")
    add("--images", type=Path, metavar="DIRECTORY", help="the images of a label file")
    add("--no-pictures", action="store_true", help="write only the boxes, masks and tags")


def _run_predict(args: argparse.Namespace) -> None:
    from mmwsl.readers import read_dataset

    # An invalid path is reported before the slow import of torch and OpenMMLab.
    records = read_dataset(args.data, args.split, args.images)
    from mmwsl.apis.predict import predict_files

    failures = predict_files(
        args.run_directory, records, args.out, not args.no_pictures, args.overwrite
    )
    print(f"Wrote the directory {args.out}")
    if failures:
        listing = "".join(f"\n  {error}" for error in failures.values())
        raise InputError(f"these images were skipped:{listing}")
