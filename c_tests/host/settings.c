/* The settings of alloc_cpu, from the API and from the environment. */
#include <math.h>

#include "host.h"

static void set(const char *name, const char *value) {
    CHECK_EQ(setenv(name, value, 1), 0);
}

static void check_fill(const char *pattern) {
    static const size_t sizes[] = {1, 6, 64, 1001, 100002};
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        char *block = alloc_cpu(sizes[i / 2]);
        for (size_t at = 0; at < sizes[i / 2]; at++) CHECK_EQ(block[at], pattern[at % 4]);
        free_cpu(memset(block, 0x11, sizes[i / 2]));
    }
}

static void fills_can_change_at_any_time(void) {
    free_cpu(filled(64, 0x11));
    CHECK_OK(CONFIGURE(.zero_fill = TM_ON));
    check_fill("\0\0\0\0");
    CHECK_OK(CONFIGURE(.junk_fill = TM_JUNK_PATTERN));
    check_fill("\xEF\xBE\xED\x7F");
    CHECK_OK(CONFIGURE(.junk_fill = TM_JUNK_NAN));
    check_fill("\xFF\xFF\xFF\xFF");
    CHECK_FAILS(CONFIGURE(.zero_fill = TM_ON, .junk_fill = TM_JUNK_PATTERN),
                TM_ERROR_INVALID_ARGUMENT, "both on");
    check_fill("\xFF\xFF\xFF\xFF");
    char *block = alloc_cpu_zeroed(32768, 1);
    CHECK(holds(block, 32768, 0));
    block = realloc_cpu(block, 65536);
    CHECK(holds(block, 32768, 0) && holds(block + 32768, 32768, 0xFF));
    free_cpu(block);
}

static void junk_is_what_floats_make_of_it(void) {
    CHECK_OK(CONFIGURE(.junk_fill = TM_JUNK_PATTERN));
    union {
        float f32;
        double f64;
        uint16_t halves[2];
    } *pattern = alloc_cpu(8), *nan;
    CHECK(isnan(pattern->f32) && pattern->f64 > 1.67e308 && isfinite(pattern->f64));
    CHECK(pattern->halves[0] == 0xBEEF && pattern->halves[1] == 0x7FED);
    CHECK_OK(CONFIGURE(.junk_fill = TM_JUNK_NAN));
    nan = alloc_cpu(8);
    CHECK(isnan(nan->f32) && isnan(nan->f64) && nan->halves[0] == 0xFFFF);
    free_cpu(pattern);
    free_cpu(nan);
}

static void the_api_comes_before_the_variables(void) {
    set("TENSORMEM_CPU_LIMIT", "1.5MiB");
    set("TENSORMEM_JUNK_FILL", "on");
    check_fill("\xEF\xBE\xED\x7F");
    CHECK_EQ(cpu_stats().limit, 3 * MIB / 2);
    CHECK_OK(CONFIGURE(.limit = TM_UNLIMITED, .junk_fill = TM_JUNK_OFF, .zero_fill = TM_ON));
    check_fill("\0\0\0\0");
    CHECK_EQ(cpu_stats().limit, TM_UNLIMITED);
    CHECK_OK(tensormem_configure_cpu(NULL));
    CHECK_EQ(cpu_stats().limit, 3 * MIB / 2);
}

static void a_bad_variable_is_named_until_it_is_mended(const char *name, const char *value) {
    set(name, value);
    CHECK_REFUSED(alloc_cpu(1), TM_ERROR_INVALID_ARGUMENT, name);
    CHECK_LAST_ERROR(TM_ERROR_INVALID_ARGUMENT, value);
    set(name, "");
    free_cpu(filled(1, 0));
}

static void both_fills_are_an_error(void) {
    set("TENSORMEM_ZERO_FILL", "1");
    set("TENSORMEM_JUNK_FILL", "NaN");
    CHECK_REFUSED(alloc_cpu(1), TM_ERROR_INVALID_ARGUMENT, "both on");
}

