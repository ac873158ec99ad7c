"""Layers accept these and ignore them, since Lacuna chooses its own kernels."""

from enum import Enum


class ConvAlgo(Enum):
    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


class AlgoHint(Enum):
    NoHint = 0
    Fowrard = 1  # spelt as in spconv
    BackwardInput = 2
    BackwardWeight = 4
