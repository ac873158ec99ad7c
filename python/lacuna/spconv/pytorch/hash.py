"""spconv's table from integers to values."""

from __future__ import annotations

import torch
from torch import Tensor


class HashTable:
    """It keeps its keys sorted, and so never fills up. A key keeps its first value."""

    def __init__(
        self,
        device: torch.device,
        key_dtype: torch.dtype,
        value_dtype: torch.dtype,
        max_size: int = -1,
    ) -> None:
        self.is_cpu = torch.device(device).type == "cpu"
        self.key_dtype, self.value_dtype = key_dtype, value_dtype
        self._keys = torch.empty(0, dtype=key_dtype, device=device)
        self._values = torch.empty(0, dtype=value_dtype, device=device)

    def insert(self, keys: Tensor, values: Tensor | None = None) -> None:
        given = self._values.new_zeros(len(keys)) if values is None else values
        ordered, order = torch.cat([self._keys, keys.to(self.key_dtype)]).sort(stable=True)
        is_first = torch.ones_like(ordered, dtype=torch.bool)
        is_first[1:] = ordered[1:] != ordered[:-1]
        self._keys = ordered[is_first]
        self._values = torch.cat([self._values, given.to(self.value_dtype)])[order[is_first]]

    def _find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Which keys it has, and where those are."""
        is_found = torch.isin(keys, self._keys)
        return is_found, torch.searchsorted(self._keys, keys[is_found])

    def query(self, keys: Tensor, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The values, and whether each key is missing."""
        found = self._values.new_zeros(len(keys)) if values is None else values
        is_found, places = self._find(keys)
        found[is_found] = self._values[places]
        return found, ~is_found

    def insert_exist_keys(self, keys: Tensor, values: Tensor) -> Tensor:
        """Replaces the values of keys that it has, and returns 1 for each other key."""
        is_found, places = self._find(keys)
        self._values[places] = values[is_found]
        return (~is_found).to(torch.uint8)

    def _count(self) -> Tensor:
        return torch.tensor([len(self._keys)], device=self._keys.device)

    def assign_arange_(self) -> Tensor:
        """Numbers the keys in the order of `items`, and returns how many there are."""
        torch.arange(len(self._keys), out=self._values)
        return self._count()

    def items(self, max_size: int = -1) -> tuple[Tensor, Tensor, Tensor]:
        return self._keys.clone(), self._values.clone(), self._count()
