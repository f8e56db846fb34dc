"""Generated from include/tensormem.h. Do not edit: python/generate.py refreshes it."""
# fmt: off
# ruff: noqa

from typing import Annotated, Any

from ._types import *

TM_OK = 0
TM_ERROR_INVALID_ARGUMENT = 1
TM_ERROR_OUT_OF_MEMORY = 2
TM_ERROR_INVALID_POINTER = 3
TM_ERROR_INVALID_STATE = 4
TM_ERROR_NOT_FOUND = 5
TM_ERROR_ALREADY_EXISTS = 6
TM_ERROR_UNAVAILABLE = 7
TM_ERROR_DRIVER = 8
TM_ERROR_SYSTEM = 9
TM_ERROR_DOES_NOT_FIT = 10
TM_ERROR_INVALID_DATA = 11
TM_ERROR_CANCELLED = 12
TM_ERROR_INTERNAL = 13
TM_PLACE_CPU = 0
TM_PLACE_PINNED = 1
TM_PLACE_CUDA = 2
TM_PLACE_OTHER = -1
TM_ANY = -1
TM_DEFAULT = 0
TM_ON = 1
TM_OFF = 2
TM_UNLIMITED = 18446744073709551615
TM_HUGE_PAGES_ON = 1
TM_HUGE_PAGES_OFF = 2
TM_HUGE_PAGES_AUTO = 3
TM_NUMA_PREFER = 1
TM_NUMA_OFF = 2
TM_NUMA_AUTO = 3
TM_NUMA_STRICT = 4
TM_JUNK_PATTERN = 1
TM_JUNK_OFF = 2
TM_JUNK_NAN = 3
TM_MEMORY_PLAIN = 1
TM_MEMORY_VIRTUAL = 2
TM_MEMORY_MANAGED = 3
TM_MEMORY_DRIVER_POOL = 4
TM_STRATEGY_ON_DEMAND = 1
TM_STRATEGY_BUDDY = 2
TM_STRATEGY_DIRECT = 3
TM_GPU_MODE_POOLED = 1
TM_GPU_MODE_DIRECT = 2
TM_GPU_MODE_DRIVER_POOL = 3
TM_GPU_MODE_GUARDED = 4
TM_ALLOC_ZEROED = 1
TM_ALLOC_PERSISTENT = 2
TM_ALLOC_NO_RETRY = 4
TM_DLPACK_LEGACY = 1
TM_DLPACK_UNORDERED = 2
TM_BUFFER_FIXED = 1
TM_BUFFER_HINT = 2
TM_BUFFER_ALIAS = 4
TM_PLAN_CONTINUE = 0
TM_PLAN_FINISH = 1
TM_PLAN_CANCEL = 2
TM_VERDICT_OPTIMAL = 1
TM_VERDICT_FITS = 2
TM_VERDICT_DOES_NOT_FIT = 3
TM_VERDICT_UNDECIDED = 4
TM_TYPE_FLOAT32 = 0
TM_TYPE_INT32 = 1
TM_TYPE_UINT32 = 2
TM_TYPE_QUANT_UINT8_ASYMM = 3
TM_TYPE_BOOL8 = 4
TM_TYPE_UINT8 = 5
TM_TYPE_QUANT_INT8_SYMM = 6
TM_TYPE_FLOAT16 = 7
TM_TYPE_INT64 = 8
TM_TYPE_BFLOAT16 = 64
TM_TYPE_FLOAT64 = 65
TM_TYPE_INT16 = 66
TM_TYPE_INT8 = 67
TM_LAYOUT_UNKNOWN = 0
TM_LAYOUT_NHWC = 1
TM_LAYOUT_NCHW = 2
TM_MAX_RANK = 16

TmErrorHandler = callback(None, {"context": Pointer, "status": Status, "message": Text})

@layout
class TmPlace(Struct):
    kind: I32
    index: I32

