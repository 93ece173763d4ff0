"""Presentation of the library's errors and log records on the command line."""

import argparse
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL.Image import DecompressionBombWarning
from tqdm import tqdm

from mmwsl.utils.errors import InputError
from mmwsl.utils.text import escape_control_chars

_BROKEN_PIPE_STATUS = 141  # as a shell reports SIGPIPE


@contextmanager
def exit_on_closed_pipe() -> Iterator[None]:
    """Exit without a message if the reader of stdout has closed it, as `head` does."""
    # mmengine's log handler would print a traceback for each record that it cannot write.
    previous_setting, logging.raiseExceptions = logging.raiseExceptions, False
    try:
        yield
    except BrokenPipeError:
        sys.exit(_BROKEN_PIPE_STATUS)
    finally:
        logging.raiseExceptions = previous_setting
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except BrokenPipeError:  # The interpreter flushes again at exit, and reports an error.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def exit_on_bad_input(parser: argparse.ArgumentParser | None = None) -> Iterator[None]:
    """Run a command: print its log records, and exit with one message if its input is invalid.

    An `InputError` or `OSError` exits with status 1 and no traceback, and Ctrl-C with status 130.
    Other exceptions propagate.

    Args:
        parser: The parser of the running command, for `format_message`.
    """
    try:
        with exit_on_closed_pipe(), _print_log_records(parser), warnings.catch_warnings():
            # `read_image` enforces its own pixel limit, which is above Pillow's warning threshold.
            warnings.filterwarnings("ignore", category=DecompressionBombWarning)
            yield
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        # mmengine and torch re-raise errors with their own text around the original message.
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, InputError | OSError):
                message = str(cause).strip().rpartition("InputError: ")[2]
                sys.exit(f"error: {format_message(message, parser)}")
            cause = cause.__cause__
        raise


def format_message(message: str, parser: argparse.ArgumentParser | None = None) -> str:
    """Convert a library message to the terms of a command, and escape its control characters.

    Args:
        message: Text in which Python parameter names are enclosed in backticks.
        parser: The parser of the running command. If it has the option `--skip-bad`, the parameter
            name `skip_bad` is replaced by that flag. With None, no name is replaced.

    Returns:
        Text that is safe to write to a terminal. Line breaks are preserved.
    """
    actions = parser._actions if parser else []
    flags = {flag for action in actions for flag in action.option_strings}

    def replace_parameter(match: re.Match[str]) -> str:
        flag = "--" + match[1].replace("_", "-")
        return flag if flag in flags else match[0]

    lines = re.sub(r"`(\w+)`", replace_parameter, message).split("\n")
    return "\n".join(map(escape_control_chars, lines))


class _ConsoleHandler(logging.Handler):
    """Writes warnings to stderr and other records to stdout, above any active progress bar."""

    def __init__(self, parser: argparse.ArgumentParser | None) -> None:
        super().__init__()
        self._parser = parser

    def emit(self, record: logging.LogRecord) -> None:
        message = format_message(record.getMessage(), self._parser)
        if record.levelno >= logging.WARNING:
            tqdm.write(f"{record.levelname.lower()}: {message}", file=sys.stderr)
        else:
            tqdm.write(message, file=sys.stdout)
            sys.stdout.flush()  # A redirected stdout is block-buffered.


@contextmanager
def _print_log_records(parser: argparse.ArgumentParser | None) -> Iterator[None]:
    """Print the `mmwsl` logger's records of level INFO and above while the block runs."""
    logger, handler = logging.getLogger("mmwsl"), _ConsoleHandler(parser)
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # A handler on the root logger would print each record again.
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
