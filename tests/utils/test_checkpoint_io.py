"""NumPy values in a checkpoint load as data, and cannot execute code."""

import numpy as np
import pytest
import torch

from mmwsl import InputError
from mmwsl.utils.checkpoint_io import read_checkpoint, read_torch_file

ARRAYS = [
    np.uint8([[128, 0, 0], [0, 128, 0]]),
    np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2),
    np.arange(6)[::2],
    np.array([1, 2], ">i4"),
    np.array([True, False]),
    np.array([1 + 2j]),
    np.array(["cat", "dog"]),
    np.array([b"cat"]),
    np.array([["cat", 1], [None, 0.5]], object, order="F"),
    np.array(0.5),
    np.zeros((0, 4)),
]
SCALARS = [np.float64(0.3), np.float16(2), np.int64(7), np.bool_(True), np.str_("cat"), np.str_("")]


@pytest.fixture
def round_trip(tmp_path):
    def save_and_read(content, **options):
        torch.save(content, tmp_path / "checkpoint.pth", **options)
        return read_checkpoint(tmp_path / "checkpoint.pth")

    return save_and_read


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_read_checkpoint_numpy_metadata_round_trips(round_trip, protocol, zipped):
    meta = dict(arrays=ARRAYS, scalars=SCALARS, nested=({np.int64(1): ARRAYS[0]},))
    options = dict(pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    loaded = round_trip(dict(meta=meta), **options)["meta"]
    for array, expected in zip(loaded["arrays"], ARRAYS, strict=True):
        assert type(array) is np.ndarray and array.flags.writeable
        assert (array.dtype, array.shape) == (expected.dtype, expected.shape)
        assert array.tolist() == expected.tolist()
    assert loaded["scalars"] == SCALARS
    assert loaded["nested"][0][1] is loaded["arrays"][0]


def test_read_checkpoint_ordinary_file_matches_torch_load(round_trip, tmp_path):
    model = torch.nn.BatchNorm1d(3)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.rand(2, 3)).sum().backward()
    optimizer.step()
    loaded = round_trip(dict(state_dict=model.state_dict(), optimizer=optimizer.state_dict()))
    expected = torch.load(tmp_path / "checkpoint.pth", weights_only=True)
    torch.testing.assert_close(loaded["state_dict"], expected["state_dict"], atol=0, rtol=0)
    assert loaded["state_dict"]._metadata == model.state_dict()._metadata
    torch.testing.assert_close(loaded["optimizer"]["state"], expected["optimizer"]["state"])
    assert loaded["optimizer"]["param_groups"] == expected["optimizer"]["param_groups"]


def test_read_checkpoint_circular_reference_is_preserved(round_trip):
    items = [np.arange(2)]
    items.append(items)
    loaded = round_trip(dict(items=items))["items"]
    assert loaded[0].tolist() == [0, 1]
    assert loaded[1] is loaded


def test_read_checkpoint_unsupported_dtype_becomes_placeholder(round_trip):
    values = [np.zeros(2, [("name", object)]), np.zeros(2, "M8[D]"), np.zeros(1, "i4,i4")[0]]
    assert round_trip(dict(values=values))["values"] == [{}, {}, {}]


def test_read_checkpoint_object_array_executes_no_code(round_trip, tmp_path):
    marker = tmp_path / "executed"

    class Payload:
        def __reduce__(self):
            return open, (str(marker), "w")

    assert round_trip(dict(extra=np.array([Payload(), 1])))["extra"].tolist() == [{}, 1]
    assert not marker.exists()


def test_read_checkpoint_newer_format_raises(round_trip):
    with pytest.raises(InputError, match="written by a newer mmwsl"):
        round_trip(dict(meta=dict(mmwsl_format=2)))


def test_read_torch_file_numpy_weights_raises(tmp_path):
    torch.save(dict(state_dict=dict(weight=np.zeros(2))), tmp_path / "arrays.pth")
    with pytest.raises(InputError, match=r"weights in .*arrays\.pth are Python objects"):
        read_torch_file(tmp_path / "arrays.pth")
