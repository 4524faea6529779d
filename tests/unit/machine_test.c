#include <sys/stat.h>

#include "server/admission/machine.h"
#include "server/cli/flags.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test.h"

#define OWN "proc/self/cgroup"
#define TOP "sys/fs/cgroup/"

static const struct {
    const char *files[7][2];
    Machine expected;
} TREES[] = {
    {{{0}}, {SIZE_MAX, SIZE_MAX}},
    /* v2, in a container's own namespace */
    {{{OWN, "0::/\n"}, {TOP "cpu.max", "250000 100000\n"}, {TOP "memory.max", "1073741824\n"}},
     {2, GIB}},
    {{{OWN, "0::/\n"}, {TOP "cpu.max", "max 100000\n"}, {TOP "memory.max", "max\n"}},
     {SIZE_MAX, SIZE_MAX}},
    /* v2, where an ancestor is tighter, and a sibling is none of our business */
    {{{OWN, "0::/pod/box\n"},
      {TOP "pod/box/cpu.max", "400000 100000\n"},
      {TOP "pod/cpu.max", "50000 100000\n"},
      {TOP "pod/box/memory.high", "2147483648\n"},
      {TOP "pod/memory.max", "4294967296\n"},
      {TOP "other/memory.max", "4096\n"}},
     {1, 2 * GIB}},
    /* v1, told the host's path but with only its own group mounted */
    {{{OWN, "5:memory:/docker/a:b\n3:cpu,cpuacct:/docker/a:b\n1:name=systemd:/\n"},
      {TOP "cpu,cpuacct/cpu.cfs_quota_us", "300000\n"},
      {TOP "cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
      {TOP "memory/memory.limit_in_bytes", "536870912\n"}},
     {3, 512 * MIB}},
    {{{OWN, "5:memory:/job\n3:cpu:/\n0::/\n"},
      {TOP "cpu/cpu.cfs_quota_us", "-1\n"},
      {TOP "cpu/cpu.cfs_period_us", "100000\n"},
      {TOP "memory/job/memory.limit_in_bytes", "9223372036854771712\n"}},
     {SIZE_MAX, SIZE_MAX}},
    {{{OWN, "nonsense\n\n0::/"}, {TOP "cpu.max", "100000 0"}, {TOP "memory.max", ""}},
     {SIZE_MAX, SIZE_MAX}},
};

static void plant(const char *name, const char *text) {
    Path path = temp_folder_path(name);
    for (char *slash = path.text + strlen(temp_folder()); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path.text, 0700);
        *slash = '/';
    }
    temp_folder_write_text(name, text);
}

TEST_EACH(cgroup_limits_are_found, COUNT_OF(TREES)) {
    for (size_t i = 0; TREES[row].files[i][0]; i++)
        plant(TREES[row].files[i][0], TREES[row].files[i][1]);
    Machine machine = machine_read_cgroups(temp_folder());
    ck_assert_uint_eq(machine.n_cpus, TREES[row].expected.n_cpus);
    ck_assert_uint_eq(machine.memory, TREES[row].expected.memory);
}

TEST(counts_follow_the_machine_and_each_other) {
    Options options = OPTIONS_DEFAULT;
    sizing_choose_counts(&options, &(Machine){2, GIB});
    ck_assert_uint_eq(options.threads, 2);
    ck_assert_uint_eq(options.max_concurrent, 16);
    ck_assert_uint_eq(options.max_queue, 64);
    ck_assert_uint_eq(options.max_connections, 1024);

    options = OPTIONS_DEFAULT;
    options.threads = 100;
    options.max_queue = 0;
    sizing_choose_counts(&options, &(Machine){2, GIB});
    ck_assert_uint_eq(options.max_concurrent, 800);
    ck_assert_uint_eq(options.max_queue, 0);
    ck_assert_uint_eq(options.max_connections, 1600);
}

TEST(the_budget_leaves_room_for_the_models) {
    Options options = OPTIONS_DEFAULT;
    Machine machine = {2, GIB};
    ck_assert_uint_eq(sizing_memory_budget(&options, &machine, 624 * MIB), 300 * MIB);
    ck_assert_uint_eq(sizing_memory_budget(&options, &machine, 2 * GIB), 16 * MIB);
    options.memory_budget = 5 * GIB;
    ck_assert_uint_eq(sizing_memory_budget(&options, &machine, 624 * MIB), 5 * GIB);
}
