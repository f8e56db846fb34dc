/**
 * tensormem: the memory layer of an ML runtime.
 *
 * To start: alloc_cpu for host memory, AllocatorFacade_alloc for any place and stream, and
 * MemoryManager_new to put a model's tensors in one arena. tensormem.hpp wraps this for C++.
 *
 * Conventions, which hold unless a function says otherwise:
 *
 * - Names. Functions are Type_verb, and take the handle, the inputs and then the outputs;
 *   library-wide ones are tensormem_verb. Those of alloc_cpu follow PyTorch. Sizes are in bytes.
 * - Errors. A call returns a TmStatus, and writes its outputs only on success. One that returns a
 *   value gives null, 0 or false on failure; null for a size of 0 is no failure. One that returns
 *   nothing tells the error handler. Every failure leaves a status and a message for the calling
 *   thread (tensormem_last_status, tensormem_last_error), and changes nothing else.
 * - Common errors. A null handle or output, an unknown constant, and a size from 2^63 up are
 *   TM_ERROR_INVALID_ARGUMENT; an unknown kind of place is TM_ERROR_NOT_FOUND. Whatever takes
 *   memory may fail with TM_ERROR_OUT_OF_MEMORY, and whatever uses a CUDA or pinned place with
 *   TM_ERROR_UNAVAILABLE or TM_ERROR_DRIVER.
 * - Threads. Every function may be called from any thread, on the same handle too, and any thread
 *   may free a block. No thread may be using a handle that is being deleted. A process may fork at
 *   any time, but a signal handler must not call the library.
 * - Ownership. `_new` gives a handle that `_delete` gives up; deleting null does nothing. A block
 *   is yours until you free it, and freeing null does nothing. Pointers that you pass are only
 *   borrowed for the call, except a callback's `context`.
 * - Callbacks return normally: no exception and no longjmp.
 * - Streams. A `stream` is a CUstream or cudaStream_t, where null is the legacy default stream.
 * - Structs. Those that begin with `struct_size` grow at the end in later versions. Zero the
 *   struct, then set `struct_size` to its sizeof, in an output too. In options, zero is each
 *   field's default, a null pointer means all defaults, and a switch is TM_ON or TM_OFF (0 is not
 *   "off"). A name such as TENSORMEM_NUMA is the environment variable for a field that is 0.
 *
 * Sections:
 *
 * - Errors and the version
 * - Places
 * - Values of options
 * - Statistics
 * - Host memory: alloc_cpu
 * - Blocks of any pool, and all pools
 * - Pools of your own: SystemAllocator and BuddyAllocator
 * - The process's pools, by place and stream: AllocatorFacade
 * - Shared allocations and DLPack
 * - Learning a repeating step, and recording traces
 * - Offsets from lifetimes: MemoryPlanner
 * - One arena for a model's operands: MemoryManager
 * - TensorFlow's registry of allocators: GPUProcessState
 * - Not part of the interface
 */

#ifndef TENSORMEM_H
#define TENSORMEM_H

/* Generated from src/ffi. Do not edit: scripts/update-header refreshes it. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/* ==== Errors and the version ================================================================== */

/** The outcome of a call: TM_OK, or one of TM_ERROR_*. Later versions may add errors. */
typedef int32_t TmStatus;

/** Success. */
#define TM_OK 0

/** An argument or a setting is out of range, or contradicts another. */
#define TM_ERROR_INVALID_ARGUMENT 1
/** The system or a limit refused the memory. */
#define TM_ERROR_OUT_OF_MEMORY 2
/** The pointer is not a live block: freed already, interior, or foreign. */
#define TM_ERROR_INVALID_POINTER 3
/** The call is not allowed at this point. */
#define TM_ERROR_INVALID_STATE 4
/** The thing named does not exist. */
#define TM_ERROR_NOT_FOUND 5
/** The thing named exists already. */
#define TM_ERROR_ALREADY_EXISTS 6
/** This machine or process lacks what the call needs, such as a CUDA driver. */
#define TM_ERROR_UNAVAILABLE 7
/** The CUDA driver reported an error. */
#define TM_ERROR_DRIVER 8
/** The operating system, or a callback, reported an error. */
#define TM_ERROR_SYSTEM 9
/** No plan was found within the capacity. */
#define TM_ERROR_DOES_NOT_FIT 10
/** A file or a plan is damaged or inconsistent, or guard bytes were overwritten. */
#define TM_ERROR_INVALID_DATA 11
/** The caller asked to stop. */
#define TM_ERROR_CANCELLED 12
/** A bug in tensormem. */
#define TM_ERROR_INTERNAL 13

/** Told of a failure in a call that returns `void`. `message` is valid during the call. */
typedef void (*TmErrorHandler)(void *context, TmStatus status, const char *message);

/**
 * The status of the calling thread's last failure, or TM_OK if it has had none.
 * A call that succeeds leaves it as it is.
 */
TmStatus tensormem_last_status(void);

/**
 * The message of the calling thread's last failure, in UTF-8; empty if it has had none.
 * Never null, and valid until this thread fails again or ends.
 */
const char *tensormem_last_error(void);

/**
 * Sets the function that hears of failures in `void` calls, such as a double `free_cpu`; null
 * removes it. There is one for the process, and at first none. It runs on the failing thread with
 * no lock held, and must not throw.
 */
void tensormem_set_error_handler(TmErrorHandler handler, void *context);

/** The library's version, such as "0.1.0". The string is static. */
const char *tensormem_version(void);

/* ==== Places ================================================================================== */

/** Ordinary host memory. The index is a NUMA node. */
#define TM_PLACE_CPU 0
/** Page-locked host memory. The index is a NUMA node. */
#define TM_PLACE_PINNED 1
/** The memory of a CUDA device. The index is the device. */
#define TM_PLACE_CUDA 2
/** Reported for the memory of callbacks. It cannot be asked for. */
#define TM_PLACE_OTHER -1

/** As an index: the calling thread's node or current device; all of them where a call says so. */
#define TM_ANY -1

/** Where memory lives. */
typedef struct TmPlace {
  /** One of TM_PLACE_*. */
  int32_t kind;
  /** A node, a device, or TM_ANY. */
  int32_t index;
} TmPlace;

/* ==== Values of options ======================================================================= */

/** Leaves an option to the environment, where it has a variable, or else to its default. */
#define TM_DEFAULT 0

/** Switches an option on. */
#define TM_ON 1

/** Switches an option off. */
#define TM_OFF 2

/** As a limit or a time: none, even if the environment sets one. */
#define TM_UNLIMITED 18446744073709551615ull

/** Huge pages, and blocks of a huge page or more start on one. */
#define TM_HUGE_PAGES_ON 1
/** No huge pages, even if the system's mode is `always`. */
#define TM_HUGE_PAGES_OFF 2
/** Huge pages wherever blocks have covered a whole one. The default. */
#define TM_HUGE_PAGES_AUTO 3

/** On the node if possible. Refusals are counted in `refused_hints`. */
#define TM_NUMA_PREFER 1
/** Wherever the kernel puts it. */
#define TM_NUMA_OFF 2
/** TM_NUMA_PREFER, unless there is one node or the process has a memory policy. The default. */
#define TM_NUMA_AUTO 3
/** On the node, or the allocation fails. */
#define TM_NUMA_STRICT 4

/** PyTorch's 32-bit word 0x7fedbeef, which is a NaN as f32. */
#define TM_JUNK_PATTERN 1
/** No junk. The default. */
#define TM_JUNK_OFF 2
/** 0xFF bytes, which are a NaN as f16, bf16, f32 and f64. */
#define TM_JUNK_NAN 3

