"""Tests of progress reporting in a terminal and in a log file."""

import io
import logging
import re
import sys
from contextlib import redirect_stdout
from types import SimpleNamespace

import pytest
import torch

from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.engine.hooks.progress_hook import ProgressHook
from mmwsl.utils import progress
from mmwsl.utils.progress import track_progress


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress, "monotonic", lambda: clock.seconds)
    return clock


def test_track_progress_redirected_stderr_writes_line_every_30_seconds(clock, capsys):
    for _ in track_progress(range(80), "Preparing"):
        clock.seconds += 1
    stdout, stderr = capsys.readouterr()
    assert re.findall(r"^Preparing: +\d+% (\d+)/80 \[(\d\d:\d\d)<.*\]$", stderr, re.MULTILINE) == [
        ("10", "00:10"),
        ("40", "00:40"),
        ("70", "01:10"),
        ("80", "01:20"),
    ]
    assert not stdout
    assert "\r" not in stderr


def test_track_progress_short_phase_writes_nothing(clock, capsys):
    assert list(track_progress(iter("abc"), "Preparing")) == ["a", "b", "c"]
    assert capsys.readouterr() == ("", "")


def test_track_progress_terminal_draws_only_bar(clock, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    for _ in track_progress(range(3), "Preparing"):
        clock.seconds += 60
    assert "\rPreparing: 100%|" in terminal.getvalue()
    assert terminal.getvalue().count("\n") == 1


def test_progress_hook_redirected_stderr_reports_both_phases(clock, capsys, tmp_path):
    hook = ProgressHook()
    runner = SimpleNamespace(epoch=0, max_epochs=3, train_dataloader=[0], work_dir=tmp_path)
    hook.before_train(runner)
    for runner.epoch in range(3):
        hook.before_train_epoch(runner)
        clock.seconds += 30
        hook.after_train_iter(runner, 0, outputs=dict(loss=torch.ones(())))
        hook.after_train_epoch(runner)
    lines = [line.partition(" [")[0] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["First pass: 100% 1/1", "Training:  50% 1/2", "Training: 100% 2/2"]


def test_log_record_redirected_stdout_is_flushed(tmp_path):
    path = tmp_path / "log"
    with path.open("w") as file, redirect_stdout(file), exit_on_bad_input():
        logging.getLogger("mmwsl").info("Resuming")
        assert path.read_text() == "Resuming\n"
