"""Whole detector backbones, with seeded weights, on real voxels."""

import dialect
import numpy as np
from harness import ProgramCase, cosine

SECOND_GRID = "--grid_size=41,1600,1408"


class Case(ProgramCase):
    def voxels(self, name, order):
        sites = dialect.read_tensor(self.data(f"scans/voxels/{name}.indices_{order}.tensor"))
        return sites, dialect.read_tensor(self.data(f"scans/voxels/{name}.features.tensor"))

    def test_centerpoint(self):
        net, x = dialect.centerpoint()
        y = net.node("Reshape", [net.dense(x, (2, 180, 180))], dims=[1, 256, 180, 180])
        self.check(net, [y], [self.voxels("centerpoint", "zyx")], (41, 1440, 1440))

    def check_bevfusion(self, order, columns, grid, dense, axes):
        sites, features = self.voxels("bevfusion", "xyz")
        net, x = dialect.centerpoint(order)
        y = net.node("Transpose", [net.dense(x, dense, order)], dims=axes)
        y = net.node("Reshape", [y], dims=[1, -1, 180, 180])
        self.check(net, [y], [(sites[:, columns], features)], grid)

    def test_bevfusion_xyz(self):
        self.check_bevfusion("xyz", [0, 1, 2, 3], (1440, 1440, 41), (180, 180, 2), [0, 1, 4, 2, 3])

    def test_bevfusion_zyx(self):
        self.check_bevfusion("zyx", [0, 3, 2, 1], (41, 1440, 1440), (2, 180, 180), [0, 1, 2, 4, 3])

    def check_pillarnet(self, axes, name, order):
        sites, _ = self.voxels(name, order)
        sites = np.unique(sites[:, [0, 2, 3] if order == "zyx" else [0, 2, 1]], axis=0)
        if axes == 3:
            sites = np.insert(sites, 1, 0, axis=1)
        features = self.random.uniform(0, 1, (len(sites), 32)).astype(np.float16)
        net, x = dialect.pillarnet(axes)
        y = net.dense(x, (1, 180, 180)[-axes:])
        self.check(net, [y], [(sites, features)], (1, 1440, 1440)[-axes:])

    def test_pillarnet_in_2d(self):
        self.check_pillarnet(2, "centerpoint", "zyx")

    def test_pillarnet_with_a_dummy_axis(self):
        self.check_pillarnet(3, "bevfusion", "xyz")

    def second(self):
        stem = self.data("models/second_kitti")
        return (
            f"--onnx={stem}.scn.onnx",
            f"--feature={stem}.features.tensor",
            f"--indice={stem}.indices_zyx.tensor",
        )

    def test_second_keeps_its_cosine_in_int8(self):
        model, *frame = self.second()
        self.lacuna("infer", model, *frame, SECOND_GRID, "--precision=f32")
        exact = self.output(0, 13)
        self.lacuna("calibrate", model, *frame, SECOND_GRID, "--out=int8.onnx")
        for flags, least in [
            (["--onnx=int8.onnx", "--int8"], 0.998),
            ([model, "--int8_weights"], 0.9995),
        ]:
            text = self.lacuna("infer", *flags, *frame, SECOND_GRID, "--verbose")
            found = cosine(self.output(0, 13), exact)
            print(f"{flags[1]}: cosine {found:.5f}")
            self.assertTrue(least <= found < 0.999999)
            self.assertEqual(text.count("int8 -> int8"), 10 if "--int8" in flags else 0)

    def test_a_raw_scan_gives_what_its_voxels_give(self):
        model, *frame = self.second()
        self.lacuna("infer", model, *frame)
        expected = self.output(0, 13).astype(np.float64)
        flags = ["--voxel-size=0.05,0.05,0.1", "--range", "0,-40,-3,70.4,40,1"]
        text = self.lacuna("infer", model, self.data("scans/lidar/kitti_000008.bin"), *flags)
        self.assertIn("feature: 13092x4", text)
        self.assertLessEqual(np.abs(self.output(0, 13) - expected).max(), 0.01)
        text = self.lacuna(
            "infer", model, self.data("scans/lidar/nuscenes_sweep.pcd.bin"), *flags, status=1
        )
        self.assertIn("nuScenes scan of 5 columns", text)
