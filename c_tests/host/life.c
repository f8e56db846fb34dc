/* Threads that come and go, and the report of what a process leaves behind. */
#include "host.h"

static void *brief_life(void *inherited) {
    free_cpu(inherited);
    for (size_t size = 8; size < 100000; size *= 3) free_cpu(filled(size, 1));
    return filled(500, 2);
}

static void *live_in_turn(void *block, int count) {
    while (count--) block = join(spawn(brief_life, block));
    return block;
}

static void thousands_of_threads_leave_nothing(void) {
    void *block = live_in_turn(NULL, 100);
    size_t reserved = cpu_stats().reserved, resident = process_bytes("VmRSS");
    free_cpu(live_in_turn(block, 5000));
    CHECK_LE(cpu_stats().reserved, reserved + 64 * KIB);
    CHECK_LE(process_bytes("VmRSS"), resident + MIB);
}

/* Too many for each to have a shortcut to its cache. */
enum { CROWD = 400 };
static pthread_barrier_t all_are_here;

static void *live_in_a_crowd(void *number) {
    int byte = (int)((size_t)number % 256);
    void *small = filled(100, byte), *large = filled(20000, byte);
    pthread_barrier_wait(&all_are_here);
    for (size_t size = 8; size < 100000; size *= 3) CHECK_OK(tensormem_free(filled(size, 1)));
    CHECK(holds(small, 100, byte) && holds(large, 20000, byte));
    free_cpu(small);
    free_cpu(large);
    return NULL;
}

static void hundreds_of_threads_may_live_at_once(void) {
    pthread_t threads[CROWD];
    pthread_barrier_init(&all_are_here, NULL, CROWD);
    for (size_t i = 0; i < CROWD; i++) threads[i] = spawn(live_in_a_crowd, (void *)i);
    for (size_t i = 0; i < CROWD; i++) join(threads[i]);
    tensormem_release(CPU);
    CHECK_EQ(cpu_stats().reserved, 0);
}

static pthread_key_t key;
static int rounds;

/* It sets the key again, so that it runs both before and after the library's own clean-up. */
static void at_thread_exit(void *block) {
    CHECK_OK(tensormem_free(block));
    if (++rounds < 4) pthread_setspecific(key, filled(100, 1));
}

static void *set_key(void *unused) {
    pthread_setspecific(key, filled(100, 1));
    return unused;
}

static void a_keys_destructor_may_allocate_and_free(void) {
    CHECK_EQ(pthread_key_create(&key, at_thread_exit), 0);
    join(spawn(set_key, NULL));
    tensormem_release(CPU);
    CHECK(rounds == 4 && cpu_stats().reserved == 0);
}

static void a_process_may_have_no_keys_left(void) {
    while (pthread_key_create(&key, NULL) == 0) continue;
    free_cpu(live_in_turn(NULL, 3));
    tensormem_release(CPU);
    CHECK_EQ(cpu_stats().reserved, 0);
}

static void leak(void) {
    TmBuddyAllocator *pool = cpu_pool(256, MIB, NULL);
    CHECK(BuddyAllocator_alloc(pool, 5000));
    BuddyAllocator_delete(pool);
    for (int i = 0; i < 3; i++) CHECK(alloc_cpu(100));
    free_cpu(alloc_cpu(200));
}

static void check_report(const char *text) {
    CHECK(strstr(text, "tensormem: live blocks: 4 (5.18 KiB)\n  1 x 5000 bytes on cpu:"));
    CHECK(strstr(text, "\n  3 x 100 bytes on cpu:"));
}

static void leaks_are_reported_on_request(void) {
    leak();
    capture_stderr();
    uint64_t count = tensormem_report_leaks();
    check_report(captured());
    CHECK_EQ(count, 4);
}

static void leaks_are_reported_at_exit_if_asked(bool is_asked) {
    capture_stderr();
    setenv("TENSORMEM_LEAK_REPORT", is_asked ? "on" : "", 1);
    ALONE(leak());
    setenv("TENSORMEM_LEAK_REPORT", "off", 1);
    const char *text = captured();
    if (is_asked) check_report(text);
    CHECK(is_asked || strlen(text) == 0);
}

GROUP(life) {
    ALONE(thousands_of_threads_leave_nothing());
    ALONE(hundreds_of_threads_may_live_at_once());
    ALONE(a_keys_destructor_may_allocate_and_free());
    ALONE(a_process_may_have_no_keys_left());
    ALONE(leaks_are_reported_on_request());
    ALONE((setenv("TENSORMEM_POOL", "off", 1), leaks_are_reported_on_request()));
    ALONE(leaks_are_reported_at_exit_if_asked(true));
    ALONE(leaks_are_reported_at_exit_if_asked(false));
}