/** Separate regions that go back whole: mmap or cuMemAlloc. */
#define TM_MEMORY_PLAIN 1
/**
 * One address range, backed on demand, so that idle memory can move to where it is needed. Moving
 * breaks RDMA registrations, and legacy CUDA IPC does not cover it.
 */
#define TM_MEMORY_VIRTUAL 2
/** Regions of cuMemAllocManaged. */
#define TM_MEMORY_MANAGED 3
/** The driver's own stream-ordered pool. */
#define TM_MEMORY_DRIVER_POOL 4

/** Grow by what is missing: Paddle's `auto_growth`. The default. */
#define TM_STRATEGY_ON_DEMAND 1
/** Grow by Paddle's chunks: its `naive_best_fit`. */
#define TM_STRATEGY_BUDDY 2
/** Keep nothing: every call goes to the driver. */
#define TM_STRATEGY_DIRECT 3

/** From a pool: TensorFlow's BFC. The default. */
#define TM_GPU_MODE_POOLED 1
/** Each block from the driver, with no limit: TensorFlow's `cuda_malloc`. */
#define TM_GPU_MODE_DIRECT 2
/**
 * From the driver's stream-ordered pool, whose release threshold is the total:
 * `cuda_malloc_async`.
 */
#define TM_GPU_MODE_DRIVER_POOL 3
/**
 * From a pool, between guard bytes: `memory_guard`. A free waits for the device; if a guard has
 * changed it is TM_ERROR_INVALID_DATA, and the block is freed all the same.
 */
#define TM_GPU_MODE_GUARDED 4

/* ==== Statistics ============================================================================== */

/** What an allocator holds and has done. Sizes are in bytes. */
typedef struct TmStats {
  /** Set it to sizeof(TmStats). */
  size_t struct_size;
  /** The sizes that the live blocks were asked for with. */
  uint64_t requested;
  /** The live blocks, rounded up to the pool's unit. */
  uint64_t in_use;
  /** Taken from the system: in use, pending, held for graphs, or idle. */
  uint64_t reserved;
  /** The highest `requested`. */
  uint64_t peak_requested;
  /** The highest `in_use`. */
  uint64_t peak_in_use;
  /** The highest `reserved`. */
  uint64_t peak_reserved;
  /** The part of `in_use` that came straight from the system. */
  uint64_t direct;
  /** Freed, but waiting for work on a stream. */
  uint64_t pending;
  /** Freed, but kept for captured graphs. */
  uint64_t graph_held;
  /** The largest idle block. */
  uint64_t largest_free_block;
  /** The largest block handed out. */
  uint64_t largest_allocation;
  /** The most that may be reserved, or TM_UNLIMITED. */
  uint64_t limit;
  /** Blocks that are live. */
  uint64_t live_blocks;
  /** Blocks handed out. */
  uint64_t allocations;
  /** Requests that failed for lack of memory. */
  uint64_t failures;
  /** Regions and granules taken from the system. */
  uint64_t system_allocations;
  /** Regions and granules given back to it. */
  uint64_t system_frees;
  /** Times that a call had to wait for streams. */
  uint64_t stream_waits;
  /** Times that the system refused a wish: NUMA placement, huge pages or page locking. */
  uint64_t refused_hints;
} TmStats;

/* ==== Host memory: alloc_cpu ================================================================== */

/** The settings of alloc_cpu. A field that is 0 comes from its variable, or has its default. */
typedef struct TmCpuOptions {
  /** Set it to sizeof(TmCpuOptions). */
  size_t struct_size;
  /** The most bytes to reserve, or TM_UNLIMITED (the default). TENSORMEM_CPU_LIMIT. */
  uint64_t limit;
  /**
   * How long memory lies idle before later calls give it back: 10,000 by default, or
   * TM_UNLIMITED. TENSORMEM_IDLE_SECONDS.
   */
  uint64_t idle_milliseconds;
  /** TM_OFF passes every call to malloc. Fixed at first use. TENSORMEM_POOL. */
  int32_t pool;
  /** One of TM_HUGE_PAGES_*. Fixed at first use. TENSORMEM_HUGE_PAGES. */
  int32_t huge_pages;
  /** One of TM_NUMA_*. Fixed at first use. TENSORMEM_NUMA. */
  int32_t numa;
  /** TM_ON zeroes new blocks. TENSORMEM_ZERO_FILL. */
  int32_t zero_fill;
  /** One of TM_JUNK_*; with zero fill it is an error. TENSORMEM_JUNK_FILL. */
  int32_t junk_fill;
  /**
   * TM_ON starts a thread that gives idle memory back while the process makes no calls.
   * TENSORMEM_IDLE_THREAD.
   */
  int32_t idle_thread;
} TmCpuOptions;

/**
 * Replaces the settings of alloc_cpu. To change one that is fixed is TM_ERROR_INVALID_STATE.
 * A limit from AllocatorFacade_set_limit stays, unless the options have one.
 */
TmStatus tensormem_configure_cpu(const struct TmCpuOptions *options);

/**
 * Allocates host memory, aligned to 64 bytes, on the calling thread's NUMA node. Returns null for
 * a size of 0, and on failure. Free the block with free_cpu.
 */
void *alloc_cpu(size_t nbytes);

/** As tensormem_free, but a bad pointer goes to the error handler. */
void free_cpu(void *data);

/** As alloc_cpu, at a multiple of `alignment`, which is a power of two up to 1 GiB. */
void *alloc_cpu_aligned(size_t nbytes, size_t alignment);

/** As alloc_cpu, for `count` elements of zeros. Pages that are new to the pool are not touched. */
void *alloc_cpu_zeroed(size_t count, size_t element_size);

/**
 * Resizes a block of CPU memory within its pool, in place if it can, and keeps its contents. A
 * null `data` allocates; a size of 0 frees, and returns null. After a failure the block is as it
 * was. A block that moves has only its pool's alignment: 64 bytes for alloc_cpu.
 */
void *realloc_cpu(void *data, size_t nbytes);

/* ==== Blocks of any pool, and all pools ======================================================= */

/** A live block. */
typedef struct TmBlockInfo {
  /** Set it to sizeof(TmBlockInfo). */
  size_t struct_size;
  /** Where it starts. */
  void *data;
  /** The size that it was asked for with. */
  uint64_t requested;
  /** How many bytes may be used. */
  uint64_t size;
  /** With its node or device. */
  struct TmPlace place;
} TmBlockInfo;

/**
 * Told of an allocation that is about to fail; `attempt` counts from 0 for each. It may free
 * memory, and returns true to have the allocation tried again.
 */
typedef bool (*TmOutOfMemoryHandler)(void *context,
                                     struct TmPlace place,
                                     size_t size,
                                     uint32_t attempt);

/**
 * Frees a block of any pool but one over callbacks. Null is ignored. A pointer that is not the
 * start of a live block is TM_ERROR_INVALID_POINTER.
 */
TmStatus tensormem_free(void *data);

/**
 * Whether a live block, of any pool but one over callbacks, starts at `data`. Any pointer may be
 * asked about, and this never fails.
 */
bool tensormem_owns(const void *data);

/**
 * Describes the live block that `data` points into. For a pointer past the block's start, this
 * takes time in proportion to the number of blocks in its pool.
 */
TmStatus tensormem_block_info(const void *data, struct TmBlockInfo *out);

/** How many bytes from `data` on may be used. 0 for null, and on failure. */
size_t tensormem_usable_size(const void *data);

/**
 * Gives back the idle memory of every pool at a place, and returns the bytes; 0 on failure. TM_ANY
 * means all nodes or devices. It waits for the streams that last used that memory. Small blocks
 * that other threads have cached go back to their pool at those threads' next calls.
 */
