"""`mmwsl export`: write a run's pseudo-labels as a dataset."""

import argparse
from pathlib import Path

from mmwsl.utils.constants import EXPORT_FORMATS
from mmwsl.utils.errors import InputError


def add_parser(commands: argparse._SubParsersAction) -> None:
    """Add the `export` subcommand.

    Args:
        commands: The subparsers of the `mmwsl` parser.
    """
    summary = "Export a run's images and pseudo-labels as a labeled dataset."
    parser = commands.add_parser("export", help=summary, description=summary)
    parser.set_defaults(run=_run_export)
    add = parser.add_argument
    add("run_directory", metavar="RUN", help="a directory written by `mmwsl fit`")
    add("--format", required=True, choices=EXPORT_FORMATS)
    add("--out", type=Path, required=True, help="the output directory")
    add(
        "--overwrite",
        action="store_true",
        help="replace the results of other images or of another command in --out",
    )
    add("--data", type=Path, help="for voc-server: the VOC directory to predict")
    add("--split", default="test", help="for voc-server: the image list (default: test)")
    add("--year", type=int, help="for voc-server (default: from the directory name, else 2012)")


def _run_export(args: argparse.Namespace) -> None:
    if (args.format == "voc-server") != (args.data is not None):
        raise InputError("--format voc-server requires --data, and no other format accepts it")
    from mmwsl.apis.export import export_labels, export_voc_submission

    if args.data is None:
        export_labels(args.run_directory, args.format, args.out, args.overwrite)
    else:
        export_voc_submission(
            args.run_directory, args.data, args.split, args.year, args.out, args.overwrite
        )
    print(f"Wrote the directory {args.out}")
