"""Memory that NumPy, PyTorch and others can use without a copy."""

from __future__ import annotations

import ctypes
import math
import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _header as h
from ._library import (
    Handle,
    Owner,
    filled,
    hook,
    immortal,
    lib,
    new_capsule,
    output,
    python_function,
    raw,
)
from ._options import Place, StreamLike, from_place, to_stream
from .errors import InvalidArgumentError

# DLPack's type code and bits, and the buffer protocol's format.
_DTYPES: dict[str, tuple[int, int, Any]] = {
    "int8": (0, 8, "b"),
    "int16": (0, 16, "h"),
    "int32": (0, 32, "i"),
    "int64": (0, 64, "l"),
    "uint8": (1, 8, "B"),
    "uint16": (1, 16, "H"),
    "uint32": (1, 32, "I"),
    "uint64": (1, 64, "L"),
    "float16": (2, 16, "e" if sys.version_info >= (3, 12) else None),
    "float32": (2, 32, "f"),
    "float64": (2, 64, "d"),
    "bfloat16": (4, 16, None),
    "complex64": (5, 64, None),
    "complex128": (5, 128, None),
    "bool": (6, 8, "?"),
    "float8_e4m3fn": (10, 8, None),
    "float8_e5m2": (12, 8, None),
}
_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "pinned": 3}
_CAPSULE, _LEGACY_CAPSULE = immortal(b"dltensor_versioned"), immortal(b"dltensor")
_DESTROY_CAPSULE = hook("destroy_capsule")
_delete_allocation, _free = raw("Allocation_delete"), raw("free_cpu")