uint64_t tensormem_release(struct TmPlace place);

/**
 * Writes the live blocks of every pool to standard error, by place and size, and returns how many
 * there are. TENSORMEM_LEAK_REPORT=on does so when the process exits.
 */
uint64_t tensormem_report_leaks(void);

/**
 * Sets the function that hears of each allocation that is about to fail, in any pool; null removes
 * it. It runs on the failing thread with no lock held, is not told of its own failures, and must
 * not throw.
 */
void tensormem_set_out_of_memory_handler(TmOutOfMemoryHandler handler, void *context);

/* ==== Pools of your own: SystemAllocator and BuddyAllocator =================================== */

/** The memory under one pool. */
typedef struct TmSystemAllocator TmSystemAllocator;

/** How a system allocator gets its memory. */
typedef struct TmSystemOptions {
  /** Set it to sizeof(TmSystemOptions). */
  size_t struct_size;
  /** One of TM_MEMORY_*. By default virtual on a device that has it, and otherwise plain. */
  int32_t memory;
  /** One of TM_HUGE_PAGES_*, for host memory. */
  int32_t huge_pages;
  /** One of TM_NUMA_*, for host memory. */
  int32_t numa;
  /** TM_ON keeps plain CPU memory from being swapped out, where the system allows it. */
  int32_t lock_pages;
} TmSystemOptions;

/**
 * Supplies a pool's regions. The library never reads or writes them. The pool calls these from one
 * thread at a time with no lock held; they may call the library, but cannot grow that same pool.
 */
typedef struct TmSystemCallbacks {
  /** Set it to sizeof(TmSystemCallbacks). */
  size_t struct_size;
  /** Passed to each callback. */
  void *context;
  /** Returns `size` bytes at a multiple of `alignment`, or null if there is no room. */
  void *(*alloc)(void *context, size_t size, size_t alignment);
  /** Takes back a region, with the size that it was asked for with. */
  void (*free)(void *context, void *data, size_t size);
  /** Called once, after the last `free`. May be null. */
  void (*destroy)(void *context);
} TmSystemCallbacks;

/**
 * Makes a system allocator for a place; nothing is taken yet. Without a usable driver, CUDA and
 * pinned places are TM_ERROR_UNAVAILABLE.
 */
TmStatus SystemAllocator_new(struct TmPlace place,
                             const struct TmSystemOptions *options,
                             struct TmSystemAllocator **out);

/**
 * Makes a system allocator over callbacks, which are copied. After a failure `destroy` has not
 * been called. Blocks of this memory can be freed only through their pool's handle.
 */
TmStatus SystemAllocator_from_callbacks(const struct TmSystemCallbacks *callbacks,
                                        struct TmSystemAllocator **out);

/** Deletes a system allocator that no pool has consumed. */
void SystemAllocator_delete(struct TmSystemAllocator *system);

/**
 * Paddle's BuddyAllocator: a pool of chunks, with best fit, exact splits and merging of
 * neighbours. It knows no streams, so a freed block may be handed out again at once.
 */
typedef struct TmBuddyAllocator TmBuddyAllocator;

/** How a pool grows and fails. */
typedef struct TmPoolOptions {
  /** Set it to sizeof(TmPoolOptions). */
  size_t struct_size;
  /** The most bytes to reserve, direct blocks included. By default no limit. */
  uint64_t limit;
  /** The least to grow by; less is tried if the system refuses. By default max_chunk_size. */
  uint64_t refill_size;
  /** The least to grow by when the pool has nothing. By default refill_size. */
  uint64_t initial_size;
  /** How long an allocation that would fail waits for other threads to free; or TM_UNLIMITED. */
  uint64_t retry_milliseconds;
} TmPoolOptions;

/** How Paddle sizes a place's chunks. A field that is 0 has Paddle's default. */
typedef struct TmPaddleOptions {
  /** Set it to sizeof(TmPaddleOptions). */
  size_t struct_size;
  /**
   * The share of the place's memory to use: 1 for the CPU, 0.5 for pinned memory, and on a
   * device 0.92 of what is available.
   */
  double fraction;
  /** A device's first chunk, by default the fraction. On the CPU, the largest chunk: 500 MiB. */
  uint64_t initial_size;
  /** A device's later chunks, by default the fraction of what is available then. */
  uint64_t reallocate_size;
  /** The most bytes to reserve, or TM_UNLIMITED. */
  uint64_t limit;
  /** TM_ON takes the fields that are 0 from Paddle's FLAGS_* variables, where those are set. */
  int32_t read_variables;
  /** Leave it 0. */
  int32_t unused;
} TmPaddleOptions;

/**
 * Makes a pool, and consumes `system`, on failure too. Sizes are rounded up to a multiple of
 * `min_chunk_size`, which is from 1 byte to 1 GiB; blocks are aligned to the largest power of two
 * in it, up to 4096. Requests above `max_chunk_size` go straight to the system.
 */
TmStatus BuddyAllocator_new(struct TmSystemAllocator *system,
                            size_t min_chunk_size,
                            size_t max_chunk_size,
                            const struct TmPoolOptions *options,
                            struct TmBuddyAllocator **out);

/**
 * As BuddyAllocator_new, with the sizes that Paddle would choose for the system's place. Host
 * sizes come from the container's memory limit, where there is one.
 */
TmStatus BuddyAllocator_new_like_paddle(struct TmSystemAllocator *system,
                                        const struct TmPaddleOptions *options,
                                        struct TmBuddyAllocator **out);

/** Allocates, or returns null on failure. As in Paddle, a size of 0 takes one min_chunk_size. */
void *BuddyAllocator_alloc(struct TmBuddyAllocator *pool, size_t size);

/**
 * Frees a block of this pool. Null is ignored. A pointer that is not the start of one of its live
 * blocks is TM_ERROR_INVALID_POINTER.
 */
TmStatus BuddyAllocator_free(struct TmBuddyAllocator *pool, void *data);

/**
 * Gives idle memory back to the system, and returns the bytes; 0 on failure. On a device it first
 * waits for all queued work.
 */
uint64_t BuddyAllocator_release(struct TmBuddyAllocator *pool);

/** The rounded sizes of the live blocks, without those that came straight from the system. */
size_t BuddyAllocator_used(const struct TmBuddyAllocator *pool);

/** What every block's size is a multiple of; 0 on failure. */
size_t BuddyAllocator_min_chunk_size(const struct TmBuddyAllocator *pool);

/** The largest request that is pooled; 0 on failure. */
size_t BuddyAllocator_max_chunk_size(const struct TmBuddyAllocator *pool);

/**
 * What TensorFlow calls an allocator that a TmGPUProcessState has lent, such as "GPU_0_bfc"; ""
 * for any other, and null on failure. It lasts as long as the handle.
 */
const char *BuddyAllocator_name(const struct TmBuddyAllocator *pool);

/** What the pool holds and has done. */
TmStatus BuddyAllocator_stats(const struct TmBuddyAllocator *pool, struct TmStats *out);

/** Zeroes the pool's counts of calls, and lowers its peaks to the present. */
TmStatus BuddyAllocator_reset_stats(struct TmBuddyAllocator *pool);

/** Lets the CUDA device `peer` use all of the pool's memory, now and later. */
TmStatus BuddyAllocator_enable_peer_access(struct TmBuddyAllocator *pool, int32_t peer);

/**
 * Gives up the handle, which no other thread may be using. A pool with live blocks lasts until
 * tensormem_free has freed the last of them; one over callbacks gives everything back at once.
 * One that a TmGPUProcessState has lent cannot be deleted.
 */
