"""Fixtures that run the real tools in new processes and environments, for `make test-slow`."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shell(tmp_path_factory):
    """A function that runs a command outside the checkout, asserts success and returns stdout."""
    default_cwd = tmp_path_factory.mktemp("default_cwd")

    def run_command(*command, cwd=default_cwd, **environment):
        result = subprocess.run(
            list(map(str, command)),
            cwd=cwd,
            env=dict(os.environ, PYTHON=sys.executable, CUDA_VISIBLE_DEVICES="") | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        assert result.returncode == 0, result.stdout[-5000:]
        return result.stdout

    return run_command


@pytest.fixture
def port():
    """A free TCP port on the loopback interface."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@pytest.fixture(scope="session")
def checkout(root, shell, tmp_path_factory):
    """A git repository of the working tree, without the files that git ignores."""
    directory = tmp_path_factory.mktemp("checkout")
    file_list = shell("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=root)
    for name in filter(lambda name: (root / name).exists(), file_list.splitlines()):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, directory / name, follow_symlinks=False)
    git = ("git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        shell(*git, *arguments)
    return directory


@pytest.fixture(scope="session")
def distributions(checkout, shell, tmp_path_factory):
    """pip's install targets for mmwsl, by kind: 'wheel', 'sdist' and 'git'."""
    directory = tmp_path_factory.mktemp("dist")
    shell(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, checkout)
    wheel, sdist = (next(directory.glob(pattern)) for pattern in ("*.whl", "*.tar.gz"))
    return dict(wheel=wheel, sdist=sdist, git=f"git+{checkout.as_uri()}")


@pytest.fixture(scope="session")
def overlay(shell, tmp_path_factory):
    """A function that creates a virtual environment on top of another interpreter's packages.

    It returns the new environment's `bin` and `site-packages` directories.
    """

    def create_environment(python):
        directory = tmp_path_factory.mktemp("env")
        script = "import site; print(site.getsitepackages()[0])"
        shell(python, "-m", "venv", "--without-pip", directory)
        site_packages = shell(directory / "bin/python", "-c", script).strip()
        base_site_packages = shell(python, "-c", script).strip()
        Path(site_packages, "base.pth").write_text(base_site_packages)
        # mmengine imports distutils.
        shutil.copy(Path(base_site_packages, "distutils-precedence.pth"), site_packages)
        return directory / "bin", Path(site_packages)

    return create_environment
