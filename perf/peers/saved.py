"""Reads the tensor files that `lacuna_perf --save` leaves."""

import struct
from pathlib import Path

import torch

MAGIC = 0x33FF1101
TYPES = {1: torch.int32, 2: torch.float16, 3: torch.float32}
Tensors = dict[str, torch.Tensor]


def read_tensor(path: Path) -> torch.Tensor:
    data = bytearray(path.read_bytes())
    magic, rank, type_id = struct.unpack_from("<3i", data)
    if magic != MAGIC or type_id not in TYPES:
        raise ValueError(f"{path} is not a tensor file of int32, float16 or float32")
    shape = struct.unpack_from(f"<{rank}i", data, 12)
    # The copy is aligned, which the bytes after the header are not.
    return torch.frombuffer(data, dtype=TYPES[type_id], offset=12 + 4 * rank).view(shape).clone()


def read_folder(folder: Path, device: str) -> Tensors:
    return {path.stem: read_tensor(path).to(device) for path in folder.glob("*.tensor")}
