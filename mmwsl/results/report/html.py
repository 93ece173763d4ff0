"""A run's `report.html`: one self-contained page that needs no network."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean

import jinja2

from mmwsl.results.report.charts import build_charts
from mmwsl.results.report.gallery import MIN_LABEL_ISSUE_ERROR, Gallery
from mmwsl.structures.prediction import Prediction
from mmwsl.structures.record import Record
from mmwsl.utils.fileio import write_atomically
from mmwsl.utils.palette import get_class_color


def write_report(
    path: str | Path,
    items: Iterable[tuple[Record, Prediction]],
    classes: Sequence[str],
    *,
    title: str,
    summary: Mapping[str, str],
    curves: Mapping[str, Sequence[tuple[float, float]]],
    scores: Mapping[str, Mapping[str, float]],
    held_out_ids: Collection[str],
    localization_problems: Mapping[str, str] | None = None,
) -> None:
    """Write the report atomically. Its size is bounded for any number of images.

    Args:
        path: The HTML file to write.
        items: Each image with its prediction: the candidates for the gallery and the suspected
            label errors. It is iterated once.
        classes: The class names.
        title: The title of the page.
        summary: Names and values for the summary at the top of the page, such as the recipe.
        curves: The (epoch, value) points of each loss, by name.
        scores: The values of each metric by class name, from 0 to 1. A metric's mean excludes
            missing and NaN values, and includes names outside `classes`, such as the background.
        held_out_ids: The IDs of the images that were excluded from training.
        localization_problems: A message for each class that is probably not localized.
    """
    gallery, held_out_ids = Gallery(classes), set(held_out_ids)
    for record, prediction in items:
        gallery.add_image(record, prediction, record.id in held_out_ids)
    cards = gallery.sample_cards()
    finite_scores = {
        metric: {name: value for name, value in values.items() if math.isfinite(value)}
        for metric, values in scores.items()
    }
    means = {metric: fmean(values.values()) for metric, values in finite_scores.items() if values}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        title=title,
        summary=summary,
        localization_problems=localization_problems,
        classes=classes,
        colors=[f"#{bytes(get_class_color(label)).hex()}" for label in range(len(classes))],
        scores=finite_scores,
        means=means,
        score_rows=list(dict.fromkeys(chain(classes, *finite_scores.values()))),
        charts=build_charts(curves),
        label_issues=gallery.get_label_issues(),
        min_label_issue_error=MIN_LABEL_ISSUE_ERROR,
        gallery=gallery,
        cards=cards,
        card_counts=sorted(Counter(label for card in cards for label in card.labels).items()),
    )
    with write_atomically(path) as temp_path:
        temp_path.write_text(page, encoding="utf-8", errors="replace")