def dtype_name(dtype: object) -> str:
    """Takes a name, or a dtype of NumPy or PyTorch."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if name not in _DTYPES or dtype is int or dtype is float:
        raise InvalidArgumentError(f"dtype is {dtype!r}, not one of {', '.join(_DTYPES)}")
    return name


def _exporter_type() -> type:
    """A base class that has Python 3.9 to 3.11 honour `__buffer__`."""
    bf_getbuffer, base_type = 1, 1 << 10
    slots = (ctypes.c_size_t * 4)(bf_getbuffer, hook("get_buffer"))

    class Spec(ctypes.Structure):
        _fields_ = [
            ("name", ctypes.c_char_p),
            ("sizes", ctypes.c_int * 2),
            ("flags", ctypes.c_uint),
            ("slots", ctypes.c_void_p),
        ]

    spec = Spec(immortal(b"tensormem._Exporter"), (0, 0), base_type, ctypes.addressof(slots))
    from_spec = python_function("PyType_FromSpec", ctypes.py_object, ctypes.c_void_p)
    exporter: type = from_spec(ctypes.byref(spec))
    return exporter


if TYPE_CHECKING or sys.version_info >= (3, 12):
    _Exporter = object
else:
    _Exporter = _exporter_type()


class Buffer(Owner, _Exporter):
    """A block of memory, or a typed view of one. It offers the buffer protocol and DLPack.

    The block is freed once the buffer and everything made from it are closed or collected.
    """

    def __init__(
        self,
        allocation: Handle,
        stream: int = 0,
        layout: tuple[str, tuple[int, ...], int] | None = None,
    ) -> None:
        """Buffers come from `alloc`, a pool or a memory manager."""
        self._owned, self._stream = allocation, stream
        layout = layout or ("uint8", (lib.Allocation_size(allocation),), 0)
        self._dtype, self._shape, self._offset = layout

    @property
    def address(self) -> int:
        """Where it starts; it may be 0 if it is empty."""
        return (lib.Allocation_data(self._handle) or 0) + self._offset

    @property
    def place(self) -> Place:
        return from_place(lib.Allocation_place(self._handle))

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * _DTYPES[self._dtype][1] // 8

    def view(self, dtype: object, shape: Sequence[int] | None = None, offset: int = 0) -> Buffer:
        """The same memory from `offset` bytes on, as a row-major tensor. Without a shape, it is
        all the rest, in one dimension."""
        name, offset = dtype_name(dtype), operator.index(offset)
        element, room = _DTYPES[name][1] // 8, self.nbytes - offset
        if not 0 <= offset <= self.nbytes or (self.address + offset) % element:
            raise InvalidArgumentError(f"{name} cannot start at offset {offset} of {self!r}")
        if shape is None and room % element:
            raise InvalidArgumentError(f"{room} bytes are no whole number of {name}")
        shape = (room // element,) if shape is None else tuple(map(operator.index, shape))
        if not all(0 <= extent < 2**63 for extent in shape):
            raise InvalidArgumentError(f"the shape {shape} needs a size for each dimension")
        if math.prod(shape) * element > room:
            raise InvalidArgumentError(f"{name} of shape {shape} does not fit in {room} bytes")
        return Buffer(self._handle, self._stream, (name, shape, self._offset + offset))

    def record_stream(self, stream: StreamLike) -> None:
        """Says that work on `stream` uses it too, so that it is not reused before that is done."""
        handle = self._handle
        lib.AllocatorFacade_record_stream(lib.Allocation_data(handle), to_stream(stream))

    def __buffer__(self, flags: int, /) -> memoryview:
        handle, code = self._handle, _DTYPES[self._dtype][2]
        if self.place.kind == "cuda":
            raise BufferError(f"the host cannot read {self.place}: use DLPack")
        if code is None:
            raise BufferError(f"the buffer protocol has no {self._dtype}: use DLPack")
        if self.nbytes == 0:  # A memoryview cannot be cast to a shape with zeros.
            return memoryview(bytearray(8)).cast(code)[:0]
        array = (ctypes.c_ubyte * self.nbytes).from_address(self.address)
        array.allocation = handle  # type: ignore[attr-defined]
        view: memoryview = memoryview(array).cast("B").cast(code, self._shape)
        return view

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        """NumPy hides why `__buffer__` failed, and would make an array of one object."""
        view, numpy = self.__buffer__(0), sys.modules["numpy"]
        return numpy.array(view, dtype) if copy else numpy.asarray(view, dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = self.place
        return _DEVICE_TYPES[kind], (number or 0) if kind == "cuda" else 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device = self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError(f"a buffer is exported where it is ({self.place}), and never copied")
        is_legacy = max_version is None or max_version[0] < 1
        shape = (ctypes.c_int64 * len(self._shape))(*self._shape)
        view = h.TmDlpackView(
            offset=self._offset,
            shape=ctypes.addressof(shape),
            rank=len(shape),
            producer_stream=self._stream,
            consumer_stream=0 if stream == -1 else to_stream(stream),
            type_code=_DTYPES[self._dtype][0],
            type_bits=_DTYPES[self._dtype][1],
            flags=h.TM_DLPACK_LEGACY * is_legacy | h.TM_DLPACK_UNORDERED * (stream == -1),
        )
        tensor = output(lib.Allocation_to_dlpack, self._handle, ctypes.byref(view))
        return new_capsule(tensor, _LEGACY_CAPSULE if is_legacy else _CAPSULE, _DESTROY_CAPSULE)

    def __repr__(self) -> str:
        where = "closed" if self.closed else f"{self.place} at {self.address:#x}"
        return f"<Buffer {self._dtype}{list(self._shape)}, {where}>"


def share(data: int | None, size: int, place: h.TmPlace, release: Any, context: Any) -> Handle:
    """A shared allocation that ends with a call of `release(context)`, also if this fails."""
    try:
        return Handle(
            output(lib.Allocation_wrap, data, size, place, release, context), _delete_allocation
        )
    except Exception:
        release(context)
        raise


def locate(data: int | None, place: h.TmPlace) -> h.TmPlace:
    """The place of a pool's block, with its node or device."""
    if data and place.index == h.TM_ANY:
        return filled(h.TmBlockInfo, lib.tensormem_block_info, data).place
    return place


def adopt(data: int | None, size: int, place: h.TmPlace, stream: int = 0) -> Buffer:
    """Takes ownership of a pool's new block."""
    return Buffer(share(data, size, locate(data, place), _free, data), stream)