void BuddyAllocator_delete(struct TmBuddyAllocator *pool);

/* ==== The process's pools, by place and stream: AllocatorFacade =============================== */

/**
 * The settings of a CUDA or pinned place. A field that is 0 comes from its variable, or has its
 * default.
 */
typedef struct TmFacadeOptions {
  /** Set it to sizeof(TmFacadeOptions). */
  size_t struct_size;
  /**
   * The limit (TENSORMEM_CUDA_LIMIT, TENSORMEM_PINNED_LIMIT), and the chunks of
   * TM_STRATEGY_BUDDY; may be null. With its `read_variables`, Paddle's variables for the
   * strategy and the retry time are read too.
   */
  const struct TmPaddleOptions *sizes;
  /**
   * How long an allocation that would fail waits for other threads to free, or TM_UNLIMITED. By
   * default not at all. TENSORMEM_RETRY_MS.
   */
  uint64_t retry_milliseconds;
  /** One of TM_STRATEGY_*. TENSORMEM_CUDA_STRATEGY. */
  int32_t strategy;
  /** One of TM_MEMORY_*. By default virtual on a device that has it. TENSORMEM_CUDA_MEMORY. */
  int32_t memory;
  /**
   * TM_ON asks the driver about the stream in every call, for callers that cannot say when they
   * destroy or capture one. A block must still be freed before its streams are destroyed.
   * TENSORMEM_CHECK_STREAMS.
   */
  int32_t check_streams;
  /** Leave it 0. */
  int32_t unused;
} TmFacadeOptions;

/**
 * The block is filled with zeros. On a device the call waits for the stream. The memory of
 * callbacks is left as it is.
 */
#define TM_ALLOC_ZEROED 1
/** The block is expected to live long, as weights do, and is kept apart from temporaries. */
#define TM_ALLOC_PERSISTENT 2
/** The call fails without waiting for other threads to free, whatever the pool's retry time. */
#define TM_ALLOC_NO_RETRY 4

/**
 * Chooses the settings of a CUDA or pinned place; with TM_ANY, of all of that kind. Once such a
 * place has been used, it is TM_ERROR_INVALID_STATE.
 */
TmStatus AllocatorFacade_configure(struct TmPlace place, const struct TmFacadeOptions *options);

/**
 * Allocates at a place, for work on `stream`: a CUstream or cudaStream_t, where null is the legacy
 * default stream. Returns null for a size of 0, and on failure. CUDA and pinned blocks are aligned
 * to 256 bytes.
 *
 * Once freed, a device block may be reused at once on that stream, and by anybody else only after
 * the stream's work so far. A pinned block is reused only after that work. CPU places ignore the
 * stream. Call AllocatorFacade_retire_stream before you destroy a stream.
 */
void *AllocatorFacade_alloc(struct TmPlace place, size_t size, void *stream);

/**
 * As AllocatorFacade_alloc. `alignment` is 0, or a power of two up to 1 GiB; `flags` is 0, or
 * TM_ALLOC_* joined with |.
 */
void *AllocatorFacade_alloc_with(struct TmPlace place,
                                 size_t size,
                                 void *stream,
                                 size_t alignment,
                                 uint32_t flags);

/**
 * As tensormem_free. It does not wait for a stream, but the driver may wait for the device when it
 * takes back a block that was not pooled.
 */
TmStatus AllocatorFacade_free(void *data);

/**
 * Says that work on `stream` uses the block that `data` points into. Once it is freed, nobody gets
 * its memory before the work that was queued there by the time of the free has finished. Null and
 * CPU blocks are ignored.
 */
TmStatus AllocatorFacade_record_stream(const void *data, void *stream);

/**
 * Has every pool forget a stream. Call it after the stream's last work is queued, and before you
 * destroy it. It does not wait, and the stream's blocks may be freed later.
 */
TmStatus AllocatorFacade_retire_stream(void *stream);

/**
 * Call it before a graph capture begins on `stream`. Until AllocatorFacade_end_capture, the blocks
 * of that stream, and of those that join its capture, belong to `graph_pool`: a number from 1 to
 * 2^63 - 1 that you choose. Graphs that never run at the same time may share a number, and so
 * their memory. No device memory goes back to the driver while a capture is open.
 */
TmStatus AllocatorFacade_begin_capture(void *stream, uint64_t graph_pool);

/** Call it after the capture on `stream` has ended. */
TmStatus AllocatorFacade_end_capture(void *stream);

/**
 * Frees a graph pool's memory for other uses, once its graphs will not be launched again. It waits
 * for the device. 0 stands for all the captures that only `check_streams` has noticed.
 */
TmStatus AllocatorFacade_release_graph_pool(uint64_t graph_pool);

/**
 * Sets the most bytes that a place may reserve; 0 or TM_UNLIMITED removes the limit. What is
 * reserved beyond it goes back as the pool next grows. All CPU places share one limit.
 */
TmStatus AllocatorFacade_set_limit(struct TmPlace place, uint64_t limit);

/**
 * A place's statistics, which are zero before its first use. Every CPU place reports all of
 * alloc_cpu; its peaks of bytes requested and in use are upper bounds.
 */
TmStatus AllocatorFacade_stats(struct TmPlace place, struct TmStats *out);

/** Zeroes a place's counts of calls, and lowers its peaks to the present. */
TmStatus AllocatorFacade_reset_stats(struct TmPlace place);

/**
 * Lets the CUDA device `peer` use all of the facade's memory on `device`, now and later. The
 * driver's own peer access does not cover virtual memory.
 */
TmStatus AllocatorFacade_enable_peer_access(int32_t device, int32_t peer);

/* ==== Shared allocations and DLPack =========================================================== */

/** A block that is freed when its last reference is deleted: Paddle's AllocShared. */
typedef struct TmAllocation TmAllocation;

/**
 * As AllocatorFacade_alloc, but gives one reference to a shared allocation. A size of 0 gives an
 * allocation with null data.
 */
TmStatus AllocatorFacade_alloc_shared(struct TmPlace place,
                                      size_t size,
                                      void *stream,
                                      struct TmAllocation **out);

/**
 * Gives one reference to a shared allocation over any memory. The thread that deletes the last one
 * calls `release(context)`, unless `release` is null; after a failure it has not been called. For
 * a block of a pool, pass free_cpu and `data`.
 */
TmStatus Allocation_wrap(void *data,
                         size_t size,
                         struct TmPlace place,
                         void (*release)(void *context),
                         void *context,
                         struct TmAllocation **out);

/** Adds a reference, and returns `allocation`. */
struct TmAllocation *Allocation_retain(struct TmAllocation *allocation);

/** How many references there are, exported tensors included; 0 on failure. */
size_t Allocation_references(const struct TmAllocation *allocation);

/** Where the block starts. Do not free this pointer. */
void *Allocation_data(const struct TmAllocation *allocation);

/** The size that it was asked for with. */
size_t Allocation_size(const struct TmAllocation *allocation);

/** Where it lives; of kind TM_PLACE_OTHER on failure. */
struct TmPlace Allocation_place(const struct TmAllocation *allocation);

/** Gives up one reference. The last frees the block. */
void Allocation_delete(struct TmAllocation *allocation);

/** Export a DLManagedTensor, for consumers older than DLPack 1.0. */
#define TM_DLPACK_LEGACY 1
/** The caller orders the work, so neither stream is looked at. */
#define TM_DLPACK_UNORDERED 2

