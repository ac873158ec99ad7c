"""Inputs for the tests of lacuna.spconv, and float64 references made of plain loops."""

import itertools

import lacuna.spconv.pytorch as sp
import torch

SHAPES = {1: [41], 2: [12, 9], 3: [7, 8, 9], 4: [4, 5, 6, 5]}


def random_indices(shape, rows=60, batch_size=2, repeats=0):
    """In no order. `repeats` more rows are drawn from a few of the cells."""
    cells = torch.ones(batch_size, *shape).nonzero()
    cells = cells[torch.randperm(len(cells))[:rows]]
    cells = torch.cat([cells, cells[torch.randint(max(repeats, 1), (repeats,))]])
    return cells[torch.randperm(len(cells))].int()


def random_tensor(device="cpu", axes=3, channels=3, rows=60, repeats=0, dtype=torch.float32):
    indices = random_indices(SHAPES[axes], rows, repeats=repeats).to(device)
    features = torch.randn(len(indices), channels).to(device, dtype).requires_grad_()
    return sp.SparseConvTensor(features, indices, SHAPES[axes], 2)


def rebuilt(x):
    """The same values in a tensor that has cached nothing."""
    return sp.SparseConvTensor(x.features, x.indices.clone(), x.spatial_shape, x.batch_size)


def cells_of(x):
    return [tuple(row) for row in x.indices.tolist()]


def wide(tensor):
    return tensor.detach().cpu().double().requires_grad_()


def assert_close(got, expected, tolerance=1e-5):
    """The tolerance is a share of the largest expected value."""
    got, expected = got.detach().cpu().double(), expected.detach().cpu().double()
    assert got.shape == expected.shape
    assert expected.abs().max() > 0
    assert (got - expected).abs().max() <= tolerance * expected.abs().max()


def assert_same_function(got, inputs, expected, references, tolerance=1e-5):
    """Compares the values, and the gradients for one random upstream gradient."""
    assert_close(got, expected, tolerance)
    upstream = torch.randn(got.shape).to(got)
    found = torch.autograd.grad(got, inputs, upstream)
    wanted = torch.autograd.grad(expected, references, upstream.to(expected))
    for gradient, reference in zip(found, wanted):
        assert_close(gradient, reference, tolerance)


def window(cell, kernel, stride, padding, dilation):
    """The cells that `cell` reads, in the order of the taps."""
    ranges = [
        [at * s - p + tap * d for tap in range(k)]
        for at, k, s, p, d in zip(cell[1:], kernel, stride, padding, dilation)
    ]
    return [(cell[0], *position) for position in itertools.product(*ranges)]


def window_of(layer):
    return layer.kernel_size, layer.stride, layer.padding, layer.dilation


def links(coarse, fine, sizes):
    """Each (row of `coarse`, tap, row of `fine`) that the window joins."""
    rows = {}
    for row, cell in enumerate(fine):
        rows.setdefault(cell, []).append(row)
    return [
        (output, tap, row)
        for output, cell in enumerate(coarse)
        for tap, read in enumerate(window(cell, *sizes))
        for row in rows.get(read, ())
    ]


def swapped(joined):
    return [(row, tap, output) for output, tap, row in joined]


def submanifold_links(cells, layer):
    """Of two rows that are not each other's centre, the one further on must be its cell's first."""
    padding = [d * (k // 2) for k, d in zip(layer.kernel_size, layer.dilation)]
    joined = links(cells, cells, (layer.kernel_size, [1] * layer.ndim, padding, layer.dilation))
    firsts = {cells.index(cell) for cell in cells}
    centre = layer.weight[0, ..., 0].numel() // 2
    return [
        (output, tap, row)
        for output, tap, row in joined
        if (output == row if tap == centre else (output if tap < centre else row) in firsts)
    ]


def strided_grid(x, sizes):
    """The spatial_shape after a window, and the set of the cells in it that read a row of `x`."""
    shape = [
        (n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in zip(x.spatial_shape, *sizes)
    ]
    every = list(itertools.product(range(x.batch_size), *map(range, shape)))
    return shape, {every[output] for output, _, _ in links(every, cells_of(x), sizes)}


def assert_convolves(layer, x, y, joined, tolerance=1e-5):
    """`y` must be the sum over the (output row, tap, input row) in `joined`, with its gradients."""
    inputs = [x.features, *layer.parameters()]
    features, weight, *bias = references = [wide(tensor) for tensor in inputs]
    outputs, taps, rows = torch.tensor(joined).T
    terms = torch.einsum("onc,nc->no", weight.flatten(1, -2)[:, taps], features[rows])
    expected = terms.new_zeros(len(y.indices), len(weight)).index_add(0, outputs, terms) + sum(bias)
    assert_same_function(y.features, inputs, expected, references, tolerance)


class UNet(torch.nn.Module):
    """`names` is the package to take the layers from."""

    def __init__(self, names=sp):
        super().__init__()
        self.stem = names.SparseSequential(
            names.SubMConv3d(3, 8, 5, padding=1, bias=False, indice_key="stem"),
            torch.nn.BatchNorm1d(8),
            torch.nn.Tanh(),
        )
        self.inner = names.SparseSequential(
            names.SparseConv3d(8, 16, 2, 2, indice_key="down"),
            names.SubMConv3d(16, 16, 3, indice_key="inner"),
            torch.nn.Tanh(),
            names.SubMConv3d(16, 16, 3, indice_key="inner"),
            names.SparseInverseConv3d(16, 8, 2, "down"),
        )
        self.head = names.SubMConv3d(16, 5, 1, padding=1)

    def forward(self, x):
        x = self.stem(x)
        joined = torch.cat([x.features, self.inner(x).features], 1)
        return self.head(x.replace_feature(joined))
