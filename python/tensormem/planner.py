"""The static planner: lifetimes in, offsets in one arena out."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, Union

from . import _header as h
from ._library import lib, output, text
from ._options import positive, seconds
from ._types import checked
from .errors import CancelledError, DoesNotFitError, InvalidArgumentError

Progress = h.TmPlanProgress


class Gap(NamedTuple):
    """A time in which others may use a buffer's bytes, except those in the window."""

    lower: int
    upper: int
    window_lower: int = 0
    window_upper: int = 0


class Lifetime(NamedTuple):
    """`size` bytes, needed from the moment `lower` until just before `upper`."""

    lower: int
    upper: int
    size: int
    name: str | None = None
    alignment: int | None = None
    offset: int | None = None
    """Fixes where it goes."""
    hint: int | None = None
    """Where it was in an earlier plan."""
    alias_of: int | None = None
    """The index of a buffer that it lies in, `alias_offset` bytes from the start."""
    alias_offset: int = 0
    gaps: Sequence[Gap] = ()


@dataclass(frozen=True)
class Plan:
    offsets: list[int]
    arena: int
    lower_bound: int
    """No plan has a smaller arena."""
    optimal: bool


Lifetimes = Iterable[Union[Lifetime, tuple[int, int, int]]]


def _pack(buffers: Lifetimes) -> tuple[Any, list[object]]:
    """The C array, and what it points to."""
    packed, kept = [], list[object]()
    for buffer in (Lifetime(*each) for each in buffers):
        gaps = None
        if buffer.gaps:
            each_gap = (h.TmGap(**Gap(*gap)._asdict()) for gap in buffer.gaps)
            kept.append(gaps := (h.TmGap * len(buffer.gaps))(*each_gap))
        is_fixed = buffer.offset is not None
        flags = h.TM_BUFFER_FIXED if is_fixed else h.TM_BUFFER_HINT * (buffer.hint is not None)
        if None in buffer[:3]:
            raise TypeError(f"{buffer} lacks a time or a size")
        packed.append(
            h.TmBuffer(
                lower=buffer.lower,
                upper=buffer.upper,
                size=buffer.size,
                name=text(buffer.name),
                alignment=buffer.alignment,
                flags=flags | h.TM_BUFFER_ALIAS * (buffer.alias_of is not None),
                offset=buffer.offset if is_fixed else buffer.hint,
                alias_of=buffer.alias_of,
                alias_offset=buffer.alias_offset,
                gaps=gaps and ctypes.addressof(gaps),
                gap_count=len(buffer.gaps),
            )
        )
    return (h.TmBuffer * len(packed))(*packed), [kept, packed]


def plan(
    buffers: Lifetimes,
    *,
    planner: str | None = None,
    alignment: int | None = None,
    capacity: int | None = None,
    good_enough: int | None = None,
    effort: int | None = None,
    time_limit_seconds: float | None = None,
    threads: int | None = None,
    progress: Callable[[Progress], bool | None] | None = None,
) -> Plan:
    """Gives each buffer an offset in an arena that is as small as possible.

    The options are those of TmPlanOptions in tensormem.h. `progress` is called on another
    thread, and returns True to settle for the best plan so far.
    """
    array, _kept = _pack(buffers)
    offsets, result = (ctypes.c_uint64 * len(array))(), h.TmPlanResult()
    stop, failures = threading.Event(), []

    def report(_context: int, state: int) -> int:
        try:
            if not stop.is_set():
                copy = Progress.from_buffer_copy(Progress.from_address(state))
                return h.TM_PLAN_FINISH if progress and progress(copy) else h.TM_PLAN_CONTINUE
        except BaseException as failure:
            failures.append(failure)
        return h.TM_PLAN_CANCEL

    callback = h.TmPlanCallback(report)
    options = h.TmPlanOptions(
        planner=text(planner),
        alignment=alignment,
        capacity=positive("capacity", capacity),
        good_enough=good_enough,
        effort=positive("effort", effort),
        time_limit_seconds=seconds(time_limit_seconds),
        threads=threads,
        progress=ctypes.cast(callback, ctypes.c_void_p),
    )
    arguments = array, len(array), ctypes.byref(options), offsets, ctypes.byref(result)
    # On a thread of its own, so that this one can hear Ctrl-C.
    with ThreadPoolExecutor(1) as worker:
        try:
            worker.submit(lib.MemoryPlanner_plan, *arguments).result()
        except DoesNotFitError as error:
            error.undecided = result.verdict == h.TM_VERDICT_UNDECIDED
            raise
        except CancelledError:
            pass
        finally:
            stop.set()
    if failures:
        raise failures[0]
    is_optimal = result.verdict == h.TM_VERDICT_OPTIMAL
    return Plan(list(offsets), result.arena, result.lower_bound, is_optimal)


def verify(buffers: Lifetimes, offsets: Iterable[int]) -> int:
    """Checks any plan, and returns its arena. A wrong one raises InvalidDataError."""
    array, _kept = _pack(buffers)
    values = [checked("an offset", ctypes.c_uint64, offset) for offset in offsets]
    if len(values) != len(array):
        raise InvalidArgumentError(f"{len(array)} buffers have {len(values)} offsets")
    packed = (ctypes.c_uint64 * len(values))(*values)
    return output(lib.MemoryPlanner_verify, array, len(array), packed)
