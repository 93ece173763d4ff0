"""The `mmwsl` command. Each subcommand defers its heavy imports, so that `--help` is fast."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from mmwsl.cli import doctor, export, fit, inspect, predict, proposals
from mmwsl.cli.errors import exit_on_bad_input, exit_on_closed_pipe, format_message
from mmwsl.version import __version__

__all__ = ["main"]


class _CommandParser(argparse.ArgumentParser):
    """A parser that stores itself in `args.parser`. The innermost subcommand's parser wins."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.set_defaults(parser=self)


def main(argv: Sequence[str] | None = None) -> None:
    """Parse a command line and run its subcommand.

    Args:
        argv: The arguments after the program name. Defaults to `sys.argv[1:]`.
    """
    parser = _CommandParser(prog="mmwsl", description="Boxes and masks from image tags.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (inspect, fit, predict, export, proposals, doctor):
        module.add_parser(commands)
    with exit_on_closed_pipe():
        args = parser.parse_args(argv)

    def print_warning(message: Warning | str, *_: object, **__: object) -> None:
        print(f"warning: {format_message(str(message), args.parser)}", file=sys.stderr)

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Class and file names may contain characters that the locale cannot encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_bad_input(args.parser), warnings.catch_warnings():
        # A user cannot act on OpenMMLab's warnings about torch and setuptools.
        warnings.filterwarnings("ignore", module=r"(mm(cv|det|engine|seg)|torch|timm)\b")
        warnings.filterwarnings("ignore", "pkg_resources is deprecated")
        warnings.showwarning = print_warning
        args.run(args)
