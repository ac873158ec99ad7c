"""Grids that OpenVDB itself writes go through Lacuna, and OpenVDB reads the results."""

import itertools

import numpy as np
import pyopenvdb as vdb
from file_tool import RANK_COUNTS, ToolCase


def dense(grid, low, shape):
    values = np.zeros(shape, np.float32)
    grid.copyToArray(values, ijk=low)
    return values


def active_voxels(grid):
    """Each with its value, whether it lies in a leaf or in a tile."""
    return {
        voxel: item.value
        for item in grid.citerOnValues()
        for voxel in itertools.product(*(range(a, b + 1) for a, b in zip(item.min, item.max)))
    }


def small_grid(name):
    grid = vdb.FloatGrid(0.5)
    grid.name = name
    grid.fill((-3, 0, 5), (1, 2, 9), 7.0)
    return grid


class Case(ToolCase):
    def through(self, command, grids, name="", extents=(), ranks=1):
        source, result = self.directory / "in.vdb", self.directory / "out.vdb"
        vdb.write(str(source), grids=grids)
        self.tool(command, source, name, result, *extents, ranks=ranks)
        return vdb.read(str(result), "result")

    def refusal(self, grids, name="", extents=()):
        source = self.directory / "in.vdb"
        vdb.write(str(source), grids=grids)
        return self.tool("copy", source, name, self.directory / "out.vdb", *extents, status=1)

    def assert_same_place(self, result, source):
        for index in ((0, 0, 0), (9, 0, 0), (0, 9, 0), (0, 0, 9)):
            np.testing.assert_allclose(
                result.transform.indexToWorld(index), source.transform.indexToWorld(index), 1e-14
            )

    def test_a_level_set_is_right_in_every_voxel_after_a_convolution(self):
        sphere = vdb.createLevelSetSphere(7.0, (0.6, -1.1, 0.3), voxelSize=0.25, halfWidth=2.0)
        sphere.transform.rotate(0.4, vdb.Axis.Y)
        sphere.transform.translate((5, -2, 1))
        self.assertTrue(any(item.count > 1 and item.value < 0 for item in sphere.citerOffValues()))
        low, edge = (-48,) * 3, 96
        padded = dense(sphere, (-49,) * 3, (edge + 2,) * 3).astype(np.float64)
        blurred = sum(
            (tap + 1) / 378 * padded[i : i + edge, j : j + edge, k : k + edge]
            for tap, (i, j, k) in enumerate(itertools.product(range(3), repeat=3))
        )
        band = active_voxels(sphere).keys()
        is_active = np.zeros((edge,) * 3, bool)
        is_active[tuple((np.array(list(band)) - low).T)] = True
        for ranks in RANK_COUNTS:
            result = self.through("blur", [sphere], ranks=ranks)
            self.assertTrue(active_voxels(result).keys() == band)
            values = dense(result, low, (edge,) * 3)
            # 27 terms of at most 0.5 together, rounded to float.
            np.testing.assert_allclose(values[is_active], blurred[is_active], 0, 27 * 2.0**-24)
            np.testing.assert_array_equal(values[~is_active], padded[1:-1, 1:-1, 1:-1][~is_active])
            self.assertEqual((result.background, result.gridClass), (0.5, "level set"))
            self.assertEqual(result.getConstAccessor().getValue((-4000, 4000, -4000)), 0.5)
            self.assert_same_place(result, sphere)

    def test_water_keeps_its_sign_between_the_walls_of_a_deep_tank(self):
        extents = (21, 13, 9100)  # so deep that tiles of every size lie under the surface
        x, y, z = np.ogrid[: extents[0], : extents[1], : extents[2]]
        distance = np.clip(z - 9000.3 + 0.4 * x - 0.7 * y, -3, 3).astype(np.float32)
        water = vdb.FloatGrid(3.0)
        water.gridClass = "level set"
        voxels = water.getAccessor()
        for voxel in np.argwhere(abs(distance) < 3).tolist():
            voxels.setValueOn(voxel, float(distance[tuple(voxel)]))
        result = self.through("copy", [water], extents=extents)
        np.testing.assert_array_equal(dense(result, (0, 0, 0), extents), distance)
        self.assertIn("outside VdbReadOptions::domain", self.refusal([water], extents=(9, 9, 9)))

    def test_a_sign_survives_without_a_class_and_inside_out(self):
        low, shape = (-40,) * 3, (80,) * 3
        ball = dense(vdb.createLevelSetSphere(20.0), low, shape)
        for sign in (1, -1):
            grid = vdb.FloatGrid(3.0 * sign)
            grid.fill((-16,) * 3, (15,) * 3, -3.0 * sign, active=False)
            voxels = grid.getAccessor()
            for voxel in np.argwhere(abs(ball) < 3):
                voxels.setValueOn((voxel - 40).tolist(), sign * float(ball[tuple(voxel)]))
            result = self.through("copy", [grid])
            np.testing.assert_array_equal(dense(result, low, shape), sign * ball)
            self.assertEqual(result.background, 3 * sign)

    def test_vectors_keep_their_tiles_background_and_metadata(self):
        wind = vdb.Vec3SGrid((1, -2, 0))
        wind.name, wind.gridClass, wind.vectorType = "wind", "staggered", "covariant"
        wind["units"] = "m/s"
        wind.transform = vdb.createLinearTransform(
            [[0.5, 0.1, 0, 0], [0, 2, 0, 0], [0.3, 0, -1, 0], [4, 5, 6, 1]]
        )
        wind.fill((-9, -1, 0), (8, 8, 8), (0.25, 3, -4))
        wind.getAccessor().setValueOn((2**31 - 2, -(2**31), 7), (9, 8, 7))
        self.assertLess(wind.activeLeafVoxelCount(), wind.activeVoxelCount())
        for ranks, wind.saveFloatAsHalf in zip((RANK_COUNTS[-1], 1), (False, True)):
            result = self.through("copy", [vdb.BoolGrid(), wind], "wind", ranks=ranks)
            self.assertTrue(active_voxels(result) == active_voxels(wind))
            self.assertEqual(
                (result.background, result.gridClass, result.vectorType, result["units"]),
                ((1, -2, 0), "staggered", "covariant", "m/s"),
            )
            self.assert_same_place(result, wind)

    def test_a_grid_may_share_the_voxels_and_the_name_of_another(self):
        first = small_grid("twin")
        second = first.copy()
        second.transform = vdb.createLinearTransform(4.0)
        result = self.through("copy", [first, second], "twin[1]")
        self.assertEqual((active_voxels(result), result.background), (active_voxels(first), 0.5))
        self.assert_same_place(result, second)

    def test_a_grid_may_come_from_a_stream(self):
        grid = small_grid("streamed")
        source, result = self.directory / "in.vdb", self.directory / "out.vdb"
        source.write_bytes(grid.__getstate__()[1])  # pickling uses openvdb::io::Stream
        self.tool("copy", source, "", result)
        self.assertEqual(active_voxels(vdb.read(str(result), "result")), active_voxels(grid))

    def test_refusals_name_their_cause(self):
        two = [small_grid("a"), small_grid("b")]
        self.assertIn("several grids; name one of 'a', 'b'", self.refusal(two))
        self.assertIn("no grid 'c'", self.refusal(two, "c"))
        self.assertIn("no grids", self.refusal([]))
        self.assertIn("has the type Tree_bool", self.refusal([vdb.BoolGrid()]))
        two[0].transform = vdb.createFrustumTransform((0, 0, 0), (9, 9, 9), 0.5, 2.0)
        self.assertIn("NonlinearFrustumMap", self.refusal(two, "a"))
        fog = vdb.FloatGrid()
        fog.fill((0, 0, 0), (8191,) * 3, 1.0)
        self.assertIn(f"active tiles hold {8192**3} voxels", self.refusal([fog]))
        self.assertFalse((self.directory / "out.vdb").exists())
