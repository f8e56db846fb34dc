/* What alloc_cpu asks of the kernel: page faults, huge pages, page sizes and NUMA placement. */
#include <errno.h>
#include <linux/mempolicy.h>

#include "kernel.h"

#define THP "/sys/kernel/mm/transparent_hugepage/"
#define NODES "/sys/devices/system/node/"

/* Blocks of many sizes, freed in another order than they came. */
static void one_step(void) {
    void *blocks[120];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled((100 + i) << i % 15, (int)i);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        size_t at = i * 7 % COUNT(blocks);
        CHECK(holds(blocks[at], (100 + at) << at % 15, (int)at));
        free_cpu(blocks[at]);
    }
}

static void a_warm_pool_needs_no_kernel(void) {
    for (int round = 0; round < 8; round++) one_step();
    free_cpu(filled(256 * MIB, 1));
    long calls = kernel.calls, faults = page_faults();
    for (int round = 0; round < 3; round++) {
        one_step();
        free_cpu(filled(256 * MIB, 2));
    }
    CHECK_EQ(kernel.calls, calls);
    /* The kernel itself may move a few pages meanwhile. */
    CHECK_LE(page_faults() - faults, 16);
}

/* A survivor cuts off a gap that is too small for the next block, and that later steps need. */
static void gaps_go_back_before_growth_but_not_for_ever(void) {
    void *first = alloc_cpu(60 * MIB), *survivor = filled(MIB, 7);
    free_cpu(first);
    free_cpu(alloc_cpu(100 * MIB));
    CHECK_LE(cpu_stats().peak_reserved, 104 * MIB);
    CHECK(holds(survivor, MIB, 7));

    long calls = 0;
    for (int step = 0; step < 4; step++) {
        calls = kernel.calls;
        void *both[] = {alloc_cpu(70 * MIB), alloc_cpu(55 * MIB)};
        for (size_t i = 0; i < COUNT(both); i++) free_cpu(both[i]);
        free_cpu(alloc_cpu(115 * MIB));
    }
    CHECK_EQ(kernel.calls, calls);
}

static void a_gap_that_cannot_go_back_fails_nothing(void) {
    void *first = alloc_cpu(60 * MIB);
    CHECK(first && alloc_cpu(MIB));
    free_cpu(first);
    kernel.discard_errno = EINVAL;
    CHECK(alloc_cpu(100 * MIB));
    CHECK_GE(cpu_stats().reserved, 161 * MIB);
}

static void fresh_zeros_are_not_touched(void) {
    size_t resident = process_bytes("VmRSS");
    char *block = alloc_cpu_zeroed(256, MIB);
    CHECK_LE(process_bytes("VmRSS"), resident + 8 * MIB);
    CHECK(block && holds(block + 100 * MIB, MIB, 0));
}

static void a_spike_goes_back_on_request(void) {
    size_t resident = process_bytes("VmRSS");
    char *spike = alloc_cpu(2 * GIB);
    CHECK(spike);
    for (size_t at = 0; at < 2 * GIB; at += 32 * MIB) spike[at] = 1;
    free_cpu(spike);
    for (size_t i = 0; i < 1000; i++) filled(i % 10 ? 1000 : 20000, 1);
    uint64_t reserved = cpu_stats().reserved, released = tensormem_release(CPU);
    CHECK_EQ(cpu_stats().reserved, reserved - released);
    CHECK_LE(cpu_stats().reserved, 4 * MIB);
    CHECK_LE(process_bytes("VmRSS"), resident + 8 * MIB);
}

static void persistent_blocks_pin_no_temporaries(void) {
    void *temporaries[200];
    for (size_t i = 0; i < COUNT(temporaries); i++) {
        CHECK(AllocatorFacade_alloc_with(CPU, 40 * KIB, NULL, 0, TM_ALLOC_PERSISTENT));
        temporaries[i] = alloc_cpu(40 * KIB);
    }
    for (size_t i = 0; i < COUNT(temporaries); i++) free_cpu(temporaries[i]);
    tensormem_release(CPU);
    CHECK_LE(cpu_stats().reserved, cpu_stats().in_use + 64 * KIB);
}

static void *touch_a_page(void *barrier) {
    void *block = filled(4 * KIB, 1);
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return block;
}

