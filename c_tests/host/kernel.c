#undef _FORTIFY_SOURCE
#include "kernel.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>

struct Kernel kernel;

/* The C library's own function. */
#define REAL(name)                                     \
    ({                                                 \
        static void *_Atomic real_;                    \
        if (!real_) real_ = dlsym(RTLD_NEXT, #name);   \
        (__typeof__(&name))real_;                      \
    })

/* Counts a call on these pages, and says whether it is to fail. */
static bool refuses(const void *start, size_t size) {
    if (kernel.page_size) CHECK_EQ(((uintptr_t)start | size) % kernel.page_size, 0);
    if (++kernel.calls != kernel.failing_call) return false;
    errno = ENOMEM;
    return true;
}

void *mmap(void *hint, size_t size, int protection, int flags, int file, off_t offset) {
    if (refuses(hint, size)) return MAP_FAILED;
    size_t slack = kernel.page_size;
    char *start = REAL(mmap)(hint, size + slack, protection, flags, file, offset);
    return slack && start != MAP_FAILED ? start + -(uintptr_t)start % slack : start;
}

int munmap(void *start, size_t size) {
    int outcome = refuses(start, size) ? -1 : REAL(munmap)(start, size);
    void (*hook)(void) = kernel.after_munmap;
    if (hook) hook();
    return outcome;
}

int mprotect(void *start, size_t size, int protection) {
    return refuses(start, size) ? -1 : REAL(mprotect)(start, size, protection);
}

int madvise(void *start, size_t size, int advice) {
    bool discards = advice != MADV_HUGEPAGE && advice != MADV_NOHUGEPAGE;
    if (discards && kernel.discard_errno) return errno = kernel.discard_errno, -1;
    return refuses(start, size) ? -1 : REAL(madvise)(start, size, advice);
}

long sysconf(int name) {
    return name == _SC_PAGESIZE && kernel.page_size ? (long)kernel.page_size : REAL(sysconf)(name);
}

int sched_getcpu(void) {
    return kernel.cpu;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int outcome = REAL(clock_gettime)(clock, now);
    if (clock == CLOCK_MONOTONIC_COARSE) now->tv_sec += kernel.skipped_seconds;
    return outcome;
}

static long bind(const long *arguments) {
    if (refuses((void *)arguments[0], (size_t)arguments[1])) return -1;
    const unsigned long *mask = (void *)arguments[3];
    int node = 0;
    while (!(mask[node / 64] >> node % 64 & 1)) node++;
    CHECK(node + 1 < arguments[4]);
    kernel.bindings[kernel.binding_count++ % COUNT(kernel.bindings)] = (struct Binding){
        (uintptr_t)arguments[0], (uintptr_t)(arguments[0] + arguments[1]), (int)arguments[2], node};
    return 0;
}

const struct Binding *binding_of(const void *data) {
    CHECK_LE(kernel.binding_count, COUNT(kernel.bindings));
    for (size_t index = kernel.binding_count; index-- > 0;) {
        const struct Binding *binding = &kernel.bindings[index];
        if (binding->start <= (uintptr_t)data && (uintptr_t)data < binding->end) return binding;
    }
    return NULL;
}

static long barrier(int command) {
    kernel.barriers += command == MEMBARRIER_CMD_PRIVATE_EXPEDITED;
    if (kernel.barrier_errno) return errno = kernel.barrier_errno, -1;
    long outcome = REAL(syscall)(SYS_membarrier, command, 0, 0);
    kernel.has_barriers |= outcome == 0;
    return outcome;
}

long syscall(long number, ...) {
    long a[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT(a); i++) a[i] = va_arg(list, long);
    va_end(list);
    if ((number == SYS_mbind || number == SYS_get_mempolicy) && kernel.numa_errno) {
        errno = kernel.numa_errno;
        return -1;
    }
    if (number == SYS_membarrier) return barrier((int)a[0]);
    if (number == SYS_mbind) return bind(a);
    if (number == SYS_get_mempolicy) return *(int *)a[0] = kernel.policy, 0;
    bool sleeps = number == SYS_futex && (int)a[1] == FUTEX_WAIT_PRIVATE;
    kernel.sleepers += sleeps;
    long outcome = REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    kernel.sleepers -= sleeps;
    return outcome;
}

static struct {
    const char *path, *text;
} files[16];
static size_t file_count;

void fake_file(const char *path, const char *text) {
    CHECK(file_count < COUNT(files));
    files[file_count].path = path;
    files[file_count++].text = text;
}

int open64(const char *path, int flags, ...) {
    CHECK(!(flags & O_CREAT));
    bool is_hidden = false;
    for (size_t index = 0; index < file_count; index++) {
        is_hidden |= strncmp(path, "/sys/", 5) == 0 && strncmp(path, files[index].path, 10) == 0;
        if (strcmp(path, files[index].path) != 0) continue;
        int file = memfd_create("fake", 0);
        CHECK(pwrite(file, files[index].text, strlen(files[index].text), 0) > 0);
        return file;
    }
    return is_hidden ? (errno = ENOENT, -1) : REAL(open64)(path, flags);
}

static void (*library_before_fork)(void);

static void before_fork(void) {
    library_before_fork();
    if (kernel.before_fork) kernel.before_fork();
}

/* What glibc's pthread_atfork calls. The library is the first to. */
int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void), void *from) {
    if (!library_before_fork) {
        library_before_fork = before;
        before = before_fork;
    }
    return REAL(__register_atfork)(before, parent, child, from);
}

bool has_vm_flag(const void *data, const char *flag) {
    char line[512];
    bool is_around = false;
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps);
    do {
        CHECK(fgets(line, sizeof line, maps));
        uintptr_t start, end;
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &start, &end) == 2) {
            is_around = start <= (uintptr_t)data && (uintptr_t)data < end;
        }
    } while (!is_around || strncmp(line, "VmFlags:", 8) != 0);
    fclose(maps);
    return strstr(line + 8, flag);
}
