"""Tests of generating proposals into a store from Python. tests/cli covers the command."""

import numpy as np
from PIL import Image

from mmwsl.proposals import propose
from mmwsl.proposals.making import make_proposals
from mmwsl.proposals.store import ProposalStore


def test_make_proposals_custom_edge_map_records_name_and_boxes(tmp_path):
    def draw_stripes(image):
        return np.indices(image.shape[:2]).sum(axis=0) % 9 / 8

    paths = [tmp_path / f"{index}.png" for index in range(2)]
    for seed, path in enumerate(paths):
        blocks = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
        Image.fromarray(blocks.repeat(10, axis=0).repeat(10, axis=1)).save(path)
    make_proposals(paths, tmp_path / "new.db", "edge-boxes", {"edge_map": draw_stripes})
    store = ProposalStore(tmp_path / "new.db")
    assert store.settings["edge_map"].endswith("draw_stripes")
    expected = propose(paths[0], "edge-boxes", edge_map=draw_stripes)
    np.testing.assert_array_equal(store.get(paths[0]).boxes, expected.boxes)