/** A row-major tensor within an allocation. */
typedef struct TmDlpackView {
  /** Set it to sizeof(TmDlpackView). */
  size_t struct_size;
  /** Where it starts, in bytes. */
  size_t offset;
  /** Its `rank` dimensions. */
  const int64_t *shape;
  /** The number of dimensions: at most 64. */
  size_t rank;
  /** On a device, the stream whose work so far the consumer must see. */
  void *producer_stream;
  /** On a device, the stream that will use the tensor. */
  void *consumer_stream;
  /** DLPack's DLDataTypeCode. */
  uint16_t type_code;
  /** The size of an element: a multiple of 8, up to 128. */
  uint16_t type_bits;
  /** 0, or TM_DLPACK_* joined with |. */
  uint32_t flags;
} TmDlpackView;

/**
 * Writes a DLManagedTensorVersioned* to `out`. It holds a reference until its deleter is called,
 * which any thread may do. Nothing is copied.
 *
 * On a device, if the streams differ, the call waits for the producer's, and records the
 * consumer's as AllocatorFacade_record_stream does.
 */
TmStatus Allocation_to_dlpack(const struct TmAllocation *allocation,
                              const struct TmDlpackView *view,
                              void **out);

/* ==== Learning a repeating step, and recording traces ========================================= */

/**
 * How learning is going. The counts are of whole steps, and leave out the blocks of up to 16 KiB
 * that threads cache for alloc_cpu. Sizes are in bytes.
 */
typedef struct TmLearningStats {
  /** Set it to sizeof(TmLearningStats). */
  size_t struct_size;
  /** Steps that have ended. */
  uint64_t steps;
  /** Times that a plan was made or renewed. */
  uint64_t plans;
  /** Allocations in those steps. */
  uint64_t allocations;
  /** The part of them that a plan placed. */
  uint64_t planned_allocations;
  /** The sizes of those allocations. */
  uint64_t bytes;
  /** The part of them that a plan placed. */
  uint64_t planned_bytes;
  /** `bytes`, of the last step alone. */
  uint64_t last_step_bytes;
  /** `planned_bytes`, of the last step alone. */
  uint64_t last_step_planned_bytes;
  /** What the plan needs; 0 while there is none. */
  uint64_t arena;
  /** How much less is reserved than at the peak before the first plan. */
  uint64_t saved_bytes;
} TmLearningStats;

/**
 * Has the facade's pool of a device, or with any CPU place alloc_cpu, learn the program's
 * repeating step and serve it from a plan. Call tensormem_end_step after each step; nothing else
 * changes. A plan is only a hint: whatever the program does, two live blocks never overlap, and
 * stream order holds. Start before the first allocation if you can. Pinned places cannot learn.
 */
TmStatus tensormem_start_learning(struct TmPlace place);

/** Forgets a place's plans. Their memory is ordinary memory of the pool again. */
TmStatus tensormem_stop_learning(struct TmPlace place);

/**
 * Marks the end of a step, for learning and in a trace; without either it does nothing. After the
 * second step, and after one that was not served well, it makes a plan. That takes up to a second,
 * and waits for the pool's streams.
 */
TmStatus tensormem_end_step(struct TmPlace place);

/** How a place's learning is going. All is zero while it is not started. */
TmStatus tensormem_learning_stats(struct TmPlace place, struct TmLearningStats *out);

/**
 * Writes a place's plans to a file, whole or not at all. While there is no plan it is
 * TM_ERROR_INVALID_STATE.
 */
TmStatus tensormem_save_plan(struct TmPlace place, const char *path);

/**
 * Starts learning with saved plans, so that the first step is planned already. Call it before the
 * first allocation. A damaged or foreign file is TM_ERROR_INVALID_DATA, and a missing one
 * TM_ERROR_NOT_FOUND.
 */
TmStatus tensormem_load_plan(struct TmPlace place, const char *path);

/**
 * As tensormem_start_learning. A pool whose memory is not virtual switches to a plan only when
 * its wholly idle chunks make room for it.
 */
TmStatus BuddyAllocator_start_learning(struct TmBuddyAllocator *pool);

/** As tensormem_stop_learning. */
TmStatus BuddyAllocator_stop_learning(struct TmBuddyAllocator *pool);

/** As tensormem_end_step. */
TmStatus BuddyAllocator_end_step(struct TmBuddyAllocator *pool);

/** As tensormem_learning_stats. */
TmStatus BuddyAllocator_learning_stats(const struct TmBuddyAllocator *pool,
                                       struct TmLearningStats *out);

/** As tensormem_save_plan. */
TmStatus BuddyAllocator_save_plan(const struct TmBuddyAllocator *pool, const char *path);

/** As tensormem_load_plan. */
TmStatus BuddyAllocator_load_plan(struct TmBuddyAllocator *pool, const char *path);

/**
 * Writes every allocation and free from now on to a trace, as TENSORMEM_TRACE does: those at
 * `*place`, or with null those of every pool. If another process is recording to the file, and in
 * a forked child, the process id is put before the file's extension. A write that fails ends the
 * recording, not the program.
 */
TmStatus tensormem_start_recording(const char *path, const struct TmPlace *place);

/** Ends the recording, which the end of the process does too. If it had failed, this says why. */
TmStatus tensormem_stop_recording(void);

/* ==== Offsets from lifetimes: MemoryPlanner =================================================== */

/** The buffer must be at `offset`. */
#define TM_BUFFER_FIXED 1
/** The buffer was at `offset` in an earlier plan, from which the search may start. */
#define TM_BUFFER_HINT 2
/**
 * The buffer lies `alias_offset` bytes into the one with the index `alias_of`. Their lifetimes are
 * independent. Buffers that aliases join, directly or not, may share bytes at any time.
 */
#define TM_BUFFER_ALIAS 4

/** A time in which other buffers may use a buffer's bytes, except those in the window. */
typedef struct TmGap {
  /** Its first moment. */
  int64_t lower;
  /** The first moment after it. */
  int64_t upper;
  /** The first byte that the buffer keeps. */
  uint64_t window_lower;
  /** The first byte after those that it keeps; 0 to keep none. */
  uint64_t window_upper;
} TmGap;

/** A block of memory, and when it is needed. In an array, set `struct_size` in every element. */
typedef struct TmBuffer {
  /** Set it to sizeof(TmBuffer). */
  size_t struct_size;
  /** The first moment of its life, in any unit. */
  int64_t lower;
  /** The first moment after its life. */
  int64_t upper;
  /** Its size in bytes. */
  uint64_t size;
  /**
   * Its offset is a multiple of this, which need not be a power of two. 0 leaves it to the
   * options.
   */
  uint64_t alignment;
  /** Any of TM_BUFFER_*. */
  uint64_t flags;
  /** Read with TM_BUFFER_FIXED or TM_BUFFER_HINT. */
  uint64_t offset;
  /** Read with TM_BUFFER_ALIAS. */
  size_t alias_of;
  /** Read with TM_BUFFER_ALIAS. */
  uint64_t alias_offset;
  /** Gaps within its life, which do not overlap. */
  const struct TmGap *gaps;
  /** How many there are. */
  size_t gap_count;
  /** Its name in messages; null for its index. */
  const char *name;
} TmBuffer;

/** Go on planning. */
#define TM_PLAN_CONTINUE 0
/** Return the best plan so far, as soon as there is one. */
#define TM_PLAN_FINISH 1
/** Fail with TM_ERROR_CANCELLED. Any unknown answer does the same. */
#define TM_PLAN_CANCEL 2

/** How far the planner has come. */
typedef struct TmPlanProgress {
  /** The size of this struct in the library. */
  size_t struct_size;
  /** The smallest arena so far; 0 until there is a plan. */
  uint64_t arena;
  /** No plan is smaller. */
  uint64_t lower_bound;
  /** The share of the effort or of the time that is used up, from 0 to 1. */
  double fraction;
} TmPlanProgress;

