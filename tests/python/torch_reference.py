"""References for `lacuna.torch`: plain loops over cells, in float64 on the CPU."""

import itertools

import lacuna.torch as lt
import torch

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
# As a share of the largest value. The halves sum in float32, so they round once.
TOLERANCES = {
    torch.float64: 1e-12,
    torch.float32: 1e-5,
    torch.float16: 2**-10,
    torch.bfloat16: 2**-7,
}


def wide(tensor):
    return tensor.detach().to("cpu", torch.float64)


def assert_close(got, expected, dtype=None):
    tolerance = TOLERANCES[dtype or got.dtype]
    largest = float(wide(expected).abs().max()) if expected.numel() else 0
    torch.testing.assert_close(wide(got), wide(expected), rtol=0, atol=tolerance * largest)


def make(device, shape=(5, 6, 7), channels=3, rows=60, dtype=torch.float64, batch=2, **options):
    return lt.randn(shape, batch, channels, rows, device, dtype, **options)


def cells_of(x):
    coords = x.coords if isinstance(x, lt.SparseTensor) else x
    return [tuple(cell) for cell in coords.coordinates().tolist()]


def table_of(x):
    return dict(zip(cells_of(x), wide(x.features)))


def assert_table(x, table):
    """`table` has the expected row of each cell."""
    cells = cells_of(x)
    assert sorted(cells) == sorted(table)
    assert_close(x.features, torch.stack([table[cell] for cell in cells]))


def _window(cell, geometry, fine_shape, periodic):
    """For each tap, the cell of the finer grid that it joins to `cell` of the coarser."""
    padding = geometry.padding
    if geometry.kind == "submanifold":
        padding = [d * (k // 2) for k, d in zip(geometry.kernel, geometry.dilation)]
    for tap in itertools.product(*map(range, geometry.kernel)):
        terms = zip(cell[1:], geometry.stride, padding, tap, geometry.dilation)
        position = [c * s - p + t * d for c, s, p, t, d in terms]
        wrapped = [p % n if wraps else p for p, n, wraps in zip(position, fine_shape, periodic)]
        is_inside = all(n is None or 0 <= p < n for p, n in zip(wrapped, fine_shape))
        yield (cell[0], *wrapped) if is_inside else None


def neighbours(source, geometry, target):
    """[rows of target, taps]: a row of `source`, -1 for an inactive cell or -2 beyond the edge."""
    inputs, outputs = cells_of(source), cells_of(target)
    found = torch.full((len(outputs), torch.Size(geometry.kernel).numel()), -1).tolist()
    if (geometry.kind == "transposed") != geometry.is_inverse:
        rows = {cell: row for row, cell in enumerate(outputs)}
        for row, cell in enumerate(inputs):
            window = _window(cell, geometry, target.spatial_shape, target.periodic)
            for tap, fine in enumerate(window):
                if fine in rows:
                    found[rows[fine]][tap] = row
    else:
        rows = {cell: row for row, cell in enumerate(inputs)} | {None: -2}
        windows = (_window(own, geometry, source.spatial_shape, source.periodic) for own in outputs)
        found = [[rows.get(fine, -1) for fine in window] for window in windows]
    return torch.tensor(found)


def convolve(features, weight, bias, rows, groups=1, background=0):
    """`rows` is what `neighbours` gives. PyTorch differentiates this."""
    spare = features.new_tensor([[0], [background]]).expand(2, features.shape[1])
    gathered = torch.cat([features, spare])[rows].unflatten(2, (groups, -1))
    filters = weight.flatten(1, -2).unflatten(0, (groups, -1))
    y = torch.einsum("ntgi,goti->ngo", gathered, filters).flatten(1)
    return y if bias is None else y + bias


def check_derivatives(function, *tensors):
    """First and second ones, by finite differences along random directions."""
    leaves = [tensor.detach().clone().requires_grad_() for tensor in tensors]
    assert torch.autograd.gradcheck(function, leaves, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)


class UNet(torch.nn.Module):
    """Without batch norm, so that a batch may be split among processes."""

    def __init__(self, width=8):
        super().__init__()
        self.stem = lt.nn.Sequential(lt.nn.SubMConv3D(3, width), lt.nn.SiLU())
        self.down = lt.nn.Sequential(
            lt.nn.SparseConv3D(width, width, 3, 2, 1), lt.nn.GroupNorm(2, width), lt.nn.GELU()
        )
        self.up = lt.nn.SparseInverseConv3D(width, width, 3)
        self.head = lt.nn.Linear(2 * width, 3)

    def forward(self, x):
        skip = self.stem(x)
        y = self.up(self.down(skip))
        y = y * lt.functional.sigmoid(lt.functional.global_average_pool(y))
        return self.head(lt.functional.concatenate([y + skip, skip]))


def step(network, x, run=None):
    """The output, and the gradients of the features and of all parameters."""
    x = x.with_features(x.features.detach().requires_grad_())
    y = (run or network)(x).features
    return y.detach(), *torch.autograd.grad(y.square().sum(), [x.features, *network.parameters()])
