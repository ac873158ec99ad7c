"""From PyTorch's checkpoints to the safetensors files that `import_weights` reads in C++."""

from __future__ import annotations

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import torch
from safetensors.torch import save
from torch import Tensor

from ._native import FileError
from ._pth import Checkpoint, is_tensor

# What DistributedDataParallel and torch.compile put before every name.
_WRAPPERS = ("module.", "_orig_mod.")
_READABLE = (
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
    *(torch.int64, torch.int32, torch.uint8, torch.bool),
)


def _refuse(message: str) -> NoReturn:
    raise FileError(f"lacuna::convert_weights: {message}")


def _state_in(value: object) -> dict[str, Any]:
    """Empty unless it maps names to tensors. An optimiser's state has further mappings."""
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in value):
        return {}
    state = {name: value[name] for name in value if not name.endswith("_extra_state")}
    return state if all(map(is_tensor, state.values())) else {}


def _find_state(saved: object, key: str | None, source: object) -> dict[str, Any]:
    if key is None and (state := _state_in(saved)):
        return state
    entries = dict.items(saved) if isinstance(saved, dict) else ()
    states = {name: state for name, value in entries if (state := _state_in(value))}
    if key is None and len(states) == 1:
        (key,) = states
    if not states:
        _refuse(f"{source} holds no state_dict under a key, or by itself where no key is given")
    if key not in states:
        wanted = "exactly one" if key is None else f"one named {key!r}"
        _refuse(f"{source} holds the states {list(states)}, expected {wanted}; choose one with key")
    return states[key]


def _choose(state: dict[str, Any], prefix: str, source: object) -> dict[str, Any]:
    def below(start: str) -> dict[str, Any]:
        return {name[len(start) :]: own for name, own in state.items() if name.startswith(start)}

    while not prefix.startswith(_WRAPPERS):
        inner = [names for wrapper in _WRAPPERS if len(names := below(wrapper)) == len(state)]
        if not inner:
            break
        state = inner[0]
    kept = below(prefix + ".") or below(prefix)
    if not kept:
        tops = list(dict.fromkeys(name.partition(".")[0] for name in state))
        _refuse(f"no name in {source} starts with {prefix!r}, expected one of {tops}")
    return kept


def _widened(tensor: Tensor) -> Tensor:
    """In a type that `read_safetensors` knows, and that holds the same values."""
    if tensor.dtype in _READABLE:
        return tensor
    if tensor.is_complex() or tensor.element_size() > 4:
        raise ValueError(f"it has the type {tensor.dtype}")
    return tensor.to(torch.float32 if tensor.is_floating_point() else torch.int64)


def _read(source: Path, key: str | None, prefix: str) -> dict[str, Tensor]:
    with source.open("rb") as file:
        # A damaged pickle can raise any exception.
        try:
            checkpoint = Checkpoint(file)
        except Exception as error:  # noqa: BLE001
            _refuse(f"cannot read {source} as a file of torch.save: {error}")
        tensors = {}
        state = _find_state(checkpoint.content, key, source)
        for name, value in _choose(state, prefix, source).items():
            try:
                tensors[name] = _widened(checkpoint.tensor(value))
            except Exception as error:  # noqa: BLE001
                _refuse(f"cannot read '{name}' of {source}: {error}")
    return tensors


def _write(destination: Path, tensors: dict[str, Tensor]) -> None:
    if destination.exists():
        with destination.open("rb") as file:
            start = file.read(9)
        if start and start[5:] != b"\0\0\0{":  # the end of the header's length, and its JSON
            _refuse(f"{destination} exists and is no safetensors file; choose another name")
    with TemporaryDirectory(dir=destination.parent) as folder:
        (Path(folder) / "weights").write_bytes(save(tensors))
        os.replace(Path(folder) / "weights", destination)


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
    DistributedDataParallel adds. No code in the file runs, and none of its classes is imported.
    An existing destination is replaced only if it is a safetensors file.
    """
    failure = f"cannot read {source}"
    try:
        tensors = _read(Path(source), key, prefix)
        failure = f"cannot write {destination}"
        _write(Path(destination), tensors)
    except FileError:
        raise
    except OSError as error:
        _refuse(f"{failure}: {error.strerror}")
    return list(tensors)
