"""Gives `lacuna.spconv.tensorview` the name `cumm.tensorview`."""

import sys

from lacuna.spconv import tensorview

sys.modules["cumm.tensorview"] = tensorview
