"""Tests of `TensorCache`."""

import torch

from mmwsl.models.utils.tensor_cache import TensorCache


def test_cache_computes_value_once_until_full():
    cache, computed_keys = TensorCache(max_bytes=1), []

    def get_double(value):
        key = torch.tensor([value])

        def compute_value():
            computed_keys.append(value)
            return 2 * key

        return cache.get_or_compute(key, compute_value)

    get_double(1.0).zero_()  # modifying the result must not modify the cached value
    assert [get_double(value).item() for value in (1.0, 2.0, 2.0)] == [2, 4, 4]
    assert computed_keys == [1, 2, 2]
