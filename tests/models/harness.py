"""Runs the lacuna program, which LACUNA_PROGRAM names, and holds it to the reference."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import dialect
import numpy as np
import reference

ROUNDOFF = {"f16": 2.0**-11, "f32": 2.0**-20}


def random_sites(random, count, grid, batch_size=1):
    """Drawn with replacement."""
    return np.stack([random.integers(0, n, count) for n in (batch_size, *grid)], axis=1).astype(
        np.int32
    )


def cosine(a, b):
    a, b = a.astype(np.float64).ravel(), b.astype(np.float64).ravel()
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def listed(numbers):
    return ",".join(map(str, numbers))


class ProgramCase(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)
        self.random = np.random.default_rng(7)

    def data(self, name):
        if not os.environ.get("LACUNA_TEST_DATA"):
            self.skipTest("SKIPPED: LACUNA_TEST_DATA is not set")
        return Path(os.environ["LACUNA_TEST_DATA"]).resolve() / name

    def lacuna(self, *arguments, status=0):
        """Returns what it printed."""
        command = [os.environ["LACUNA_PROGRAM"], *map(str, arguments)]
        done = subprocess.run(
            command,
            cwd=self.directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout

    def random_frame(self, count, channels, grid, batch_size=1):
        sites = random_sites(self.random, count, grid, batch_size)
        return sites, self.random.uniform(-1, 1, (count, channels)).astype(np.float16)

    def prepare(self, net, outputs, frames, grid):
        """Writes the model and a (sites, features) for each input, and returns infer's flags."""
        net.save(self.directory / "model.onnx", outputs)
        for i, (sites, features) in enumerate(frames):
            dialect.write_tensor(self.directory / f"i{i}", sites)
            dialect.write_tensor(self.directory / f"f{i}", features)
        return [
            "--onnx=model.onnx",
            "--feature=" + listed(f"f{i}" for i in range(len(frames))),
            "--indice=" + listed(f"i{i}" for i in range(len(frames))),
            "--grid_size=" + listed(grid),
            "--pointwise_weights=spconv",
        ]

    @staticmethod
    def expect(net, frames, grid, quantization=None):
        batch_size = 1 + max(int(sites[:, 0].max(initial=0)) for sites, _ in frames)
        inputs = [
            reference.first_rows(sites, features, grid, batch_size) for sites, features in frames
        ]
        return reference.run(net, inputs, quantization)

    def output(self, index, name, suffix=""):
        return dialect.read_tensor(self.directory / f"output{index}_{name}{suffix}.tensor")

    def saved_and_expected(self, index, name, expected):
        got = self.output(index, name)
        if isinstance(expected, reference.Sparse):
            sites = self.output(index, name, ".indices")
            self.assertEqual(len(np.unique(sites, axis=0)), len(sites))
            expected = expected.on(reference.Sparse(sites.astype(np.int64), None, None, None))
        self.assertEqual(got.shape, expected.shape)
        return got, expected

    def compare(self, outputs, values, share):
        """Each value lies within a share of its output's largest."""
        for index, name in enumerate(outputs):
            got, expected = self.saved_and_expected(index, name, values[name])
            size = np.abs(expected).max()
            error = np.abs(got - expected).max()
            print(f"output {name}: largest error {error:.2g}, largest value {size:.3g}")
            self.assertGreater(size, 0.01)
            self.assertLessEqual(error, share * size)

    def check(self, net, outputs, frames, grid, precisions=("f16", "f32")):
        """Each node may add one rounding. Returns what the last run printed."""
        flags = self.prepare(net, outputs, frames, grid)
        values = self.expect(net, frames, grid)
        for precision in precisions:
            text = self.lacuna("infer", *flags, f"--precision={precision}")
            self.compare(outputs, values, (1 + len(net.nodes)) * ROUNDOFF[precision])
        return text
