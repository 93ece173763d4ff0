"""Tests of the report's loss charts."""

import base64
import math
from xml.etree import ElementTree

import matplotlib
import numpy as np

from mmwsl.results.report.charts import build_charts, plot_curve


def test_build_charts_non_finite_points_dropped():
    late, single = build_charts(
        dict(
            late=[(10, 1), (15, 0.5), (17, math.nan), (20, 0)],
            empty=[(0, math.inf)],
            single=[(3, 0)],
        )
    )
    assert [late] == build_charts(dict(late=[(10, 1), (15, 0.5), (20, 0)]))
    assert (late.last_value, single.name) == (0, "single")
    svg = base64.b64decode(late.data_uri.removeprefix("data:image/svg+xml;base64,"))
    assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_build_charts_user_rc_params_ignored_and_preserved():
    curves = dict(loss=[(0, 1), (1, 0.5)])
    expected = build_charts(curves)
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        assert build_charts(curves) == expected
        assert matplotlib.rcParams["lines.linewidth"] == 9


def test_plot_curve_late_start_fits_axes_to_points():
    points = [[10, 1], [15, 0.5], [20, 0]]
    (axes,) = plot_curve(np.array(points)).axes
    assert axes.lines[0].get_xydata().tolist() == points
    assert (axes.get_xlim(), axes.get_ylim()) == ((10, 20), (0, 1))
    assert (axes.get_xticks()[0], axes.get_xticklabels()[0].get_text()) == (10, "10")
    assert (axes.get_yticks()[-1], axes.get_yticklabels()[-1].get_text()) == (1, "1")


def test_plot_curve_single_point_drawn_at_lower_left():
    (axes,) = plot_curve(np.array([[3.0, 0.0]])).axes
    assert axes.lines[0].get_xydata().tolist() == [[3, 0]]
    assert (axes.get_xlim(), axes.get_ylim()) == ((3, 4), (0, 1))


def test_plot_curve_long_curve_averaged_to_300_points():
    (axes,) = plot_curve(np.array([(step / 100, 1) for step in range(3000)])).axes
    assert len(axes.lines[0].get_xydata()) == 300
