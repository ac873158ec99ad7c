"""Writes models in libspconv's dialect with the onnx package, and tensor files. Lacuna's own
exporter has no part in this."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

MAGIC = 0x33FF1101
TYPES = ("int32", "float16", "float32", "int64", "uint64", "uint32", "int8", "uint8")
TYPES += ("uint16", "int16")


def write_tensor(path, array):
    header = [MAGIC, array.ndim, TYPES.index(array.dtype.name) + 1, *array.shape]
    path.write_bytes(np.array(header, "<i4").tobytes() + array.tobytes())


def read_tensor(path):
    magic, rank, kind = np.fromfile(path, "<i4", 3)
    assert magic == MAGIC
    shape = np.fromfile(path, "<i4", rank, offset=12)
    return np.fromfile(path, TYPES[kind - 1], offset=12 + 4 * rank).reshape(shape)


@dataclass
class Node:
    op: str
    inputs: list
    attributes: dict
    parameters: list = field(default_factory=list)


class Network:
    """Values are numbers: first the inputs, and then one for each node."""

    def __init__(self, *input_channels, axes=3, dtype=np.float16, seed=1):
        self.input_count = len(input_channels)
        self.channels = list(input_channels)
        self.axes = axes
        self.dtype = dtype
        self.random = np.random.default_rng(seed)
        self.nodes = []

    def node(self, op, inputs, channels=None, parameters=(), **attributes):
        self.nodes.append(Node(op, list(inputs), attributes, list(parameters)))
        self.channels.append(channels or self.channels[inputs[0]])
        return len(self.channels) - 1

    def conv(self, x, channels, kernel=3, stride=1, padding=0, dilation=1, bias=True, **more):
        """With seeded weights that keep values near their size."""
        sizes = {"kernel_size": kernel, "stride": stride, "padding": padding, "dilation": dilation}
        sizes = {name: np.broadcast_to(size, self.axes).tolist() for name, size in sizes.items()}
        shape = (channels, *sizes["kernel_size"], self.channels[x] // more.get("groups", 1))
        spread = np.sqrt(9 / np.prod(shape[1:]))
        parameters = [self.random.uniform(-spread, spread, shape).astype(self.dtype)]
        if bias:
            parameters.append(self.random.uniform(-0.1, 0.1, channels).astype(self.dtype))
        attributes = {"subm": 0, "inverse": 0, "activation": "ReLU", "output_bound": 200000}
        return self.node(
            "SparseConvolution", [x], channels, parameters, **attributes | sizes | more
        )

    def subm(self, x, channels, kernel=3, **more):
        return self.conv(x, channels, kernel, subm=1, **more)

    def concat(self, *parts):
        return self.node("Concat", parts, sum(self.channels[part] for part in parts))

    def blocks(self, x, rulebook, kernel=3):
        """Two residual blocks."""
        for _ in range(2):
            y = self.subm(x, self.channels[x], kernel, rulebook=rulebook)
            y = self.subm(y, self.channels[x], kernel, rulebook=rulebook, activation="None")
            x = self.node("Relu", [self.node("Add", [y, x])])
        return x

    def dense(self, x, grid, order="zyx", **more):
        shapes = {"input_spatial_shape": list(grid), "output_shape": [1, self.channels[x], *grid]}
        return self.node("ScatterDense", [x], format=order, **shapes, **more)

    def save(self, path, outputs):
        nodes, initializers = [], []
        for i, node in enumerate(self.nodes):
            names = [f"spconv{i}.{name}" for name in ("weight", "bias")[: len(node.parameters)]]
            initializers += map(numpy_helper.from_array, node.parameters, names)
            inputs = [*map(str, node.inputs), *names]
            output = str(self.input_count + i)
            nodes.append(
                helper.make_node(node.op, inputs, [output], f"n{output}", **node.attributes)
            )

        def declare(values):
            return [
                helper.make_tensor_value_info(str(v), onnx.TensorProto.FLOAT16, None)
                for v in values
            ]

        graph = helper.make_graph(
            nodes, "scn", declare(range(self.input_count)), declare(outputs), initializers
        )
        opsets = [helper.make_opsetid("ai.onnx", 11)]
        path.write_bytes(helper.make_model(graph, opset_imports=opsets).SerializeToString())


def centerpoint(order="zyx"):
    """The 21 convolutions that CenterPoint and BEVFusion share, and their last value."""
    step = 1 if order == "zyx" else -1
    net = Network(5)
    x = net.blocks(net.subm(0, 16, rulebook="res0"), "res0")
    for level, padding in enumerate([[1, 1, 1], [1, 1, 1], [0, 1, 1]], start=1):
        x = net.blocks(net.conv(x, 16 << level, 3, 2, padding[::step]), f"res{level}")
    return net, net.conv(x, 128, [3, 1, 1][::step], [2, 1, 1][::step])


def pillarnet(axes):
    """The 19 sparse convolutions of PillarNet-18. In 3D it has a dummy axis of z."""
    net = Network(32, axes=axes)
    kernel, stride, padding = [1, 3, 3][-axes:], [1, 2, 2][-axes:], [0, 1, 1][-axes:]
    x = net.blocks(0, "res1", kernel)
    for level in (2, 3, 4):
        x = net.conv(x, 16 << level, kernel, stride, padding, rulebook=f"spconv{level}")
        x = net.blocks(x, f"res{level}", kernel)
    return net, x