/**
 * Called every few milliseconds on the thread that plans. Returns one of TM_PLAN_*, and must not
 * throw.
 */
typedef int32_t (*TmPlanCallback)(void *context, const struct TmPlanProgress *progress);

/** What to aim for, and how hard to try. */
typedef struct TmPlanOptions {
  /** Set it to sizeof(TmPlanOptions). */
  size_t struct_size;
  /** "Search" (the default), "Bump", "FirstFit" or "WIC". */
  const char *planner;
  /** The alignment of buffers that state none, unless they are fixed or aliases. By default 1. */
  uint64_t alignment;
  /** The arena must not be larger. By default no limit. */
  uint64_t capacity;
  /** The search stops at an arena this small. By default the capacity, if there is one. */
  uint64_t good_enough;
  /**
   * Work to spend, in units of about a millisecond. It is counted, not timed, so the plan is the
   * same on every machine. By default unlimited under a time limit, 30000 with a capacity, and
   * otherwise 500 to 4000, by the number of buffers.
   */
  uint64_t effort;
  /** When to stop searching. A first plan is made however long that takes. By default never. */
  double time_limit_seconds;
  /**
   * How many threads search, each with the whole effort; at most 256. By default the caller's
   * alone.
   */
  size_t threads;
  /** Hears of progress, and can stop the search. */
  TmPlanCallback progress;
  /** Passed to `progress`. */
  void *context;
} TmPlanOptions;

/** No plan is smaller, and it is within the capacity, if there is one. */
#define TM_VERDICT_OPTIMAL 1
/** It is within the capacity, if there is one. A smaller plan may exist. */
#define TM_VERDICT_FITS 2
/** Every plan exceeds the capacity. */
#define TM_VERDICT_DOES_NOT_FIT 3
/** No plan was found within the capacity. More effort may find one. */
#define TM_VERDICT_UNDECIDED 4

/** What is known about a plan. */
typedef struct TmPlanResult {
  /** Set it to sizeof(TmPlanResult). */
  size_t struct_size;
  /** The highest end of any buffer, in the best plan that was found. */
  uint64_t arena;
  /** No plan has a smaller arena. */
  uint64_t lower_bound;
  /** One of TM_VERDICT_*. */
  int32_t verdict;
  /** Zero. */
  uint32_t unused;
} TmPlanResult;

/**
 * Gives each of `count` buffers an offset in one arena, as small as possible, and writes them to
 * `offsets`. The limit is ten million buffers. `options` and `result` may be null.
 *
 * If no plan is found within the capacity, it fails with TM_ERROR_DOES_NOT_FIT and a message that
 * names the fullest moment and its buffers, but still writes `result`: its verdict says whether
 * more effort could help. Fixed buffers that overlap fail in the same way, with an arena of 0.
 */
TmStatus MemoryPlanner_plan(const struct TmBuffer *buffers,
                            size_t count,
                            const struct TmPlanOptions *options,
                            uint64_t *offsets,
                            struct TmPlanResult *result);

/**
 * Checks any plan: that `offsets` meets each buffer's own constraints, and that no two buffers
 * hold a byte at the same time unless aliases join them. Writes the arena's size, unless `arena`
 * is null. A wrong plan fails with TM_ERROR_INVALID_DATA and a message that names the buffers.
 */
TmStatus MemoryPlanner_verify(const struct TmBuffer *buffers,
                              size_t count,
                              const uint64_t *offsets,
                              uint64_t *arena);

/* ==== One arena for a model's operands: MemoryManager ========================================= */

/** 4 bytes. */
#define TM_TYPE_FLOAT32 0
/** 4 bytes. */
#define TM_TYPE_INT32 1
/** 4 bytes. */
#define TM_TYPE_UINT32 2
/** 1 byte. */
#define TM_TYPE_QUANT_UINT8_ASYMM 3
/** 1 byte. */
#define TM_TYPE_BOOL8 4
/** 1 byte. */
#define TM_TYPE_UINT8 5
/** 1 byte. */
#define TM_TYPE_QUANT_INT8_SYMM 6
/** 2 bytes. */
#define TM_TYPE_FLOAT16 7
/** 8 bytes. */
#define TM_TYPE_INT64 8
/** 2 bytes. Codes below 64 are ONE's. */
#define TM_TYPE_BFLOAT16 64
/** 8 bytes. */
#define TM_TYPE_FLOAT64 65
/** 2 bytes. */
#define TM_TYPE_INT16 66
/** 1 byte. */
#define TM_TYPE_INT8 67

/** The meaning of the dimensions is not stated. */
#define TM_LAYOUT_UNKNOWN 0
/** Batch, height, width, channels. */
#define TM_LAYOUT_NHWC 1
/** Batch, channels, height, width. */
#define TM_LAYOUT_NCHW 2

/** The most dimensions of a tensor. */
#define TM_MAX_RANK 16

/** The description of a tensor. */
typedef struct TmTensorInfo {
  /** Set it to sizeof(TmTensorInfo). */
  size_t struct_size;
  /** In bytes. */
  uint64_t size;
  /** The number of dimensions. */
  size_t rank;
  /** The dimensions, and then zeros. */
  int64_t shape[TM_MAX_RANK];
  /** One of TM_TYPE_*. */
  int32_t element_type;
  /** One of TM_LAYOUT_*. */
  int32_t layout;
} TmTensorInfo;

/**
 * ONE's MemoryManager: gives each operand a buffer in one arena. The order of claims and releases
 * says which operands are live together; the others may share bytes.
 */
typedef struct TmMemoryManager TmMemoryManager;

/** How a manager plans, and where its memory comes from. */
typedef struct TmManagerOptions {
  /** Set it to sizeof(TmManagerOptions). */
  size_t struct_size;
  /** Of every buffer: a power of two up to 1 GiB. By default 64; 1 gives ONE's offsets. */
  uint64_t alignment;
  /**
   * The arena must not be larger. The search then stops at a plan that fits. By default no
   * limit.
   */
  uint64_t capacity;
  /** As in TmPlanOptions. */
  uint64_t effort;
  /** As in TmPlanOptions. */
  double time_limit_seconds;
  /** As in TmPlanOptions. */
  size_t threads;
  /** Where to allocate, unless there is a `pool`. By default the CPU. */
  const struct TmPlace *place;
  /** The pool to allocate from. The manager keeps it alive, so its handle may be deleted. */
  const struct TmBuddyAllocator *pool;
  /** The CUDA stream whose work uses the memory. */
  void *stream;
  /** TM_OFF leaves new memory as it is. By default it is zeroed, unless it comes from callbacks. */
  int32_t zero_fill;
  /** Leave it 0. */
  int32_t unused;
} TmManagerOptions;

/**
 * Makes a manager. Claim and release the operands in the order of execution, with each operation's
 * outputs claimed before its inputs are released; then allocate, and ask for the buffers.
 *
 * `planner_id` is "Search", "Bump", "FirstFit" or "WIC". If it is null or empty, the planner comes
 * from TENSORMEM_PLANNER, else from CPU_MEMORY_PLANNER, else it is "Search".
 */
TmStatus MemoryManager_new(const char *planner_id,
                           const struct TmManagerOptions *options,
                           struct TmMemoryManager **out);

/**
 * Records an operand's description, in place of any earlier one. `element_type` is one of
 * TM_TYPE_*, and `layout` one of TM_LAYOUT_*. A rank of 0 is a scalar. A negative dimension is an
 * error: build a dynamic tensor once its shape is known.
 */
