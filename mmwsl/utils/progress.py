"""Progress reporting on stderr: a bar in a terminal or notebook, and periodic lines elsewhere."""

import sys
from collections.abc import Iterable, Iterator, Sized
from time import monotonic
from typing import Any, TypeVar

from tqdm.auto import tqdm

Item = TypeVar("Item")

_FIRST_LINE_DELAY_SECONDS = 10
_LINE_INTERVAL_SECONDS = 30


class ProgressReporter:
    """Reports the progress of one phase. As a context manager, it closes itself.

    If stderr is a file or a pipe, the bar is replaced by a line after 10 seconds, then every 30
    seconds, and at the end. A shorter phase writes nothing.

    Args:
        description: The name of the phase.
        total: The number of images in the phase, or None if it is unknown.
        initial: The number of images that are already complete.
        **bar_options: Options of the `tqdm` bar, such as `leave`.

    Attributes:
        count: The number of complete images.
    """

    def __init__(
        self, description: str, total: int | None, initial: int = 0, **bar_options: Any
    ) -> None:
        self.description, self.total, self.count = description, total, initial
        self._bar = tqdm(
            desc=description,
            total=total,
            initial=initial,
            unit="image",
            disable=None,
            **bar_options,
        )
        self._writes_lines = self._bar.disable
        self._initial_count = self._reported_count = initial
        self._start_time = monotonic()
        self._next_line_time = self._start_time + _FIRST_LINE_DELAY_SECONDS

    def __enter__(self) -> "ProgressReporter":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def update(self, count: int = 1) -> None:
        """Record completed images.

        Args:
            count: The number of images completed since the previous call.
        """
        self.count += count
        self._bar.update(count)
        if self._writes_lines and monotonic() >= self._next_line_time:
            self._write_line()

    def close(self) -> None:
        """End the phase."""
        self._bar.close()
        if self._initial_count < self._reported_count < self.count:
            self._write_line()

    def _write_line(self) -> None:
        now = monotonic()
        line = tqdm.format_meter(
            self.count,
            self.total,
            now - self._start_time,
            ncols=0,  # the statistics without a bar
            prefix=self.description,
            unit="image",
            initial=self._initial_count,
        )
        tqdm.write(line, file=sys.stderr)
        self._reported_count, self._next_line_time = self.count, now + _LINE_INTERVAL_SECONDS


def track_progress(
    items: Iterable[Item], description: str, total: int | None = None, **bar_options: Any
) -> Iterator[Item]:
    """Iterate with a `ProgressReporter`.

    Args:
        items: One item per image.
        description: The name of the phase.
        total: The number of items. Defaults to the length of `items`, if it has one.
        **bar_options: Options of the `tqdm` bar, such as `leave`.

    Yields:
        The items.
    """
    if total is None and isinstance(items, Sized):
        total = len(items)
    with ProgressReporter(description, total, **bar_options) as progress:
        for item in items:
            yield item
            progress.update()
