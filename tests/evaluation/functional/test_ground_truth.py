"""Each metric rejects a dataset only for the kind of ground truth that it evaluates."""

import pytest
from mmengine.registry import METRICS

from mmwsl import InputError


@pytest.mark.parametrize(
    ("metric_type", "kind", "other_kind"),
    [
        ("VOCBoxMetric", "boxes", "masks"),
        ("COCOBoxMetric", "boxes", "masks"),
        ("CorLocMetric", "boxes", "masks"),
        ("MaskIoUMetric", "masks", "boxes"),
    ],
)
def test_metric_error_in_its_ground_truth_raises(metric_type, kind, other_kind):
    metric = METRICS.build(dict(type=metric_type))
    metric.dataset_meta = dict(classes=("cat",), ground_truth_errors={other_kind: "cause"})
    assert metric.dataset_meta["classes"][-1] == "cat"
    with pytest.raises(InputError, match=f"{kind} cannot be evaluated: cause"):
        metric.dataset_meta = dict(classes=("cat",), ground_truth_errors={kind: "cause"})
