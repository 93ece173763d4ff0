"""Error messages and log records on the command line."""

import argparse
import logging
import os
import subprocess
import sys
import warnings

import pytest
from PIL.Image import DecompressionBombWarning

from mmwsl import InputError
from mmwsl.cli import main
from mmwsl.cli.errors import exit_on_bad_input, format_message


@pytest.fixture
def parser():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("-o", "--out")
    parser.add_mutually_exclusive_group().add_argument("--skip-bad", action="store_true")
    return parser


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("set `skip_bad` or `out`", "set --skip-bad or --out"),
        ("`data` and `split`", "`data` and `split`"),
        ("out, `mmwsl out`", "out, `mmwsl out`"),
        ("a\x1b[2J\nb", "a\\x1b[2J\nb"),
    ],
)
def test_format_message_replaces_only_options_of_command(parser, message, expected):
    assert format_message(message, parser) == expected


def test_exit_on_bad_input_without_parser_keeps_parameter_names():
    with pytest.raises(SystemExit, match=r"^error: change `out`$"), exit_on_bad_input():
        raise InputError("change `out`")


def test_exit_on_bad_input_wrapped_error_reports_cause(parser):
    with pytest.raises(SystemExit, match=r"^error: change --out$"), exit_on_bad_input(parser):
        raise RuntimeError("wrapper") from InputError("change `out`")


def test_exit_on_bad_input_prints_log_records_and_restores_logger(parser, capsys):
    logger = logging.getLogger("mmwsl.example")
    with exit_on_bad_input(parser):
        logger.debug("hidden")
        logger.info("Resuming")
        logger.warning("set `%s`", "skip_bad")
    logger.info("hidden")
    assert capsys.readouterr() == ("Resuming\n", "warning: set --skip-bad\n")
    assert not logger.parent.handlers and logger.parent.propagate


def test_exit_on_bad_input_ignores_decompression_bomb_warning(recwarn):
    with exit_on_bad_input():
        warnings.warn("large image", DecompressionBombWarning, stacklevel=1)
    assert not recwarn


def test_main_nested_subcommand_translates_only_subcommand_options(monkeypatch):
    def raise_error(*args, **kwargs):
        raise InputError("`workers`, `skip_bad`")

    monkeypatch.setattr("mmwsl.readers.read_dataset", raise_error)
    with pytest.raises(SystemExit, match=r"^error: --workers, `skip_bad`$"):
        main(["proposals", "make", "images", "-o", "store.db"])


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("option", ["--json", "--help"])
def test_main_closed_pipe_exits_without_message(voc, option, unbuffered):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    result = subprocess.run(
        [sys.executable, "-m", "mmwsl", "inspect", voc, option],
        env=os.environ | dict(PYTHONUNBUFFERED=unbuffered),
        stdout=write_descriptor,
        stderr=subprocess.PIPE,
    )
    os.close(write_descriptor)
    assert result.stderr == b""
    assert result.returncode in (0, 141)