@layout
class TmStats(Struct):
    struct_size: Size
    requested: U64
    in_use: U64
    reserved: U64
    peak_requested: U64
    peak_in_use: U64
    peak_reserved: U64
    direct: U64
    pending: U64
    graph_held: U64
    largest_free_block: U64
    largest_allocation: U64
    limit: U64
    live_blocks: U64
    allocations: U64
    failures: U64
    system_allocations: U64
    system_frees: U64
    stream_waits: U64
    refused_hints: U64

@layout
class TmCpuOptions(Struct):
    struct_size: Size
    limit: U64
    idle_milliseconds: U64
    pool: I32
    huge_pages: I32
    numa: I32
    zero_fill: I32
    junk_fill: I32
    idle_thread: I32

@layout
class TmBlockInfo(Struct):
    struct_size: Size
    data: Pointer
    requested: U64
    size: U64
    place: TmPlace

TmOutOfMemoryHandler = callback(Bool, {"context": Pointer, "place": TmPlace, "size": Size, "attempt": U32})

@layout
class TmSystemOptions(Struct):
    struct_size: Size
    memory: I32
    huge_pages: I32
    numa: I32
    lock_pages: I32

@layout
class TmSystemCallbacks(Struct):
    struct_size: Size
    context: Pointer
    alloc: Pointer
    free: Pointer
    destroy: Pointer

@layout
class TmPoolOptions(Struct):
    struct_size: Size
    limit: U64
    refill_size: U64
    initial_size: U64
    retry_milliseconds: U64

@layout
class TmPaddleOptions(Struct):
    struct_size: Size
    fraction: F64
    initial_size: U64
    reallocate_size: U64
    limit: U64
    read_variables: I32
    unused: I32

@layout
class TmFacadeOptions(Struct):
    struct_size: Size
    sizes: Pointer
    retry_milliseconds: U64
    strategy: I32
    memory: I32
    check_streams: I32
    unused: I32

@layout
class TmDlpackView(Struct):
    struct_size: Size
    offset: Size
    shape: Pointer
    rank: Size
    producer_stream: Pointer
    consumer_stream: Pointer
    type_code: U16
    type_bits: U16
    flags: U32

@layout
class TmLearningStats(Struct):
    struct_size: Size
    steps: U64
    plans: U64
    allocations: U64
    planned_allocations: U64
    bytes: U64
    planned_bytes: U64
    last_step_bytes: U64
    last_step_planned_bytes: U64
    arena: U64
    saved_bytes: U64

@layout
class TmGap(Struct):
    lower: I64
    upper: I64
    window_lower: U64
    window_upper: U64

@layout
class TmBuffer(Struct):
    struct_size: Size
    lower: I64
    upper: I64
    size: U64
    alignment: U64
    flags: U64
    offset: U64
    alias_of: Size
    alias_offset: U64
    gaps: Pointer
    gap_count: Size
    name: Text

@layout
class TmPlanProgress(Struct):
    struct_size: Size
    arena: U64
    lower_bound: U64
    fraction: F64

TmPlanCallback = callback(I32, {"context": Pointer, "progress": Pointer})

@layout
class TmPlanOptions(Struct):
    struct_size: Size
    planner: Text
    alignment: U64
    capacity: U64
    good_enough: U64
    effort: U64
    time_limit_seconds: F64
    threads: Size
    progress: Pointer
    context: Pointer

@layout
class TmPlanResult(Struct):
    struct_size: Size
    arena: U64
    lower_bound: U64
    verdict: I32
    unused: U32

@layout
class TmTensorInfo(Struct):
    struct_size: Size
    size: U64
    rank: Size
    shape: Annotated[Any, c_type(I64) * TM_MAX_RANK]
    element_type: I32
    layout: I32

@layout
class TmManagerOptions(Struct):
    struct_size: Size
    alignment: U64
    capacity: U64
    effort: U64
    time_limit_seconds: F64
    threads: Size
    place: Pointer
    pool: Pointer
    stream: Pointer
    zero_fill: I32
    unused: I32

