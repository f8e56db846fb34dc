"""The process's own pools, one for each place. They are those that the frameworks' adapters use."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import traceback
import warnings
from collections.abc import Iterator
from typing import Callable, Literal

from . import _header as h
from ._library import filled, last_error, lib
from ._options import (
    UNLIMITED,
    HugePages,
    Memory,
    Numa,
    Place,
    PlaceLike,
    StreamLike,
    choice,
    from_place,
    milliseconds,
    positive,
    switch,
    to_place,
    to_stream,
)
from .buffer import Buffer, adopt
from .errors import InvalidStateError

Stats = h.TmStats

_configured: list[tuple[h.TmPlace, h.TmFacadeOptions, object]] = []


def alloc(
    size: int,
    place: PlaceLike = "cpu",
    stream: StreamLike = None,
    *,
    alignment: int | None = None,
    zeroed: bool = False,
    persistent: bool = False,
) -> Buffer:
    """Allocates `size` bytes for work on `stream`, aligned to 256 bytes unless told otherwise.

    `persistent` keeps a block that will live long, as weights do, apart from temporaries.
    """
    where, handle = to_place(place), to_stream(stream)
    flags = h.TM_ALLOC_ZEROED * bool(zeroed) | h.TM_ALLOC_PERSISTENT * bool(persistent)
    # DLPack asks for 256.
    alignment = 256 if alignment is None else alignment
    data = lib.AllocatorFacade_alloc_with(where, size, handle, alignment, flags)
    if size and not data:
        raise last_error()
    return adopt(data, size, where, handle)


def owns(address: int) -> bool:
    """Whether a live block starts at an address, such as a tensor's `data_ptr()`."""
    return bool(lib.tensormem_owns(address))


def stats(place: PlaceLike = "cpu") -> Stats:
    """What a place's pool holds and has done. The fields are those of TmStats in tensormem.h, so
    `limit` is 2**64 - 1 where there is none."""
    return filled(Stats, lib.AllocatorFacade_stats, to_place(place))


def reset_stats(place: PlaceLike = "cpu") -> None:
    """Zeroes the counts of calls, and lowers the peaks to the present."""
    lib.AllocatorFacade_reset_stats(to_place(place))


def release(place: PlaceLike = "cpu") -> int:
    """Gives back the idle memory of every pool at a place, and returns the bytes. A place without
    a number means all of its kind."""
    return int(lib.tensormem_release(to_place(place)))


def set_limit(limit: int | None, place: PlaceLike = "cpu") -> None:
    """Sets the most bytes that a place may reserve; None removes the limit."""
    lib.AllocatorFacade_set_limit(to_place(place), positive("limit", limit) or UNLIMITED)


def configure_cpu(
    *,
    limit: int | None = None,
    idle_seconds: float | None = None,
    idle_thread: bool | None = None,
    pool: bool | None = None,
    huge_pages: HugePages | None = None,
    numa: Numa | None = None,
    zero_fill: bool | None = None,
    junk_fill: Literal["pattern", "nan", "off"] | None = None,
) -> None:
    """Replaces the settings of host memory. One left out comes from its TENSORMEM_* variable, or
    has its default, except that a limit from `set_limit` stays. `pool`, `huge_pages` and `numa`
    are fixed at first use."""
    options = h.TmCpuOptions(
        limit=positive("limit", limit),
        idle_milliseconds=milliseconds("idle_seconds", idle_seconds),
        idle_thread=switch(idle_thread),
        pool=switch(pool),
        huge_pages=choice("huge_pages", huge_pages),
        numa=choice("numa", numa),
        zero_fill=switch(zero_fill),
        junk_fill=choice("junk", junk_fill),
    )
    lib.tensormem_configure_cpu(ctypes.byref(options))


def configure(
    place: PlaceLike,
    *,
    limit: int | None = None,
    strategy: Literal["on_demand", "buddy", "direct"] | None = None,
    memory: Memory | None = None,
    retry_seconds: float | None = None,
    check_streams: bool | None = None,
) -> None:
    """Chooses the settings of a CUDA or pinned place, before its first use."""
    sizes = h.TmPaddleOptions(limit=positive("limit", limit))
    options = h.TmFacadeOptions(
        sizes=ctypes.addressof(sizes),
        strategy=choice("strategy", strategy),
        memory=choice("memory", memory),
        retry_milliseconds=milliseconds("retry_seconds", retry_seconds),
        check_streams=switch(check_streams),
    )
    lib.AllocatorFacade_configure(to_place(place), ctypes.byref(options))
    _configured.append((to_place(place), options, sizes))


def _check_streams_by_default() -> None:
    """For frameworks that capture graphs without telling their allocator on which stream."""
    if "TENSORMEM_CHECK_STREAMS" in os.environ:
        return
    chosen = [entry for entry in _configured if entry[0].kind == h.TM_PLACE_CUDA]
    if not any(place.index == h.TM_ANY for place, *_ in chosen):
        chosen.insert(0, (to_place("cuda"), h.TmFacadeOptions(), None))
    if all(options.check_streams for _, options, _ in chosen):
        return
    try:
        for place, options, _ in chosen:
            checking = h.TmFacadeOptions.from_buffer_copy(options)
            checking.check_streams = options.check_streams or h.TM_ON
            lib.AllocatorFacade_configure(place, ctypes.byref(checking))
            options.check_streams = checking.check_streams
        _configured[:] = chosen
    except InvalidStateError:
        warnings.warn(
            "tensormem's CUDA pools were used before install(), so they will not notice graph "
            "captures; call tensormem.configure('cuda', check_streams=True) first",
            stacklevel=3,
        )


def enable_peer_access(device: int, peer: int) -> None:
    """Lets the CUDA device `peer` use all of the memory on `device`, now and later."""
    lib.AllocatorFacade_enable_peer_access(device, peer)


def retire_stream(stream: StreamLike) -> None:
    """Has every pool forget a stream. Call it before you destroy one."""
    lib.AllocatorFacade_retire_stream(to_stream(stream))


@contextlib.contextmanager
def capturing(stream: StreamLike, graph_pool: int) -> Iterator[None]:
    """Wrap a graph capture in it. The stream's blocks then belong to `graph_pool`, a positive
    number of your choice, until `release_graph_pool`."""
    handle = to_stream(stream)
    lib.AllocatorFacade_begin_capture(handle, graph_pool)
    try:
        yield
    finally:
        lib.AllocatorFacade_end_capture(handle)


def release_graph_pool(graph_pool: int = 0) -> None:
    """Frees a graph pool's memory, once its graphs will not be launched again. 0 stands for the
    captures that `check_streams` noticed, which includes those of PyTorch and CuPy."""
    lib.AllocatorFacade_release_graph_pool(graph_pool)


# Another thread may still be inside one that was replaced.
_handlers: list[object] = []


def set_out_of_memory_handler(handler: Callable[[Place, int, int], bool] | None) -> None:
    """`handler(place, size, attempt)` hears of each allocation that is about to fail, on the
    failing thread. It may free memory, and returns True to have the allocation tried again."""

    def call(_context: int, place: h.TmPlace, size: int, attempt: int) -> bool:
        retry = False
        try:
            retry = handler is not None and bool(handler(from_place(place), size, attempt))
        except BaseException:
            traceback.print_exc()
        return retry

    _handlers.append(handler and h.TmOutOfMemoryHandler(call))
    lib.tensormem_set_out_of_memory_handler(_handlers[-1], None)


@atexit.register
def _remove_handler() -> None:
    if _handlers:
        lib.tensormem_set_out_of_memory_handler(None, None)
