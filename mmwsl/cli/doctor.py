"""`mmwsl doctor`: print the installed versions, and the fix for each known incompatibility."""

import argparse
import platform
import re
import sys
from collections.abc import Iterator
from importlib import metadata

from mmwsl import register
from mmwsl.utils.errors import InputError

_PACKAGES = (
    "mmwsl", "torch", "torchvision", "numpy", "mmengine", "mmcv", "mmcv-lite", "mmdet",
    "mmsegmentation", "timm", "numba", "setuptools", "opencv-python", "opencv-python-headless",
)  # fmt: skip


def add_parser(commands: argparse._SubParsersAction) -> None:
    """Add the `doctor` subcommand.

    Args:
        commands: The subparsers of the `mmwsl` parser.
    """
    summary = "Check the installation."
    parser = commands.add_parser("doctor", help=summary, description=summary)
    parser.set_defaults(run=_run_doctor)


def find_version_problems(versions: dict[str, str]) -> Iterator[str]:
    """Find known incompatibilities among the installed packages.

    Args:
        versions: The version string of each installed package, by distribution name.

    Yields:
        A message that describes one problem and its fix.
    """

    def parse_version(name: str, part_count: int = 2) -> tuple[int, ...]:
        """Return the leading version numbers, or () if the package is not installed."""
        return tuple(map(int, re.findall(r"\d+", versions.get(name, ""))[:part_count]))

    install_lite = "pip install --force-reinstall --no-deps mmcv-lite==2.1.0"
    if "mmcv" not in versions and "mmcv-lite" not in versions:
        yield f"mmcv is missing. Run: {install_lite}"
    elif "mmcv" in versions and "mmcv-lite" in versions:
        yield "mmcv and mmcv-lite overwrite each other. Uninstall both, then install one of them"
    elif max(parse_version("mmcv"), parse_version("mmcv-lite")) >= (2, 2):
        yield f"mmdet and mmseg refuse mmcv 2.2. Run: pip uninstall mmcv; {install_lite}"
    if not () < parse_version("setuptools") < (81,):
        yield "configs need pkg_resources. Run: pip install 'setuptools<81'"
    if () < parse_version("timm", 3) < (1, 0, 32):
        yield "this timm gives no feature maps for VGG. Run: pip install 'timm>=1.0.32'"
    if parse_version("numpy") >= (2,) and () < parse_version("torch") < (2, 3):
        yield "this torch was built for numpy 1. Run: pip install 'numpy<2'"


def _run_doctor(args: argparse.Namespace) -> None:
    installed = {(d.name or "").lower().replace("_", "-"): d for d in metadata.distributions()}
    versions = {name: installed[name].version for name in _PACKAGES if name in installed}
    for name, version in {"python": platform.python_version(), **versions}.items():
        print(f"{name:24}{version}")
    problems = list(find_version_problems(versions))
    try:
        register()
        _print_device_info()
    except (ImportError, AssertionError) as error:  # mmdet checks versions with `assert`.
        install_headless = "pip install --force-reinstall --no-deps opencv-python-headless"
        advice = f". Run: {install_headless}" if "libGL" in str(error) else ""
        problems.append(f"{error}{advice}")
    if problems:
        listing = "".join(f"\n  {problem}" for problem in problems)
        raise InputError(f"this installation needs fixing:{listing}")
    print("No problems found.")


def _print_device_info() -> None:
    import torch
    from mmcv.ops import nms
    from mmengine.device import get_device

    from mmwsl.utils.disk_cache import get_cache_root

    device = get_device()
    # This raises an error if the operators do not work on the device.
    nms(torch.ones(1, 4, device=device), torch.ones(1, device=device), 0.5)
    is_compiled = hasattr(sys.modules["mmcv._ext"], "__file__")
    print(f"{'device':24}{device}, {torch.get_num_threads()} threads")
    operators = "compiled mmcv" if is_compiled else "torchvision: nms, roi_align, roi_pool"
    print(f"{'ops':24}{operators}")
    print(f"{'cache':24}{get_cache_root()}")
