from itertools import pairwise

import numpy as np
import pytest
import torch

from mmwsl.ops.tiling import TILE_SIDE, apply_in_tiles, split_axis


def test_split_axis_matches_hand_worked_intervals():
    assert split_axis(38, 38, 4) == [slice(0, 38)]
    assert split_axis(72, 38, 4) == [slice(0, 38), slice(34, 72)]
    assert split_axis(50, 38, 4) == [slice(0, 27), slice(23, 50)]


def test_split_axis_random_lengths_cover_axis_with_overlap():
    rng = np.random.default_rng(0)
    for _ in range(500):
        length, max_length = rng.integers(1, 3000), rng.integers(4, 500)
        overlap = rng.integers(0, max_length // 2)
        tiles = split_axis(int(length), int(max_length), int(overlap))
        assert (tiles[0].start, tiles[-1].stop) == (0, length)
        assert len({tile.stop - tile.start for tile in tiles}) == 1
        assert tiles[0].stop <= max_length
        assert all(first.stop - second.start >= overlap for first, second in pairwise(tiles))


@pytest.mark.parametrize("size", [(5, 7), (39, 20), (80, 111)])
def test_apply_in_tiles_pointwise_function_equals_untiled_result(size):
    maps, tile_sides = torch.randn(2, *size, generator=torch.Generator().manual_seed(0)), []

    def square_tile(rows, columns):
        tile_sides.extend(maps[:, rows, columns].shape[1:])
        return maps[:, rows, columns].square()

    torch.testing.assert_close(apply_in_tiles(square_tile, size), maps.square())
    assert max(tile_sides) <= TILE_SIDE


def test_apply_in_tiles_blends_monotonically_across_overlap():
    (row,) = apply_in_tiles(lambda _, columns: torch.full((1, 38), columns.start / 34), (1, 72))
    torch.testing.assert_close(row[:34], torch.zeros(34))
    torch.testing.assert_close(row[34:38], torch.tensor([1 / 50, 9 / 34, 25 / 34, 49 / 50]))
    torch.testing.assert_close(row[38:], torch.ones(34))
