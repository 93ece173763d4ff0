"""Tests of the validation of ground-truth boxes."""

from pathlib import Path

import pytest

from mmwsl.datasets.gt_boxes import describe_missing_boxes
from mmwsl.structures.record import Instance, Record

CAT = Instance("cat", (0, 0, 5, 5))


def describe_instances(*instances):
    return describe_missing_boxes([Record("a", Path("a.jpg"), instances)], ["Cat", "dog"])


@pytest.mark.parametrize("box", [None, (5, 0, 0, 5), (0, 3, 5, 3)])
@pytest.mark.parametrize("name", ["cat", "Dog"])
def test_missing_boxes_object_without_valid_box_is_named(name, box):
    message = describe_instances(CAT, Instance(name, box))
    assert f"1 of 2 objects have no valid box: {name} in a.jpg" in message


def test_missing_boxes_usable_ground_truth_returns_none():
    assert describe_instances(Instance("cat"), Instance("dog")) is None
    assert describe_instances(CAT, Instance("yak")) is None
    assert describe_instances(*[CAT] * 10_000, Instance("cat")) is None
