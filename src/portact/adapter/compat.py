"""`PrivateDetails`: reading a framework's private names, with a clear error when one is gone."""

from __future__ import annotations

from importlib import import_module, metadata
from typing import Any

from portact.errors import UnsupportedVersion


class PrivateDetails:
    """Reads private names of one framework. Keep every use of it in the adapter's `_compat.py`.

    Read a name where it is needed, and not on import, so that only its own feature fails without it.

    Args:
        distribution: The framework's name on PyPI.
        tested: The versions that the adapter was tested with, such as `"1.70 to 1.72"`.
    """

    def __init__(self, distribution: str, tested: str) -> None:
        self._distribution, self._tested = distribution, tested

    def get(self, owner: Any, name: str, *, needed_for: str) -> Any:
        """An attribute of `owner`. Raises `UnsupportedVersion` if there is none.

        Args:
            owner: Any object, or the name of a module to import.
            needed_for: The feature that fails without it, such as `"recording its tools"`.
        """
        try:
            return getattr(import_module(owner) if isinstance(owner, str) else owner, name)
        except (AttributeError, ImportError) as error:
            raise self.missing(name, needed_for=needed_for) from error

    def missing(self, name: str, *, needed_for: str) -> UnsupportedVersion:
        """The error for a detail that `get` cannot read, such as a key, and that is found to be gone."""
        return UnsupportedVersion(
            f"{self._distribution} {metadata.version(self._distribution)} has no {name}, which portact needs "
            f"for {needed_for}. Install {self._distribution} {self._tested}, or upgrade portact."
        )
