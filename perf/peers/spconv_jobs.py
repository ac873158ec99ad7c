"""The cases in spconv's interface. `api` is `spconv.pytorch` or `spconv_triton.pytorch`."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .saved import Tensors
from .timing import Job, epsilon

Sparse = Any  # api.SparseConvTensor


def sparse_input(api: Any, saved: Tensors, features: torch.Tensor, multiple: int = 1) -> Sparse:
    """A tensor without maps, on a grid whose extents are rounded up to `multiple`."""
    samples, *extents = saved["grid"].tolist()
    extents = [extent + -extent % multiple for extent in extents]
    return api.SparseConvTensor(features, saved["coordinates"], extents, samples)


def convolution(kind: Any, weight: torch.Tensor, **settings: Any) -> Any:
    outputs, *kernel, inputs = weight.shape
    on_gpu = {"fp32_accum": True} if weight.is_cuda else {}
    layer = kind(inputs, outputs, kernel, bias=False, **settings, **on_gpu)
    layer.weight = torch.nn.Parameter(weight)
    return layer


def layer_job(api: Any, saved: Tensors) -> Job:
    """With both gradients if Lacuna saved those. The output is its own upstream gradient."""
    has_gradients = "input_gradient" in saved
    layer = convolution(api.SubMConv3d, saved["weights"], indice_key="map").train(has_gradients)
    features = saved["features"].detach().requires_grad_(has_gradients)
    x = sparse_input(api, saved, features)
    with torch.no_grad():
        x.indice_dict = layer(x).indice_dict

    # Its weight gradient is in half too, and over a million rows that would overflow.
    scale = 2**-6
    upstream = saved["output"] * scale

    def run() -> Tensors:
        with torch.set_grad_enabled(has_gradients):
            output = layer(x).features
        if not has_gradients:
            return {"output": output}
        by_input, by_weight = torch.autograd.grad(output, (features, layer.weight), upstream)
        return {"output": output, "input_gradient": by_input, "weight_gradient": by_weight}

    return Job(run, 4 * epsilon(features.dtype), scale)


def centerpoint_job(api: Any, saved: Tensors) -> Job:
    """From coordinates to the dense output, with batch norms folded and all maps built."""
    dtype = saved["output"].dtype
    features = saved["features"].to(dtype)
    saved = {**saved, "grid": saved["grid"].cpu()}

    def folded(name: str, norm: str, kind: Any, **settings: Any) -> Any:
        scale = saved[f"{norm}.weight"] / (saved[f"{norm}.running_var"] + 1e-3).sqrt()
        shift = saved.get(f"{name}.bias", 0) - saved[f"{norm}.running_mean"]
        weight = saved[f"{name}.weight"] * scale.view(-1, 1, 1, 1, 1)
        layer = convolution(kind, weight.to(dtype), **settings)
        layer.bias = torch.nn.Parameter((shift * scale + saved[f"{norm}.bias"]).to(dtype))
        # The CPU build adds a bias only in training mode.
        return layer.train(not features.is_cuda)

    def strided(stage: str, **settings: Any) -> Any:
        return folded(f"{stage}.0", f"{stage}.1", api.SparseConv3d, **settings)

    # Each layer, and whether it ends a residual block.
    layers = [(folded("conv_input.0", "conv_input.1", api.SubMConv3d, indice_key="conv1"), False)]
    for stage in ("conv1", "conv2", "conv3", "conv4"):
        if stage != "conv1":
            layers.append((strided(stage, stride=2, padding=[int(stage != "conv4"), 1, 1]), False))
        for block in (0, 1) if stage == "conv1" else (3, 4):
            for i in (1, 2):
                names = f"{stage}.{block}.conv{i}", f"{stage}.{block}.bn{i}"
                layers.append((folded(*names, api.SubMConv3d, indice_key=stage), i == 2))
    layers.append((strided("extra_conv", stride=[2, 1, 1]), False))

    def run() -> Tensors:
        x = before = sparse_input(api, saved, features)
        with torch.no_grad():
            for layer, ends_block in layers:
                y = layer(x)
                if ends_block:
                    y.features.add_(before.features)
                y.features.relu_()
                before, x = x, y
            return {"output": x.dense()}

    return Job(run, 21 * epsilon(dtype))


class MinkUNet:
    """Lacuna's UNet with its default widths, from its state."""

    LEVELS = 4

    def __init__(self, api: Any, state: Tensors) -> None:
        self.api = api
        self.state = state
        self.parts = torch.nn.ModuleDict()  # filled by the first pass

    def part(self, name: str, make: Callable[[], Any]) -> Any:
        key = name.replace(".", "_")
        if key not in self.parts:
            self.parts[key] = make().to(self.state[f"{name}.weight"].device)
        return self.parts[key]

    def convolve(self, x: Sparse, name: str, kind: Any, **settings: Any) -> Sparse:
        weight = self.state[f"{name}.weight"]
        return self.part(name, lambda: convolution(kind, weight.clone(), **settings))(x)

    def linear(self, features: torch.Tensor, name: str) -> torch.Tensor:
        """For kernels of size 1, whose weights spconv would read in another layout."""

        def make() -> Any:
            state = {"weight": self.state[f"{name}.weight"].flatten(1)}
            if f"{name}.bias" in self.state:
                state["bias"] = self.state[f"{name}.bias"]
            layer = torch.nn.Linear(*reversed(state["weight"].shape), bias="bias" in state)
            layer.load_state_dict(state)
            return layer

        return self.part(name, make)(features)

    def normalize(self, features: torch.Tensor, name: str) -> torch.Tensor:
        return self.part(name, lambda: torch.nn.BatchNorm1d(features.shape[1]))(features)

    def block(self, x: Sparse, names: tuple[str, str], kind: Any, **settings: Any) -> Sparse:
        y = self.convolve(x, names[0], kind, **settings)
        return y.replace_feature(self.normalize(y.features, names[1]).relu_())

    def residual(self, x: Sparse, name: str, level: int) -> Sparse:
        kind, key = self.api.SubMConv3d, f"level{level}"
        y = self.block(x, (f"{name}.conv1", f"{name}.bn1"), kind, indice_key=key)
        y = self.convolve(y, f"{name}.conv2", kind, indice_key=key)
        shortcut = x.features
        if f"{name}.downsample.0.weight" in self.state:
            shortcut = self.linear(shortcut, f"{name}.downsample.0")
            shortcut = self.normalize(shortcut, f"{name}.downsample.1")
        return y.replace_feature((self.normalize(y.features, f"{name}.bn2") + shortcut).relu_())

    def __call__(self, x: Sparse) -> torch.Tensor:
        api = self.api
        for name in ("stem.0", "stem.1"):
            x = self.block(x, (f"{name}.0", f"{name}.1"), api.SubMConv3d, indice_key="level0")
        skipped = []
        for level in range(1, self.LEVELS + 1):
            skipped.append(x.features)
            name = f"down{level}"
            names = f"{name}.0.0", f"{name}.0.1"
            x = self.block(x, names, api.SparseConv3d, stride=2, indice_key=name)
            for block in (1, 2):
                x = self.residual(x, f"{name}.{block}", level)
        for step in range(1, self.LEVELS + 1):
            level = self.LEVELS - step
            names = f"up{step}.0", f"up{step}.1"
            x = self.block(x, names, api.SparseInverseConv3d, indice_key=f"down{level + 1}")
            x = x.replace_feature(torch.cat([x.features, skipped.pop()], 1))
            for block in (0, 1):
                x = self.residual(x, f"merge{step}.{block}", level)
        return self.linear(x.features, "head.0")


def training_job(api: Any, saved: Tensors) -> Job:
    """Maps, forward, loss, backward and AdamW. The first step's logits are those to compare."""
    saved = {**saved, "grid": saved["grid"].cpu()}
    features, labels = saved["features"], saved["labels"].long()
    network = MinkUNet(api, saved)

    def forward() -> torch.Tensor:
        with torch.autocast("cuda", torch.float16, enabled=features.is_cuda):
            return network(sparse_input(api, saved, features, 2**MinkUNet.LEVELS))

    with torch.no_grad():
        forward()
    optimizer = torch.optim.AdamW(network.parts.parameters(), weight_decay=0, fused=True)
    scaler = torch.amp.GradScaler(init_scale=1024, enabled=features.is_cuda)

    def run() -> Tensors:
        logits = forward()
        optimizer.zero_grad()
        scaler.scale(functional.cross_entropy(logits.float(), labels)).backward()
        scaler.step(optimizer)
        scaler.update()
        return {"output": logits}

    return Job(run, 50 * epsilon(features.dtype))
