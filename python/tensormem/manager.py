"""ONE's memory manager: one arena for all of a model's operands."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from typing import Any, Literal

from . import _header as h
from ._library import Handle, Owner, filled, last_error, lib, output, raw, text
from ._options import PlaceLike, StreamLike, choice, positive, seconds, switch, to_place, to_stream
from ._types import checked
from .buffer import Buffer, dtype_name, locate, share
from .errors import InvalidStateError
from .pool import BuddyAllocator

_ARENA = None
_delete_allocation = raw("Allocation_delete")


def _integers(name: str, values: Sequence[int]) -> tuple[Any, int]:
    packed = [checked(name, ctypes.c_int64, value) for value in values]
    return (ctypes.c_int64 * len(packed))(*packed), len(packed)


def _part_of(whole: Handle, data: int | None, size: int, place: h.TmPlace) -> Handle:
    return share(data, size, place, _delete_allocation, lib.Allocation_retain(whole))


class MemoryManager(Owner):
    """Gives each operand a buffer in one arena. The order of claims and releases says which
    operands are live together; the others may share bytes.

    The options are those of TmManagerOptions in tensormem.h. The memory lasts as long as any of
    its buffers does.
    """

    def __init__(
        self,
        planner: str | None = None,
        *,
        place: PlaceLike = "cpu",
        pool: BuddyAllocator | None = None,
        stream: StreamLike = None,
        alignment: int | None = None,
        capacity: int | None = None,
        effort: int | None = None,
        time_limit_seconds: float | None = None,
        threads: int | None = None,
        zero_fill: bool | None = None,
    ) -> None:
        pool_handle = pool and pool._handle
        self._place, self._stream = pool._place if pool else to_place(place), to_stream(stream)
        options = h.TmManagerOptions(
            place=None if pool else ctypes.addressof(self._place),
            pool=pool_handle and pool_handle._as_parameter_,
            stream=self._stream,
            alignment=alignment,
            capacity=positive("capacity", capacity),
            effort=positive("effort", effort),
            time_limit_seconds=seconds(time_limit_seconds),
            threads=threads,
            zero_fill=switch(zero_fill),
        )
        manager = output(lib.MemoryManager_new, text(planner), ctypes.byref(options))
        # Counted natively, like the shares below: a DLPack deleter cannot call Python.
        self._owned = share(manager, 0, self._place, raw("MemoryManager_delete"), manager)
        self._lock = threading.RLock()
        # A share of the manager for the arena and for each dynamic buffer, which exports refer to.
        self._shares: dict[int | None, Handle] = {}
        self._claimed: dict[int, int] = {}
        self._dynamic: dict[int, int] = {}
        self._tensors: dict[int, tuple[str, tuple[int, ...]]] = {}

    def _call(self, verb: str, *arguments: Any) -> Any:
        owner = self._handle
        return getattr(lib, f"MemoryManager_{verb}")(lib.Allocation_data(owner), *arguments)

    def close(self) -> None:
        with self._lock:
            super().close()
            self._shares.clear()

    def build_tensor(
        self,
        index: int,
        shape: Sequence[int],
        dtype: object = "float32",
        layout: Literal["nhwc", "nchw"] | None = None,
    ) -> int:
        """Records an operand's shape and type, which its buffer then has. Returns its bytes."""
        name = dtype_name(dtype)
        kinds = choice("type", "bool8" if name == "bool" else name), choice("layout", layout)
        with self._lock:
            self._call("build_tensor", index, *_integers("a dimension", shape), *kinds)
            self._tensors[index] = name, tuple(shape)
            return filled(h.TmTensorInfo, self._call, "tensor_info", index).size

    def claim_plan(self, index: int, size: int | None = None) -> None:
        """Starts an operand's life. The size may be left out for one that has been built."""
        with self._lock:
            if size is None:
                size = filled(h.TmTensorInfo, self._call, "tensor_info", index).size
            self._call("claim_plan", index, size)
            self._claimed[index] = size

    def release_plan(self, index: int) -> None:
        """Ends an operand's life. One that is never released lives to the end."""
        self._call("release_plan", index)

    def capacity(self) -> int:
        """The size of the arena. It makes the plan, if need be."""
        return output(self._call, "capacity")

    def lower_bound(self) -> int:
        """No plan has a smaller arena."""
        return filled(h.TmPlanResult, self._call, "plan_result").lower_bound

    def offset(self, index: int) -> int:
        """Where an operand lies in the arena, which need not be allocated."""
        return output(self._call, "offset", index)

    def allocate(self) -> None:
        """Allocates the arena. Claims and releases fail until it is deallocated."""
        self._call("allocate")

    def buffer(self, index: int) -> Buffer:
        """An operand's dynamic buffer if it has one, and else its part of the arena."""
        with self._lock:
            if not (data := self._call("buffer", index)):
                raise last_error()
            key = index if index in self._dynamic else _ARENA
            size = (self._claimed if key is _ARENA else self._dynamic)[index]
            if key not in self._shares:
                self._shares[key] = _part_of(self._handle, None, 0, self._place)
            place = locate(data if size else None, self._place)
            buffer = Buffer(_part_of(self._shares[key], data, size, place), self._stream)
            return buffer.view(*self._tensors[index]) if index in self._tensors else buffer

    def _check_unused(self, key: int | None) -> None:
        if key in self._shares and lib.Allocation_references(self._shares[key]) > 1:
            what = "the arena" if key is _ARENA else f"operand {key}"
            raise InvalidStateError(f"{what} is in use: drop its buffers and their arrays first")

    def deallocate(self) -> None:
        """Frees the arena, which no buffer may refer to. The plan and the dynamic buffers stay."""
        with self._lock:
            self._check_unused(_ARENA)
            self._call("deallocate")

    def allocate_dynamic(self, index: int, size: int) -> Buffer:
        """Gives an operand a buffer of its own, for a size known only at run time."""
        with self._lock:
            if not self._call("allocate_dynamic", index, size):
                raise last_error()
            self._dynamic[index] = size
            return self.buffer(index)

    def deallocate_dynamic(self, index: int) -> None:
        """Frees an operand's dynamic buffer, which nothing may refer to."""
        with self._lock:
            self._check_unused(index)
            self._call("deallocate_dynamic", index)
            del self._dynamic[index]
            self._shares.pop(index, None)
