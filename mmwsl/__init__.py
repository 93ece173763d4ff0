"""Boxes and masks from image-level tags, for MMDetection and MMSegmentation.

After `import mmwsl`, or `custom_imports = dict(imports=['mmwsl'])` in a config, mmwsl's modules
are in OpenMMLab's registries. Registration takes seconds, so it is deferred until an OpenMMLab
package is imported; see `mmwsl.registration`.
"""

from importlib import import_module

from mmwsl.registration import register, register_on_first_use
from mmwsl.utils.errors import InputError
from mmwsl.version import __version__

__all__ = ["InputError", "__version__", "fit", "load", "propose", "register"]

_LAZY_EXPORTS = dict(fit="apis.fit", load="apis.trained_model", propose="proposals")


def __getattr__(name: str) -> object:
    if name in _LAZY_EXPORTS:
        return getattr(import_module(f"mmwsl.{_LAZY_EXPORTS[name]}"), name)
    raise AttributeError(f"module 'mmwsl' has no attribute {name!r}")


register_on_first_use()
