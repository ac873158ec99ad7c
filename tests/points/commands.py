"""train, predict and infer on files of points."""

import numpy as np
import samples
from dialect import Network
from formats import PointsCase

MIXED = {"label": "i4", "z": "f8", "intensity": "u1", "x": "f8", "y": "f8"}


class Case(PointsCase):
    def setUp(self):
        """Patches of two classes on a plane, which only the intensity tells apart."""
        super().setUp()
        cells = np.stack(np.meshgrid(*map(np.arange, (16, 16, 1))), axis=-1).reshape(-1, 3)
        self.xyz = (cells - [8, 8, 0]) / 2 + self.random.integers(1, 8, cells.shape) / 16
        self.label = self.random.choice([3, 17], len(cells))
        self.intensity = 10 * self.label + self.random.integers(0, 9, len(cells))
        self.table = np.column_stack([self.xyz, self.intensity])
        self.write("a.bin", self.table.astype("<f4").tobytes())
        self.write("a.label", self.label.astype("<u4").tobytes())

    def other_formats(self, shift=(0, 0, 0)):
        """Each with the name of its column of labels."""
        cloud = (self.xyz + shift, self.intensity, self.label)
        array = samples.records(MIXED, "<", *cloud)
        text = samples.lines_of([list(MIXED), *array.tolist()], ";").replace(".", ",")
        return {
            self.write("a.PLY", samples.ply(array, "binary_little_endian")): "label",
            self.write("a.pcd", samples.pcd(array, "binary_compressed")): "label",
            self.write("a.las", samples.las(4, 7, *cloud, offset=shift)): "classification",
            self.write("a.npy", samples.npy(np.column_stack(cloud))): "5",
            self.write("a.csv", text.encode("utf-16")): "Label",
        }

    def train(self, *arguments, steps=2, status=0):
        """Returns the checkpoint's bytes, or the message of a failure."""
        flags = ["--voxel-size=0.5", f"--steps={steps}", "--out=model.h5"]
        flags += [] if "--resume" in arguments else ["--overwrite"]
        text = self.lacuna("train", *arguments, *flags, status=status)
        return text if status else (self.directory / "model.h5").read_bytes()

    def predict(self, *arguments):
        self.printed = self.lacuna(
            "predict", "model.h5", *arguments, "--out=out.npy", "--overwrite"
        )
        return np.load(self.directory / "out.npy")

    def test_every_format_trains_the_same_model(self):
        expected = self.train("a.bin", "--labels=a.label")
        for name, column in self.other_formats().items():
            self.assertTrue(self.train(name, f"--label-column={column}") == expected, name)
        self.write("labels.npy", samples.npy(self.label.astype(">i2")))
        self.write("labels.txt", "class\r\n" + samples.lines_of(self.label[:, None]))
        for labels in ("labels.npy", "labels.txt"):
            self.assertTrue(self.train("a.bin", f"--labels={labels}") == expected, labels)
        info = self.info("model.h5")
        self.assertEqual((info["kind"], info["step"]), ("checkpoint", 2))
        self.assertEqual(info["extras"]["class_ids"], [3, 17])
        self.assertIn("voxel_size = 0.5", self.lacuna("info", "model.h5"))

    def test_predictions_line_up_with_the_rows_of_any_file(self):
        self.train("a.bin", "--labels=a.label", steps=60)
        np.testing.assert_array_equal(self.predict("a.bin"), self.label)
        for name, column in self.other_formats().items():
            np.testing.assert_array_equal(self.predict(name, "--label-column", column), self.label)
            self.assertIn("accuracy: 100.00%", self.printed)
        rows = np.insert(self.table, [0, 100, 256], [1, np.nan, 1, 1], axis=0)
        found = self.predict(self.write("gaps.xyz", samples.lines_of(rows).replace("\n", "\n\n")))
        np.testing.assert_array_equal(found, np.insert(self.label, [0, 100, 256], 0))
        self.assertIn("3 points of gaps.xyz are not finite", self.printed)
        bare = self.write("bare.npy", samples.npy(self.xyz))
        failure = self.lacuna("predict", "model.h5", bare, "--out=none.npy", status=1)
        self.assertIn("bare.npy has no intensity", failure)
        self.assertEqual(len(self.predict(bare, "--allow-unlike")), 256)

    def test_named_features_are_learnt_and_remembered(self):
        rows = np.column_stack([self.xyz, self.xyz[:, 0], self.intensity, self.label])
        text = "x y z dull Wärme class\n" + samples.lines_of(rows)
        self.write("a.txt", text)
        self.train("a.txt", "--label-column=class", "--feature-columns=dull,Wärme", steps=30)
        self.train("a.txt", "--label-column=class", "--resume", steps=60)
        np.testing.assert_array_equal(self.predict("a.txt"), self.label)
        self.write("b.txt", text.replace("Wärme", "heat"))
        failure = self.lacuna("predict", "model.h5", "b.txt", "--out=none.npy", status=1)
        self.assertRegex(failure, "no column 'Wärme'.*'heat'.*--feature-columns")
        np.testing.assert_array_equal(self.predict("b.txt", "--feature-columns=4,heat"), self.label)

    def test_a_column_of_labels_is_never_a_feature(self):
        self.write("four.xyz", samples.lines_of(np.column_stack([self.xyz, self.label])))
        blind = self.train("a.bin", "--labels=a.label", "--feature-columns=none")
        self.assertTrue(self.train("four.xyz", "--label-column=4") == blind)
        failure = self.train("four.xyz", "--label-column=4", "--feature-columns=4", status=1)
        self.assertIn("both a feature and the label", failure)
        self.write("four.csv", "x,y,z,label\n1,2,0,17")
        self.assertIn("no intensity", self.infer(4, "four.csv", status=1))

    def test_a_feature_chosen_by_number_is_remembered_by_name(self):
        by_number = self.train("a.bin", "--labels=a.label", "--feature-columns=4")
        self.assertTrue(self.train("a.bin", "--labels=a.label") == by_number)

    def test_labels_that_are_no_class_ids_are_refused(self):
        self.assertIn("whole number", self.train("a.bin", "--label-column=x", status=1))
        (self.directory / "a.label").unlink()
        self.assertIn("--label-column", self.train("a.bin", status=1))
        self.write("labels.npy", samples.npy(np.where(np.arange(256) < 9, -1, self.label)))
        self.assertIn("--ignore=-1", self.train("a.bin", "--labels=labels.npy", status=1))
        self.train("a.bin", "--labels=labels.npy", "--ignore=-1")
        self.assertEqual(self.info("model.h5")["extras"]["class_ids"], [3, 17])

    def test_map_coordinates_are_segmented_wherever_they_lie(self):
        self.other_formats(shift=(635000, 4848000, 400))
        expected = self.train("a.las", "--label-column=classification", steps=60)
        self.other_formats(shift=(-9000000, 12344, 0))
        self.assertTrue(self.train("a.csv", "--label-column=label", steps=60) == expected)
        found = self.predict("a.las")
        np.testing.assert_array_equal(self.predict("a.csv"), found)
        self.assertGreater(np.mean(found == self.label), 0.9)
        np.testing.assert_array_equal(self.predict("a.bin"), found)

    def infer(self, channels, *arguments, shift=(0, 0, 0), status=0):
        """Returns the output's sites and values, or the message of a failure."""
        net = Network(channels)
        y = net.subm(0, 2, activation="None")
        net.save(self.directory / "model.onnx", [y])
        bounds = ",".join(map(str, np.add([-4, -4, 0, 4, 4, 1], shift * 2)))
        flags = ["--onnx=model.onnx", "--voxel-size=0.25", f"--range={bounds}", "--precision=f32"]
        text = self.lacuna("infer", *flags, *arguments, status=status)
        return text if status else (self.output(0, y, ".indices"), self.output(0, y))

    def test_infer_gives_the_same_from_every_format(self):
        expected = self.infer(4, "a.bin")
        np.testing.assert_array_equal(expected[0][:, :0:-1], (self.xyz + [4, 4, 0]) // 0.25)
        for name in self.other_formats():
            np.testing.assert_equal(self.infer(4, name), expected, name)
        self.assertIn("--feature-columns", self.infer(5, "a.las", status=1))
        wide = self.infer(5, "a.las", "--feature-columns=intensity,classification")
        np.testing.assert_equal(self.infer(5, "a.npy"), wide)
        shift = (635000, 48480000, 0)
        self.other_formats(shift)
        np.testing.assert_array_equal(self.infer(4, "a.las", shift=shift)[0], expected[0])
        self.assertEqual(self.info("model.onnx")["inputs"][0]["channels"], 4)
