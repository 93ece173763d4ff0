"""The contents of a run's report."""

import json


def test_report_has_stage_curves_and_holdout_scores(trained_model):
    page = (trained_model.directory / "report.html").read_text(encoding="utf-8")
    assert "Tag AP, held-out images" in page
    assert "<b>stripes" not in page
    curves = json.loads((trained_model.directory / "training/losses.json").read_text())
    epochs = {name: [epoch for epoch, _ in points] for name, points in curves.items()}
    expected = dict(loss_tags=[1], loss_background=[1], loss_mask=[2], loss_cls0=[3], loss_box0=[3])
    assert epochs == expected


def test_report_shows_stored_localization_problems(trained_model):
    """The tiny backbone is random, so it localizes nothing."""
    results = json.loads((trained_model.directory / "localization.json").read_text())
    page = (trained_model.directory / "report.html").read_text(encoding="utf-8")
    assert tuple(results) == trained_model.classes
    problem_count = sum(bool(result["problem"]) for result in results.values())
    assert page.count("</b>: its masks") == problem_count > 0
