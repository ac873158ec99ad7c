"""Training on data sets: finding scans, classes, validation, fine-tuning and config files."""

import json
import os
import re
from xml.etree import ElementTree

import numpy as np
from survey import GROUND, ROOF, SurveyCase, yard

SMALL = ("--widths=8,8", "--voxel-size=0.5")


class Case(SurveyCase):
    def put(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content.tobytes())

    def put_scan(self, name, labels, side, columns=4, label_type="<u4"):
        rows = yard(side)
        self.put(name, rows[:, :columns].astype("<f4"))
        self.put(labels, rows[:, 5].astype(label_type))

    def model_of(self, *arguments):
        self.lacuna("train", *arguments, *SMALL, "--steps=3", "--out=m.h5", "--overwrite")
        return self.read("m.h5")

    def refusal(self, *arguments, status=1):
        text = self.lacuna("train", *arguments, *SMALL, "--out=no.h5", status=status)
        self.assertFalse((self.directory / "no.h5").exists())
        return text

    def mean_iou(self, model, scan):
        flags = ["--label-column=class", "--out=out.npy", "--overwrite"]
        return re.search(r"mean IoU: (\S+)", self.lacuna("predict", model, scan, *flags))[1]

    def test_folders_patterns_and_lists_give_the_same_scans(self):
        scans = [f"kitti/sequences/{n}/velodyne/0.bin" for n in ("00", "01")]
        labels = [f"kitti/sequences/{n}/labels/0.label" for n in ("00", "01")]
        for scan, label, side in zip(scans, labels, (20, 22)):
            self.put_scan(scan, label, side)
        self.put("kitti/sequences/00/poses.txt", "1 0 0 0\n")
        self.put("kitti/sequences/00/voxels/0.bin", "not a scan")
        expected = self.model_of(*scans, "--labels=" + ",".join(labels))
        self.put("kitti/all.txt", "\ufeff# street\r\nsequences\\00\r\n\r\nsequences/01/*/*.bin")
        for i, side in enumerate((20, 22)):
            self.put_scan(f"my scans/a,{i}.bin", f"truth {i}.npy.label", side)
            self.put_scan(f"rooms/points/{i}.bin", f"rooms/semantic_mask/{i}.bin", side, 4, "<i8")
            self.put_scan(f"flat/{i}.bin", f"flat/{i}.label", side)
        self.put("pairs", 'my scans/a,0.bin,truth 0.npy.label\n"my scans/a,1.bin"\ttruth 1*')
        for name in ("kitti", "kitti/*/0[01]", "@kitti/all.txt", "@pairs", "rooms", "flat"):
            self.assertTrue(self.model_of(name) == expected, name)

        self.put("kitti/sequences/11/velodyne/0.bin", yard()[:, :4].astype("<f4"))
        self.assertRegex(self.refusal("kitti"), "no labels for 1 of 3 scans.*11/velodyne/0.bin")
        self.assertIn("no file matches", self.refusal("kitti/*.las"))
        self.assertIn("no point file", self.refusal("kitti/sequences/00/labels"))
        self.put("bad", "flat/0.bin\nflat/7.bin\n")
        self.assertIn("line 2 of bad", self.refusal("@bad"))

    def test_labels_of_nuscenes_are_found_through_its_tables(self):
        scans = [f"nu/samples/LIDAR_TOP/n{i}__LIDAR_TOP__{i}.pcd.bin" for i in (0, 1)]
        labels = [f"nu/lidarseg/v1.0-mini/{token}_lidarseg.bin" for token in "ba"]
        for scan, label, side in zip(scans, labels, (20, 22)):
            self.put_scan(scan, label, side, 5, "u1")
        self.put_scan("nu/sweeps/LIDAR_TOP/n2.pcd.bin", "unused", 20, 5)
        data = [{"token": t, "filename": s[3:]} for t, s in zip("bac", [*scans, "nu/x.jpg"])]
        links = [{"sample_data_token": t, "filename": s[3:]} for t, s in zip("ba", labels)]
        self.put("nu/v1.0-mini/sample_data.json", json.dumps(data))
        self.put("nu/v1.0-mini/lidarseg.json", json.dumps(links))
        self.assertTrue(
            self.model_of("nu") == self.model_of(*scans, "--labels=" + ",".join(labels))
        )
        self.put("nu/v1.0-mini/sample_data.json", json.dumps(data)[:-20])
        self.assertIn("sample_data.json is no table", self.refusal("nu"))

    def test_validation_scores_as_predict_does_and_keeps_the_best_step(self):
        # With wrong labels, the score falls as the network learns.
        wrong = yard(20)
        wrong[:, 5] = GROUND + ROOF - wrong[:, 5]
        self.write("v.csv", wrong)
        flags = ["--widths=8,8", "--validate=v.csv", "--validate-every=20"]
        text = self.train("a.csv", "v.csv", *flags, steps=80)
        self.assertIn("1 to learn from", text)
        scores = dict(re.findall(r"step (\d+): mean IoU (\S+),", text))
        best = max(scores, key=lambda step: float(scores[step][:-1]))
        self.assertEqual(list(scores), ["20", "40", "60", "80"])
        self.assertNotEqual(best, "80")
        self.assertEqual(self.mean_iou("model.h5", "v.csv"), scores["80"])
        self.assertEqual(self.mean_iou("model.best.h5", "v.csv"), scores[best])

        # Past step 64, the model is an average of the weights.
        self.train("a.csv", *flags[:2], "--validate-every=0", out="long.h5", steps=100)
        self.train("a.csv", *flags, out="whole.h5", steps=100)
        self.train("a.csv", *flags, "--resume", steps=100)
        for ending in (".h5", ".best.h5"):
            self.assertTrue(self.read("model" + ending) == self.read("whole" + ending))
        self.assertEqual(self.mean_iou("long.h5", "a.csv"), self.mean_iou("whole.h5", "a.csv"))
        other = self.write("w.csv", yard(22))
        failure = self.train("a.csv", "--resume", f"--validate={other}", steps=101, status=1)
        self.assertIn("model.best.h5 was not chosen", failure)
        self.assertIn("none is left", self.refusal("a.csv", "--validate=./a.csv"))

    def test_a_class_map_equals_labels_that_were_changed(self):
        split = self.rows.copy()
        split[::3, 5] += 100
        self.write("split.csv", split)
        pairs = f"--class-map={GROUND + 100}:{GROUND},{ROOF + 100}:{ROOF}"
        self.train("a.csv", "--widths=8,8", out="plain.h5", steps=20)
        self.train("split.csv", "--widths=8,8", pairs, steps=20)
        self.assertEqual(self.mean_iou("model.h5", "split.csv"), self.mean_iou("plain.h5", "a.csv"))
        failure = self.train("split.csv", "--resume", "--class-map=107:40", steps=21, status=1)
        self.assertIn("--class-map differs", failure)

        flags = ["split.csv", "--label-column=class"]
        expected = self.model_of(*flags, pairs)
        for text in ("map:\n  107 : 7  # ground\n  140: 40\n", "from;to\r\n107;7;\r\n140.0;40"):
            self.put("map", text)
            self.assertTrue(self.model_of(*flags, "--class-map=map") == expected)
        for text in (
            "107,7\n0,140,40",
            "107 7\n140",
            "107 7\n107 40",
            "id to\nn/a 40",
            "107 7\n1.000 40",
        ):
            self.put("map", text)
            self.assertIn("line 2 of map", self.refusal(*flags, "--class-map=map"))

    def test_class_weights_decide_between_classes_that_look_alike(self):
        """Three copies of each point coincide, and one of them is a roof."""
        rows = np.vstack([self.rows] * 3)
        rows[:, 5] = np.repeat([GROUND, GROUND, ROOF], len(self.rows))
        self.write("a.csv", rows)
        for weights, winner in (("none", GROUND), (f"{ROOF}:8", ROOF)):
            flags = ["--widths=8,8", "--learning-rate=0.03", f"--class-weights={weights}"]
            self.train("a.csv", *flags, "--overwrite", steps=40)
            self.assertGreater(np.mean(self.predict(self.rows) == winner), 0.9)
        self.assertIn("expected 0 to", self.refusal("a.csv", "--class-weights=7:-1"))

    def test_the_plot_keeps_names_as_text_and_replaces_only_a_plot(self):
        name = "</text><script>é&amp;\x07"
        self.put("names.csv", f'id,name\n{GROUND},"low, flat"\n{ROOF},"{name}"\n')
        flags = [
            "--widths=8,8",
            "--class-names=names.csv",
            "--validate",
            self.write("v.csv", yard()),
        ]
        self.train("a.csv", *flags, out="<b>.h5", steps=5)
        root = ElementTree.fromstring(self.read("<b>.training.svg"))
        texts = {element.text for element in root}
        wanted = {"Training loss of <b>.h5", "7 low, flat", f"40 {name[:-1]}\\x07"}
        self.assertLessEqual(wanted, texts)
        curves = [element.get("points").split() for element in root if element.get("points")]
        self.assertEqual([len(curve) for curve in curves], [5, 1])
        self.put("model.training.svg", "<svg/>")
        self.assertIn("--overwrite", self.train("a.csv", status=1))

    def test_fine_tuning_learns_other_classes_sooner(self):
        self.train("a.csv", "--widths=8,16", out="first.h5", steps=80)
        before = self.read("first.h5")
        self.rows[:, 5] = np.where(self.rows[:, 5] == ROOF, 1, 2)
        self.rows[0, 5] = 3
        self.write("a.csv", self.rows)
        flags = ["--class-weights=none", "--overwrite"]
        losses = [
            float(re.findall(r"loss (\S+)", self.train("a.csv", *flags, start, steps=30))[-1])
            for start in ("--widths=8,16", "--from=first.h5")
        ]
        self.assertLess(losses[1], losses[0])
        self.train("a.csv", "--from=first.h5", "--resume", steps=80)
        self.assertGreater(np.mean(self.predict(self.rows) == self.rows[:, 5]), 0.95)
        self.assertIn("--widths differs", self.refusal("a.csv", "--from=first.h5"))
        self.train("a.csv", "--from=first.h5", "--overwrite", out="first.h5", status=1)
        self.assertTrue(self.read("first.h5") == before)

    def test_sixteen_bits_learn_and_resume(self):
        models = set()
        for precision in ("float32", "float16", "bfloat16"):
            flags = ["--widths=8,16", f"--precision={precision}", "--overwrite"]
            self.train("a.csv", *flags, out="whole.h5", steps=75)
            self.train("a.csv", *flags, steps=69)
            self.assertIn(f"in {precision}", self.train("a.csv", "--resume", steps=75))
            self.assertTrue(self.read("model.h5") == self.read("whole.h5"))
            self.assertGreater(np.mean(self.predict(self.rows) == self.rows[:, 5]), 0.95)
            models.add(re.findall(r"loss \S+", self.train("a.csv", "--resume", steps=76))[-1])
        self.assertGreater(len(models), 1)

    def test_a_config_file_equals_its_flags(self):
        self.write("my b.csv", yard(20))
        flags = ["--label-column=class", "--feature-columns=red,intensity", "--sensor-frame"]
        flags += ["--learning-rate=0.01", "--class-names=7:bare ground,40:roof", "--batch-size=3"]
        expected = self.model_of("a.csv", "my b.csv", *flags)
        config = """# The steps are those of the command line.
            scan = ["a.csv", "my b.csv"]
            label_column = class
            feature-columns = red, intensity
            sensor-frame = true
            resume = false
            learning-rate = 1e-2  # higher
            class-names = ["7:bare ground", "40:roof"]
            batch-size = 3
            steps = 50
        """
        self.put("run.toml", config)
        self.assertTrue(self.model_of("--config=run.toml") == expected)
        for line, cause in {
            "learning-rat = 1": "'learning-rat' is no setting",
            "batch-size = 4": "set twice",
            "from = my model.h5": "in quotes",
            "half-life =": "has no value",
            "half-life = -1": "--half-life",
        }.items():
            self.put("run.toml", config + line)
            self.assertIn(cause, self.refusal("--config=run.toml", status=2))

    def test_memory_does_not_grow_with_the_number_of_scans(self):
        self.put_scan("s.bin", "s.label", 100)
        # AddressSanitizer would hold on to what was freed.
        options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
        peaks = []
        for count in (10, 200):
            self.put("list", "s.bin\n" * count)
            flags = ["@list", *SMALL, "--steps=1000000", f"--out={count}.h5"]
            process = self.start("train", *flags, env={**os.environ, "ASAN_OPTIONS": options})
            self.assertTrue(any("step 100/" in line for line in process.stdout))
            with open(f"/proc/{process.pid}/status") as status:
                peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]))
            process.kill()
        # The further scans have 38 MB.
        self.assertLess(peaks[1] - peaks[0], min(0.2 * peaks[0], 16_000))
