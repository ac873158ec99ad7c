"""Each part of the dialect, on small random frames."""

import dialect
import numpy as np
import onnx
import reference
from dialect import Network
from harness import ROUNDOFF, ProgramCase, cosine

GRID = (9, 14, 11)


def unet():
    net = Network(6)
    top = net.subm(0, 16, rulebook="same")
    # One name for maps that differ.
    down = net.conv(top, 24, 3, 2, 1, rulebook="same")
    deep = net.blocks(net.conv(down, 32, 3, 2, 1, rulebook="same", output_bound=3), "same")
    up = net.concat(net.conv(deep, 24, 3, inverse=1, rulebook="same"), down)
    up = net.conv(net.subm(up, 16, [1, 3, 3], rulebook="same"), 16, 3, inverse=1, rulebook="same")
    return net, [net.subm(net.node("QuantAdd", [up, top]), 5, 1, activation="None"), deep]


class Case(ProgramCase):
    def test_one_layer_of_any_width_on_thin_grids(self):
        for channels in (64, 96, 128, 129, 192, 256, 1024):
            net = Network(channels)
            x = net.subm(0, channels)
            for grid in ((2, 100, 100), (1, 100, 100)):
                frame = self.random_frame(500, channels, (1, 100, 100))
                text = self.check(net, [net.dense(x, grid)], [frame], grid, ["f16"])
                repeats = 500 - len(np.unique(frame[0], axis=0))
                self.assertIn(f"warning: {repeats} rows repeat", text)
                del net.nodes[-1], net.channels[-1]

    def test_every_kind_of_convolution(self):
        kinds = [
            {"subm": 1, "kernel": [3, 1, 5], "dilation": [2, 1, 1], "stride": 2, "padding": 7},
            {
                "kernel": [3, 2, 1],
                "stride": [2, 3, 1],
                "padding": [1, 0, 1],
                "activation": "Sigmoid",
            },
            {"kernel": 5, "padding": 2, "bias": False, "activation": "None"},
            {"kernel": 3, "dilation": 2, "groups": 4, "activation": "LeakyReLU"},
            {"kernel": 3, "subm": 1, "groups": 12},
            {"kernel": 1},
            {"kernel": 1, "stride": 2},
            {"kernel": 2, "stride": 2, "transposed": 1},
            {
                "kernel": 3,
                "stride": 2,
                "padding": 1,
                "dilation": 2,
                "transposed": 1,
                "output_padding": [1, 0, 1],
            },
            {"kernel": 4, "stride": 2, "padding": 1, "transposed": 1},
        ]
        for kind in kinds:
            with self.subTest(**kind):
                net = Network(12)
                y = net.conv(0, 12 if kind.get("groups") == 12 else 20, **kind)
                frame = self.random_frame(150, 12, GRID, 2)
                grid = [int(n) for n in self.expect(net, [frame], GRID)[y].grid]
                self.check(net, [y, net.dense(y, grid)], [frame], GRID)

    def test_a_unet_whose_rulebooks_all_have_one_name(self):
        self.check(*unet(), [self.random_frame(400, 6, GRID, 3)], GRID)

    def test_float32_weights_are_not_rounded(self):
        net = Network(7, dtype=np.float32)
        self.check(net, [net.blocks(0, "a")], [self.random_frame(200, 7, GRID)], GRID, ["f32"])

    def test_several_inputs_meet_by_site(self):
        net = Network(4, 8)
        joined = net.concat(net.node("Add", [net.subm(0, 8), 1]), 1, 0)
        outputs = [net.conv(joined, 3, 2, 2), net.node("Relu", [1]), 0]
        sites, features = self.random_frame(200, 4, GRID)
        other = self.random.permutation(sites), self.random_frame(200, 8, GRID)[1]
        self.check(net, outputs, [(sites, features), other], GRID)
        flags = self.prepare(
            net, outputs, [(sites, features), self.random_frame(200, 8, GRID)], GRID
        )
        self.assertRegex(
            self.lacuna("infer", *flags, status=1), r"same sites, in node 'n3' \(Add\)"
        )

    def test_reshapes_and_transposes_of_a_batch(self):
        net = Network(3, axes=2)
        dense = net.dense(net.conv(0, 4, 3, 2, 1), (7, 6))
        outputs = [dense, net.node("Transpose", [dense], dims=[0, 3, 1, 2])]
        outputs.append(net.node("Reshape", outputs[-1:], dims=[1, 2, -1, 7]))
        outputs.append(net.node("Transpose", outputs[-1:], dims=[2, 0, 3, 1]))
        outputs.append(net.node("Transpose", outputs[-1:], dims=[3, 1, 0, 2]))
        outputs.append(net.node("Reshape", outputs[-1:], dims=[-1]))
        self.check(net, outputs, [self.random_frame(90, 3, GRID[1:], 3)], GRID[1:])

    def test_tensor_files_of_every_type(self):
        net = Network(3)
        y = net.subm(0, 4)
        sites, _ = self.random_frame(100, 3, GRID)
        features = self.random.integers(0, 100, (100, 3))
        for name in dialect.TYPES:
            flags = self.prepare(net, [y], [(sites.astype(name), features.astype(name))], GRID)
            self.lacuna("infer", *flags)
            self.compare([y], self.expect(net, [(sites, features)], GRID), 2 * ROUNDOFF["f16"])
            self.assertIn(f"tensor of {name} [100, 3]", self.lacuna("info", "f0"))

    def test_a_frame_with_no_rows(self):
        net = Network(3)
        y = net.conv(0, 4, 3, 2, 1)
        self.lacuna(
            "infer",
            *self.prepare(net, [y, net.dense(y, (5, 7, 6))], [self.random_frame(0, 3, GRID)], GRID),
        )
        self.assertEqual(self.output(0, y).shape, (0, 4))
        np.testing.assert_array_equal(self.output(1, y + 1), np.zeros((1, 4, 5, 7, 6)))

    def test_a_raw_scan_follows_the_format_of_the_model(self):
        points = self.random.uniform(-1, 5, (600, 5)).astype(np.float32)
        points[3, 0] = points[5, 4] = np.nan
        points.tofile(self.directory / "scan.pcd.bin")
        points = points[
            np.all(np.isfinite(points), axis=1)
            & np.all((points[:, :3] >= 0) & (points[:, :3] < [4, 3, 2]), axis=1)
        ]
        cells, owners = np.unique(points[:, :3].astype(np.int32), axis=0, return_inverse=True)
        means = np.stack([points[owners.ravel() == v][:2].mean(axis=0) for v in range(len(cells))])
        for order, step in (("xyz", 1), ("zyx", -1)):
            net, grid = Network(5), (4, 3, 2)[::step]
            y = net.dense(net.subm(0, 6), grid, order)
            net.save(self.directory / "model.onnx", [y])
            flags = ["--voxel-size=1", "--range=0,0,0,4,3,2", "--max-points=2", "--precision=f32"]
            self.lacuna("infer", "--onnx=model.onnx", "scan.pcd.bin", *flags)
            frame = np.insert(cells[:, ::step], 0, 0, axis=1), means
            self.compare([y], self.expect(net, [frame], grid), 4 * ROUNDOFF["f32"])

    def test_int8_follows_the_ranges_and_precisions_of_each_node(self):
        net, frame = Network(20), self.random_frame(300, 20, GRID)
        int8 = {"precision": "int8", "output_precision": "int8"}
        # The first range clamps. Ranges that are powers of two times 127 make every step exact.
        first = net.subm(0, 24, input_dynamic_range=127 / 256, bias=False, **int8)
        weights = net.nodes[0].parameters[0]
        weights[...] = self.random.integers(-127, 128, weights.shape) / 512
        net.nodes[0].attributes["weight_dynamic_ranges"] = [127 / 512] * 24
        second = net.conv(first, 9, 3, 2, 1, input_dynamic_range=127 / 64, precision="int8")
        last = net.subm(
            second, 8, precision="fp16", output_precision="int8", input_dynamic_range=0.01
        )
        outputs = [second, last, net.dense(last, (5, 7, 6), input_dynamic_range=127 / 64)]
        flags = self.prepare(net, outputs, [frame], GRID)

        text = self.lacuna("infer", *flags, "--int8", "--verbose")
        self.assertRegex(text, r"n1 .* int8 -> int8 .*\nn2 .* int8 -> f16 .*\nn3 .* f16 -> f16")
        values = self.expect(net, [frame], GRID, "int8")
        self.compare(outputs[:2], values, 3 * ROUNDOFF["f16"])
        steps = self.output(2, outputs[2])
        self.assertEqual(steps.dtype, np.int8)
        saved = reference.Sparse(
            self.output(1, last, ".indices"), self.output(1, last), (5, 7, 6), 1
        )
        np.testing.assert_array_equal(
            steps, np.clip(np.rint(reference.scatter(saved) * 64), -127, 127)
        )

        self.lacuna("infer", *flags, "--int8=1")
        self.compare(outputs, self.expect(net, [frame], GRID), 4 * ROUNDOFF["f16"])

    def test_calibration_finds_the_largest_values_of_all_frames(self):
        net, outputs = unet()
        frames = [self.random_frame(count, 6, GRID) for count in (400, 0, 300)]
        flags = self.prepare(net, outputs, frames, GRID)
        self.assertIn("from 3 frames", self.lacuna("calibrate", *flags, "--out=int8.onnx"))
        seen = [self.expect(net, [frame], GRID) for frame in frames]
        for node, ours in zip(net.nodes, onnx.load(self.directory / "int8.onnx").graph.node):
            fields = {a.name: onnx.helper.get_attribute_value(a) for a in ours.attribute}
            if node.parameters:
                largest = max(
                    np.abs(values[node.inputs[0]].features).max(initial=0) for values in seen
                )
                self.assertAlmostEqual(fields["input_dynamic_range"] / largest, 1, 4)
                self.assertEqual(fields["precision"], b"fp16" if node.inputs == [0] else b"int8")

        flags = [*self.prepare(net, outputs, frames[:1], GRID), "--onnx=int8.onnx"]
        self.lacuna("infer", *flags)
        self.compare(outputs, seen[0], len(net.nodes) * ROUNDOFF["f16"])
        self.assertIn("n5+n6+n7", self.lacuna("infer", *flags, "--int8", "--verbose"))
        for index, name in enumerate(outputs):
            self.assertTrue(
                0.998 < cosine(*self.saved_and_expected(index, name, seen[0][name])) < 0.99999
            )

    def test_int8_weights_beside_float_features(self):
        net, outputs = unet()
        frame = self.random_frame(400, 6, GRID)
        flags = [*self.prepare(net, outputs, [frame], GRID)]
        values = self.expect(net, [frame], GRID, "weights")
        self.lacuna("infer", *flags, "--int8_weights", "--precision=f32")
        self.compare(outputs, values, len(net.nodes) * ROUNDOFF["f32"])
        self.lacuna("calibrate", *flags, "--weights=int8", "--out=small.onnx")
        sizes = [(self.directory / name).stat().st_size for name in ("small.onnx", "model.onnx")]
        self.assertLess(sizes[0], 0.55 * sizes[1])
        self.lacuna("infer", *flags, "--onnx=small.onnx", "--precision=f32")
        self.compare(outputs, values, len(net.nodes) * ROUNDOFF["f32"])

    def test_weights_that_are_2_4_along_their_inputs(self):
        net = Network(256)
        y = net.node("Add", [net.subm(net.subm(0, 256), 256, activation="None"), 1])
        for node in net.nodes:
            if node.parameters:
                quads = node.parameters[0].reshape(-1, 4)
                np.put_along_axis(quads, np.argsort(np.abs(quads), axis=1)[:, :2], 0, axis=1)
        # Enough distinct rows for sparse tensor cores, with few enough neighbours to be quick.
        grid = (80, 80, 80)
        frame = self.random_frame(35000, 256, grid)
        self.check(net, [y], [frame], grid, ["f16"])
        flags = self.prepare(net, [y], [frame], grid)
        text = self.lacuna("infer", *flags, "--verbose")
        self.assertEqual(text.count("wgmma_sparse"), text.count("wgmma"))
        exact = self.output(0, y)
        self.lacuna("calibrate", *flags, "--out=int8.onnx")
        self.lacuna("infer", *flags, "--onnx=int8.onnx", "--int8")
        self.assertGreater(cosine(self.output(0, y), exact), 0.998)

    def test_pointwise_weights_are_not_clipped_at_the_ranges_of_their_rows(self):
        net = Network(32)
        y = net.subm(0, 32, 1, precision="int8", input_dynamic_range=1.0)
        weights = net.nodes[0].parameters[0]
        weights *= np.geomspace(0.01, 1, 32).astype(np.float16).reshape(32, 1, 1, 1, 1)
        net.nodes[0].attributes["weight_dynamic_ranges"] = (
            np.abs(weights).max(axis=(1, 2, 3, 4)).tolist()
        )
        frame = self.random_frame(200, 32, GRID)
        self.lacuna("infer", *self.prepare(net, [y], [frame], GRID), "--int8")
        self.compare([y], self.expect(net, [frame], GRID), 0.02)

    def test_a_dense_int8_output_keeps_its_own_range(self):
        net = Network(16)
        x = net.subm(0, 16, precision="int8", output_precision="int8", input_dynamic_range=1.0)
        outputs = [
            net.dense(x, GRID, input_dynamic_range=2.0),
            net.subm(x, 4, precision="int8", input_dynamic_range=8.0),
        ]
        frame = self.random_frame(200, 16, GRID)
        self.lacuna("infer", *self.prepare(net, outputs, [frame], GRID), "--int8")
        expected = np.minimum(self.expect(net, [frame], GRID, "int8")[outputs[0]] * 127 / 2, 127)
        self.assertLessEqual(
            np.abs(self.output(0, outputs[0]) - expected).max(), 0.5 + 127 * ROUNDOFF["f16"]
        )

    def test_calibration_leaves_raw_features_in_float(self):
        net = Network(8)
        y = net.subm(net.subm(net.concat(net.node("Relu", [0]), 0), 8), 8)
        self.lacuna(
            "calibrate",
            *self.prepare(net, [y], [self.random_frame(99, 8, GRID)], GRID),
            "--out=q.onnx",
        )
        self.assertIn(
            "16 -> 8, ReLU\n  4 = SparseConvolution(3): submanifold 3x3x3, 8 -> 8, ReLU, int8",
            self.lacuna("info", "q.onnx"),
        )

    def test_pillars_from_a_raw_scan_and_warnings_of_a_wrong_range(self):
        np.array([[3.5, 1.5, 0.5, 1]], np.float32).tofile(self.directory / "scan.bin")
        net = Network(4, axes=2)
        y = net.subm(0, 2, input_spatial_shape=[4, 3])
        net.save(self.directory / "model.onnx", [y])
        flags = ["infer", "--onnx=model.onnx", "scan.bin", "--voxel-size=1,1,9", "--format=xyz"]
        self.assertNotIn("warning", self.lacuna(*flags, "--range=0,0,0,4,3,9"))
        np.testing.assert_array_equal(self.output(0, y, ".indices"), [[0, 3, 1]])
        self.assertRegex(
            self.lacuna(*flags, "--range=0,0,0,2,3,9"),
            r"no point of scan.bin.*\n.*spans \(1, 2, 3\) cells",
        )
