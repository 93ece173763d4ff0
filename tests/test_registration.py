"""What `import mmwsl` imports and registers. Import order needs a new process for each case."""

import subprocess
import sys

import pytest

ASSERT_REGISTERED = """
import sys
from mmdet import registry

assert registry.MODELS.get("WSDDNRoIHead")
assert registry.DATASETS.get("VOCTagDataset")
assert registry.METRICS.get("CorLocMetric")
assert registry.RUNNERS.get("WeakRunner")

import mmdet.models
import mmwsl.models

assert mmdet is sys.modules["mmdet"] and mmdet.__version__
assert mmwsl.models is sys.modules["mmwsl.models"] and mmwsl.models.WSDDNRoIHead
hooks = [*sys.meta_path, mmdet.__loader__, mmwsl.models.__loader__]
assert not any(type(hook).__module__.startswith("mmwsl") for hook in hooks)
"""


def run_script(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_import_readers_loads_no_torch_or_openmmlab():
    script = """
import importlib.util, sys
import mmwsl.readers

assert importlib.util.find_spec("mmdet").origin.endswith("__init__.py")
print(*sys.modules)
"""
    modules = set(run_script(script).split())
    assert "mmwsl.readers" in modules
    assert not modules & {"torch", "mmengine", "mmcv", "mmdet", "mmseg"}


@pytest.mark.parametrize(
    "imports",
    [
        "import mmwsl, mmdet.apis",
        "import mmwsl.models",
        pytest.param("import mmdet, mmwsl", marks=pytest.mark.slow),
        pytest.param("import mmwsl", marks=pytest.mark.slow),
        pytest.param("import mmengine, mmwsl.models", marks=pytest.mark.slow),
        pytest.param("from mmwsl.compat.segmentor import EncoderDecoder", marks=pytest.mark.slow),
        pytest.param("from mmwsl import fit", marks=pytest.mark.slow),
    ],
)
def test_import_any_order_registers_modules(imports):
    run_script(imports + ASSERT_REGISTERED)


def test_import_without_mmcv_fails_at_first_use():
    script = """
import sys
import mmwsl

sys.modules["mmcv"] = None  # makes it unimportable
try:
    import mmwsl.models
except ImportError as error:
    print(error)
assert "mmwsl.models" not in sys.modules
"""
    assert "Run: pip install mmcv-lite==2.1.0" in run_script(script)
