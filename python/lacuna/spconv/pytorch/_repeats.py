"""Rows that share a cell. They behave as in spconv's CPU build, in a fixed order on every device.

A submanifold layer there keeps every row, and each has its own centre tap. The taps after the
centre read the first row of a neighbouring cell. Those before it read the sum of that cell's rows,
and reach only the first row of their own cell. Any other layer sums the rows of a cell.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ... import _native
from ..._basics import fail
from ...torch._convolution import Kernels, convolve_features
from ...torch._operations import remap_features
from ...torch._table import export
from ...torch.sets import group_rows


class Repeats:
    def __init__(self, rows: Tensor, grid: _native.Grid) -> None:
        if export.recorder is not None:
            fail("export", "got an example with repeated cells, which an engine would leave out")
        with torch.inference_mode(False), torch.no_grad():
            groups = group_rows(rows, grid)
            self.rows = rows.clone()
            self.firsts, self.sums = groups["first"], groups["sum"]
            ones = rows.new_ones((self.sums.output.rows, 1), dtype=torch.float32)
            self.later_rows = (remap_features(ones, self.firsts.transposed()) == 0).nonzero()[:, 0]
            # The cells that have later rows are few, so convolving from and onto them is cheap.
            self.later_sums = group_rows(rows[self.later_rows], grid)["sum"]

    def to_cells(self, x: Tensor) -> Tensor:
        return remap_features(x, self.sums)

    def to_rows(self, x: Tensor) -> Tensor:
        return remap_features(x, self.sums.transposed())

    def last_rows(self) -> Tensor:
        """For each cell, the last row that has it."""
        numbers = torch.arange(self.sums.output.rows, device=self.rows.device)
        cell_of_row = self.to_rows(numbers.double()[:, None])[:, 0].long()
        rows = torch.arange(len(self.rows), device=self.rows.device)
        return numbers.scatter_reduce(0, cell_of_row, rows, "amax", include_self=False)

    def convolve_submanifold(
        self, kernels: Kernels, x: Tensor, weight: Tensor, bias: Tensor | None
    ) -> Tensor:
        cells, crowded = self.sums.output, self.later_sums.output
        taps = weight.flatten(1, -2)
        centre = taps.shape[1] // 2
        offsets = (torch.arange(taps.shape[1], device=x.device) - centre)[:, None]
        before = torch.where(offsets < 0, taps, 0).view_as(weight)
        after = torch.where(offsets > 0, taps, 0).view_as(weight)

        first, later = remap_features(x, self.firsts), x.index_select(0, self.later_rows)
        extra = remap_features(later, self.later_sums)
        for_first = convolve_features(kernels, first, cells, weight, bias, cells)
        for_first = for_first + convolve_features(kernels, extra, crowded, before, None, cells)
        around = convolve_features(kernels, first, cells, after, bias, crowded)
        own = torch.nn.functional.linear(later.to(weight.dtype), taps[:, centre]).to(around.dtype)
        for_later = remap_features(around, self.later_sums.transposed()) + own
        y = remap_features(for_first, self.firsts.transposed())
        return y.index_put_((self.later_rows,), for_later)
