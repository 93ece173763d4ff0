"""Tests of the restricted unpickler."""

import pickle

import numpy as np
import pytest

from mmwsl.utils.safe_pickle import load_safe_pickle


@pytest.mark.parametrize("protocol", range(6))
def test_load_safe_pickle_round_trips_arrays(protocol, tmp_path):
    boxes = np.uint16([[0, 0, 9, 99], [200, 10, 249, 39]])
    arrays = [
        boxes,
        boxes.T,
        boxes[:, ::2],
        boxes.astype(">f8"),
        boxes[:0],
        np.array(["000005", "2008_000001"]),
        boxes.astype(object),
    ]
    path = tmp_path / "arrays.pkl"
    path.write_bytes(pickle.dumps([*arrays, np.float32(0.5), np.str_("a")], protocol))
    loaded = load_safe_pickle(path)
    assert loaded[-2:] == [0.5, "a"]
    for actual, expected in zip(loaded, arrays):
        np.testing.assert_array_equal(actual, expected)
