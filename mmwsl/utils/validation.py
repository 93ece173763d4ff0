"""Validation of proposal settings, which may come from a config or the command line."""

import math
from numbers import Integral, Real

from mmwsl.utils.errors import InputError


def check_count(name: str, value: object) -> None:
    """Check that a setting is a positive integer.

    Args:
        name: The setting's name, for the error message.
        value: The value to check.

    Raises:
        InputError: If `value` is not an integer or is less than 1.
    """
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be an integer >= 1, not {value!r}")


def check_number(name: str, value: object, low: float = 0, high: float = math.inf) -> None:
    """Check that a setting is a finite number within a range.

    Args:
        name: The setting's name, for the error message.
        value: The value to check.
        low: The inclusive lower bound.
        high: The inclusive upper bound.

    Raises:
        InputError: If `value` is not a finite real number from `low` to `high`.
    """
    if not isinstance(value, Real) or not math.isfinite(value) or not low <= float(value) <= high:
        bounds = f">= {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a number {bounds}, not {value!r}")


def check_list(name: str, values: object) -> None:
    """Check that a setting is a non-empty list or tuple.

    Args:
        name: The setting's name, for the error message.
        values: The value to check.

    Raises:
        InputError: If `values` is empty or is not a list or tuple.
    """
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{name} must be a list of one or more values, not {values!r}")