static void the_layout_is_fixed_at_first_use(void) {
    CHECK_OK(CONFIGURE(.pool = TM_OFF));
    CHECK_OK(CONFIGURE(.huge_pages = TM_HUGE_PAGES_OFF));
    free_cpu(filled(MIB, 1));
    CHECK_GE(cpu_stats().reserved, MIB);
    CHECK_FAILS(CONFIGURE(.pool = TM_OFF), TM_ERROR_INVALID_STATE, "fixed");
    CHECK_FAILS(CONFIGURE(.huge_pages = TM_HUGE_PAGES_ON), TM_ERROR_INVALID_STATE, "fixed");
    CHECK_FAILS(CONFIGURE(.numa = TM_NUMA_STRICT), TM_ERROR_INVALID_STATE, "fixed");
    CHECK_OK(CONFIGURE(.huge_pages = TM_HUGE_PAGES_OFF, .limit = GIB));
    CHECK_FAILS(CONFIGURE(.numa = 9), TM_ERROR_INVALID_ARGUMENT, "numa cannot be 9");
    CHECK_FAILS(CONFIGURE(.limit = (uint64_t)-2), TM_ERROR_INVALID_ARGUMENT, "2^63");
    CHECK_EQ(cpu_stats().limit, GIB);
    CHECK_OK(AllocatorFacade_set_limit(CPU, 2 * GIB));
    for (int again = 0; again < 2; again++) CHECK_OK(CONFIGURE(.zero_fill = TM_OFF));
    CHECK_EQ(cpu_stats().limit, 2 * GIB);
    CHECK_OK(CONFIGURE(.limit = GIB));
    CHECK_EQ(cpu_stats().limit, GIB);
}

static void without_a_pool_nothing_is_kept(void) {
    set("TENSORMEM_POOL", "off");
    for (uint64_t round = 1; round <= 3; round++) {
        free_cpu(filled(100, 1));
        TmStats stats = cpu_stats();
        CHECK(stats.reserved == 0 && stats.system_allocations == round);
        CHECK_EQ(stats.system_frees, round);
    }
}

static void check_pytorchs_variable(bool aligns_to_pages) {
    void *first = alloc_cpu(1), *second = alloc_cpu(1);
    uintptr_t both = (uintptr_t)first | (uintptr_t)second;
    CHECK_EQ(both % (size_t)sysconf(_SC_PAGESIZE) == 0, aligns_to_pages);
    CHECK_OK(CONFIGURE(.limit = GIB));
    free_cpu(first);
    free_cpu(second);
}

GROUP(settings) {
    ALONE(fills_can_change_at_any_time());
    ALONE((set("TENSORMEM_POOL", "0"), fills_can_change_at_any_time()));
    ALONE(junk_is_what_floats_make_of_it());
    ALONE(the_api_comes_before_the_variables());
    ALONE(a_bad_variable_is_named_until_it_is_mended("TENSORMEM_POOL", "maybe"));
    ALONE(a_bad_variable_is_named_until_it_is_mended("TENSORMEM_HUGE_PAGES", "2"));
    ALONE(a_bad_variable_is_named_until_it_is_mended("TENSORMEM_NUMA", "node0"));
    ALONE(a_bad_variable_is_named_until_it_is_mended("TENSORMEM_ZERO_FILL", "zero"));
    ALONE(a_bad_variable_is_named_until_it_is_mended("TENSORMEM_JUNK_FILL", "0xFF"));
    ALONE(a_bad_variable_is_named_until_it_is_mended("TENSORMEM_CPU_LIMIT", "-1"));
    ALONE(a_bad_variable_is_named_until_it_is_mended("TENSORMEM_IDLE_SECONDS", "nan"));
    ALONE(both_fills_are_an_error());
    ALONE(the_layout_is_fixed_at_first_use());
    ALONE(without_a_pool_nothing_is_kept());
    ALONE((set("THP_MEM_ALLOC_ENABLE", "1"), check_pytorchs_variable(true)));
    ALONE((set("THP_MEM_ALLOC_ENABLE", "true"), check_pytorchs_variable(false)));
    ALONE((set("THP_MEM_ALLOC_ENABLE", "1"), set("TENSORMEM_HUGE_PAGES", "auto"),
           check_pytorchs_variable(false)));
}
