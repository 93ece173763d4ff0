"""Content hashes of arrays, for cache keys and image identification."""

import numpy as np
import xxhash


def hash_array(array: np.ndarray) -> str:
    """Hash the shape, dtype and values of an array.

    Args:
        array: An array of any shape. Its memory layout does not affect the result.

    Returns:
        The hexadecimal XXH3-128 digest.
    """
    digest = xxhash.xxh3_128(f"{array.shape}{array.dtype}".encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
