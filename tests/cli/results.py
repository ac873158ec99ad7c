"""What predict makes of whole surveys and of many scans, and what it writes."""

import csv
import json
import os
import signal
import struct
import time

import numpy as np
import samples
from survey import DATA, GROUND, ROOF, SurveyCase, yard

WIDTH = struct.pack("<2xBB32s156x", 3, 0, b"width")


class Case(SurveyCase):
    def label(self, scan, out, *flags, status=0):
        """Returns the result's bytes, or the message of a failure."""
        words = ["predict", "model.h5", scan, f"--out={out}", "--overwrite", *flags]
        self.printed = self.lacuna(*words, status=status)
        return self.printed if status else self.read(out)

    def ids(self, scan, *flags):
        return np.frombuffer(self.label(scan, "out.label", *flags), "<i4")

    def put(self, name, content):
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_bytes(content)
        return name

    def las(self, form, rows):
        """With noise in every byte that is no position or intensity. Returns them as an array too."""
        extra = np.zeros(len(rows), "<u2")
        notes = {"before": [WIDTH], **({"after": [b"-" * 5]} if form >= 6 else {})}
        cloud = (rows[:, :3], rows[:, 3] * 256, rows[:, 5].astype(int))
        content = bytearray(samples.las(4 if form >= 6 else 3, form, *cloud, extra=extra, **notes))
        start, size = struct.unpack_from("<I5xH", content, 96)
        points = np.frombuffer(content, np.uint8, len(rows) * size, start).reshape(-1, size)
        points[:, 14:] = self.random.integers(0, 256, points[:, 14:].shape)
        return content, points

    def train_on_las(self, roof=6):
        self.rows[self.rows[:, 5] != GROUND, 5] = roof
        self.train(self.write("a.csv", self.rows * [1, 1, 1, 256, 1, 1]), "--overwrite", steps=25)

    def test_the_copies_of_a_mosaic_get_the_same_labels_in_tiles_as_in_one_pass(self):
        self.train("a.csv", steps=30)
        # Each copy is 208 voxels wide, so its middle is out of reach of the others.
        tile = yard(208)
        tile[:, :2] += 52
        tile = tile[(self.random.random(len(tile)) < 0.2) | (np.abs(tile[:, :2] - 52).max(1) < 4)]
        moves = np.array([[104 * (k // 4), 104 * (k % 4), 0, 0] for k in range(16)])
        mosaic = (tile[:, :4] + moves[:, None]).reshape(-1, 4)
        whole = self.ids(self.put("a.npy", samples.npy(mosaic)), "--allow-unlike")
        is_inner = np.abs(tile[:, :2] - 52).max(1) < 4
        inner = whole.reshape(16, -1)[:, is_inner]
        self.assertEqual(set(inner[0]), {GROUND, ROOF})
        np.testing.assert_array_equal(inner, np.tile(inner[0], (16, 1)))
        order = self.random.permutation(len(mosaic))
        self.put("b.npy", samples.npy(mosaic[order]))
        tiled = self.ids("b.npy", "--allow-unlike", "--tile-voxels=50000", "--json")
        self.assertGreater(json.loads(self.printed)["tiles"], 4)
        np.testing.assert_array_equal(tiled, whole[order])

    def test_las_changes_only_in_its_classes(self):
        self.train_on_las()
        for form in (0, 3, 5, 6, 10):
            content, points = self.las(form, self.rows)
            ids = self.ids(self.put("a.las", content))
            self.assertEqual(set(ids), {6, GROUND})
            found = self.label("a.las", "out.las")
            points[:, 16 if form >= 6 else 15] = ids if form >= 6 else points[:, 15] & 0xE0 | ids
            self.assertTrue(found == content, form)
        self.assertIn("is neither", self.label("a.csv", "b.las", status=1))
        self.train_on_las(roof=32)
        self.label("a.las", "out.las")
        self.put("a.las", self.las(1, self.rows)[0])
        self.assertRegex(self.label("a.las", "b.las", status=1), "up to 31.*class 32")
        self.assertFalse((self.directory / "b.las").exists())

    def test_laz_holds_the_same_as_las(self):
        self.train_on_las()
        self.put("a.las", self.las(0, self.rows)[0])
        process = self.start("predict", "model.h5", "a.las", "--out=a.laz")
        if "LACUNA_ENABLE_LAZ off" in process.communicate()[1]:
            self.skipTest("SKIPPED: this build has no LASzip")
        for form in range(11):
            # Two blocks and three chunks, for one format of each family.
            rows = np.tile(self.rows, (180 if form in (1, 6) else 1, 1))
            expected = self.label(self.put("a.las", self.las(form, rows)[0]), "out.las")
            packed = self.label("a.las", "a.laz")
            self.assertTrue(self.label("a.laz", "out.las") == expected, form)
            self.assertTrue(self.label("a.laz", "out.laz") == packed, form)
        self.put("cut.laz", packed[:-400])
        self.assertIn("cut short", self.label("cut.laz", "b.las", status=1))
        # Another coder, lazrs, compressed this file.
        other = self.label(DATA / "points_by_lazrs.laz", "out.csv", "--allow-unlike")
        table = np.genfromtxt(other.decode().splitlines(), delimiter=",", names=True)
        for name, step in {
            "x": 0.25,
            "intensity": 7,
            "gps_time": 0.5,
            "nir": 3,
            "width": 2,
        }.items():
            np.testing.assert_array_equal(table[name], step * np.arange(20))

    def test_csv_and_ply_keep_the_columns_and_text_stays_text(self):
        self.copy_model()
        notes = ["=1+1", "@sum", '"say ""a; b"""', "-2 m", "007", "+x", "Wärme", ""] * 72
        safe = ["'=1+1", "'@sum", 'say "a; b"', "'-2 m", "007", "'+x", "Wärme", ""] * 72
        lines = [";".join(map(str, row)).replace(".", ",") for row in self.rows.tolist()]
        text = "".join(f"{line};{note}\n" for line, note in zip(lines, notes))
        ids = self.ids(self.put("b.csv", ("x;y;z;intensity;dull;label;=note\n" + text).encode()))
        head, *body = csv.reader(self.label("b.csv", "out.csv").decode().splitlines())
        self.assertEqual(
            head, ["x", "y", "z", "intensity", "dull", "input_label", "'=note", "label"]
        )
        self.assertEqual([row.pop(6) for row in body], safe)
        np.testing.assert_array_equal(np.array(body, float), np.column_stack([self.rows, ids]))

        head, data = self.label("b.csv", "out.ply").split(b"end_header\n")
        self.assertRegex(self.printed, "'=note'.*left out")
        self.assertRegex(head.decode(), "(?s)double dull.*double input_label.*uchar red.*int label")
        points = np.frombuffer(data, [("own", "<f8", 6), ("colour", "u1", 3), ("label", "<i4")])
        np.testing.assert_array_equal(points["own"], self.rows)
        np.testing.assert_array_equal(points["label"], ids)
        typed = samples.records(
            {"x": "f4", "y": "f4", "z": "f8", "intensity": "i4", "label": "u1"}, ">"
        )
        self.put("c.ply", samples.ply(typed, "binary_big_endian"))
        head, data = self.label("c.ply", "out.ply", "--allow-unlike").split(b"end_header\n")
        points = np.frombuffer(data, "3<f8,<i4,u1,3u1,<i4")
        np.testing.assert_equal((points["f1"], points["f2"]), (typed["intensity"], typed["label"]))

    def test_a_long_text_file_is_read_in_blocks(self):
        self.copy_model()
        expected = self.ids("a.csv")
        head, body = self.read("a.csv").split(b"\n", 1)
        self.put("b.csv", head + b"\n" + (body + b"# a pause\n\n") * 320)
        table = np.loadtxt(self.label("b.csv", "c.csv").splitlines(), delimiter=",", skiprows=1)
        np.testing.assert_array_equal(table, np.tile(np.c_[self.rows, expected], (320, 1)))

    def test_one_layout_works_under_any_extension(self):
        rows = np.column_stack([self.rows[:, :5], self.rows[:, :2]]).astype("<f4")
        self.put("a.label", self.rows[:, 5].astype("<u4").tobytes())
        for width, name, features in (
            (7, "a.pts", "intensity"),
            (5, "a.pcd.bin", "intensity,ring"),
        ):
            table = rows[:, :width]
            text = samples.lines_of(table.astype(float)).encode()
            files = {"a.pts": text, "a.txt": text, "a.npy": samples.npy(table)}
            files |= {"a.pcd.bin": table.tobytes(), "a.bin": table.tobytes()}
            for path, content in files.items():
                self.put(path, content)
            self.train(name, "--labels=a.label", f"--feature-columns={features}", "--overwrite")
            found = [self.ids(path, f"--columns={width}").tolist() for path in files]
            self.assertEqual(found, found[:1] * len(files))
        self.train("a.csv", "--overwrite")
        self.put("colours.txt", samples.lines_of(self.rows).encode())
        self.assertIn("no intensity", self.label("colours.txt", "b.npy", status=1))

    def test_many_scans_give_one_report(self):
        self.copy_model()
        truth = self.rows[:, 5].astype("<u4")
        for folder, count in (("set/00", 576), ("set/01", 400)):
            self.put(f"{folder}/velodyne/0.bin", self.rows[:count, :4].astype("<f4").tobytes())
            self.put(f"{folder}/labels/0.label", truth[:count].tobytes())
        report = json.loads(self.lacuna("predict", "model.h5", "set", "--json"))
        table = self.lacuna("predict", "model.h5", "set/*/velodyne/*.bin", "--out=out/", "--score")
        parts = [self.read(f"out/{n}/velodyne/0.label") for n in ("00", "01")]
        found, truth = np.frombuffer(b"".join(parts), "<u4"), np.r_[truth, truth[:400]]
        ious = [
            np.sum((found == k) & (truth == k)) / np.sum((found == k) | (truth == k))
            for k in (GROUND, ROOF)
        ]
        self.assertEqual([entry["iou"] for entry in report["classes"]], ious)
        self.assertEqual([scan["points"] for scan in report["scans"]], [576, 400])
        self.assertEqual(report["accuracy"], np.mean(found == truth))
        self.assertIn(f"mean IoU: {100 * np.mean(ious):.2f}%", table)
        self.assertIn("{}", self.label("set", "one.ply", status=1))
        self.assertIn("the input", self.label("a.csv", "{}.csv", status=1))
        self.assertIn("no labels", self.lacuna("predict", "model.h5", "a.csv", status=1))

    def test_a_stop_or_a_failure_leaves_nothing_behind(self):
        self.copy_model()
        self.put("b.npy", samples.npy(np.tile(self.rows[:, :4].astype("<f4"), (7500, 1))))
        before = set(os.listdir(self.directory))
        words = ["predict", "model.h5", "b.npy", "--out=out.csv"]
        process = self.start(*words, env={**os.environ, "TMPDIR": "nowhere"})
        self.assertRegex(process.communicate()[1], "nowhere.*TMPDIR")
        process = self.start(*words, env={**os.environ, "TMPDIR": "."})
        while process.poll() is None and not self.is_saving():
            time.sleep(0.002)
        process.terminate()
        self.assertEqual(process.wait(), 128 + signal.SIGTERM)
        self.assertEqual(set(os.listdir(self.directory)), before)

    def is_saving(self):
        try:
            return any(path.stat().st_size > 0 for path in self.directory.glob("out.csv.*"))
        except FileNotFoundError:
            return False
