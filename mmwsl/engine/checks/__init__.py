"""The consistency checks that `ConfigCheckHook` runs."""