TmStatus MemoryManager_build_tensor(struct TmMemoryManager *manager,
                                    uint32_t index,
                                    const int64_t *shape,
                                    size_t rank,
                                    int32_t element_type,
                                    int32_t layout);

/** What MemoryManager_build_tensor recorded; TM_ERROR_NOT_FOUND if it has not been called. */
TmStatus MemoryManager_tensor_info(const struct TmMemoryManager *manager,
                                   uint32_t index,
                                   struct TmTensorInfo *out);

/** The distance in bytes from the start of a built tensor to an element, in row-major order. */
TmStatus MemoryManager_element_offset(const struct TmMemoryManager *manager,
                                      uint32_t index,
                                      const int64_t *coordinates,
                                      size_t rank,
                                      uint64_t *out);

/**
 * Starts an operand's life. Each is claimed once. It need not have been built; if it has, `size`
 * must hold its shape. A second claim is TM_ERROR_ALREADY_EXISTS.
 */
TmStatus MemoryManager_claim_plan(struct TmMemoryManager *manager, uint32_t index, uint64_t size);

/**
 * Ends an operand's life. One that is never released lives to the end. One that was never
 * claimed is TM_ERROR_NOT_FOUND, and a second release TM_ERROR_INVALID_STATE.
 */
TmStatus MemoryManager_release_plan(struct TmMemoryManager *manager, uint32_t index);

/**
 * The size of the arena. Like every call that needs a plan, it makes one if there has been a claim
 * or a release since the last, and fails with TM_ERROR_DOES_NOT_FIT if that exceeds the capacity.
 */
TmStatus MemoryManager_capacity(struct TmMemoryManager *manager, uint64_t *out);

/** Where a claimed operand lies in the arena, which need not be allocated. */
TmStatus MemoryManager_offset(struct TmMemoryManager *manager, uint32_t index, uint64_t *out);

/** The plan's size, lower bound and verdict. It succeeds even if the plan exceeds the capacity. */
TmStatus MemoryManager_plan_result(struct TmMemoryManager *manager, struct TmPlanResult *out);

/**
 * Allocates the arena, even an empty one. Until it is deallocated, this call, claims and releases
 * fail with TM_ERROR_INVALID_STATE.
 */
TmStatus MemoryManager_allocate(struct TmMemoryManager *manager);

/**
 * As MemoryManager_allocate, in the caller's memory, which must have the manager's alignment and
 * at least its capacity. The manager never reads, writes or frees it.
 */
TmStatus MemoryManager_allocate_in(struct TmMemoryManager *manager, void *data, size_t size);

/**
 * An operand's dynamic buffer if it has one, and else its part of the arena. Null, with an error,
 * if it has neither, or has since been built with a shape that is too large for it. The manager
 * owns the buffer, which is valid until it is deallocated. In the arena, its contents last only
 * from the operand's claim to its release: write a model's inputs anew for each run.
 */
void *MemoryManager_buffer(const struct TmMemoryManager *manager, uint32_t index);

/**
 * Frees the arena. The plan and the dynamic buffers stay. Without an arena it is
 * TM_ERROR_INVALID_STATE.
 */
TmStatus MemoryManager_deallocate(struct TmMemoryManager *manager);

/**
 * Gives an operand a buffer of its own, at any time: for a size known only at run time. Returns
 * it, or null with an error, as when the operand has one already. A size of 0 gets an address too.
 */
void *MemoryManager_allocate_dynamic(struct TmMemoryManager *manager,
                                     uint32_t index,
                                     uint64_t size);

/** Frees an operand's dynamic buffer; TM_ERROR_NOT_FOUND if it has none. */
TmStatus MemoryManager_deallocate_dynamic(struct TmMemoryManager *manager, uint32_t index);

/** Frees every dynamic buffer. */
TmStatus MemoryManager_deallocate_all_dynamic(struct TmMemoryManager *manager);

/** Frees the manager, its arena and its dynamic buffers. */
void MemoryManager_delete(struct TmMemoryManager *manager);

/* ==== TensorFlow's registry of allocators: GPUProcessState ==================================== */

/**
 * A count that an allocator's frees and your kernels both advance. It starts at 0, and is lent by
 * GPUProcessState_gpu_allocator_counter.
 */
typedef struct TmSharedCounter TmSharedCounter;

/** The latest number given out; 0 on failure. */
uint64_t SharedCounter_get(const struct TmSharedCounter *counter);

/** Gives out the next number; 0 on failure. */
uint64_t SharedCounter_next(struct TmSharedCounter *counter);

/**
 * TensorFlow's AllocateRaw: returns null for a size of 0, and on failure. `alignment` and `flags`
 * are those of AllocatorFacade_alloc_with. Only TM_GPU_MODE_DRIVER_POOL keeps the order of
 * `stream`. Unless `freed_before` is 0, the block has no memory whose free was stamped above it.
 */
void *BuddyAllocator_alloc_raw(struct TmBuddyAllocator *pool,
                               size_t size,
                               void *stream,
                               size_t alignment,
                               uint32_t flags,
                               uint64_t freed_before);

/**
 * Says that all work before this count of the pool's counter has finished, so that the memory with
 * lower stamps is anybody's. It only rises, and it wakes those who wait for memory. A pool without
 * a counter ignores it.
 */
TmStatus BuddyAllocator_set_safe_frontier(struct TmBuddyAllocator *pool, uint64_t count);

/**
 * TensorFlow's GPUProcessState: one allocator for each logical GPU and each NUMA node, and the
 * visitors of their regions.
 */
typedef struct TmGPUProcessState TmGPUProcessState;

/** TensorFlow's GPUOptions, as far as they concern memory. */
typedef struct TmGPUOptions {
  /** Set it to sizeof(TmGPUOptions). */
  size_t struct_size;
  /** Null, "" or "BFC". */
  const char *allocator_type;
  /** The share of the device to use when `total_bytes` is 0. Above 1, memory is managed. */
  double memory_fraction;
  /**
   * How long an allocation that would fail waits for other threads to free, or TM_UNLIMITED. By
   * default 10 seconds.
   */
  uint64_t retry_milliseconds;
  /**
   * The most pinned bytes for one node, or TM_UNLIMITED. By default 64 GiB, or 7/8 of the
   * process's memory if that is less. TF_GPU_HOST_MEM_LIMIT_IN_MB.
   */
  uint64_t host_limit;
  /** One of TM_GPU_MODE_*. TF_GPU_ALLOCATOR. */
  int32_t mode;
  /**
   * TM_ON grows by regions that double from 2 MiB. Otherwise the first allocation reserves all.
   * TF_FORCE_GPU_ALLOW_GROWTH overrides it.
   */
  int32_t allow_growth;
  /** TM_ON uses managed memory, which may exceed the device. */
  int32_t unified_memory;
  /** TM_ON stamps frees from the start, not from the first request for the counter. */
  int32_t timestamped;
  /**
   * TM_OFF keeps idle regions even where they are in the way of a larger one.
   * TF_ENABLE_GPU_GARBAGE_COLLECTION.
   */
  int32_t garbage_collection;
  /** TM_OFF has no allocation wait for frees. */
  int32_t retry;
  /** TM_ON reads TensorFlow's variables. */
  int32_t read_variables;
  /** Leave it 0. */
  int32_t unused;
} TmGPUOptions;

/** Where a pointer lives, and who can reach it: TensorFlow's MemDesc. */
typedef struct TmMemDesc {
  /** Set it to sizeof(TmMemDesc). */
  size_t struct_size;
  /**
   * A device has the platform's number. TM_PLACE_CPU and TM_ANY for a pointer that no pool
   * lists.
   */
  struct TmPlace place;
  /** 1 for host memory that GPUs can reach, and otherwise 0. */
  int32_t gpu_registered;
  /** 1 if an alloc visitor of the state has accepted its region, and otherwise 0. */
  int32_t nic_registered;
} TmMemDesc;

