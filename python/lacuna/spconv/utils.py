"""The voxeliser for NumPy arrays, which data loaders may call in forked workers."""

from __future__ import annotations

import numpy as np

from .._basics import to_numpy
from ._voxels import Voxeliser
from .tensorview import Tensor


class Point2VoxelCPU3d(Voxeliser):
    def point_to_voxel(self, points: Tensor, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        """The points of each voxel, filled up with zeros; its cell; and its number of points."""
        array = np.require(points.numpy_view(), np.float32, ["C", "A", "W"])
        return tuple(Tensor(to_numpy(made)) for made in self._voxelize(array, array.shape)[:3])

    def point_to_voxel_empty_mean(
        self, points: Tensor, clear_voxels: bool = True
    ) -> tuple[Tensor, ...]:
        """The same, filled up with the mean of the voxel's points."""
        made = self.point_to_voxel(points)
        voxels, counts = made[0].numpy_view(), made[2].numpy_view()[:, None, None]
        is_empty = np.arange(voxels.shape[1])[:, None] >= counts
        np.copyto(voxels, voxels.sum(1, keepdims=True) / counts, where=is_empty)
        return made


Point2VoxelCPU1d = Point2VoxelCPU2d = Point2VoxelCPU4d = Point2VoxelCPU3d
