// tensormem for C++17: owning classes, smart pointers and exceptions over tensormem.h, which
// documents each call's rules. Everything may be used from any thread.
#ifndef TENSORMEM_HPP
#define TENSORMEM_HPP

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensormem.h"

namespace tensormem {

// Any failure but a lack of memory.
class Error : public std::runtime_error {
public:
    Error(TmStatus status, const char* message) : std::runtime_error(message), status_(status) {}
    TmStatus status() const noexcept { return status_; }

private:
    TmStatus status_;
};

// A std::bad_alloc whose message says what the pool held.
class OutOfMemory : public std::bad_alloc {
public:
    explicit OutOfMemory(const char* message) : message_(message) {}
    const char* what() const noexcept override { return message_.what(); }

private:
    std::runtime_error message_;  // unlike a string, copied without throwing
};

// Throws for a C call that has just failed on this thread.
inline void Check(TmStatus status) {
    if (status == TM_ERROR_OUT_OF_MEMORY) throw OutOfMemory(tensormem_last_error());
    if (status != TM_OK) throw Error(status, tensormem_last_error());
}

// A struct of the C interface, with `struct_size` set and every option at its default.
template <class Struct>
Struct Defaults() {
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

using Place = TmPlace;
using Stats = TmStats;
using LearningStats = TmLearningStats;
using Stream = void*;  // a CUstream or cudaStream_t

constexpr Place CPUPlace(int32_t node = TM_ANY) { return {TM_PLACE_CPU, node}; }
constexpr Place PinnedPlace(int32_t node = TM_ANY) { return {TM_PLACE_PINNED, node}; }
constexpr Place CUDAPlace(int32_t device = TM_ANY) { return {TM_PLACE_CUDA, device}; }

namespace detail {

inline void* CheckBlock(void* data, bool may_be_null = false) {
    if (!data && !may_be_null) Check(tensormem_last_status());
    return data;
}

// Calls a function whose last parameter is its output.
template <class Out, class Function, class... Arguments>
Out Fetch(Function function, Arguments... arguments) {
    Out out{};
    if constexpr (std::is_class_v<Out>) out = Defaults<Out>();
    Check(function(arguments..., &out));
    return out;
}

template <auto Function>
struct Deleter {
    template <class Handle>
    void operator()(Handle* handle) const noexcept {
        Function(handle);
    }
};

}  // namespace detail

// A block, freed by its destructor.
class Allocation {
public:
    Allocation(const Allocation&) = delete;
    Allocation& operator=(const Allocation&) = delete;
    ~Allocation() { pool_ ? BuddyAllocator_free(pool_.get(), data_) : tensormem_free(data_); }

    template <class T = void>
    T* ptr() const noexcept {
        return static_cast<T*>(data_);
    }
    size_t size() const noexcept { return size_; }

    // With its node or device, unless the block is empty.
    Place place() const {
        const bool is_open = data_ && place_.index == TM_ANY && place_.kind != TM_PLACE_OTHER;
        return is_open ? detail::Fetch<TmBlockInfo>(tensormem_block_info, data_).place : place_;
    }

    // Says that work on `stream` uses it too, so that it is not reused before that is done.
    void RecordStream(Stream stream) const { Check(AllocatorFacade_record_stream(data_, stream)); }

private:
    friend class BuddyAllocator;
    friend std::unique_ptr<Allocation> Alloc(Place, size_t, Stream, size_t, uint32_t);

    Allocation(size_t size, Place place, std::shared_ptr<TmBuddyAllocator> pool = nullptr)
        : size_(size), place_(place), pool_(std::move(pool)) {}

    void* data_ = nullptr;
    size_t size_;
    Place place_;
    std::shared_ptr<TmBuddyAllocator> pool_;
};

using AllocationPtr = std::unique_ptr<Allocation>;

// Allocates from the process's pool at a place. `flags` is 0, or TM_ALLOC_* joined with |.
inline AllocationPtr Alloc(Place place, size_t size, Stream stream = nullptr, size_t alignment = 0,
                           uint32_t flags = 0) {
    AllocationPtr block(new Allocation(size, place));
    void* data = AllocatorFacade_alloc_with(place, size, stream, alignment, flags);
    block->data_ = detail::CheckBlock(data, size == 0);
    return block;
}

inline std::shared_ptr<Allocation> AllocShared(Place place, size_t size, Stream stream = nullptr,
                                               size_t alignment = 0, uint32_t flags = 0) {
    return Alloc(place, size, stream, alignment, flags);
}

// Gives back the idle memory of every pool at a place, and returns the bytes.
inline uint64_t Release(Place place) noexcept { return tensormem_release(place); }
inline void SetLimit(Place place, uint64_t bytes) {
    Check(AllocatorFacade_set_limit(place, bytes));
}
inline Stats GetStats(Place place) { return detail::Fetch<Stats>(AllocatorFacade_stats, place); }
inline void ResetStats(Place place) { Check(AllocatorFacade_reset_stats(place)); }
// Call it before you destroy a stream.
inline void RetireStream(Stream stream) { Check(AllocatorFacade_retire_stream(stream)); }

inline void StartLearning(Place place) { Check(tensormem_start_learning(place)); }
inline void StopLearning(Place place) { Check(tensormem_stop_learning(place)); }
inline void EndStep(Place place) { Check(tensormem_end_step(place)); }
inline LearningStats GetLearningStats(Place place) {
    return detail::Fetch<LearningStats>(tensormem_learning_stats, place);
}
inline void SavePlan(Place place, const std::string& path) {
    Check(tensormem_save_plan(place, path.c_str()));
}
inline void LoadPlan(Place place, const std::string& path) {
    Check(tensormem_load_plan(place, path.c_str()));
}
inline void StartRecording(const std::string& path, const Place* place = nullptr) {
    Check(tensormem_start_recording(path.c_str(), place));
}
inline void StopRecording() { Check(tensormem_stop_recording()); }

// The memory under one pool.
class SystemAllocator {
public:
    explicit SystemAllocator(Place place,
                             const TmSystemOptions& options = Defaults<TmSystemOptions>())
        : handle_(detail::Fetch<TmSystemAllocator*>(SystemAllocator_new, place, &options)),
          place_(place) {}
    explicit SystemAllocator(const TmSystemCallbacks& callbacks)
        : handle_(detail::Fetch<TmSystemAllocator*>(SystemAllocator_from_callbacks, &callbacks)),
          place_{TM_PLACE_OTHER, TM_ANY} {}

private:
    friend class BuddyAllocator;
    std::unique_ptr<TmSystemAllocator, detail::Deleter<SystemAllocator_delete>> handle_;
    Place place_;
};

// Paddle's pool of chunks. Copies share one pool, which lasts while any copy, Allocation or
// MemoryResource refers to it.
class BuddyAllocator {
public:
    BuddyAllocator(SystemAllocator system, size_t min_chunk_size, size_t max_chunk_size,
                   const TmPoolOptions& options = Defaults<TmPoolOptions>())
        : BuddyAllocator(
              detail::Fetch<TmBuddyAllocator*>(BuddyAllocator_new, system.handle_.release(),
                                               min_chunk_size, max_chunk_size, &options),
              system.place_) {}

    // With the sizes that Paddle would choose for the place.
    explicit BuddyAllocator(SystemAllocator system,
                            const TmPaddleOptions& options = Defaults<TmPaddleOptions>())
        : BuddyAllocator(detail::Fetch<TmBuddyAllocator*>(BuddyAllocator_new_like_paddle,
                                                          system.handle_.release(), &options),
                         system.place_) {}

    // A bare pointer, as in Paddle, for Free.
    void* Alloc(size_t size) const { return detail::CheckBlock(BuddyAllocator_alloc(get(), size)); }
    void Free(void* data) const { Check(BuddyAllocator_free(get(), data)); }

    // A block that frees itself. It converts to a std::shared_ptr.
    AllocationPtr Allocate(size_t size) const {
        AllocationPtr block(new Allocation(size, place_, pool_));
        block->data_ = Alloc(size);
        return block;
    }

    uint64_t Release() const noexcept { return BuddyAllocator_release(get()); }
    size_t Used() const noexcept { return BuddyAllocator_used(get()); }
    size_t GetMinChunkSize() const noexcept { return BuddyAllocator_min_chunk_size(get()); }
    size_t GetMaxChunkSize() const noexcept { return BuddyAllocator_max_chunk_size(get()); }
    Stats GetStats() const { return detail::Fetch<Stats>(BuddyAllocator_stats, get()); }
    void ResetStats() const { Check(BuddyAllocator_reset_stats(get())); }

    void StartLearning() const { Check(BuddyAllocator_start_learning(get())); }
    void StopLearning() const { Check(BuddyAllocator_stop_learning(get())); }
    void EndStep() const { Check(BuddyAllocator_end_step(get())); }
    LearningStats GetLearningStats() const {
        return detail::Fetch<LearningStats>(BuddyAllocator_learning_stats, get());
    }
    void SavePlan(const std::string& path) const {
        Check(BuddyAllocator_save_plan(get(), path.c_str()));
    }
    void LoadPlan(const std::string& path) const {
        Check(BuddyAllocator_load_plan(get(), path.c_str()));
    }

    // As it was given to the SystemAllocator; of kind TM_PLACE_OTHER for callbacks.
    Place place() const noexcept { return place_; }
    TmBuddyAllocator* get() const noexcept { return pool_.get(); }

private:
    BuddyAllocator(TmBuddyAllocator* pool, Place place)
        : pool_(pool, BuddyAllocator_delete), place_(place) {}

    std::shared_ptr<TmBuddyAllocator> pool_;
    Place place_;
};

// ONE's memory manager: gives each operand a buffer in one arena. The order of claims and releases
// says which operands are live together; the others may share bytes.
class MemoryManager {
public:
    // `planner` is "Search", "Bump", "FirstFit" or "WIC"; empty leaves it to the environment.
    explicit MemoryManager(const std::string& planner = "",
                           const TmManagerOptions& options = Defaults<TmManagerOptions>())
        : handle_(detail::Fetch<TmMemoryManager*>(MemoryManager_new, planner.c_str(), &options)) {}

    // Returns the tensor's size in bytes.
    uint64_t BuildTensor(uint32_t index, const std::vector<int64_t>& shape, int32_t element_type,
                         int32_t layout = TM_LAYOUT_UNKNOWN) {
        Check(MemoryManager_build_tensor(get(), index, shape.data(), shape.size(), element_type,
                                         layout));
        return TensorInfo(index).size;
    }
    TmTensorInfo TensorInfo(uint32_t index) const {
        return detail::Fetch<TmTensorInfo>(MemoryManager_tensor_info, get(), index);
    }
    uint64_t ElementOffset(uint32_t index, const std::vector<int64_t>& coordinates) const {
        return detail::Fetch<uint64_t>(MemoryManager_element_offset, get(), index,
                                       coordinates.data(), coordinates.size());
    }

    void ClaimPlan(uint32_t index, uint64_t size) {
        Check(MemoryManager_claim_plan(get(), index, size));
    }
    // For an operand that has been built.
    void ClaimPlan(uint32_t index) { ClaimPlan(index, TensorInfo(index).size); }
    void ReleasePlan(uint32_t index) { Check(MemoryManager_release_plan(get(), index)); }
    uint64_t Capacity() { return detail::Fetch<uint64_t>(MemoryManager_capacity, get()); }
    uint64_t Offset(uint32_t index) {
        return detail::Fetch<uint64_t>(MemoryManager_offset, get(), index);
    }
    // The arena's size, with a lower bound and a verdict.
    TmPlanResult GetPlanResult() {
        return detail::Fetch<TmPlanResult>(MemoryManager_plan_result, get());
    }

    void Allocate() { Check(MemoryManager_allocate(get())); }
    void AllocateIn(void* data, size_t size) {
        Check(MemoryManager_allocate_in(get(), data, size));
    }
    void Deallocate() { Check(MemoryManager_deallocate(get())); }

    // Valid until the memory is deallocated, or the manager is destroyed.
    template <class T = void>
    T* Buffer(uint32_t index) const {
        return static_cast<T*>(detail::CheckBlock(MemoryManager_buffer(get(), index)));
    }

    void* AllocateDynamic(uint32_t index, uint64_t size) {
        return detail::CheckBlock(MemoryManager_allocate_dynamic(get(), index, size));
    }
    void DeallocateDynamic(uint32_t index) {
        Check(MemoryManager_deallocate_dynamic(get(), index));
    }
    void DeallocateAllDynamic() { Check(MemoryManager_deallocate_all_dynamic(get())); }

    TmMemoryManager* get() const noexcept { return handle_.get(); }

private:
    std::unique_ptr<TmMemoryManager, detail::Deleter<MemoryManager_delete>> handle_;
};

// A std::pmr resource over CPU or pinned memory. Unlike alloc_cpu, it gives a real block for 0
// bytes. Blocks are at least 64 bytes: for many tiny nodes, put a std::pmr pool in front of it.
class MemoryResource final : public std::pmr::memory_resource {
public:
    explicit MemoryResource(Place place = CPUPlace()) : place_(place) {
        if (place.kind != TM_PLACE_CPU && place.kind != TM_PLACE_PINNED) {
            throw Error(TM_ERROR_INVALID_ARGUMENT, "a memory resource needs CPU or pinned memory");
        }
    }

    // The pool's memory must be the host's. Alignments above its own are refused.
    explicit MemoryResource(BuddyAllocator pool) : place_(pool.place()), pool_(std::move(pool)) {
        if (place_.kind == TM_PLACE_CUDA) {
            throw Error(TM_ERROR_INVALID_ARGUMENT, "a memory resource needs CPU or pinned memory");
        }
    }

private:
    void* do_allocate(size_t size, size_t alignment) override {
        size = size ? size : 1;
        void* data = pool_ ? BuddyAllocator_alloc(pool_->get(), size)
                           : AllocatorFacade_alloc_with(place_, size, nullptr, alignment, 0);
        if (!data) throw OutOfMemory(tensormem_last_error());
        if (reinterpret_cast<uintptr_t>(data) & (alignment - 1)) {
            do_deallocate(data, size, alignment);
            throw OutOfMemory("the pool's min_chunk_size does not give this alignment");
        }
        return data;
    }

    void do_deallocate(void* data, size_t, size_t) override {
        pool_ ? void(BuddyAllocator_free(pool_->get(), data)) : ::free_cpu(data);
    }

    // Containers swap blocks between equal resources, which must not change the kind of memory.
    bool do_is_equal(const memory_resource& other) const noexcept override {
        return this == &other;
    }

    Place place_;
    std::optional<BuddyAllocator> pool_;
};

// The resource over alloc_cpu. It is never destroyed, so static containers may use it.
inline MemoryResource* CPUResource() {
    static auto* resource = new MemoryResource;
    return resource;
}

// A standard allocator over alloc_cpu: std::vector<float, tensormem::Allocator<float>>.
template <class T>
struct Allocator {
    using value_type = T;

    Allocator() = default;
    template <class Other>
    constexpr Allocator(const Allocator<Other>&) noexcept {}

    [[nodiscard]] T* allocate(size_t count) {
        if (count > PTRDIFF_MAX / sizeof(T)) throw std::bad_array_new_length();
        const size_t size = count ? count * sizeof(T) : 1;
        void* data = alignof(T) <= 64 ? ::alloc_cpu(size) : ::alloc_cpu_aligned(size, alignof(T));
        return static_cast<T*>(detail::CheckBlock(data));
    }

    void deallocate(T* data, size_t) noexcept { ::free_cpu(data); }

    template <class Other>
    constexpr bool operator==(const Allocator<Other>&) const noexcept {
        return true;
    }
    template <class Other>
    constexpr bool operator!=(const Allocator<Other>&) const noexcept {
        return false;
    }
};

// A buffer for Plan: `size` bytes, needed from the moment `lower` until just before `upper`.
inline TmBuffer Lifetime(int64_t lower, int64_t upper, uint64_t size) {
    auto buffer = Defaults<TmBuffer>();
    buffer.lower = lower;
    buffer.upper = upper;
    buffer.size = size;
    return buffer;
}

struct PlanResult : TmPlanResult {
    std::vector<uint64_t> offsets;
};

// Gives each buffer an offset in an arena that is as small as possible.
inline PlanResult Plan(const std::vector<TmBuffer>& buffers,
                       const TmPlanOptions& options = Defaults<TmPlanOptions>()) {
    PlanResult plan{Defaults<TmPlanResult>(), std::vector<uint64_t>(buffers.size())};
    Check(MemoryPlanner_plan(buffers.data(), buffers.size(), &options, plan.offsets.data(), &plan));
    return plan;
}

// Checks any plan, and returns the size of its arena.
inline uint64_t Verify(const std::vector<TmBuffer>& buffers, const std::vector<uint64_t>& offsets) {
    if (offsets.size() != buffers.size()) {
        throw Error(TM_ERROR_INVALID_ARGUMENT, "each buffer needs one offset");
    }
    return detail::Fetch<uint64_t>(MemoryPlanner_verify, buffers.data(), buffers.size(),
                                   offsets.data());
}

}  // namespace tensormem

#endif
