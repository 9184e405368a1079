"""The installed release."""

from importlib.metadata import version

__version__ = version("crossdx")


def software() -> str:
    return f"CrossDx {__version__}"
