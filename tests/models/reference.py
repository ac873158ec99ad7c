"""Runs a dialect.Network in float64 with NumPy, one node at a time, from the definitions."""

import itertools
from dataclasses import dataclass

import numpy as np


@dataclass
class Sparse:
    sites: np.ndarray
    features: np.ndarray
    grid: tuple
    batch_size: int

    def keys(self, sites):
        return np.ravel_multi_index(sites.T, (self.batch_size, *self.grid))

    def inside(self, sites):
        return np.all((sites[:, 1:] >= 0) & (sites[:, 1:] < self.grid), axis=1)

    def rows_of(self, sites):
        """-1 for a site that it lacks."""
        rows = np.full(len(sites), -1)
        inside = self.inside(sites)
        own, wanted = self.keys(self.sites), self.keys(sites[inside])
        if len(own) > 0:
            order = np.argsort(own)
            found = order[np.searchsorted(own, wanted, sorter=order) % len(own)]
            rows[inside] = np.where(own[found] == wanted, found, -1)
        return rows

    def like(self, features):
        return Sparse(self.sites, features, self.grid, self.batch_size)

    def on(self, other):
        rows = self.rows_of(other.sites)
        assert len(rows) == len(self.sites) and np.all(rows >= 0)
        return self.features[rows]


def first_rows(sites, features, grid, batch_size):
    rows = np.sort(np.unique(sites, axis=0, return_index=True)[1])
    return Sparse(
        sites[rows].astype(np.int64), features[rows].astype(np.float64), tuple(grid), batch_size
    )


ACTIVATIONS = {
    "None": lambda x: x,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x: np.where(x < 0, 0.01 * x, x),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def quantized(values, limit):
    return np.clip(np.rint(values * 127 / limit), -127, 127) * limit / 127


def quantized_weights(weights, limits=None):
    flat = weights.astype(np.float64).reshape(len(weights), -1)
    limits = np.abs(flat).max(axis=1) if limits is None else np.array(limits)
    return quantized(flat, limits[:, None]).reshape(weights.shape)


class Relation:
    """fine = coarse * stride - padding + tap * dilation"""

    def __init__(self, attributes):
        names = ("kernel_size", "stride", "padding", "dilation")
        self.kernel, self.stride, self.padding, self.dilation = (
            np.array(attributes[n]) for n in names
        )
        if attributes["subm"]:
            self.stride, self.padding = 1, self.kernel // 2 * self.dilation
        self.taps = list(itertools.product(*map(range, self.kernel)))

    def fine(self, sites, tap):
        """The other side's sites, and which rows have one."""
        moved = sites.copy()
        moved[:, 1:] = sites[:, 1:] * self.stride - self.padding + tap * self.dilation
        return moved, np.ones(len(sites), bool)

    def coarse(self, sites, tap):
        moved = sites.copy()
        moved[:, 1:], rest = np.divmod(
            sites[:, 1:] + self.padding - tap * self.dilation, self.stride
        )
        return moved, np.all(rest == 0, axis=1)


def reached(x, relation, attributes):
    r, extents = relation, np.array(x.grid)
    if attributes.get("transposed"):
        grid = (
            (extents - 1) * r.stride
            - 2 * r.padding
            + r.kernel
            + attributes.get("output_padding", 0)
        )
    else:
        grid = (extents + 2 * r.padding - r.dilation * (r.kernel - 1) - 1) // r.stride + 1
    y = Sparse(None, None, tuple(grid), x.batch_size)
    follow = r.fine if attributes.get("transposed") else r.coarse
    moves = (follow(x.sites, tap) for tap in r.taps)
    keys = np.concatenate([y.keys(sites[exists & y.inside(sites)]) for sites, exists in moves])
    y.sites = np.stack(np.unravel_index(np.unique(keys), (x.batch_size, *grid)), axis=1)
    return y


def convolve(x, node, rulebooks, quantization):
    attributes = node.attributes
    if attributes["inverse"]:
        relation, y = rulebooks[attributes["rulebook"], id(x.sites)]
    else:
        relation = Relation(attributes)
        y = x if attributes["subm"] else reached(x, relation, attributes)
        if not attributes["subm"]:
            rulebooks[attributes.get("rulebook"), id(y.sites)] = relation, x

    weights, features = node.parameters[0].astype(np.float64), x.features
    limits = attributes.get("weight_dynamic_ranges")
    outputs, groups = len(weights), attributes.get("groups", 1)
    if len(relation.taps) == 1 and groups == 1 and np.all(relation.stride == 1):
        weights = weights.reshape(-1, outputs).T  # as spconv reads it
        limits = None
    is_int8 = quantization == "int8" and attributes.get("precision") == "int8"
    if is_int8 or quantization == "weights":
        weights = quantized_weights(weights, limits)
    if is_int8:
        features = quantized(features, attributes["input_dynamic_range"])
    weights = weights.reshape(groups, outputs // groups, len(relation.taps), -1)
    features = features.reshape(len(features), groups, weights.shape[-1])

    sums = np.zeros((len(y.sites), groups, outputs // groups))
    is_upward = attributes["inverse"] or attributes.get("transposed")
    for k, tap in enumerate(relation.taps):
        sites, exists = (relation.coarse if is_upward else relation.fine)(y.sites, tap)
        rows = x.rows_of(sites)
        has = exists & (rows >= 0)
        for g in range(groups):
            sums[has, g] += features[rows[has], g] @ np.ascontiguousarray(weights[g, :, k].T)
    sums = sums.reshape(len(sums), outputs) + sum(
        bias.astype(np.float64) for bias in node.parameters[1:]
    )
    return y.like(ACTIVATIONS[attributes["activation"]](sums))


def scatter(x):
    dense = np.zeros((x.batch_size, *x.grid, x.features.shape[1]))
    dense[tuple(x.sites.T)] = x.features
    return np.moveaxis(dense, -1, 1)


def run(net, inputs, quantization=None):
    """Every value of the network."""
    values, rulebooks = list(inputs), {}
    for node in net.nodes:
        x, *others = (values[i] for i in node.inputs)
        if node.op == "SparseConvolution":
            is_first = node.inputs[0] < len(inputs)
            is_float = is_first and quantization == "weights"
            y = convolve(x, node, rulebooks, None if is_float else quantization)
        elif node.op in ("Add", "QuantAdd"):
            y = x.like(x.features + others[0].on(x))
        elif node.op == "Concat":
            y = x.like(np.hstack([x.features, *(other.on(x) for other in others)]))
        elif node.op == "Relu":
            y = x.like(np.maximum(x.features, 0))
        elif node.op == "ScatterDense":
            y = scatter(x)
        elif node.op == "Transpose":
            y = x.transpose(node.attributes["dims"])
        else:
            dims = node.attributes["dims"]
            y = x.reshape([len(x), *dims[1:]] if dims[0] == 1 else dims)
        values.append(y)
    return values
