"""Tests of the `Project` neck."""

import torch

from mmwsl.models import Project


def test_project_with_in_index_reads_selected_maps_in_order():
    maps = [torch.randn(1, num_channels, 2, 2) for num_channels in (3, 7, 2)]
    indexed, reference = Project([2, 3], 4, in_index=[2, 0]), Project([2, 3], 4)
    reference.load_state_dict(indexed.state_dict())
    torch.testing.assert_close(indexed(maps), reference([maps[2], maps[0]]))
