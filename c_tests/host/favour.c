/* A pool that one thread has had to itself, when another thread or a fork comes to it. */
#include <errno.h>

#include "kernel.h"

enum { VISITS = 100, LONG_STREAK = 2000 };

static atomic_bool is_over;
static atomic_long turns;

static void use_the_pool(long mark) {
    long *blocks[8];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK((blocks[i] = alloc_cpu(20000 + i * 7000)));
        *blocks[i] = mark + (long)i;
    }
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK_EQ(*blocks[i], mark + (long)i);
        CHECK_OK(tensormem_free(blocks[i]));
    }
}

static void *reside(void *unused) {
    for (; !is_over; turns++) use_the_pool(100), free_cpu(filled(64, 1));
    return unused;
}

static void visit(void) {
    use_the_pool(200);
}

/* The new thread is likely to get the stack, and so the thread pointer, of the lost resident. */
static void *reside_briefly(void *unused) {
    for (int i = 0; i < LONG_STREAK / 16; i++) use_the_pool(300), free_cpu(filled(64, 1));
    return unused;
}

static void visit_in_a_child(void) {
    pid_t child = fork_child();
    if (child == 0) {
        kernel.skipped_seconds++;
        join(spawn(reside_briefly, NULL));
        visit();
        _exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
}

/* Returns how many visits had to end the resident's favour. */
static long interrupt_a_resident(void (*visitor)(void)) {
    CHECK_OK(CONFIGURE(.idle_milliseconds = TM_UNLIMITED));
    pthread_t resident = spawn(reside, NULL);
    for (int round = 0; round < VISITS; round++) {
        kernel.skipped_seconds++;
        for (long enough = turns + LONG_STREAK / 16; turns < enough;) usleep(50);
        visitor();
    }
    is_over = true;
    join(resident);
    CHECK_EQ(cpu_stats().live_blocks, 0);
    return kernel.barriers;
}

static void the_favour_ends_and_returns(void (*visitor)(void)) {
    long barriers = interrupt_a_resident(visitor);
    CHECK(kernel.has_barriers ? barriers >= VISITS / 2 : barriers == 0);
}

/* As with malloc, a request to cancel waits until the call is over. */
static void *visit_though_cancelled(void *has_returned) {
    pthread_cancel(pthread_self());
    visit();
    *(bool *)has_returned = true;
    pthread_testcancel();
    return NULL;
}

static void visit_on_a_cancelled_thread(void) {
    bool has_returned = false;
    CHECK(join(spawn(visit_though_cancelled, &has_returned)) == PTHREAD_CANCELED && has_returned);
}

/* Resizing is an allocation in the statistics, but must not take the turns to look at the clock. */
static void a_favourite_gives_idle_memory_back(int head_start) {
    free_cpu(alloc_cpu(64 * MIB));
    for (int i = 0; i < head_start; i++) free_cpu(alloc_cpu(20000));
    for (int i = 1; i <= 4 * LONG_STREAK; i++) {
        kernel.skipped_seconds += i % LONG_STREAK == 0 ? 100 : 0;
        free_cpu(realloc_cpu(alloc_cpu(20000), 30000));
    }
    CHECK_LE(cpu_stats().reserved, MIB);
}

static void a_filter_may_refuse_barriers_later(void) {
    kernel.barrier_errno = EPERM;
    CHECK_EQ(interrupt_a_resident(visit), kernel.has_barriers);
}

GROUP(favour) {
    CHECK(!getenv("TENSORMEM_MEMBARRIER") || !kernel.has_barriers);
    ALONE(the_favour_ends_and_returns(visit));
    ALONE(the_favour_ends_and_returns(visit_in_a_child));
    ALONE(the_favour_ends_and_returns(visit_on_a_cancelled_thread));
    ALONE(a_favourite_gives_idle_memory_back(0));
    ALONE(a_favourite_gives_idle_memory_back(1));
    ALONE(a_filter_may_refuse_barriers_later());
}
