"""Exports the network that resume.f90 trains: two inputs on one set, and two levels."""

import sys

import lacuna
import lacuna.torch as lt
import torch
from lacuna.torch import nn


class TwoInputs(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.ConvBlock(1, 6)
        self.gate = nn.SubMConv3D(3, 6)
        self.down = nn.SparseConv3D(6, 8, 2, stride=2)
        self.up = nn.SparseInverseConv3D(8, 6, 2)
        self.head = torch.nn.Linear(6, 2)

    def forward(self, phi, velocity):
        x = self.stem(phi)
        x = x.with_features(x.features * self.gate(velocity).features.sigmoid())
        coarse = self.down(x)
        fine = self.up(coarse.with_features(coarse.features.tanh()))
        return x.with_features(self.head(x.features + fine.features))


torch.manual_seed(1)
phi = lt.randn((12, 12, 12), channels=1, nnz=200, dtype=torch.float64)
velocity = phi.with_features(torch.randn(200, 3, dtype=torch.float64))
lacuna.export(TwoInputs().double().eval(), (phi, velocity), sys.argv[1])
