import copy
import ctypes
import gc
import io
import threading

import numpy as np
import pytest

import tensormem as tm


class Legacy:
    """A consumer from before DLPack 1.0 asks like this."""

    def __init__(self, buffer):
        self.buffer = buffer

    def __dlpack__(self, stream=None):
        return self.buffer.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()


EXPORTS = {
    "memoryview": memoryview,
    "asarray": np.asarray,
    "dlpack": np.from_dlpack,
    "legacy dlpack": lambda buffer: np.from_dlpack(Legacy(buffer)),
    "capsule": lambda buffer: buffer.__dlpack__(max_version=(1, 0)),
    "legacy capsule": lambda buffer: buffer.__dlpack__(),
    "view": lambda buffer: buffer.view("int32", offset=64),
}


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
@pytest.mark.parametrize("from_pool", [False, True])
def test_a_block_lives_exactly_as_long_as_its_last_export(export, from_pool):
    gc.disable()  # No cycle may delay the free.
    try:
        with tm.BuddyAllocator() as pool, (pool if from_pool else tm).alloc(1 << 20) as buffer:
            address, exported = buffer.address, export(buffer)
        del pool, buffer
        assert tm.owns(address)
        ctypes.memset(address, 1, 1 << 20)
        del exported
        assert not tm.owns(address)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "dtype", ["int8", "uint16", "int32", "int64", "float32", "float64", "bool"]
)
def test_every_export_shares_the_memory(dtype):
    buffer = tm.alloc(4096, zeroed=True)
    assert buffer.address % 256 == 0
    view = buffer.view(np.dtype(dtype), (3, 5), offset=128)
    arrays = [np.asarray(view), np.from_dlpack(view), np.from_dlpack(Legacy(view))]
    arrays[0][2, 1] = 1
    for array in arrays:
        assert (array.ctypes.data, array.dtype, array.shape) == (view.address, dtype, (3, 5))
        assert array[2, 1] == array.sum() == 1


def test_types_that_only_dlpack_has():
    view = tm.alloc(64, zeroed=True).view(np.complex64)
    assert np.from_dlpack(view).tolist() == [0j] * 8
    with pytest.raises(BufferError, match="use DLPack"):
        memoryview(view)


def test_files_read_into_it():
    buffer = tm.alloc(5)
    assert io.BytesIO(b"hello").readinto(buffer) == 5
    assert bytes(buffer) == b"hello"


def test_empty_and_scalar_views():
    empty = tm.alloc(0)
    assert bytes(empty) == b""
    assert np.from_dlpack(empty.view("float32", (3, 0))).shape == (3, 0)
    scalar = tm.alloc(8, zeroed=True).view("float64", ())
    assert np.from_dlpack(scalar).shape == np.asarray(scalar).shape == ()


@pytest.mark.parametrize(
    "arguments",
    [
        ("float32", (26,)),
        ("float32", (25,), 4),
        ("float32", (-1, -1)),
        ("float32", (2**62, 4)),
        ("float32", (2**70, 0)),
        ("float32", None, 2),
        ("float64",),
        ("uint8", None, -1),
        ("uint8", None, 101),
        ("float", (1,)),
        (np.dtype(">f4"), (1,)),
    ],
)
def test_a_view_stays_within_its_buffer(arguments):
    with pytest.raises(tm.InvalidArgumentError):
        tm.alloc(100).view(*arguments)


def test_the_library_checks_a_tensors_bounds_too():
    buffer = tm.alloc(100)
    for shape in [(101,), (-1,), (2**62, 4), (1,) * 65]:
        with pytest.raises(tm.InvalidArgumentError):
            tm.Buffer(buffer._handle, 0, ("uint8", shape, 0)).__dlpack__()


def test_it_is_never_copied_or_moved():
    buffer = tm.alloc(8)
    for options in [{"copy": True}, {"dl_device": (2, 0)}]:
        with pytest.raises(BufferError):
            buffer.__dlpack__(max_version=(1, 0), **options)
    with pytest.raises(TypeError):
        copy.deepcopy(buffer)


def test_a_closed_buffer_refuses_everything():
    buffer = tm.alloc(8)
    buffer.close()
    buffer.close()
    for use in [memoryview, np.from_dlpack, lambda b: b.address, lambda b: b.view("int8")]:
        with pytest.raises(tm.InvalidStateError, match="closed"):
            use(buffer)


def test_a_capsule_that_dies_during_an_exception_leaves_it_alone():
    with pytest.raises(ZeroDivisionError):
        print(tm.alloc(8).__dlpack__(), 1 / 0)


def test_another_thread_may_drop_the_last_reference():
    arrays = [np.from_dlpack(tm.alloc(100))]
    address = arrays[0].ctypes.data
    thread = threading.Thread(target=arrays.clear)
    thread.start()
    thread.join()
    assert not tm.owns(address)


def test_exports_may_outlive_the_interpreter(run):
    run("""
        import builtins, numpy, tensormem
        tensormem.numpy.install()
        pool = tensormem.BuddyAllocator()
        cycle = [pool.alloc(9), numpy.from_dlpack(pool.alloc(9)), pool.alloc(9).__dlpack__(), pool]
        cycle += [memoryview(pool.alloc(9)), numpy.ones(9), cycle]
        builtins.kept = cycle
    """)


def test_numpy_is_told_why_it_cannot_read_a_buffer():
    with tm.alloc(64) as buffer, pytest.raises(BufferError, match="no bfloat16"):
        np.asarray(buffer.view("bfloat16"))
    with pytest.raises(tm.InvalidStateError):
        np.asarray(buffer)
