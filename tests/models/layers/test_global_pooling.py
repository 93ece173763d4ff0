"""Tests of the registration of the pooling layers. The numerical tests are in tests/ops."""

import pytest
from mmengine.registry import MODELS, DefaultScope

from mmwsl.models import LSEPool


@pytest.mark.parametrize("scope", ["mmdet", "mmseg"])
def test_lse_pool_builds_in_both_scopes(scope):
    with DefaultScope.overwrite_default_scope(scope):
        pooling = MODELS.build(dict(type="LSEPool"))
    assert isinstance(pooling, LSEPool)
    assert pooling.r == 5
