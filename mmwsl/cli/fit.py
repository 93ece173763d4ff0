"""`mmwsl fit`: train a model on tagged images."""

import argparse
import json
import statistics
from pathlib import Path

from mmwsl.cli.data_args import add_data_arguments
from mmwsl.utils.constants import RECIPES


def add_parser(commands: argparse._SubParsersAction) -> None:
    """Add the `fit` subcommand.

    Args:
        commands: The subparsers of the `mmwsl` parser.
    """
    summary = "Learn boxes and masks from tagged images. Repeat the command to resume."
    parser = commands.add_parser("fit", help=summary, description=summary)
    parser.set_defaults(run=_run_fit)
    add_data_arguments(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="RUN", help="the run directory")
    add("--recipe", default="fast", help=f"{', '.join(RECIPES)}, or a config (default: fast)")
    add("--val", type=Path, metavar="DATA", help="a dataset to score, with its boxes and masks")
    add("--val-split", help="the image list to score, if --val is a VOC directory")
    add("--skip-bad", action="store_true", help="skip missing and unreadable images")
    add("--size", type=int, metavar="PIXELS", help="the input's long side (default: automatic)")
    add("--seed", type=int, default=0, help="the random seed (default: 0)")


def _run_fit(args: argparse.Namespace) -> None:
    from mmwsl.apis.fit import fit
    from mmwsl.readers.options import select_reader_options
    from mmwsl.runs.directory import RunDirectory

    fit(
        args.data,
        args.out,
        tags=args.tags,
        split=args.split,
        images=args.images,
        recipe=args.recipe,
        val=args.val,
        val_split=args.val_split,
        skip_bad=args.skip_bad,
        size=args.size,
        seed=args.seed,
        **select_reader_options(vars(args)),
    )
    run = RunDirectory(args.out)
    if holdout_count := run.read_manifest()["fitted_on"]["held_out"]:
        print(f"Scored on {holdout_count} held-out images. For boxes and masks, see the report.")
    for title, class_scores in json.loads(run.scores_path.read_bytes()).items():
        print(f"{title}: {100 * statistics.mean(class_scores.values()):.1f} (mean over classes)")
    print(f"Report: {run.report_path}")
