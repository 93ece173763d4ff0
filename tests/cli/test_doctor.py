"""`mmwsl doctor`."""

import pytest

from mmwsl.cli import main
from mmwsl.cli.doctor import find_version_problems

COMPATIBLE_VERSIONS = {
    "mmcv-lite": "2.1.0",
    "setuptools": "80.9.0",
    "numpy": "2.4.1",
    "torch": "2.14.1+cpu",
}


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        ({"mmcv-lite": None}, "mmcv-lite==2.1.0"),
        ({"mmcv": "2.1.0"}, "Uninstall both"),
        ({"mmcv-lite": "2.2.0"}, "refuse mmcv 2.2"),
        ({"setuptools": "82.0.0"}, "setuptools<81"),
        ({"setuptools": None}, "setuptools<81"),
        ({"torch": "2.1.2"}, "numpy<2"),
    ],
)
def test_find_version_problems_mismatch_names_fix(change, fix):
    versions = COMPATIBLE_VERSIONS | change
    (problem,) = find_version_problems({name: value for name, value in versions.items() if value})
    assert fix in problem


def test_doctor_current_environment_reports_no_problems(capsys):
    main(["doctor"])
    assert capsys.readouterr().out.endswith("No problems found.\n")
