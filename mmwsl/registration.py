"""Registration of mmwsl's modules with OpenMMLab, deferred until they can be used.

A registry cannot be read without importing mmengine, and with mmcv-lite, mmdet's models cannot be
imported before `mmwsl.compat` has applied its patches. An import hook therefore calls `register`
just before the first of those imports. A program that uses only the readers or the proposal
methods never imports OpenMMLab.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_HOST_PACKAGES = ("mmengine", "mmcv", "mmdet", "mmseg")
# These import a host package. Registering from inside one of them would be a circular import.
_PLUGIN_PACKAGES = ("compat", "datasets", "models", "evaluation", "engine", "registry")
_TRIGGER_MODULES = {*_HOST_PACKAGES, *(f"mmwsl.{name}" for name in _PLUGIN_PACKAGES)}


def register() -> None:
    """Patch the OpenMMLab stack for this environment, and add mmwsl's modules to its registries.

    `import mmwsl` arranges for this call, so a script rarely needs it. Repeated calls have no
    further effect.

    Raises:
        ImportError: If mmcv or another OpenMMLab package is not installed.
    """
    if _IMPORT_HOOK in sys.meta_path:
        sys.meta_path.remove(_IMPORT_HOOK)
    import_module("mmwsl.compat").apply_patches()
    import_module("mmwsl.registry")


def register_on_first_use() -> None:
    """Call `register` now if an OpenMMLab package is imported, and otherwise when one is."""
    if not sys.modules.keys().isdisjoint(_HOST_PACKAGES):
        register()
    elif _IMPORT_HOOK not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORT_HOOK)


class _RegistrationHook(MetaPathFinder, Loader):
    """An import hook that calls `register` before it loads one of `_TRIGGER_MODULES`.

    It registers in the loader and not in the finder, so `importlib.util.find_spec` imports nothing.
    """

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Return the spec that the other finders give, with this hook as its loader.

        Args:
            fullname: The absolute name of the module.
            path: The parent package's `__path__`, or None for a top-level module.
            target: The existing module, during a reload.

        Returns:
            The spec, or None if the module is not a trigger or is not installed.
        """
        if fullname not in _TRIGGER_MODULES:
            return None
        for finder in sys.meta_path:
            # Before Python 3.12, a finder may implement only the legacy `find_module`.
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            if spec := finder.find_spec(fullname, path, target):
                spec.loader = self
                return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Register, which removes this hook, and then import the module normally.

        Args:
            module: An empty placeholder. The import statement returns whichever module is in
                `sys.modules` when this method ends.
        """
        sys.modules.pop(module.__name__, None)
        register()
        import_module(module.__name__)


_IMPORT_HOOK = _RegistrationHook()
