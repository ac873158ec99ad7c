"""What the voxelisers for NumPy and for PyTorch share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from .._basics import fail


class Voxeliser:
    """Voxels are in the order of their first points, and keep their first points.

    The settings are in the order x, y, z. Cells, and these attributes, have the axes reversed.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        self.ndim = len(vsize_xyz)
        if len(coors_range_xyz) != 2 * self.ndim:
            fail(
                "voxelize",
                f"got a range of {len(coors_range_xyz)} numbers, expected {2 * self.ndim}",
            )
        self._sizes = [float(size) for size in vsize_xyz]
        self._low, self._high = np.reshape(coors_range_xyz, (2, -1)).astype(float).tolist()
        self.num_point_features = int(num_point_features)
        self.max_num_voxels = int(max_num_voxels)
        self.max_num_points_per_voxel = int(max_num_points_per_voxel)
        self._voxelize(np.empty((0, self.num_point_features), np.float32), (0, num_point_features))

        sizes, low, high = np.array([self._sizes, self._low, self._high], np.float32)[:, ::-1]
        self.vsize = sizes.tolist()
        self.coors_range = low.tolist() + high.tolist()
        self.grid_size = np.floor(((high - low) / sizes).astype(float) + 0.5).astype(int).tolist()
        self.grid_stride = np.cumprod([1, *self.grid_size[:0:-1]])[::-1].tolist()

    def _voxelize(self, points: object, shape: Sequence[int]) -> tuple[Any, Any, Any, Any]:
        if len(shape) != 2 or shape[1] != self.num_point_features:
            fail(
                "voxelize", f"got points of {list(shape)}, expected [N, {self.num_point_features}]"
            )
        caps = self.max_num_voxels, self.max_num_points_per_voxel
        return _native.make_voxels(
            points, _native.VoxelSettings(self._sizes, self._low, self._high, *caps)
        )
