"""Gives `lacuna.spconv` and each of its modules a second name, which starts with `spconv`."""

import importlib
import sys

for _part in ("pytorch", "utils"):
    importlib.import_module(f"lacuna.spconv.{_part}")
sys.modules.update(
    {
        name.removeprefix("lacuna."): module
        for name, module in sys.modules.items()
        if f"{name}.".startswith("lacuna.spconv.")
    }
)
