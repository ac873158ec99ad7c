"""Reads the files of `torch.save`, and runs no code in them.

`torch.load` with `weights_only` refuses the objects that trainers keep beside their weights, and
has run code despite that option before PyTorch 2.6. Here the file cannot name anything real: each
class or function in it becomes an inert stand-in.
"""

from __future__ import annotations

import pickle
import zipfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import torch
from torch import Tensor

_OLD_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "DoubleStorage": "float64",
    "FloatStorage": "float32",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "int64",
    "IntStorage": "int32",
    "ShortStorage": "int16",
    "CharStorage": "int8",
    "ByteStorage": "uint8",
    "UntypedStorage": "uint8",
    "BoolStorage": "bool",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
    "QInt8Storage": "qint8",
    "QUInt8Storage": "quint8",
    "QInt32Storage": "qint32",
}


class Inert(dict[Any, Any]):
    """What a call in the file would have made. It keeps the arguments, and the items of a dict."""

    origin = ""
    arguments: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments
        if self.origin == "collections.OrderedDict" and arguments:
            self.update(arguments[0])

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __call__(self, *_: Any) -> Inert:
        return Inert()

    def _ignore(self, *_: Any) -> None: ...

    __setstate__ = append = extend = add = _ignore


class _Storage(NamedTuple):
    key: str
    dtype: torch.dtype


def _dtype_of(name: str) -> torch.dtype:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"it has the unknown type {name}")
    return dtype


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], storages: dict[str, _Storage]) -> None:
        super().__init__(file, encoding="latin1")
        self._storages = storages

    def find_class(self, module: str, name: str) -> Any:
        return type("Inert", (Inert,), {"origin": f"{module}.{name}"})

    def persistent_load(self, given: Any) -> Any:
        if given[0] != "storage":
            return given[1]  # the class of a pickled module
        if any(given[5:]):
            raise ValueError("it has views of storages, as before PyTorch 0.4")
        name = given[1].origin.rpartition(".")[2]
        storage = _Storage(str(given[2]), _dtype_of(_STORAGES.get(name, name)))
        return self._storages.setdefault(storage.key, storage)


def is_tensor(value: object) -> bool:
    makers = ("torch._utils._rebuild_", "torch._tensor._rebuild_")
    return isinstance(value, Inert) and str(value.origin).startswith(makers)


class Checkpoint:
    """`content` is what was saved. A tensor in it is read only when `tensor` is asked for it."""

    content: Any
    _read: Callable[[str], bytes]

    def __init__(self, file: IO[bytes]) -> None:
        is_zip = file.read(4) == b"PK\x03\x04"
        file.seek(0)
        if is_zip:
            self._open_zip(file)
        else:
            self._open_old(file)

    def _open_zip(self, file: IO[bytes]) -> None:
        archive = zipfile.ZipFile(file)
        names = archive.namelist()
        root = names[0].partition("/")[0]
        if f"{root}/constants.pkl" in names:
            raise ValueError("it holds TorchScript; save its state_dict()")
        if f"{root}/byteorder" in names and archive.read(f"{root}/byteorder") != b"little":
            raise ValueError("it is big-endian")
        with archive.open(f"{root}/data.pkl") as stream:
            self.content = _Unpickler(stream, {}).load()
        self._read = lambda key: archive.read(f"{root}/data/{key}")

    def _open_old(self, file: IO[bytes]) -> None:
        """Five pickles, and then each storage after its number of elements."""
        storages: dict[str, _Storage] = {}
        if file.read(1) != pickle.PROTO:
            raise ValueError("it is neither a zip archive nor a pickle")
        file.seek(0)
        if _Unpickler(file, storages).load() != _OLD_MAGIC:
            raise ValueError("it is a plain pickle")
        _, _, self.content, keys = (_Unpickler(file, storages).load() for _ in range(4))
        places, start, end = {}, file.tell(), file.seek(0, 2)
        for key in keys:
            file.seek(start)
            size = int.from_bytes(file.read(8), "little") * storages[key].dtype.itemsize
            places[key] = start + 8, size
            start += 8 + size
            if start > end:
                raise ValueError("it is cut short")

        def read(key: str) -> bytes:
            file.seek(places[key][0])
            return file.read(places[key][1])

        self._read = read

    def tensor(self, value: Inert) -> Tensor:
        """A contiguous one that shares no memory."""
        maker, arguments = value.origin.partition("._rebuild_")[2], value.arguments
        if maker == "from_type_v2":  # a tensor with attributes
            return self.tensor(arguments[0](*arguments[2]))
        if maker in ("parameter", "parameter_with_state"):
            return self.tensor(arguments[0])
        if maker not in ("tensor", "tensor_v2", "tensor_v3"):
            raise ValueError(f"it is a {maker}, expected a plain tensor")
        storage, offset, shape, strides = arguments[:4]
        dtype, flags = storage.dtype, arguments[6:]
        if maker == "tensor_v3":
            dtype, flags = _dtype_of(flags[0].origin.removeprefix("torch.")), flags[1:]
        if 0 in shape:
            return torch.empty(shape, dtype=dtype)
        values = torch.frombuffer(bytearray(self._read(storage.key)), dtype=dtype)
        made = values.as_strided(shape, strides, offset)
        made = -made if flags and flags[0].get("neg") else made
        return made.clone(memory_format=torch.contiguous_format)
