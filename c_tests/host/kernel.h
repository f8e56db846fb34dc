/* Stands between the library and the system, so that a test can watch its calls, refuse them, and
 * pretend to be another machine. The loader prefers these definitions to the C library's. */
#ifndef KERNEL_H
#define KERNEL_H

#include "host.h"

extern struct Kernel {
    /* If not 0: mappings are aligned to it, and calls on anything but whole pages end the test. */
    size_t page_size;
    /* If not 0: what mbind and get_mempolicy fail with. They never reach the real kernel. */
    int numa_errno;
    /* If not 0: what membarrier fails with, and madvise when it is to drop pages. */
    int barrier_errno, discard_errno;
    /* What get_mempolicy and sched_getcpu report. */
    int policy, cpu;
    /* If not 0: the memory call of this number fails. */
    long failing_call;
    /* Added to the coarse clock. */
    atomic_long skipped_seconds;
    /* Called, if set, after each munmap, and between the library's fork handler and the fork. */
    void (*_Atomic after_munmap)(void), (*_Atomic before_fork)(void);

    /* Calls of mmap, munmap, mprotect, madvise and mbind. */
    atomic_long calls;
    /* Whether membarrier has been registered for, and the barriers asked for since. */
    bool has_barriers;
    atomic_long barriers;
    /* Threads that sleep on a futex now. */
    atomic_long sleepers;
    struct Binding {
        uintptr_t start, end;
        int mode, node;
    } bindings[64];
    atomic_size_t binding_count;
} kernel;

/* Gives a path these contents. Once one file of a folder in /sys is faked, no other is there. */
void fake_file(const char *path, const char *text);

/* The latest mbind that covered `data`, or null. */
const struct Binding *binding_of(const void *data);

/* Whether the mapping around `data` has a two-letter flag of /proc/self/smaps. */
bool has_vm_flag(const void *data, const char *flag);

#endif
