"""What a model keeps on its way through export, calibrate and infer, and what is refused."""

import resource
from pathlib import Path

import dialect
import numpy as np
import onnx
from dialect import Network
from harness import ROUNDOFF, ProgramCase

DATA = Path(__file__).resolve().parent.parent / "data"
GRID = (6, 9, 7)


def attributes_of(path):
    return [
        {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        for node in onnx.load(path).graph.node
    ]


class Case(ProgramCase):
    def only_output(self):
        (path,) = [p for p in self.directory.glob("output0_*") if ".indices" not in p.name]
        values = dialect.read_tensor(path)
        for saved in self.directory.glob("output0_*"):
            saved.unlink()
        return values

    def test_models_of_the_first_release_give_the_same_results(self):
        frame = [f"--feature={DATA}/model_v1.features", f"--indice={DATA}/model_v1.indices"]
        runs = [
            ("f16", ["--precision=f32"], 16 * ROUNDOFF["f32"]),
            ("f32", [], 4 * ROUNDOFF["f16"]),
            ("int8", ["--int8"], 2 / 127),
            ("as_shaped", ["--precision=f64", "--pointwise_weights=as_shaped"], ROUNDOFF["f32"]),
        ]
        for name, flags, share in runs:
            with self.subTest(name):
                self.lacuna("infer", f"--onnx={DATA}/model_v1_{name}.onnx", *frame, *flags)
                got = self.only_output()
                expected = dialect.read_tensor(DATA / f"model_v1_{name}.output")
                self.assertEqual(got.dtype, expected.dtype)
                np.testing.assert_allclose(got, expected, 0, share * np.abs(expected).max())

    def test_an_overflow_of_float16_is_refused_and_float32_runs(self):
        net = Network(4)
        y = net.subm(net.subm(0, 8), 8)
        net.nodes[0].parameters[0] *= 40
        net.nodes[1].parameters[0] /= 400
        sites, features = self.random_frame(200, 4, GRID)
        frame = sites, features * 4095
        flags = self.prepare(net, [y], [frame], GRID)
        for more in ([], ["--int8_weights"], ["--profiling", "--runs=1"]):
            text = self.lacuna("infer", *flags, *more, status=1)
            self.assertRegex(text, r"node 'n1' .* overflows float16.*--precision=f32")
        self.assertEqual(list(self.directory.glob("output*")), [])
        self.check(net, [y], [frame], GRID, ["f32"])

    def test_a_model_runs_in_the_precision_of_its_weights(self):
        for dtype in (np.float32, np.float64):
            net, frame = Network(4, dtype=dtype), self.random_frame(100, 4, GRID)
            y = net.subm(0, 8)
            flags = self.prepare(net, [y], [frame], GRID)
            self.assertIn(f"precision: {dtype.__name__.title()}", self.lacuna("infer", *flags))
            self.compare([y], self.expect(net, [frame], GRID), ROUNDOFF["f32"])
            self.lacuna("calibrate", *flags, f"--out={dtype.__name__}.onnx")
            saved = onnx.load(self.directory / f"{dtype.__name__}.onnx").graph.initializer
            for tensor, expected in zip(saved, net.nodes[0].parameters):
                np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), expected)

    def test_a_wider_bias_is_not_rounded_to_the_type_of_the_weights(self):
        net = Network(4)
        y = net.subm(0, 2)
        net.nodes[0].parameters[1] = np.float32([0.1, 0.3])
        flags = self.prepare(net, [y], [self.random_frame(50, 4, GRID)], GRID)
        self.lacuna("calibrate", *flags, "--out=q.onnx")
        bias = onnx.load(self.directory / "q.onnx").graph.initializer[1]
        np.testing.assert_array_equal(onnx.numpy_helper.to_array(bias), np.float32([0.1, 0.3]))

    def test_pointwise_weights_are_refused_until_someone_says_how_they_lie(self):
        net = Network(5)
        y = net.conv(0, 8, 1, bias=False, activation="None")
        sites, features = self.random_frame(1, 5, GRID)
        flags = self.prepare(net, [y], [(sites, features)], GRID)
        flags.remove("--pointwise_weights=spconv")
        for command in (["infer"], ["calibrate", "--out=q.onnx"]):
            text = self.lacuna(*command, *flags, status=1)
            self.assertRegex(text, r"node 'n1' .* does not say.*--pointwise_weights=as_shaped")
        self.assertIn("5 -> 8", self.lacuna("info", "model.onnx"))

        weights = net.nodes[0].parameters[0].astype(np.float64)
        matrices = {"as_shaped": weights.reshape(8, 5).T, "spconv": weights.reshape(5, 8)}
        for way, matrix in matrices.items():
            self.lacuna("calibrate", *flags, f"--pointwise_weights={way}", f"--out={way}.onnx")
            saved = onnx.load(self.directory / f"{way}.onnx").graph.initializer[0]
            np.testing.assert_array_equal(onnx.numpy_helper.to_array(saved), weights)
            # What a file says counts for more than the flag.
            for more in (
                [f"--pointwise_weights={way}"],
                [f"--onnx={way}.onnx"],
                [f"--onnx={way}.onnx", "--pointwise_weights=spconv"],
            ):
                self.lacuna("infer", *flags, *more, "--precision=f32")
                np.testing.assert_allclose(self.only_output(), features @ matrix, 0, 1e-6)

    def test_calibration_keeps_the_settings_of_a_model(self):
        net = Network(8)
        x = net.conv(0, 8, 3, 1, 1, output_bound=900000, fixed_launch_points=777)
        x = net.subm(x, 8, precision="int8", output_precision="int8", input_dynamic_range=1.0)
        y = net.dense(x, GRID, input_dynamic_range=2.0)
        flags = self.prepare(net, [y], [self.random_frame(99, 8, GRID)], GRID)
        model = onnx.load(self.directory / "model.onnx")
        onnx.helper.set_model_props(model, {"licence": "MIT"})
        onnx.save(model, self.directory / "model.onnx")
        self.lacuna("calibrate", *flags, "--out=q.onnx")
        first, second, dense = attributes_of(self.directory / "q.onnx")
        self.assertEqual((first["output_bound"], first["fixed_launch_points"]), (900000, 777))
        self.assertEqual((second["output_precision"], dense["input_dynamic_range"]), (b"int8", 2))
        properties = onnx.load(self.directory / "q.onnx").metadata_props
        self.assertIn(("licence", "MIT"), [(p.key, p.value) for p in properties])

    def test_a_segmentation_model_is_refused_on_scans_and_runs_on_tensors(self):
        if "export" not in self.lacuna("--help"):
            self.skipTest("SKIPPED: this build has no HDF5")
        points = self.random.uniform(0, 2, (200, 4)).astype(np.float32)
        points.tofile(self.directory / "scan.bin")
        self.lacuna("export", DATA / "checkpoint_v1.h5", "--out=new.onnx", "--grid_size=6,9,7")
        frame = [f"--feature={DATA}/model_v1.features", f"--indice={DATA}/model_v1.indices"]
        self.lacuna("calibrate", "--onnx=new.onnx", *frame, "--out=calibrated.onnx")
        self.lacuna("infer", "--onnx=new.onnx", *frame)

        # The first release left no mark, but always trained a network of these layers.
        net, x = Network(4), 0
        for width in (16, 32, 48, 64, 64, 48, 32, 32):
            x = net.conv(x, width, 1, 2)
        for _ in range(26):
            x = net.subm(x, 2)
        net.save(self.directory / "other.onnx", [x])
        model = onnx.load(self.directory / "other.onnx")
        model.producer_name = "lacuna"
        onnx.save(model, self.directory / "old.onnx")

        scan = ["scan.bin", "--voxel-size=0.5", "--range=0,0,0,2,2,2"]
        self.lacuna("infer", "--onnx=other.onnx", *scan)
        for name in ("new", "calibrated", "old"):
            for command in (["infer"], ["calibrate", "--out=q.onnx"]):
                text = self.lacuna(*command, f"--onnx={name}.onnx", *scan, status=1)
                self.assertRegex(text, "comes from lacuna train.*lacuna predict")

    def save_one_layer(self):
        net = Network(4)
        net.save(self.directory / "model.onnx", [net.subm(0, 4)])

    def test_a_range_that_ends_on_half_a_cell_fits_either_rounding(self):
        self.save_one_layer()
        points = np.float32([[0.1, -39.9, -1, 0.5], [70.09, 0.05, -1, 0.25]])
        points.tofile(self.directory / "scan.bin")
        flags = ["--onnx=model.onnx", "scan.bin", "--voxel-size=0.2,0.2,4"]
        flags.append("--range=0,-40,-3,70.1,40,1")
        cells = [[0, 0, 0, 0], [0, 0, 200, 350]]
        for grid, count in ((None, 2), ("1,400,351", 2), ("1,400,350", 1), ("2,400,350", 1)):
            more = [f"--grid_size={grid}"] if grid else []
            self.assertNotIn("warning", self.lacuna("infer", *flags, *more))
            np.testing.assert_array_equal(self.output(0, 1, ".indices"), cells[:count])
        text = self.lacuna("infer", *flags, "--grid_size=1,400,349", status=1)
        self.assertIn("outside the domain", text)

    def test_a_survey_keeps_its_cells_in_a_range_that_starts_at_zero(self):
        self.save_one_layer()
        points = np.full((50, 4), 0.05)
        points[:, 1] = 4821444.05 + 0.1 * np.arange(50)
        np.save(self.directory / "scan.npy", points)
        flags = ["scan.npy", "--voxel-size=0.1", "--range=0,0,0,1,5000000,1", "--precision=f32"]
        self.lacuna("infer", "--onnx=model.onnx", *flags)
        np.testing.assert_array_equal(self.output(0, 1, ".indices")[:, 2], 48214440 + np.arange(50))

    def test_memory_does_not_grow_with_the_limit_on_points_in_a_voxel(self):
        self.save_one_layer()
        self.random.uniform(0, 40, (15000, 4)).astype(np.float32).tofile(self.directory / "a.bin")
        flags = ["infer", "--onnx=model.onnx", "a.bin", "--voxel-size=1", "--range=0,0,0,40,40,40"]
        peaks, outputs = [], []
        for limit in (20, 5000):
            self.lacuna(*flags, f"--max-points={limit}")
            peaks.append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
            outputs.append(self.only_output())
        np.testing.assert_array_equal(*outputs)
        self.assertLess(peaks[1], peaks[0] + 100_000)  # in kB
