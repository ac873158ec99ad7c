"""Made-up scans, and a test case that trains and predicts on them."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
from harness import ProgramCase

DATA = Path(__file__).resolve().parent.parent / "data"
GROUND, ROOF = 7, 40


def yard(side=24):
    """Rows of x, y, z, intensity, red and class, 0.5 m apart, around a sensor 1.75 m up.

    Flat roofs are brighter than the ground, but not always. Every number is exact in binary.
    """
    i, j = (axis.ravel() for axis in np.mgrid[:side, :side])
    noise = (i * 37 + j * 101 + i * j * 13) % 16
    is_roof = (i % 12 >= 7) & (j % 12 >= 5)
    x, y = (i - side // 2) / 2 + noise / 64, (j - side // 2) / 2 + noise * 5 % 16 / 64
    z = np.where(is_roof, 0.75, -1.75) + noise * 7 % 16 / 128
    intensity = np.where(is_roof, 0.375, 0.125) + noise * 3 % 16 / 32
    return np.column_stack([x, y, z, intensity, noise / 16, np.where(is_roof, ROOF, GROUND)])


class SurveyCase(ProgramCase):
    def setUp(self):
        super().setUp()
        self.rows = yard()
        self.write("a.csv", self.rows)

    def write(self, name, rows):
        header = "x,y,z,intensity,red,class"
        np.savetxt(self.directory / name, rows, "%.17g", ",", header=header, comments="")
        return name

    def read(self, name):
        return (self.directory / name).read_bytes()

    def copy_model(self, name="segmentation_v1.h5"):
        shutil.copyfile(DATA / name, self.directory / "model.h5")

    @staticmethod
    def training(*arguments, steps=1, out="model.h5"):
        flags = ["--voxel-size=0.5", f"--steps={steps}", f"--out={out}"]
        has_labels = any(word.startswith("--label") for word in arguments)
        return ["train", *arguments, *flags, *([] if has_labels else ["--label-column=class"])]

    def train(self, *arguments, status=0, **settings):
        return self.lacuna(*self.training(*arguments, **settings), status=status)

    def predict(self, rows, *flags, status=0):
        """Returns the labels, or the message of a failure."""
        out = self.directory / "out.npy"
        out.unlink(missing_ok=True)
        scan = self.write("b.csv", rows)
        text = self.lacuna("predict", "model.h5", scan, "--out=out.npy", *flags, status=status)
        self.assertEqual(out.exists(), status == 0)
        return text if status else np.load(out)

    def start(self, *arguments, **settings):
        settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **settings}
        command = [os.environ["LACUNA_PROGRAM"], *arguments]
        process = subprocess.Popen(command, cwd=self.directory, text=True, **settings)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def start_training(self, **settings):
        """Returns once the first of very many steps is done."""
        words = self.training("a.csv", "--checkpoint-every=0", steps=10**6)
        process = self.start(*words, **settings)
        self.assertTrue(any("step 1/" in line for line in process.stdout))
        return process