@layout
class TmGPUOptions(Struct):
    struct_size: Size
    allocator_type: Text
    memory_fraction: F64
    retry_milliseconds: U64
    host_limit: U64
    mode: I32
    allow_growth: I32
    unified_memory: I32
    timestamped: I32
    garbage_collection: I32
    retry: I32
    read_variables: I32
    unused: I32

@layout
class TmMemDesc(Struct):
    struct_size: Size
    place: TmPlace
    gpu_registered: I32
    nic_registered: I32

TmAllocVisitor = callback(Status, {"context": Pointer, "data": Pointer, "index": I32, "size": Size})

TmFreeVisitor = callback(None, {"context": Pointer, "data": Pointer, "index": I32, "size": Size})

@layout
class TmVisitor(Struct):
    struct_size: Size
    context: Pointer
    alloc: Pointer
    free: Pointer
    destroy: Pointer

FUNCTIONS: Signatures = {
    "Allocation_data": (Pointer, {"allocation": Pointer}),
    "Allocation_delete": (None, {"allocation": Pointer}),
    "Allocation_place": (TmPlace, {"allocation": Pointer}),
    "Allocation_references": (Size, {"allocation": Pointer}),
    "Allocation_retain": (Pointer, {"allocation": Pointer}),
    "Allocation_size": (Size, {"allocation": Pointer}),
    "Allocation_to_dlpack": (Status, {"allocation": Pointer, "view": Pointer, "out": Pointer}),
    "Allocation_wrap": (Status, {"data": Pointer, "size": Size, "place": TmPlace, "release": Pointer, "context": Pointer, "out": Pointer}),
    "AllocatorFacade_alloc": (Pointer, {"place": TmPlace, "size": Size, "stream": Pointer}),
    "AllocatorFacade_alloc_shared": (Status, {"place": TmPlace, "size": Size, "stream": Pointer, "out": Pointer}),
    "AllocatorFacade_alloc_with": (Pointer, {"place": TmPlace, "size": Size, "stream": Pointer, "alignment": Size, "flags": U32}),
    "AllocatorFacade_begin_capture": (Status, {"stream": Pointer, "graph_pool": U64}),
    "AllocatorFacade_configure": (Status, {"place": TmPlace, "options": Pointer}),
    "AllocatorFacade_enable_peer_access": (Status, {"device": I32, "peer": I32}),
    "AllocatorFacade_end_capture": (Status, {"stream": Pointer}),
    "AllocatorFacade_free": (Status, {"data": Pointer}),
    "AllocatorFacade_record_stream": (Status, {"data": Pointer, "stream": Pointer}),
    "AllocatorFacade_release_graph_pool": (Status, {"graph_pool": U64}),
    "AllocatorFacade_reset_stats": (Status, {"place": TmPlace}),
    "AllocatorFacade_retire_stream": (Status, {"stream": Pointer}),
    "AllocatorFacade_set_limit": (Status, {"place": TmPlace, "limit": U64}),
    "AllocatorFacade_stats": (Status, {"place": TmPlace, "out": Pointer}),
    "BuddyAllocator_alloc": (Pointer, {"pool": Pointer, "size": Size}),
    "BuddyAllocator_alloc_raw": (Pointer, {"pool": Pointer, "size": Size, "stream": Pointer, "alignment": Size, "flags": U32, "freed_before": U64}),
    "BuddyAllocator_delete": (None, {"pool": Pointer}),
    "BuddyAllocator_enable_peer_access": (Status, {"pool": Pointer, "peer": I32}),
    "BuddyAllocator_end_step": (Status, {"pool": Pointer}),
    "BuddyAllocator_free": (Status, {"pool": Pointer, "data": Pointer}),
    "BuddyAllocator_learning_stats": (Status, {"pool": Pointer, "out": Pointer}),
    "BuddyAllocator_load_plan": (Status, {"pool": Pointer, "path": Text}),
    "BuddyAllocator_max_chunk_size": (Size, {"pool": Pointer}),
    "BuddyAllocator_min_chunk_size": (Size, {"pool": Pointer}),
    "BuddyAllocator_name": (Text, {"pool": Pointer}),
    "BuddyAllocator_new": (Status, {"system": Pointer, "min_chunk_size": Size, "max_chunk_size": Size, "options": Pointer, "out": Pointer}),
    "BuddyAllocator_new_like_paddle": (Status, {"system": Pointer, "options": Pointer, "out": Pointer}),
    "BuddyAllocator_release": (U64, {"pool": Pointer}),
    "BuddyAllocator_reset_stats": (Status, {"pool": Pointer}),
    "BuddyAllocator_save_plan": (Status, {"pool": Pointer, "path": Text}),
    "BuddyAllocator_set_safe_frontier": (Status, {"pool": Pointer, "count": U64}),
    "BuddyAllocator_start_learning": (Status, {"pool": Pointer}),
    "BuddyAllocator_stats": (Status, {"pool": Pointer, "out": Pointer}),
    "BuddyAllocator_stop_learning": (Status, {"pool": Pointer}),
    "BuddyAllocator_used": (Size, {"pool": Pointer}),
    "GPUProcessState_add_gpu_alloc_visitor": (Status, {"state": Pointer, "bus_id": I32, "visitor": Pointer, "context": Pointer}),
    "GPUProcessState_add_gpu_free_visitor": (Status, {"state": Pointer, "bus_id": I32, "visitor": Pointer, "context": Pointer}),
    "GPUProcessState_add_gpu_host_alloc_visitor": (Status, {"state": Pointer, "numa_node": I32, "visitor": Pointer, "context": Pointer}),
    "GPUProcessState_add_gpu_host_free_visitor": (Status, {"state": Pointer, "numa_node": I32, "visitor": Pointer, "context": Pointer}),
    "GPUProcessState_add_gpu_host_visitor": (Status, {"state": Pointer, "numa_node": I32, "visitor": Pointer}),
    "GPUProcessState_add_gpu_visitor": (Status, {"state": Pointer, "bus_id": I32, "visitor": Pointer}),
    "GPUProcessState_bus_id_for_gpu": (Status, {"state": Pointer, "id": I32, "out": Pointer}),
    "GPUProcessState_delete": (None, {"state": Pointer}),
    "GPUProcessState_enable_gpu_device": (Status, {"state": Pointer}),
    "GPUProcessState_gpu_allocator": (Status, {"state": Pointer, "options": Pointer, "id": I32, "total_bytes": U64, "out": Pointer}),
    "GPUProcessState_gpu_allocator_counter": (Status, {"state": Pointer, "id": I32, "out": Pointer}),
    "GPUProcessState_gpu_host_allocator": (Status, {"state": Pointer, "options": Pointer, "numa_node": I32, "out": Pointer}),
    "GPUProcessState_has_gpu_device": (Bool, {"state": Pointer}),
    "GPUProcessState_install": (Status, {"state": Pointer}),
    "GPUProcessState_map_gpu_id": (Status, {"state": Pointer, "id": I32, "platform_id": I32}),
    "GPUProcessState_mem_desc": (Status, {"state": Pointer, "data": Pointer, "out": Pointer}),
    "GPUProcessState_new": (Status, {"out": Pointer}),
    "GPUProcessState_platform_gpu_id": (Status, {"state": Pointer, "id": I32, "out": Pointer}),
    "GPUProcessState_reset": (Status, {"state": Pointer}),
    "GPUProcessState_set_visible_devices": (Status, {"state": Pointer, "list": Text}),
    "GPUProcessState_singleton": (Pointer, {}),
    "MemoryManager_allocate": (Status, {"manager": Pointer}),
    "MemoryManager_allocate_dynamic": (Pointer, {"manager": Pointer, "index": U32, "size": U64}),
    "MemoryManager_allocate_in": (Status, {"manager": Pointer, "data": Pointer, "size": Size}),
    "MemoryManager_buffer": (Pointer, {"manager": Pointer, "index": U32}),
    "MemoryManager_build_tensor": (Status, {"manager": Pointer, "index": U32, "shape": Pointer, "rank": Size, "element_type": I32, "layout": I32}),
    "MemoryManager_capacity": (Status, {"manager": Pointer, "out": Pointer}),
    "MemoryManager_claim_plan": (Status, {"manager": Pointer, "index": U32, "size": U64}),
    "MemoryManager_deallocate": (Status, {"manager": Pointer}),
    "MemoryManager_deallocate_all_dynamic": (Status, {"manager": Pointer}),
    "MemoryManager_deallocate_dynamic": (Status, {"manager": Pointer, "index": U32}),
    "MemoryManager_delete": (None, {"manager": Pointer}),
    "MemoryManager_element_offset": (Status, {"manager": Pointer, "index": U32, "coordinates": Pointer, "rank": Size, "out": Pointer}),
    "MemoryManager_new": (Status, {"planner_id": Text, "options": Pointer, "out": Pointer}),
    "MemoryManager_offset": (Status, {"manager": Pointer, "index": U32, "out": Pointer}),
    "MemoryManager_plan_result": (Status, {"manager": Pointer, "out": Pointer}),
    "MemoryManager_release_plan": (Status, {"manager": Pointer, "index": U32}),
    "MemoryManager_tensor_info": (Status, {"manager": Pointer, "index": U32, "out": Pointer}),
    "MemoryPlanner_plan": (Status, {"buffers": Pointer, "count": Size, "options": Pointer, "offsets": Pointer, "result": Pointer}),
    "MemoryPlanner_verify": (Status, {"buffers": Pointer, "count": Size, "offsets": Pointer, "arena": Pointer}),
    "SharedCounter_get": (U64, {"counter": Pointer}),
    "SharedCounter_next": (U64, {"counter": Pointer}),
    "SystemAllocator_delete": (None, {"system": Pointer}),
    "SystemAllocator_from_callbacks": (Status, {"callbacks": Pointer, "out": Pointer}),
    "SystemAllocator_new": (Status, {"place": TmPlace, "options": Pointer, "out": Pointer}),
    "alloc_cpu": (Pointer, {"nbytes": Size}),
    "alloc_cpu_aligned": (Pointer, {"nbytes": Size, "alignment": Size}),
    "alloc_cpu_zeroed": (Pointer, {"count": Size, "element_size": Size}),
    "free_cpu": (None, {"data": Pointer}),
    "realloc_cpu": (Pointer, {"data": Pointer, "nbytes": Size}),
    "tensormem_block_info": (Status, {"data": Pointer, "out": Pointer}),
    "tensormem_configure_cpu": (Status, {"options": Pointer}),
    "tensormem_end_step": (Status, {"place": TmPlace}),
    "tensormem_free": (Status, {"data": Pointer}),
    "tensormem_last_error": (Text, {}),
    "tensormem_last_status": (Status, {}),
    "tensormem_learning_stats": (Status, {"place": TmPlace, "out": Pointer}),
    "tensormem_load_plan": (Status, {"place": TmPlace, "path": Text}),
    "tensormem_owns": (Bool, {"data": Pointer}),
    "tensormem_python_hook": (Pointer, {"name": Text, "find": Pointer}),
    "tensormem_release": (U64, {"place": TmPlace}),
    "tensormem_report_leaks": (U64, {}),
    "tensormem_save_plan": (Status, {"place": TmPlace, "path": Text}),
    "tensormem_set_error_handler": (None, {"handler": Pointer, "context": Pointer}),
    "tensormem_set_out_of_memory_handler": (None, {"handler": Pointer, "context": Pointer}),
    "tensormem_start_learning": (Status, {"place": TmPlace}),
    "tensormem_start_recording": (Status, {"path": Text, "place": Pointer}),
    "tensormem_stop_learning": (Status, {"place": TmPlace}),
    "tensormem_stop_recording": (Status, {}),
    "tensormem_usable_size": (Size, {"data": Pointer}),
    "tensormem_version": (Text, {}),
}
