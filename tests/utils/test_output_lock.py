"""Tests of the lock on an output directory."""

import subprocess
import sys

import pytest

from mmwsl.utils.errors import InputError
from mmwsl.utils.output_lock import lock_directory

HOLD_LOCK = """
import sys
from mmwsl.utils.output_lock import lock_directory
with lock_directory(sys.argv[1]):
    print("locked", flush=True)
    sys.stdin.read()
"""


def test_lock_directory_held_by_other_process_raises_until_it_is_killed(tmp_path):
    command = [sys.executable, "-c", HOLD_LOCK, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"locked\n"
        for _ in range(2):  # A rejected call must not delete the lock file.
            with pytest.raises(InputError, match="another command is writing"):
                lock_directory(tmp_path).__enter__()
        process.kill()
    with lock_directory(tmp_path), lock_directory(tmp_path / "training"):
        pass
    assert not list(tmp_path.iterdir())


def test_lock_directory_nothing_written_removes_new_parents(tmp_path):
    with lock_directory(tmp_path / "a/b"):
        assert (tmp_path / "a/b").is_dir()
    assert not list(tmp_path.iterdir())
