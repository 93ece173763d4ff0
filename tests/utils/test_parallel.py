"""Tests of the process pool. tests/cli/test_proposals.py covers a killed parent."""

import os

from mmwsl.utils.parallel import map_in_processes


def test_map_in_processes_paused_consumer_bounds_pending_items():
    items = iter(range(100))
    batches = map_in_processes(abs, items, worker_count=2)
    results = next(batches)
    assert next(items) == 4  # Only two items per worker have been submitted.
    results += [result for batch in batches for result in batch]
    assert sorted(results) == [item for item in range(100) if item != 4]


def test_map_in_processes_limits_threads_in_workers_only(monkeypatch):
    names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    batches = map_in_processes(os.getenv, names, worker_count=2)
    assert [value for batch in batches for value in batch] == ["1"] * 3
    assert not os.environ.keys() & names
