"""The voxelisers, against a plain loop."""

import lacuna
import numpy as np
import pytest
import torch
from lacuna.spconv import tensorview, utils
from lacuna.spconv.pytorch.utils import PointToVoxel, gather_features_by_pc_voxel_id
from spconv_support import UNet, random_tensor


def settings(axes=3, voxels=40):
    return {
        "vsize_xyz": [0.4, 0.5, 0.25, 1.0][:axes],
        "coors_range_xyz": [-1, -1, -0.5, -1][:axes] + [1, 1.5, 0.5, 1][:axes],
        "num_point_features": 5,
        "max_num_points_per_voxel": 3,
        "max_num_voxels": voxels,
    }


def by_loop(points, given):
    size = np.float32(given["vsize_xyz"])
    low, high = np.float32(given["coors_range_xyz"]).reshape(2, -1)
    members, owners = {}, []
    for point in points.numpy():
        position = np.floor((point[: len(size)] - low) / size)
        cell = tuple(position[::-1])
        is_inside = ((position >= 0) & (position < np.round((high - low) / size))).all()
        if is_inside and (cell in members or len(members) < given["max_num_voxels"]):
            members.setdefault(cell, []).append(point.tolist())
        owners.append(list(members).index(cell) if cell in members else -1)
    slots = given["max_num_points_per_voxel"]
    voxels = [(own + [[0] * 5] * slots)[:slots] for own in members.values()]
    counts = [min(len(own), slots) for own in members.values()]
    return [voxels, [list(cell) for cell in members], counts, owners]


@pytest.mark.parametrize("axes", [1, 2, 3, 4])
@pytest.mark.parametrize("voxels", [4, 1000])
def test_voxels_keep_their_first_points(device, axes, voxels):
    points, given = torch.randn(400, 5) * 0.6, settings(axes, voxels)
    points[3, 0], points[5, 0] = float("nan"), float("inf")
    expected = by_loop(points, given)
    made = PointToVoxel(**given, device=device).generate_voxel_with_id(points.to(device))
    assert [part.tolist() for part in made] == expected
    assert [part.dtype for part in made] == [torch.float32, torch.int32, torch.int32, torch.int64]
    assert {part.device.type for part in made} == {device.type}
    voxeliser = getattr(utils, f"Point2VoxelCPU{axes}d")(**given)
    arrays = voxeliser.point_to_voxel(tensorview.from_numpy(points.numpy()))
    assert [part.numpy().tolist() for part in arrays] == expected[:3]


def test_empty_mean_fills_a_voxel_with_the_mean_of_its_points(device):
    points = torch.tensor([[0.0, 0, 0, 1, 2], [0.125, 0.25, 0, 3, 6]])
    expected = [[*points.tolist(), points.mean(0).tolist()]]
    assert PointToVoxel(**settings())(points.to(device), empty_mean=True)[0].tolist() == expected
    voxeliser = utils.Point2VoxelCPU3d(**settings())
    made = voxeliser.point_to_voxel_empty_mean(tensorview.from_numpy(points.numpy()))
    assert made[0].numpy().tolist() == expected


@pytest.mark.parametrize("rows", [0, 4])
def test_no_points_inside_give_no_voxels(device, rows):
    made = PointToVoxel(**settings())(torch.full((rows, 5), 9.0, device=device))
    assert [part.shape for part in made] == [(0, 3, 5), (0, 3), (0,)]


def test_points_read_the_row_of_their_voxel(device):
    rows, owners = torch.tensor([[1.0], [2.0]], device=device), torch.tensor([1, -1, 0, 1])
    assert gather_features_by_pc_voxel_id(rows, owners, 7).tolist() == [[2], [7], [1], [2]]


class Scans(torch.utils.data.Dataset):
    def __init__(self):
        self.points = torch.randn(2, 200, 5) * 0.6
        self.for_arrays = utils.Point2VoxelCPU3d(**settings())
        self.for_tensors = PointToVoxel(**settings())

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        arrays = self.for_arrays.point_to_voxel(tensorview.from_numpy(self.points[index].numpy()))
        made = [*(part.numpy() for part in arrays), *self.for_tensors(self.points[index])]
        return [part.tolist() for part in made]


def test_forked_workers_voxelise_after_the_parent_has_computed(device):
    UNet().to(device)(random_tensor(device))
    scans = Scans()
    loader = torch.utils.data.DataLoader(
        scans, None, num_workers=2, collate_fn=list, timeout=60, multiprocessing_context="fork"
    )
    assert list(loader) == [by_loop(points, settings())[:3] * 2 for points in scans.points]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"coors_range_xyz": [0, 1]}, "range of 2 numbers"),
        ({"vsize_xyz": [0, 1, 1]}, "size"),
        ({"num_point_features": 4}, r"expected \[N, 4\]"),
    ],
)
def test_bad_settings_name_the_cause(change, cause):
    with pytest.raises(lacuna.InvalidArgument, match=cause):
        PointToVoxel(**{**settings(), **change})(torch.zeros(2, 5))