/** The process's state, which is made at the first call and lasts for good. */
struct TmGPUProcessState *GPUProcessState_singleton(void);

/** Makes a state that shares nothing with any other. */
TmStatus GPUProcessState_new(struct TmGPUProcessState **out);

/**
 * Makes `state` the singleton, which is never deleted. Once there is a singleton it is
 * TM_ERROR_ALREADY_EXISTS, and `state` is still yours.
 */
TmStatus GPUProcessState_install(struct TmGPUProcessState *state);

/**
 * Makes a state as good as new, the singleton too. The allocators and counters that it has lent
 * must no longer be used, by any thread. Their live blocks stay valid until tensormem_free, and
 * their free visitors are called when the last of those has gone.
 */
TmStatus GPUProcessState_reset(struct TmGPUProcessState *state);

/** As GPUProcessState_reset, and gives up the handle. The singleton cannot be deleted. */
void GPUProcessState_delete(struct TmGPUProcessState *state);

/** Whether GPUProcessState_enable_gpu_device has been called; false on failure. */
bool GPUProcessState_has_gpu_device(const struct TmGPUProcessState *state);

/** Has GPUProcessState_gpu_host_allocator give pinned memory from now on. */
TmStatus GPUProcessState_enable_gpu_device(struct TmGPUProcessState *state);

/**
 * Has a logical id stand for a CUDA device, which several may share. Until any is mapped, each
 * stands for the device of its number. To change one that is mapped, or has an allocator, is
 * TM_ERROR_ALREADY_EXISTS.
 */
TmStatus GPUProcessState_map_gpu_id(struct TmGPUProcessState *state,
                                    int32_t id,
                                    int32_t platform_id);

/** Maps the ids from 0 on to a list such as "5,3"; for null or "", to all devices. */
TmStatus GPUProcessState_set_visible_devices(struct TmGPUProcessState *state, const char *list);

/** The CUDA device that a logical id stands for. */
TmStatus GPUProcessState_platform_gpu_id(const struct TmGPUProcessState *state,
                                         int32_t id,
                                         int32_t *out);

/** The NUMA node that a logical id's card is attached to, or 0 if the system does not say. */
TmStatus GPUProcessState_bus_id_for_gpu(const struct TmGPUProcessState *state,
                                        int32_t id,
                                        int32_t *out);

/**
 * Lends the allocator of a logical GPU, until the state is reset or deleted. The first call that
 * succeeds decides what it is like, and later ones ignore the settings and `total_bytes`. A total
 * of 0 stands for the memory fraction, or else for 95% of what is free. An unknown id is
 * TM_ERROR_INVALID_ARGUMENT.
 */
TmStatus GPUProcessState_gpu_allocator(struct TmGPUProcessState *state,
                                       const struct TmGPUOptions *options,
                                       int32_t id,
                                       uint64_t total_bytes,
                                       struct TmBuddyAllocator **out);

/**
 * Lends the allocator of a node's memory for transfers, until the state is reset or deleted;
 * TM_ANY is the first node. It is ordinary memory until a GPU is enabled. From then on it is
 * another, of pinned memory, whose limit and retry time are those of the first call.
 */
TmStatus GPUProcessState_gpu_host_allocator(struct TmGPUProcessState *state,
                                            const struct TmGPUOptions *options,
                                            int32_t numa_node,
                                            struct TmBuddyAllocator **out);

/**
 * Lends the counter of a GPU's allocator, for as long as that one. From now on each of its frees
 * takes the next number as a stamp. An id without an allocator is TM_ERROR_NOT_FOUND.
 */
TmStatus GPUProcessState_gpu_allocator_counter(struct TmGPUProcessState *state,
                                               int32_t id,
                                               struct TmSharedCounter **out);

/** Describes any pointer, by the region that it is in. */
TmStatus GPUProcessState_mem_desc(const struct TmGPUProcessState *state,
                                  const void *data,
                                  struct TmMemDesc *out);

/**
 * Told of a region, once, before any of it is used; `index` is the platform's number of the
 * device, or the NUMA node. Anything but TM_OK refuses the region. After TM_ERROR_OUT_OF_MEMORY
 * the allocator makes room and tries smaller ones; after any other value the call that needed it
 * is TM_ERROR_SYSTEM.
 *
 * Visitors run with no lock held, on the thread whose call takes or gives back the region, and
 * those of different allocators may run at the same time. They may call the library; to grow or
 * shrink that same allocator, or to add a visitor to it, is TM_ERROR_INVALID_STATE.
 */
typedef TmStatus (*TmAllocVisitor)(void *context, void *data, int32_t index, size_t size);

/** Told of a region, once, before it goes back to the system. Queued work has finished by then. */
typedef void (*TmFreeVisitor)(void *context, void *data, int32_t index, size_t size);

/** Both halves of a visitor. `free` is told of just the regions that `alloc` has accepted. */
typedef struct TmVisitor {
  /** Set it to sizeof(TmVisitor). */
  size_t struct_size;
  /** Passed to each function. */
  void *context;
  /** May be null, if `free` is not. */
  TmAllocVisitor alloc;
  /** May be null, if `alloc` is not. */
  TmFreeVisitor free;
  /** Called once, after the last visit, unless adding the visitor failed. May be null. */
  void (*destroy)(void *context);
} TmVisitor;

/**
 * Adds a visitor, which is copied, to the GPUs on a bus. It first hears of the regions that exist;
 * if it refuses one, its `free` is told of those that it had accepted, and it is not added.
 *
 * Managed memory and the driver's pool cannot be registered, and are not visited.
 */
TmStatus GPUProcessState_add_gpu_visitor(struct TmGPUProcessState *state,
                                         int32_t bus_id,
                                         const struct TmVisitor *visitor);

/** As GPUProcessState_add_gpu_visitor, for a node's host allocators; TM_ANY is the first node. */
TmStatus GPUProcessState_add_gpu_host_visitor(struct TmGPUProcessState *state,
                                              int32_t numa_node,
                                              const struct TmVisitor *visitor);

/**
 * GPUProcessState_add_gpu_visitor for an alloc visitor alone. When a region is refused, the free
 * visitors with the same `context` count as its other half.
 */
TmStatus GPUProcessState_add_gpu_alloc_visitor(struct TmGPUProcessState *state,
                                               int32_t bus_id,
                                               TmAllocVisitor visitor,
                                               void *context);

/** GPUProcessState_add_gpu_visitor for a free visitor alone. */
TmStatus GPUProcessState_add_gpu_free_visitor(struct TmGPUProcessState *state,
                                              int32_t bus_id,
                                              TmFreeVisitor visitor,
                                              void *context);

/** As GPUProcessState_add_gpu_alloc_visitor, for a node's host allocators. */
TmStatus GPUProcessState_add_gpu_host_alloc_visitor(struct TmGPUProcessState *state,
                                                    int32_t numa_node,
                                                    TmAllocVisitor visitor,
                                                    void *context);

/** As GPUProcessState_add_gpu_free_visitor, for a node's host allocators. */
TmStatus GPUProcessState_add_gpu_host_free_visitor(struct TmGPUProcessState *state,
                                                   int32_t numa_node,
                                                   TmFreeVisitor visitor,
                                                   void *context);

/* ==== Not part of the interface =============================================================== */

/**
 * For tensormem's Python package alone. Later versions accept the same names, and may add others.
 */
const void *tensormem_python_hook(const char *name, void *(*find)(const char *symbol));

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORMEM_H */