static void idle_threads_cost_little(void) {
    pthread_barrier_t barrier;
    pthread_t threads[200];
    pthread_barrier_init(&barrier, NULL, COUNT(threads) + 1);
    size_t resident = process_bytes("VmRSS");
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = spawn(touch_a_page, &barrier);
    pthread_barrier_wait(&barrier);
    CHECK_LE(cpu_stats().reserved, COUNT(threads) * 32 * KIB);
    /* Their stacks are most of it, and grow with the page size. */
    size_t each = 64 * KIB + 8 * (size_t)sysconf(_SC_PAGESIZE);
    CHECK_LE(process_bytes("VmRSS"), resident + COUNT(threads) * each);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(threads); i++) free_cpu(join(threads[i]));
}

/* `flag` is what the kernel shows for the advice: "hg", "nh", or null for none. */
static void check_huge_pages(const char *system_mode, int32_t setting, const char *flag) {
    if (access(THP "enabled", R_OK) != 0) return;
    fake_file(THP "enabled", system_mode);
    setenv("TENSORMEM_LOG", "on", 1);
    CHECK_OK(CONFIGURE(.huge_pages = setting));
    capture_stderr();
    void *blocks[] = {filled(100, 1), filled(4 * MIB, 1)};
    CHECK_EQ(strstr(captured(), "without huge pages") != NULL, flag == NULL);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(flag ? has_vm_flag(blocks[i], flag) : !has_vm_flag(blocks[i], "hg"));
    }
    CHECK_EQ(cpu_stats().refused_hints > 0, !flag && setting == TM_HUGE_PAGES_ON);
}

static void large_blocks_start_on_a_huge_page_when_asked(void) {
    fake_file(THP "enabled", "always [madvise] never\n");
    CHECK_OK(CONFIGURE(.huge_pages = TM_HUGE_PAGES_ON));
    free_cpu(alloc_cpu(64 * MIB));
    for (int round = 0; round < 5; round++) {
        CHECK(alloc_cpu(100000));
        CHECK_EQ((uintptr_t)filled(2 * MIB, 1) % (2 * MIB), 0);
    }
}

static void pages_may_be_of_64_kib(void) {
    kernel.page_size = 64 * KIB;
    fake_file(THP "enabled", "[always] madvise never\n");
    fake_file(THP "hpage_pmd_size", "536870912\n");
    CHECK_OK(CONFIGURE(.numa = TM_NUMA_STRICT));
    one_step();
    char *before = filled(20000, 1), *dirty = filled(40 * MIB, 2), *after = filled(20000, 3);
    free_cpu(dirty);
    CHECK(holds(dirty = alloc_cpu_zeroed(40, MIB), 40 * MIB, 0));
    free_cpu(dirty);
    CHECK_GE(tensormem_release(CPU), 39 * MIB);
    CHECK(holds(before, 20000, 1) && holds(after, 20000, 3));

    TmBuddyAllocator *pool = cpu_pool(256, 10000, NULL);
    CHECK_OK(tensormem_free(memset(BuddyAllocator_alloc(pool, 5000), 1, 5000)));
    CHECK_OK(tensormem_free(memset(BuddyAllocator_alloc(pool, 70000), 1, 70000)));
    BuddyAllocator_delete(pool);
    CHECK_OK(tensormem_last_status());
    if (getenv("THP_MEM_ALLOC_ENABLE")) CHECK_EQ((uintptr_t)after % kernel.page_size, 0);
}

static void have_two_nodes(void) {
    fake_file(NODES "online", "0,70\n");
    fake_file(NODES "node0/cpulist", "0\n");
    fake_file(NODES "node70/cpulist", "1\n");
}

static void check_placed(const void *block, int node, int mode) {
    TmBlockInfo info = {.struct_size = sizeof info};
    CHECK_OK(tensormem_block_info(block, &info));
    CHECK(info.place.index == node && binding_of(block));
    CHECK(binding_of(block)->node == node && binding_of(block)->mode == mode);
}

