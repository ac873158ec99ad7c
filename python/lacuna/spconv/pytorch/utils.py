"""The voxeliser for torch tensors."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ...torch._exchange import opaque, receive, share_as
from ...torch._table import export
from .._voxels import Voxeliser


class PointToVoxel(Voxeliser):
    """It runs on the device of the points, with the same results on each."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )
        self.device = torch.device(device)

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, ...]:
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    @opaque
    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, ...]:
        """The points of each voxel, its cell, its number of points, and each point's voxel or -1.

        A voxel is filled up with zeros, or with `empty_mean` with the mean of its points.
        """
        made = self._voxelize(share_as("voxelize", pc.detach(), "float32"), pc.shape)
        voxels, cells, counts, voxel_of_point = tensors = [receive(array) for array in made]
        if export.recorder is not None:
            export.recorder.note_foreign(pc, tensors, "uses PointToVoxel, expected a PointCloud")
        if empty_mean:
            kept = counts[:, None, None]
            is_empty = torch.arange(voxels.shape[1], device=pc.device)[:, None] >= kept
            voxels = torch.where(is_empty, voxels.sum(1, keepdim=True) / kept, voxels)
        return voxels, cells[:, -self.ndim :].contiguous(), counts, voxel_of_point.long()


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Each point gets the row of its voxel, or `invalid_value` if that is -1."""
    spare = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, spare])[pc_voxel_id.to(spare.device)]
