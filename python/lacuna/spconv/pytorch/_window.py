"""What convolution and pooling layers share: a window that moves over a grid."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..._basics import fail
from ...torch.geometry import Geometry, Size
from ..core import ConvAlgo
from ._sites import Indices, Sites, padded
from .core import IndiceData, SparseConvTensor, expand_nd
from .modules import SparseModule

_COUNT = "max_num_voxels_during_training"


class WindowLayer(SparseModule):
    def __init__(
        self,
        ndim: int,
        sizes: tuple[Size, Size, Size, Size, Size],
        subm: bool,
        transposed: bool,
        indice_key: str | None,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.ndim, self.subm, self.transposed, self.indice_key = ndim, subm, transposed, indice_key
        self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding = (
            expand_nd(ndim, size) for size in sizes
        )
        self.algo = ConvAlgo.Native if algo is None else algo
        self.record_voxel_count = record_voxel_count
        if record_voxel_count and not subm:
            self.register_buffer(_COUNT, torch.zeros(1, dtype=torch.int32))
            self._register_load_state_dict_pre_hook(_supply_count)  # type: ignore[no-untyped-call]
        self._known: tuple[list[list[int]], Any] = ([], None)
        self._geometry()

    def _geometry(self) -> Geometry:
        """It follows the attributes, which code may change."""
        sizes = [self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding]
        known, geometry = self._known
        if sizes != known:
            known = [expand_nd(self.ndim, size) for size in sizes]
            kernel, stride, padding, dilation, extra = map(padded, known, (1, 1, 0, 1, 0))
            axes = len(kernel)
            if self.subm:
                geometry = Geometry.submanifold(kernel, dilation, axes=axes)
            elif self.transposed:
                # spconv's extent leaves out the dilation.
                lower = [e - (d - 1) * (k - 1) for e, d, k in zip(extra, dilation, kernel)]
                geometry = Geometry.transposed(kernel, stride, padding, lower, dilation, axes=axes)
            else:
                geometry = Geometry.strided(kernel, stride, padding, dilation, axes=axes)
            self._known = known, geometry
        made: Geometry = geometry
        return made

    def _route(
        self, x: SparseConvTensor, geometry: Geometry
    ) -> tuple[Sites, Sites, Indices, IndiceData | None]:
        """The sites of the input and the output, the latter's indices, and what to keep of them."""
        if len(x.spatial_shape) != self.ndim:
            fail(
                type(self).__name__,
                f"got the spatial_shape {x.spatial_shape}, expected {self.ndim} axes",
            )
        indices, source = x._indices.resolve(x.spatial_shape, x.batch_size)
        key = self.indice_key
        is_taken = key is not None and key in x.indice_dict
        target = source
        if not self.subm:
            if is_taken:
                fail(
                    type(self).__name__,
                    f"has the indice_key {key!r}, which an earlier layer has used; only "
                    "submanifold layers can share one",
                )
            target = Sites(source.cells.output(geometry), self.ndim)
            indices = Indices(None, target)
            if (count := self.get_max_num_voxels()) is not None:
                count.clamp_(min=target.cells.rows)
        data = None if key is None or is_taken else IndiceData(geometry, source, target)
        return source, target, indices, data

    def get_max_num_voxels(self) -> Tensor | None:
        return self._buffers.get(_COUNT)


def _supply_count(state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.setdefault(prefix + _COUNT, torch.zeros(1, dtype=torch.int32))
