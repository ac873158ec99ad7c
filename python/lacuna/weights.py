"""From PyTorch's checkpoints to the safetensors files that `import_weights` reads in C++."""

from __future__ import annotations

import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors.torch import save_file

from ._native import FileError


def _is_state(value: object) -> bool:
    """Whether it maps names to tensors. An optimiser's state maps numbers to further mappings."""
    if not isinstance(value, Mapping) or not value:
        return False
    return all(isinstance(key, str) and torch.is_tensor(entry) for key, entry in value.items())


def _find_state(saved: Any, key: str | None, source: object) -> Mapping[str, torch.Tensor]:
    if key is None and _is_state(saved):
        return dict(saved)
    entries = saved.items() if isinstance(saved, Mapping) else ()
    states = {name: value for name, value in entries if _is_state(value)}
    if key is None and len(states) == 1:
        (key,) = states
    if key not in states:
        wanted = "exactly one state_dict" if key is None else f"a state_dict named {key!r}"
        raise FileError(
            f"lacuna::convert_weights: {source} holds the states {list(states)}, expected {wanted}"
            + ("; choose one with key" if states else "")
        )
    return dict(states[key])


def convert_weights(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    key: str | None = None,
    prefix: str = "",
) -> list[str]:
    """Writes the weights of a `.pth` file as safetensors, and returns their names.

    The file holds a state_dict, alone or beside other entries; `key` chooses among several. Only
    names that start with `prefix` are kept, without it and without the `module.` that
    DistributedDataParallel adds. The file is loaded with `weights_only`, which runs no code in it.
    """
    if os.path.exists(destination) and os.path.samefile(source, destination):
        raise FileError(
            f"lacuna::convert_weights: {destination} is the source, expected a new file"
        )
    try:
        saved = torch.load(source, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise FileError(
            f"lacuna::convert_weights: {source} is no PyTorch file of plain tensors: {error}"
        ) from error
    state = _find_state(saved, key, source)
    if all(name.startswith("module.") for name in state) and not prefix.startswith("module."):
        prefix = "module." + prefix
    kept = {
        name.removeprefix(prefix): value.clone(memory_format=torch.contiguous_format)
        for name, value in state.items()
        if name.startswith(prefix)
    }
    if not kept:
        raise FileError(f"lacuna::convert_weights: no name in {source} starts with {prefix!r}")
    with TemporaryDirectory(dir=Path(destination).parent) as folder:
        save_file(kept, Path(folder) / "weights")
        os.replace(Path(folder) / "weights", destination)
    return list(kept)
