"""The report's loss charts, rendered with matplotlib."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import style
from matplotlib.ticker import MaxNLocator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_POINT_COUNT = 300
# The background is transparent, so these must be legible on both the light and the dark theme.
_LINE_COLOR, _TEXT_COLOR = "#4a82ea", "#788191"
_STYLE = {
    "font.size": 8.5,
    "axes.labelcolor": _TEXT_COLOR,
    "xtick.color": _TEXT_COLOR,
    "ytick.color": _TEXT_COLOR,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "grid.color": _TEXT_COLOR,
    "grid.alpha": 0.25,
    "svg.hashsalt": "mmwsl",  # Makes the SVG element IDs deterministic.
}


@dataclass(frozen=True)
class Chart:
    """A rendered loss curve.

    Attributes:
        name: The name of the loss. The page shows it as HTML text. It is not part of the figure,
            where matplotlib would parse it as mathtext and could lack its glyphs.
        last_value: The value at the last finite point.
        data_uri: The figure, as an SVG data URI.
    """

    name: str
    last_value: float
    data_uri: str


def build_charts(curves: Mapping[str, Sequence[tuple[float, float]]]) -> list[Chart]:
    """Render each curve on separate axes.

    Args:
        curves: The (epoch, value) points of each loss, by name.

    Returns:
        One chart per curve that has a finite point, in the order of `curves`.
    """
    charts = []
    # Start from the default style, so that the user's matplotlibrc does not affect the report.
    with style.context(["default", _STYLE]):
        for name, points in curves.items():
            finite_points = sorted(point for point in points if all(map(math.isfinite, point)))
            if finite_points:
                figure = plot_curve(np.array(finite_points, float))
                charts.append(Chart(name, finite_points[-1][1], _encode_svg(figure)))
    return charts


def plot_curve(points: np.ndarray) -> "Figure":
    """Plot one curve, with a marker on its last point and a value axis that includes 0.

    Args:
        points: (N, 2) finite (epoch, value) rows, sorted by epoch. Consecutive rows are averaged
            so that at most 300 points are drawn.

    Returns:
        A figure with one `Axes`. It is not registered with pyplot.
    """
    # Imported lazily, because the import is slow and loads matplotlib's font list.
    from matplotlib.figure import Figure

    chunks = np.array_split(points, min(len(points), _MAX_POINT_COUNT))
    epochs, values = np.array([chunk.mean(axis=0) for chunk in chunks]).T
    x_ticks = _compute_ticks(epochs.min(), epochs.max(), integer=True)
    y_ticks = _compute_ticks(min(0, values.min()), values.max(), integer=False)

    figure = Figure(figsize=(3.6, 2), layout="constrained")
    axes = figure.add_subplot(frameon=False, xlabel="epoch")
    axes.plot(epochs, values, "o-", color=_LINE_COLOR, markersize=4, markevery=[-1], clip_on=False)
    axes.set_xticks(x_ticks, [f"{tick:g}" for tick in x_ticks])
    axes.set_yticks(y_ticks, [f"{tick:g}" for tick in y_ticks])
    axes.set(xlim=(x_ticks[0], x_ticks[-1]), ylim=(y_ticks[0], y_ticks[-1]))
    axes.grid(axis="y", clip_on=False)
    return figure


def _compute_ticks(low: float, high: float, integer: bool) -> Sequence[float]:
    """Return round tick values that enclose the range. An empty range is widened to 1."""
    locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=integer)
    return locator.tick_values(low, high if high > low else low + 1)


def _encode_svg(figure: "Figure") -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", transparent=True, metadata=dict(Date=None))
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
