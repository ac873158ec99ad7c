"""What the program's saves may replace, and how it stops."""

import json
import os
import signal
import stat

import numpy as np
from dialect import Network
from survey import SurveyCase


class Case(SurveyCase):
    def assert_spared(self, name, words, *arguments):
        before = self.read(name), sorted(self.directory.iterdir())
        self.assertIn(words, self.lacuna(*arguments, status=1))
        self.assertTrue((self.read(name), sorted(self.directory.iterdir())) == before)

    def step_in(self, name):
        return json.loads(self.lacuna("info", "--json", name))["step"]

    def frame(self):
        """Returns the flags of a model with one sparse output, and its name."""
        net = Network(2)
        y = net.subm(0, 2)
        return self.prepare(net, [y], [self.random_frame(20, 2, (4, 4, 4))], (4, 4, 4)), y

    def test_a_trained_model_is_replaced_only_on_request(self):
        self.copy_model()
        (self.directory / "link.h5").symlink_to("model.h5")
        for out in ("model.h5", "link.h5"):
            self.assert_spared("model.h5", "--resume", *self.training("a.csv", out=out))
        self.train("a.csv", "--overwrite", out="link.h5")
        self.assertEqual(self.step_in("model.h5"), 1)
        self.assertTrue((self.directory / "link.h5").is_symlink())

    def test_true_labels_are_spared_and_earlier_predictions_are_not(self):
        self.copy_model()
        truth = self.rows[:, 5].astype("<u4").tobytes()
        (self.directory / "a.label").write_bytes(truth)
        predict = ["predict", "model.h5", "a.csv", "--out=a.label"]
        self.assert_spared("a.label", "--overwrite", *predict)
        self.lacuna(*predict, "--overwrite")
        if os.listxattr(self.directory / "a.label"):
            self.lacuna(*predict)
        # Corrected by hand, they can no longer be made again.
        (self.directory / "a.label").write_bytes(bytes(4) + truth[4:])
        self.assert_spared("a.label", "--overwrite", *predict)

    def test_export_and_calibrate_spare_other_files(self):
        self.copy_model()
        (self.directory / "other.h5").write_bytes(self.read("model.h5"))
        flags, _ = self.frame()
        (self.directory / "other.onnx").write_bytes(self.read("model.onnx"))
        for command in (["export", "model.h5"], ["calibrate", *flags]):
            for out in ("other.h5", "other.onnx"):
                self.assert_spared(out, "--overwrite", *command, f"--out={out}")
        self.lacuna("calibrate", *flags, "--out=other.onnx", "--overwrite")
        self.assertNotEqual(self.read("other.onnx"), self.read("model.onnx"))

    def test_inputs_are_spared_under_any_name(self):
        (self.directory / "soft").symlink_to("a.csv")
        os.link(self.directory / "a.csv", self.directory / "hard")
        for out in ("soft", "hard", f"../{self.directory.name}/a.csv"):
            self.assert_spared(
                "a.csv", "the input", *self.training("a.csv", "--overwrite", out=out)
            )
        self.write("model.h5.old", self.rows)
        self.copy_model()
        self.train("model.h5.old", "--delimiter=comma", "--overwrite")
        self.assertEqual(self.read("model.h5.old"), self.read("a.csv"))

        flags, y = self.frame()
        indices = f"output0_{y}.indices.tensor"
        (self.directory / indices).write_bytes(self.read("i0"))
        self.assert_spared(indices, "the input", "infer", *flags, f"--indice={indices}")
        self.lacuna("infer", *flags)
        (self.directory / indices).write_text("notes")
        self.assert_spared(indices, "no tensor file", "infer", *flags)

    def test_a_save_keeps_the_mode_and_spares_a_read_only_file(self):
        self.copy_model()
        model = self.directory / "model.h5"
        step = self.step_in("model.h5")
        for more, mode in enumerate((0o600, 0o664), 1):
            model.chmod(mode)
            self.train("a.csv", "--resume", steps=step + more)
            self.assertEqual(stat.S_IMODE(model.stat().st_mode), mode)
        self.assertEqual(self.step_in("model.h5"), step + 2)
        model.chmod(0o444)
        for flag in ("--resume", "--overwrite"):
            self.assert_spared(
                "model.h5", "read-only", *self.training("a.csv", flag, steps=step + 3)
            )

    def test_a_link_to_a_file_yet_to_come_stays_a_link(self):
        self.copy_model()
        (self.directory / "link.npy").symlink_to("real.npy")
        self.lacuna("predict", "model.h5", "a.csv", "--out=link.npy")
        self.assertEqual(len(np.load(self.directory / "real.npy")), len(self.rows))

    def test_a_second_run_with_the_same_output_is_refused(self):
        first = self.start_training()
        (self.directory / "link.h5").symlink_to("model.h5")
        for out in ("model.h5", "link.h5"):
            self.assertIn("another run", self.train("a.csv", "--overwrite", out=out, status=1))
        first.kill()
        first.wait()
        self.train("a.csv")
        self.assertEqual(
            sorted(os.listdir(self.directory)),
            ["a.csv", "link.h5", "model.h5", "model.training.svg"],
        )

    def test_a_file_that_arrives_during_a_run_is_spared(self):
        process = self.start_training()
        self.copy_model()
        before = self.read("model.h5")
        process.terminate()
        self.assertIn("something else wrote model.h5", process.communicate()[1])
        self.assertEqual((process.returncode, self.read("model.h5")), (1, before))

    def test_a_hangup_saves_and_so_does_a_stop_without_a_reader(self):
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1):
            process = self.start_training()
            process.stdout.close()
            process.send_signal(number)
            self.assertEqual(process.wait(), 128 + number)
            self.assertGreaterEqual(self.step_in("model.h5"), 1)
            (self.directory / "model.h5").unlink()

    def test_a_report_that_cannot_be_written_is_a_failure(self):
        self.copy_model()
        flags, y = self.frame()
        predict = ["predict", "model.h5", "a.csv", "--out=out.npy"]
        for words, name in ((predict, "out.npy"), (["infer", *flags], f"output0_{y}.tensor")):
            with open("/dev/full", "w") as full:
                process = self.start(*words, stdout=full)
            self.assertIn("standard output", process.communicate()[1])
            self.assertEqual(process.returncode, 1)
            self.assertTrue((self.directory / name).exists())

    def test_names_cannot_steer_the_terminal(self):
        odd = "\x1b[2J"
        self.rows[3, 0] = np.nan
        scan = self.write(odd + ".csv", self.rows)
        flags, _ = self.frame()
        (self.directory / "model.onnx").rename(self.directory / (odd + ".onnx"))
        flags.append(f"--onnx={odd}.onnx")
        for text in (
            self.train(scan, out=odd + ".h5"),
            self.lacuna("predict", odd + ".h5", scan, f"--out={odd}.npy"),
            self.lacuna("infer", *flags),
            self.lacuna("calibrate", *flags, f"--out={odd}8.onnx"),
            self.lacuna("info", scan, odd, status=2),
        ):
            self.assertNotIn("\x1b", text)
            self.assertIn("\\x1b[2J", text)
