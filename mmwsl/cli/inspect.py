"""`mmwsl inspect`: print the statistics and problems of a dataset."""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mmwsl.cli.data_args import add_data_arguments
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import escape_control_chars, format_items

if TYPE_CHECKING:
    from mmwsl.apis.inspection import Inspection

_MAX_PRINTED_PAIRS = 10  # The JSON output has all pairs.
_BAR_WIDTH = 30  # In characters.


def add_parser(commands: argparse._SubParsersAction) -> None:
    """Add the `inspect` subcommand.

    Args:
        commands: The subparsers of the `mmwsl` parser.
    """
    summary = "Count a dataset's tags, and list its problems."
    parser = commands.add_parser("inspect", help=summary, description=summary)
    parser.set_defaults(run=_run_inspect)
    add_data_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one line of JSON")


def _run_inspect(args: argparse.Namespace) -> None:
    from mmwsl.apis.inspection import inspect_data
    from mmwsl.readers.options import select_reader_options

    options = select_reader_options(vars(args))
    try:
        inspection = inspect_data(args.data, args.tags, args.split, args.images, **options)
    except InputError as error:
        raise InputError(escape_control_chars(str(error))) from None
    if args.json:
        json.dump(vars(inspection), sys.stdout)
        print()
    else:
        for line in _format_lines(inspection):
            print(escape_control_chars(line))


def _format_lines(inspection: "Inspection") -> Iterator[str]:
    counts, pairs = inspection.counts, inspection.pairs
    yield (
        f"Images: {inspection.images}   classes: {len(inspection.classes)}   "
        f"negatives: {inspection.negatives}   boxes: {inspection.boxes}   "
        f"layout: {inspection.layout}"
    )
    yield f"Tags: {inspection.source}" + (
        f"   split: {inspection.split}" if inspection.split else ""
    )
    yield from ("", "Images by class")
    max_count = max(1, *counts.values())
    for name, count in counts.items():
        bar = "#" * math.ceil(_BAR_WIDTH * count / max_count)
        yield f"{count:8}  {bar:{_BAR_WIDTH}}  {name}"
    if pairs:
        yield from ("", "Classes seen together")
        for first, second, count in pairs[:_MAX_PRINTED_PAIRS]:
            fractions = (f"{count / counts[name]:.0%} of {name}" for name in (first, second))
            yield f"{count:8}  {first} + {second} ({', '.join(fractions)})"
        if len(pairs) > _MAX_PRINTED_PAIRS:
            yield f"{'':8}  and {len(pairs) - _MAX_PRINTED_PAIRS} more (see --json)"
    if exclusive := [f"{first} / {second}" for first, second in inspection.exclusive_pairs]:
        yield from ("", "Classes never seen together", f"  {format_items(exclusive)}")
        if not inspection.negatives:
            yield "  Images of the same scenes without any object would help to localize them."
    yield from ("", "Problems" if inspection.problems else "No problems found.")
    yield from (f"  - {problem}" for problem in inspection.problems)