static void memory_follows_the_thread(int32_t setting, int mode) {
    have_two_nodes();
    CHECK_OK(CONFIGURE(.numa = setting));
    void *small = NULL, *large = NULL;
    for (int round = 0; round < 4; round++) {
        kernel.cpu = round % 2;
        free_cpu(small);
        free_cpu(large);
        if (setting == TM_NUMA_STRICT) check_placed(alloc_cpu(100), 70 * kernel.cpu, mode);
        check_placed(large = alloc_cpu(MIB), 70 * kernel.cpu, mode);
        check_placed(small = alloc_cpu(100), 70 * kernel.cpu, mode);
    }
    check_placed(AllocatorFacade_alloc((TmPlace){TM_PLACE_CPU, 0}, 100, NULL), 0, mode);
    CHECK_OK(tensormem_last_status());
    CHECK_REFUSED(AllocatorFacade_alloc((TmPlace){TM_PLACE_CPU, 1}, 100, NULL),
                  TM_ERROR_INVALID_ARGUMENT, "no NUMA node 1");
}

static void a_policy_of_the_process_is_left_alone(void) {
    have_two_nodes();
    kernel.policy = MPOL_INTERLEAVE;
    one_step();
    CHECK_EQ(kernel.binding_count, 0);
}

static void a_refused_preference_is_counted(int cause) {
    have_two_nodes();
    kernel.numa_errno = cause;
    setenv("TENSORMEM_LOG", "on", 1);
    capture_stderr();
    one_step();
    CHECK(strstr(captured(), "without NUMA placement: mbind"));
    CHECK_GE(cpu_stats().refused_hints, 1);
}

static void a_refused_demand_fails_and_leaks_nothing(int cause) {
    kernel.numa_errno = cause;
    setenv("TENSORMEM_NUMA", "strict", 1);
    CHECK_REFUSED(alloc_cpu(100), TM_ERROR_SYSTEM, "mbind");
    size_t mapped = process_bytes("VmSize");
    for (int i = 0; i < 100; i++) CHECK_REFUSED(alloc_cpu(MIB), TM_ERROR_SYSTEM, strerror(cause));
    CHECK(process_bytes("VmSize") < mapped + MIB && cpu_stats().reserved == 0);
    kernel.numa_errno = 0;
    one_step();
}

static void first_use_survives_a_failure_at(long call) {
    have_two_nodes();
    kernel.failing_call = kernel.calls + call;
    void *blocks[] = {alloc_cpu(100), alloc_cpu(MIB)};
    kernel.failing_call = 0;
    one_step();
    for (size_t i = 0; i < COUNT(blocks); i++) CHECK_OK(tensormem_free(blocks[i]));
    tensormem_release(CPU);
    CHECK_EQ(cpu_stats().reserved, 0);
}

GROUP(pages) {
    ALONE(a_warm_pool_needs_no_kernel());
    ALONE(gaps_go_back_before_growth_but_not_for_ever());
    ALONE(a_gap_that_cannot_go_back_fails_nothing());
    ALONE(fresh_zeros_are_not_touched());
    ALONE(a_spike_goes_back_on_request());
    ALONE(persistent_blocks_pin_no_temporaries());
    ALONE(idle_threads_cost_little());
    ALONE(check_huge_pages("always [madvise] never\n", TM_DEFAULT, "hg"));
    ALONE(check_huge_pages("[always] madvise never\n", TM_HUGE_PAGES_OFF, "nh"));
    ALONE(check_huge_pages("always madvise [never]\n", TM_DEFAULT, NULL));
    ALONE(check_huge_pages("always madvise [never]\n", TM_HUGE_PAGES_ON, NULL));
    ALONE(large_blocks_start_on_a_huge_page_when_asked());
    ALONE(pages_may_be_of_64_kib());
    ALONE((setenv("THP_MEM_ALLOC_ENABLE", "1", 1), pages_may_be_of_64_kib()));
    ALONE(memory_follows_the_thread(TM_DEFAULT, MPOL_PREFERRED));
    ALONE(memory_follows_the_thread(TM_NUMA_STRICT, MPOL_BIND));
    ALONE(a_policy_of_the_process_is_left_alone());
    ALONE(a_refused_preference_is_counted(EPERM));
    ALONE(a_refused_preference_is_counted(ENOSYS));
    ALONE(a_refused_demand_fails_and_leaks_nothing(EPERM));
    ALONE(a_refused_demand_fails_and_leaks_nothing(ENOSYS));
    for (long call = 1; call <= 20; call++) ALONE(first_use_survives_a_failure_at(call));
}
