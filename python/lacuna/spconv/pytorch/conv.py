"""spconv's convolutions. A `weight` is [out, *kernel, in]."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..._basics import check_choice, fail
from ...torch._convolution import convolve_features, kernels_for, prepare
from ...torch._exchange import is_eager, opaque
from ...torch._fusion import CONVOLUTIONS, register, run_block
from ...torch.geometry import Geometry, Size
from .. import constants
from ..core import ConvAlgo
from ._sites import Indices, Sites
from ._window import WindowLayer
from .core import SparseConvTensor


class SparseConvolution(WindowLayer):
    """`algo`, `fp32_accum` and `large_kernel_fast_algo` have no effect: sums are always wide."""

    bias: Tensor | None

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Size = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        sizes = kernel_size, stride, padding, dilation, output_padding
        counts = record_voxel_count and not inverse
        super().__init__(ndim, sizes, subm, transposed, indice_key, algo, counts, name)
        if (
            min(in_channels, out_channels, groups) < 1
            or in_channels % groups
            or out_channels % groups
        ):
            fail(
                type(self).__name__,
                f"cannot have {in_channels} and {out_channels} channels in {groups} groups",
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.inverse, self.fp32_accum = inverse, fp32_accum
        is_single = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        self.conv1x1 = is_single and groups == 1
        if is_single and not subm and any(self.padding):
            fail(
                type(self).__name__, "got padding for a kernel size and stride of 1, expected none"
            )
        self.weight_shape = [out_channels, *self.kernel_size, in_channels // groups]
        self.weight = torch.nn.Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        shifts = torch.nn.Parameter(self.weight.new_empty(out_channels)) if bias else None
        self.register_parameter("bias", shifts)
        self.reset_parameters()
        self._register_load_state_dict_pre_hook(_reorder_weight, True)  # type: ignore[no-untyped-call]

    def reset_parameters(self) -> None:
        """A seed gives the values that it gives in spconv."""
        torch.nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            bound = 1 / math.sqrt(self.weight[0].numel())
            torch.nn.init.uniform_(self.bias, -bound, bound)

    @property
    def act_type(self) -> None:
        return None

    @act_type.setter
    def act_type(self, _: object) -> None:
        fail(type(self).__name__, "cannot fuse an act_type; keep the activation as a layer")

    def is_inverseable(self) -> bool:
        return self.indice_key is not None and not self.subm

    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        if self.conv1x1:
            x = self._features_of(input)
            # Trained weights depend on this reading of their memory, which belies their shape.
            matrix, bias = self.weight.reshape(self.in_channels, self.out_channels), self.bias
            y = input.replace_feature(x @ matrix if bias is None else torch.addmm(bias, x, matrix))
        else:
            y, _ = self._convolve(input) if is_eager() else self._convolve_opaquely(input)
        return y if add_input is None else y + add_input

    def _features_of(self, x: SparseConvTensor) -> Tensor:
        if not isinstance(x, SparseConvTensor):
            fail(type(self).__name__, f"got a {type(x).__name__}, expected a SparseConvTensor")
        shape = x._features.shape
        if len(shape) != 2 or shape[1] != self.in_channels:
            fail(
                type(self).__name__,
                f"got features of {list(shape)}, expected [N, {self.in_channels}]",
            )
        return x._features

    def _convolve(
        self, x: SparseConvTensor, norm: torch.nn.Module | None = None, is_rectified: bool = False
    ) -> tuple[SparseConvTensor, bool]:
        """With whether it has also done the work of `norm`, and of any ReLU after that."""
        features, data = self._features_of(x), None
        if self.inverse:
            geometry, source, target = self._route_back(x)
            indices, repeats = Indices(None, target), target.repeats
        else:
            geometry = self._geometry()
            source, target, indices, data = self._route(x, geometry)
            repeats = source.repeats
        kernels = kernels_for(geometry, self.groups, "automatic", constants.SPCONV_ALLOW_TF32)
        # A module's own lookup is slow. Pruning and parametrisations take entries out of this.
        own: Any = self._parameters
        is_plain = "weight" in own and "bias" in own
        weight, bias = (own["weight"], own["bias"]) if is_plain else (self.weight, self.bias)
        operands = source.cells, weight, bias, target.cells
        if norm is not None and repeats is None and target.cells.handle.rows > 1:
            y = run_block(*prepare(kernels, features, *operands), norm, is_rectified)
            if y is not None:
                return x._result(y, indices, target, self.indice_key, data), True
        if repeats is None:
            y = convolve_features(kernels, features, *operands)
        elif self.inverse:
            y = repeats.to_rows(convolve_features(kernels, features, *operands))
        elif not self.subm:
            y = convolve_features(kernels, repeats.to_cells(features), *operands)
        elif self.groups == 1 and all(size % 2 for size in self.kernel_size):
            y = repeats.convolve_submanifold(kernels, features, weight, bias)
        else:
            fail(type(self).__name__, "got repeated cells, which need one group and an odd kernel")
        return x._result(y, indices, target, self.indice_key, data), False

    _convolve_opaquely = opaque(_convolve)

    def _route_back(self, x: SparseConvTensor) -> tuple[Geometry, Sites, Sites]:
        """The geometry of an inverse layer, and the sites of its input and its output."""
        layer, key = type(self).__name__, self.indice_key
        data = x.find_indice_pair(key)
        if data is None or data.is_subm:
            known = [name for name, own in x.indice_dict.items() if not own.is_subm]
            fail(layer, f"has the indice_key {key!r}, expected that of a strided layer: {known}")
        geometry, fine, coarse = data
        if geometry.kernel != self._geometry().kernel or [*x.spatial_shape] != coarse.spatial_shape:
            fail(
                layer,
                f"has the kernel size {self.kernel_size} and got the spatial_shape "
                f"{x.spatial_shape}, expected {list(geometry.kernel[-self.ndim :])} and "
                f"{coarse.spatial_shape} as in the layer of the indice_key {key!r}",
            )
        return geometry.inverse(), coarse, fine

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "output_padding")
        parts = [str(self.in_channels), str(self.out_channels)]
        parts += [f"{name}={getattr(self, name)}" for name in names]
        parts += [f"groups={self.groups}"] * (self.groups != 1)
        parts += ["bias=False"] * (self.bias is None)
        return ", ".join([*parts, f"algo={self.algo}"])


def _reorder_weight(
    layer: SparseConvolution, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    layout, key = constants.SAVED_WEIGHT_LAYOUT, prefix + "weight"
    check_choice("load_state_dict", "SAVED_WEIGHT_LAYOUT", layout, ("", "KRSC", "RSKC", "RSCK"))
    if layout.startswith("RS") and key in state:
        if layout == "RSCK" and layer.conv1x1:  # both versions read its memory as [in, out]
            state[key] = state[key].reshape(layer.weight_shape)
        else:
            state[key] = state[key].movedim(layout.index("K") - 4, 0)


class _Regular(SparseConvolution):
    _axes: int
    _transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self._axes, in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            bias, False, 0, self._transposed, False, indice_key, algo, fp32_accum,
            record_voxel_count, name=name,
        )  # fmt: skip


class _Transposed(_Regular):
    _transposed = True


class _Submanifold(SparseConvolution):
    """It ignores its stride and padding."""

    _axes: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self._axes, in_channels, out_channels, kernel_size, stride, padding, dilation, groups,
            bias, subm=True, indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, name=name,
        )  # fmt: skip


class _Inverse(SparseConvolution):
    """Back onto the rows from before the layer that has the same `indice_key`."""

    _axes: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self._axes, in_channels, out_channels, kernel_size, bias=bias, inverse=True,
            indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, name=name,
        )  # fmt: skip


class SparseConv1d(_Regular):
    _axes = 1


class SparseConv2d(_Regular):
    _axes = 2


class SparseConv3d(_Regular):
    _axes = 3


class SparseConv4d(_Regular):
    _axes = 4


class SparseConvTranspose1d(_Transposed):
    _axes = 1


class SparseConvTranspose2d(_Transposed):
    _axes = 2


class SparseConvTranspose3d(_Transposed):
    _axes = 3


class SparseConvTranspose4d(_Transposed):
    _axes = 4


class SubMConv1d(_Submanifold):
    _axes = 1


class SubMConv2d(_Submanifold):
    _axes = 2


class SubMConv3d(_Submanifold):
    _axes = 3


class SubMConv4d(_Submanifold):
    _axes = 4


class SparseInverseConv1d(_Inverse):
    _axes = 1


class SparseInverseConv2d(_Inverse):
    _axes = 2


class SparseInverseConv3d(_Inverse):
    _axes = 3


class SparseInverseConv4d(_Inverse):
    _axes = 4


register(
    CONVOLUTIONS,
    SparseConvolution,
    *(
        layer
        for kind in (_Regular, _Transposed, _Submanifold, _Inverse)
        for layer in kind.__subclasses__()
    ),
)
