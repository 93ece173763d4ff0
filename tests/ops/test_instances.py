import numpy as np
import pytest
import torch
from scipy import ndimage

from mmwsl.ops.instances import label_instances
from mmwsl.ops.seed_boxes import extract_component_seeds


def draw_disks(disks, size=(60, 90)):
    y, x = np.indices(size)
    return np.any([np.hypot(x - cx, y - cy) <= radius for cx, cy, radius in disks], axis=0)


@pytest.mark.parametrize("radius", [4, 6, 10])
def test_label_instances_touching_disks_are_separated(radius):
    centers = [(12 + 2 * radius * i, 12 + 2 * radius * j) for i in range(3) for j in range(2)]
    mask = draw_disks([(*center, radius) for center in centers[:2] + centers[3::2]])
    assert ndimage.label(mask)[1] == 1
    instances = label_instances(mask)
    assert sorted(instances[y, x] for x, y in centers[:2] + centers[3::2]) == [1, 2, 3, 4]


def test_label_instances_single_objects_stay_whole():
    body_and_head = draw_disks([(20, 30, 14), (39, 30, 5)])
    bar = np.pad(np.ones((6, 60), bool), 3)
    ring = draw_disks([(30, 30, 20)]) & ~draw_disks([(30, 30, 15)])
    assert [label_instances(mask).max() for mask in (body_and_head, bar, ring)] == [1, 1, 1]


def test_label_instances_random_masks_are_partitioned_consecutively():
    rng = np.random.default_rng(0)
    for _ in range(30):
        mask = ndimage.gaussian_filter(rng.normal(size=(40, 50)), rng.uniform(1, 3)) > 0.02
        instances = label_instances(mask)
        np.testing.assert_array_equal(instances > 0, mask)
        assert np.unique(instances[mask]).tolist() == list(range(1, instances.max() + 1))


def test_extract_component_seeds_split_instances_keeps_single_object_beside_group():
    disks = [(10 + 12 * index, 10, 6) for index in range(6)] + [(10, 40, 6)]
    label_map = torch.from_numpy(draw_disks(disks)).long()
    assert extract_component_seeds(label_map, 0.25).boxes.tolist() == [[4, 4, 77, 17]]
    boxes = extract_component_seeds(label_map, 0.25, split_instances=True).boxes
    expected = torch.tensor(sorted([x - 6, y - 6, x + 7, y + 7] for x, y, _ in disks)).float()
    torch.testing.assert_close(torch.tensor(sorted(boxes.tolist())), expected, atol=1, rtol=0)
