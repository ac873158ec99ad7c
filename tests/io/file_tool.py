"""What the tests that drive file_tool.cpp share."""

import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

MPIRUN = shlex.split(os.environ.get("LACUNA_MPIRUN", ""))
RANK_COUNTS = (1, 3) if MPIRUN else (1,)


class ToolCase(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def tool(self, *arguments, ranks=1, status=0):
        """Returns its error message."""
        command = [os.environ["LACUNA_FILE_TOOL"], *map(str, arguments)]
        environment = dict(os.environ)
        if ranks > 1:
            command = [*MPIRUN, str(ranks), *command]
            environment["LACUNA_TEST_LAUNCHED"] = "1"
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr
