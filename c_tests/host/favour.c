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

static void a_filter_may_refuse_barriers_later(void) {
    kernel.barrier_errno = EPERM;
    CHECK_EQ(interrupt_a_resident(visit), kernel.has_barriers);
}

GROUP(favour) {
    CHECK(!getenv("TENSORMEM_MEMBARRIER") || !kernel.has_barriers);
    ALONE(the_favour_ends_and_returns(visit));
    ALONE(the_favour_ends_and_returns(visit_in_a_child));
    ALONE(a_filter_may_refuse_barriers_later());
}
