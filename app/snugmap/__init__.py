"""Verified thread maps for geometries that are not boxes."""

from typing import Any

__version__ = "0.3.0"
__all__ = ["Map", "block_mask", "derive"]


def __getattr__(name: str) -> Any:
    """The API loads on first use, since every command and child process imports this package."""
    if name not in __all__:
        raise AttributeError(f"module 'snugmap' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("snugmap.api"), name)
