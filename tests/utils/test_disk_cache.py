"""Tests for the disk cache."""

import random
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from mmwsl.proposals.source import ProposalSource
from mmwsl.structures.proposals import Proposals
from mmwsl.utils.disk_cache import DiskCache


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MMWSL_CACHE", str(tmp_path))


def list_entries(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def test_get_or_compute_repeated_key_returns_cached_value():
    assert DiskCache("a", 1).get_or_compute(["key", 1], lambda: b"first") == b"first"
    assert DiskCache("a", 1).get_or_compute(["key", 1], lambda: b"second") == b"first"
    assert DiskCache("a", 1).get_or_compute(["key", 2], lambda: b"third") == b"third"


@pytest.mark.parametrize(
    "corrupt_bytes", [lambda data: data[:-1], lambda data: b"", bytes.swapcase]
)
def test_get_or_compute_corrupt_entry_recomputes_value(tmp_path, corrupt_bytes):
    DiskCache("a", 1).get_or_compute(1, lambda: b"first")
    (entry,) = list_entries(tmp_path)
    entry.write_bytes(corrupt_bytes(entry.read_bytes()))
    assert DiskCache("a", 1).get_or_compute(1, lambda: b"second") == b"second"
    assert DiskCache("a", 1).get_or_compute(1, lambda: b"third") == b"second"


def list_misses(cache, keys):
    """Request a 100-byte entry for each key, and return the keys that were computed."""
    misses = []
    for key in keys:
        assert cache.get_or_compute(key, lambda k=key: misses.append(k) or bytes(92)) == bytes(92)
    return misses


def test_get_or_compute_full_cache_evicts_least_recently_used_entry(tmp_path):
    assert list_misses(DiskCache("a", max_gb=350e-9), "abcad") == list("abcd")
    assert len(list_entries(tmp_path)) == 3
    assert list_misses(DiskCache("a", max_gb=350e-9), "acdb") == ["b"]


@pytest.mark.parametrize("shuffle", [False, True])
def test_get_or_compute_working_set_over_limit_keeps_hitting_and_warns_once(tmp_path, shuffle):
    cache, keys = DiskCache("a", max_gb=10_000e-9), list(range(200))
    list_misses(cache, keys)
    with pytest.warns(UserWarning, match="reached its size limit") as recorded_warnings:
        for epoch in range(3):
            if shuffle:
                random.Random(epoch).shuffle(keys)
            assert len(list_misses(cache, keys)) <= 106
            assert len(list_entries(tmp_path)) <= 100
    assert len(recorded_warnings) == 1


def test_get_or_compute_entry_over_limit_evicts_nothing(tmp_path):
    cache = DiskCache("a", max_gb=350e-9)
    list_misses(cache, "ab")
    with pytest.warns(UserWarning, match="size limit"):
        assert cache.get_or_compute("c", lambda: bytes(400)) == bytes(400)
    assert list_misses(cache, "ab") == []


def test_proposal_source_cache_stays_within_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("MMWSL_PROPOSAL_CACHE_GB", "0.000002")
    proposals = Proposals(np.float32([[0, 0, 4, 4]]))
    monkeypatch.setattr("mmwsl.proposals.source.propose", lambda *args, **kwargs: proposals)
    source = ProposalSource("edge-boxes")
    for value in range(30):
        source.fetch_proposals(np.full((4, 4, 3), value, np.uint8), None)
    assert 0 < sum(path.stat().st_size for path in list_entries(tmp_path)) <= 2000


def test_get_or_compute_unwritable_cache_warns_and_returns_value(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MMWSL_CACHE", str(tmp_path / "file"))
    with pytest.warns(UserWarning, match="MMWSL_CACHE"):
        assert DiskCache("a", 1).get_or_compute(1, lambda: b"value") == b"value"


def test_get_or_compute_concurrent_processes_write_one_entry_per_key(tmp_path):
    values = [bytes([key]) * 100_000 for key in range(20) for _ in range(4)]
    keys = [value[0] for value in values]
    # Unlike a lambda, a bound method can be pickled.
    value_factories = [bytearray(value).copy for value in values]
    with ProcessPoolExecutor(4) as pool:
        assert list(pool.map(DiskCache("a", 1).get_or_compute, keys, value_factories)) == values
    assert len(list_entries(tmp_path)) == 20
