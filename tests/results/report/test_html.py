"""Tests of the HTML report and its gallery."""

import html
import math
import re
from collections import Counter
from dataclasses import replace

import pytest

from mmwsl.results.report import gallery
from mmwsl.results.report.html import write_report
from mmwsl.structures.record import Instance


@pytest.fixture
def render_report(tmp_path):
    def write_and_read_report(items, classes=("cat", "dog"), **overrides):
        options = dict(title="Run", summary={}, curves={}, scores={}, held_out_ids=()) | overrides
        write_report(tmp_path / "report.html", iter(items), classes, **options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write_and_read_report


def get_section_text(page, name):
    """Return the visible text of the section whose ID is `name`."""
    body = re.search(rf'<section id="{name}">(.*?)</section>', page, re.S)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_report_unscored_classes_excluded_from_mean(render_report):
    scores = dict(AP=dict(cat=0.5, dog=math.nan), IoU=dict(dog=0.2, background=0.9), Empty={})
    assert (
        get_section_text(render_report([], scores=scores), "scores")
        .replace("\N{EN DASH}", "-")
        .endswith("Mean 50.0 55.0 - cat 50.0 - - dog - 20.0 - background - 90.0 -")
    )


def test_report_label_issues_ranked_with_error_direction(render_report, make_item):
    items = [
        make_item("agreed", ["cat"], (0.9, 0.1)),
        make_item("wrong", ["Cat"], (0.2, 0.3)),
        make_item("missing", [], (0.1, 0.95)),
    ]
    record, prediction = make_item("difficult", tags=(0, 0))
    items.append((replace(record, instances=(Instance("cat", difficult=True),)), prediction))
    assert get_section_text(render_report(items, held_out_ids=["wrong"]), "label-issues").endswith(
        "again. Not tagged dog , but the predicted probability is 95% missing "
        "Tagged cat , but the predicted probability is only 20% wrong held out"
    )


def test_report_many_images_gallery_bounded_and_class_balanced(
    render_report, make_item, mask, monkeypatch
):
    monkeypatch.setattr(gallery, "MAX_GALLERY_SIZE", 6)
    monkeypatch.setattr(gallery, "MAX_LABEL_ISSUE_COUNT", 1)
    items = [
        make_item(f"c{n}", ["cat"], (n / 1000, 0), mask=mask, file_name="a.jpg") for n in range(200)
    ]
    items += [make_item(f"d{n}", ["dog"], (0, 1), file_name="a.jpg") for n in range(3)]
    page = render_report(items[::-1], held_out_ids=["c77"])
    assert page.count("data:image/jpeg") == 7
    gallery_text = get_section_text(page, "gallery")
    assert Counter(re.findall(r"\b([cd])\d+", gallery_text)) == dict(c=3, d=3)
    assert "6 of 203 images" in gallery_text
    assert "c77 held out" in gallery_text
    assert get_section_text(page, "label-issues").endswith("only 0% c0")


def test_report_markup_in_names_escaped(render_report, make_item):
    name = "</script><u x=\"1\" y='2'>{{7*7}}=1+1 $x^$"
    classes = (name, "dog")
    page = render_report(
        [make_item(name, [name], (0.6, 0), classes=classes, file_name="a.jpg")],
        classes,
        title=name,
        summary={name: name},
        curves={name: [(0, 1)]},
        scores={name: {name: 1, f"{name}!": 0}},
    )
    assert not re.search("<u |x=\"1\"|y='2'|https?:", page)
    assert page.count("</script>") == 1
    for section_id in ("scores", "curves", "label-issues", "gallery"):
        assert name in get_section_text(page, section_id)
    assert page.count('<img src="data:image/svg+xml;base64,') == 1


def test_report_deleted_image_shows_placeholder(render_report, make_item):
    record, prediction = make_item()
    record.path.unlink()
    assert "cannot be read" in get_section_text(render_report([(record, prediction)]), "gallery")
