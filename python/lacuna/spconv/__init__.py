"""The public interface of spconv 2.3, on Lacuna. Its layers are in `lacuna.spconv.pytorch`."""

from . import constants
from .core import AlgoHint, ConvAlgo

# Code parses this to learn which interface it has, so it is spconv's version and not ours.
__version__ = "2.3.8"
SPCONV_VERSION_NUMBERS = [int(part) for part in __version__.split(".")]

__all__ = ["SPCONV_VERSION_NUMBERS", "AlgoHint", "ConvAlgo", "__version__", "constants"]
