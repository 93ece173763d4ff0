"""The `mmwsl proposals` command and its actions: make, import, export, recall and show."""

import argparse
import ast
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmwsl.utils.errors import InputError

if TYPE_CHECKING:
    from mmwsl.structures.record import Record


def add_parser(commands: argparse._SubParsersAction) -> None:
    """Register the `proposals` command.

    Args:
        commands: The subparsers of the `mmwsl` parser.
    """
    summary = "Generate, convert, evaluate and visualize region proposals."
    command = commands.add_parser("proposals", help=summary, description=summary)
    actions = command.add_subparsers(required=True, metavar="ACTION")

    def add_action(
        name: str, handler: Callable[[argparse.Namespace], None], **positionals: str
    ) -> argparse.ArgumentParser:
        """Add an action whose path arguments are `positionals` (name=help), followed by DATA."""
        parser = actions.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        parser.set_defaults(run=handler)
        positionals["data"] = "an image, an image directory, or a dataset"
        for argument, help_text in positionals.items():
            parser.add_argument(argument, type=Path, metavar=argument.upper(), help=help_text)
        parser.add_argument("--split", help="a split, such as trainval or Segmentation/val")
        parser.add_argument(
            "--images", type=Path, metavar="DIR", help="the image directory of a label file"
        )
        return parser

    def add_output_option(parser: argparse.ArgumentParser, metavar: str, help_text: str) -> None:
        parser.add_argument(
            "-o", "--out", type=Path, required=True, metavar=metavar, help=help_text
        )

    store_help = "a proposal store, written by make or import"

    parser = add_action("make", _run_make)
    add_output_option(parser, "STORE", "the store to create or resume, such as proposals.db")
    parser.add_argument(
        "--method", default="edge-boxes", help="edge-boxes (default), selective-search or segments"
    )
    parser.add_argument(
        "--set",
        type=_parse_setting,
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help="settings of the method, such as max_proposals=500",
    )
    parser.add_argument(
        "--workers", type=_parse_count, help="number of processes (default: all usable cores)"
    )

    parser = add_action(
        "import", _run_import, source="a .mat or .pkl file, or a directory of .mat files"
    )
    add_output_option(parser, "STORE", "the store to create or extend")
    parser.add_argument("--order", choices=["xyxy", "yxyx"], help="coordinate order of the boxes")
    parser.add_argument(
        "--base",
        choices=["0", "1", "edges"],
        help="index of the first pixel in inclusive coordinates, or edges for continuous ones",
    )

    parser = add_action("export", _run_export, store=store_help)
    add_output_option(parser, "FILE", "the .pkl file to write")

    parser = add_action("recall", _run_recall, store=store_help)
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="the plot to write (default: STORE.recall.png in the working directory)",
    )
    parser.add_argument(
        "--min-size", type=float, default=0, metavar="PIXELS", help="drop boxes with a shorter side"
    )
    parser.add_argument(
        "--max-proposals", type=_parse_count, metavar="N", help="keep the top N per image"
    )

    parser = add_action("show", _run_show, store=store_help)
    add_output_option(parser, "DIR", "the output directory for the visualizations")
    parser.add_argument(
        "--top", type=_parse_count, default=12, help="regions per image (default: 12)"
    )
    parser.add_argument(
        "--limit", type=_parse_count, default=20, help="number of images to draw (default: 20)"
    )


def _run_make(args: argparse.Namespace) -> None:
    """Generate proposals into a store. Repeat the command to resume."""
    from mmwsl.proposals.making import make_proposals

    paths = [record.path for record in _read_records(args)]
    try:
        summary = make_proposals(paths, args.out, args.method, dict(args.set), args.workers)
    except KeyboardInterrupt:
        sys.exit("Interrupted. Completed images are saved; repeat the command to resume.")
    print(
        f"{args.out}: {summary.generated_count} generated, {summary.skipped_count} already stored"
    )
    if summary.failures:
        details = "\n  ".join(summary.failures)
        raise InputError(f"{len(summary.failures)} of the images could not be read:\n  {details}")


def _run_import(args: argparse.Namespace) -> None:
    """Convert another tool's proposal files into a store."""
    from mmwsl.proposals.converters.importer import import_proposals

    records = _read_records(args)
    store = import_proposals(args.source, records, args.out, args.order, args.base)
    source_format = "{layout}, order {order}, base {base}".format(**store.settings)
    print(f"{args.out}: {len(records)} imported ({source_format})")


def _run_export(args: argparse.Namespace) -> None:
    """Write mmdet's proposal_file for a dataset."""
    from mmwsl.proposals.converters.exporter import export_proposals
    from mmwsl.proposals.store import ProposalStore

    store, records = ProposalStore(args.store), _read_records(args)
    export_proposals(store, [record.path for record in records], args.out)
    print(f"{args.out}: {len(records)} exported")


def _run_recall(args: argparse.Namespace) -> None:
    """Print recall by class and object size, and plot it against the number of proposals."""
    from mmwsl.proposals.recall import format_recall_report, match_stored_proposals, plot_recall
    from mmwsl.proposals.store import ProposalStore

    store, records = ProposalStore(args.store), _read_records(args)
    plot_path = args.plot or Path(f"{args.store.name}.recall.png")
    matches = match_stored_proposals(store, records, args.min_size, args.max_proposals)
    print(format_recall_report(matches, args.min_size))
    plot_recall(matches, plot_path, f"{args.store.name} ({store.method})")
    mean_count = matches.proposal_counts.mean()
    print(f"\n{mean_count:.0f} proposals per image on average. Saved the plot to {plot_path}")


def _run_show(args: argparse.Namespace) -> None:
    """Draw the top-ranked boxes, and their segments if the store has any."""
    from mmwsl.proposals.store import ProposalStore
    from mmwsl.proposals.visualization import save_visualizations

    store, records = ProposalStore(args.store), _read_records(args)
    image_paths = [record.path for record in records[: args.limit]]
    save_visualizations(store, image_paths, args.out, args.top)
    print(f"{args.out}: drew {len(image_paths)} of {len(records)}")


def _read_records(args: argparse.Namespace) -> list["Record"]:
    from mmwsl.readers import read_dataset

    return read_dataset(args.data, args.split, args.images)


def _parse_setting(text: str) -> tuple[str, Any]:
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.replace("-", "_"), _parse_value(value)


def _parse_value(text: str) -> Any:
    """Parse a Python literal, true, false, none or a list (`hsv,lab`, `[hsv]`), else a string."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        if "," in text or text.startswith(("[", "(")):
            return [_parse_value(item.strip()) for item in text.strip("[(,)]").split(",")]
        return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)
