"""What a segmentation model sees of a scan, and which scans and flags it refuses."""

import numpy as np
from survey import DATA, GROUND, SurveyCase, yard

MAP = np.array([351000, 4821000, 600, 0, 0, 0])


class Case(SurveyCase):
    def test_the_first_models_predict_and_resume_as_they_did(self):
        """They were saved at step 80, early enough for many labels to hang on small changes."""
        names = {"segmentation_v1.h5": 0, "segmentation_v1_centred.h5": MAP}
        labels = np.load(DATA / "segmentation_v1_labels.npy")
        for (name, shift), (at_80, at_90) in zip(names.items(), labels):
            self.copy_model(name)
            np.testing.assert_array_equal(self.predict(yard(26) + shift), at_80)
            self.train(self.write("a.csv", yard() + shift), "--resume", steps=90)
            self.assertGreater(np.sum(at_80 != at_90), 50)
            # Training rounds differently on other hardware.
            self.assertLess(np.sum(self.predict(yard(26) + shift) != at_90), 5)

    def test_labels_do_not_depend_on_where_a_scan_lies_or_what_lies_beside_it(self):
        self.train("a.csv", steps=100)
        rows = yard(30)
        alone = self.predict(rows)
        self.assertGreater(np.mean(alone == rows[:, 5]), 0.95)
        # The coarsest voxels are 8 m wide. The last copy is past the reach of int32 cells.
        moves = np.array([[0, 0, 0], [400, 0, 8], [-800, 160, -40], [0, 1200, 0]])
        for origin in (0, MAP, MAP * 1000):
            tiles = [rows + origin + np.pad(move, (0, 3)) for move in moves]
            np.testing.assert_array_equal(self.predict(np.vstack(tiles)), np.tile(alone, 4))
        for move in ([0, 0, 1.73], [3.3, -70.1, -4.9]):
            found = self.predict(rows + np.pad(move, (0, 3)))
            self.assertGreater(np.mean(found == rows[:, 5]), 0.95)
        mosaic = yard(120)
        self.assertGreater(np.mean(self.predict(mosaic) == mosaic[:, 5]), 0.95)

    def test_a_model_may_be_told_where_the_sensor_is(self):
        """Only the distance tells these classes apart."""
        self.rows[:, 2:4] = -1.75, 0.5
        self.rows[:, 5] = np.hypot(self.rows[:, 0], self.rows[:, 1]) > 4
        self.train(self.write("a.csv", self.rows), "--sensor-frame", steps=50)
        self.assertGreater(np.mean(self.predict(self.rows) == self.rows[:, 5]), 0.9)
        raised = self.rows + [0, 0, 1.73, 0, 0, 0]
        self.assertIn("--shift=z", self.predict(raised, status=1))
        far = self.write("far.csv", self.rows + MAP)
        self.assertIn("far from", self.train(far, "--sensor-frame", out="far.h5", status=1))

    def test_scans_in_other_units_or_frames_are_refused_until_converted(self):
        bright, dim = [1, 1, 1, 256, 1, 1], [1, 1, 1, 1 / 256, 1, 1]
        features = [
            (self.rows * bright, "intensity", "--scale=intensity:1/256"),
            (self.rows * dim, "intensity", "--scale=4:256"),
            (self.rows - [0, 0, 0, 2, 0, 0], "intensity", "--shift=intensity:2"),
        ]
        places = [
            (self.rows + [0, 0, 1.75, 0, 0, 0], "height", "--shift=z:-1.75"),
            (self.rows - [0, 0, 1.75, 0, 0, 0], "height", "--shift=z:1.75"),
            (self.rows + MAP, "distance", "--shift=x:-351000,y:-4821000,z:-600"),
        ]
        units = [
            (self.rows * [k, k, k, 1, 1, 1], "another unit", f"--scale=x:1/{k},y:1/{k},z:1/{k}")
            for k in (1024, 1 / 1024)
        ]

        def check(cases):
            expected = self.predict(self.rows)
            for rows, cause, flag in cases:
                with self.subTest(flag):
                    self.assertRegex(self.predict(rows, status=1), f"{cause}.*{flag[:8]}")
                    np.testing.assert_array_equal(self.predict(rows, flag), expected)
            self.assertEqual(len(self.predict(cases[0][0], "--allow-unlike")), len(expected))

        self.copy_model()
        check(features + places)
        self.train("a.csv", "--overwrite", steps=5)
        check(features + units)
        self.assertIn("no position or", self.predict(self.rows, "--scale=red:2", status=1))
        for flag in ("--scale=2", "--scale=z:1/0", "--shift=z:1m", "--shift=z:1,z:2"):
            self.assertIn("expected each column once", self.predict(self.rows, flag, status=2))

    def test_a_tile_of_one_dark_class_is_ordinary(self):
        is_ground = self.rows[:, 5] == GROUND
        self.rows[:, 3] *= np.where(is_ground, 4, 256)
        self.train(self.write("a.csv", self.rows))
        for part in (is_ground, ~is_ground, np.arange(5)):
            self.assertEqual(len(self.predict(self.rows[part])), len(self.rows[part]))

    def test_training_scans_in_two_units_are_refused(self):
        bright = self.write("b.csv", self.rows * [1, 1, 1, 255, 1, 1])
        self.assertRegex(self.train("a.csv", bright, status=1), "intensity.*a.csv.*b.csv")

    def test_a_resumed_run_reads_its_scans_as_before(self):
        self.copy_model()
        failure = self.train("a.csv", "--resume", "--feature-columns=red", steps=81, status=1)
        self.assertRegex(failure, "--feature-columns differs.*intensity")
        self.train("a.csv", "--overwrite")
        before = self.read("model.h5")
        np.save(self.directory / "other.npy", self.rows[::-1, 5].astype(int))
        for flag, cause in {
            "--feature-columns=red": "--feature-columns differs",
            "--sensor-frame": "--sensor-frame differs",
            "--position-columns=x,z,y": "other positions",
            "--scale=intensity:0.9": "other features",
            "--labels=other.npy": "other labels",
        }.items():
            self.assertIn(cause, self.train("a.csv", "--resume", flag, steps=2, status=1))
        bright = self.write("c.csv", yard(20) * [1, 1, 1, 255, 1, 1])
        self.assertIn("--scale=intensity", self.train(bright, "--resume", steps=2, status=1))
        self.assertTrue(self.read("model.h5") == before)
        more = self.write("b.csv", yard(20))
        self.train("a.csv", more, "--resume", "--feature-columns=4", steps=2)
        self.train("a.csv", "--resume", "--labels=other.npy", "--allow-unlike", steps=3)
