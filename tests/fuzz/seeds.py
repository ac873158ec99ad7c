"""Writes valid files for the fuzzer to start from, in a folder for each parser."""

import json
import struct
import sys
from pathlib import Path

import dialect
import numpy as np
import samples


def safetensors():
    header = {
        "__metadata__": {"format": "pt"},
        "weight": {"dtype": "F16", "shape": [2, 3], "data_offsets": [0, 12]},
        "mask": {"dtype": "BOOL", "shape": [4], "data_offsets": [12, 16]},
        "steps": {"dtype": "I64", "shape": [], "data_offsets": [16, 24]},
    }
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(24)


def write_models(folder):
    """Between them, they have every operator."""
    folder.mkdir(parents=True, exist_ok=True)
    grid = [4, 4, 4]
    net = dialect.Network(2, 2)
    x = net.subm(net.node("Add", [0, 1]), 2, (1, 1, 3), input_spatial_shape=grid)
    down = net.conv(x, 2, (1, 1, 2), 2, rulebook="down", groups=2, activation="LeakyReLU")
    up = net.conv(down, 2, (1, 1, 2), rulebook="down", inverse=1, bias=False)
    net.save(folder / "unet", [net.node("Relu", [net.concat(x, up)]), down])

    net = dialect.Network(2, dtype=np.float32)
    ranges = {"precision": "int8", "output_precision": "int8"}
    x = net.subm(0, 2, 1, input_dynamic_range=1.0, weight_dynamic_ranges=[1.0, 2.0], **ranges)
    x = net.node("QuantAdd", [x, 0], input0_dynamic_range=1.0, input1_dynamic_range=2.0, **ranges)
    x = net.node("Transpose", [net.dense(x, grid)], dims=[0, 1, 4, 2, 3])
    net.save(folder / "dense", [net.node("Reshape", [x], dims=[1, -1, 4, 4])])

    net = dialect.Network(1, axes=2)
    net.save(folder / "flat", [net.conv(0, 1, 2, 2, transposed=1, output_padding=[1, 0])])


def main(root):
    files = samples.binary_forms()
    files |= {f"{name}.txt": data for name, data in samples.text_forms().items()}
    files["labels.npy"] = samples.npy(samples.LABEL)
    files["labels.txt"] = samples.lines_of(samples.LABEL[:, None]).encode()
    files["long.bin"] = np.tile(samples.TABLE, (40, 1)).astype("<f4").tobytes()
    files["indices.tensor"] = struct.pack("<9i", 0x33FF1101, 2, 1, 1, 4, 0, 5, 6, 7)
    files["small.safetensors"] = safetensors()
    for name, data in files.items():
        folder = root / name.rpartition(".")[2]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    write_models(root / "onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
