"""Running a step on one rank of a distributed job."""

from collections.abc import Callable
from typing import Any, TypeVar

from mmengine.dist import broadcast_object_list, is_main_process

from mmwsl.utils.errors import InputError

_Result = TypeVar("_Result")


def run_on_main_rank(function: Callable[[], _Result]) -> _Result:
    """Call a function on rank 0, and share its outcome. Every rank must call this.

    Args:
        function: The function. Its result must be picklable.

    Returns:
        The result, on every rank.

    Raises:
        InputError: On every rank, if the function raises it, so that no rank waits for rank 0.
    """
    outcome: list[Any] = [None, None]
    if is_main_process():
        try:
            outcome[0] = function()
        except InputError as error:
            outcome[1] = error
    broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]
