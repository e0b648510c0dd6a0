/* Lists of CPUs, and the PMU of each core of a hybrid processor. */
#include <string.h>
#include <sys/mman.h>

#include "base/memory.h"
#include "perf/pmu.h"
#include "seeded.h"

static void assert_reads_as(const char *text, const char *expected)
{
	auto_close int fd = memfd_create("cpus", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", fd);
	auto_with(cpu_list_free) struct cpu_list list = {0};
	char found[256] = "";
	struct error error;

	dprintf(fd, "%s", text);
	if (cpu_list_read(path, &list, &error)) {
		assert_string_equal("refused", expected);
		assert_non_null(strstr(error.text, path));
		return;
	}
	vec_for_each(cpu, &list.cpus)
		sprintf(found + strlen(found), "%d ", *cpu);
	assert_string_equal(found, expected);
}

static void sparse_lists_are_read_and_others_refused(void **state)
{
	(void)state;
	assert_reads_as("0\n", "0 ");
	assert_reads_as("0-2,5,254-256\n", "0 1 2 5 254 255 256 ");
	assert_reads_as("\n", "");
	assert_reads_as("(null)\n", "refused");
	assert_reads_as("-1\n", "refused");
	assert_reads_as("0-4000000000\n", "refused");
}

static void each_core_gets_its_own_pmu(void **state)
{
	/* CPU 7 is offline. */
	static const uint32_t types[] = {4, 4, 4, 4, 10, 10, 10, 0, 4, 10, 10, 10, 0};

	(void)state;
	for (int cpu = 0; cpu < (int)ARRAY_SIZE(types); cpu++) {
		assert_int_equal(core_pmu_of("tests/unit/sysfs/hybrid", cpu).type, types[cpu]);
		assert_int_equal(core_pmu_of("tests/unit/sysfs/uniform", cpu).type, 0);
	}
}

static void assert_named(const char *devices, const int *cpus, const char *expected)
{
	auto_with(cpu_list_free) struct cpu_list list = {0};

	while (*cpus >= 0)
		vec_push(&list.cpus, *cpus++);

	auto_free char *words = cores_in_words(devices, &list);

	assert_string_equal(words, expected);
}

static void cores_are_named_by_their_type(void **state)
{
	(void)state;
	assert_named("tests/unit/sysfs/hybrid", (int[]){4, 5, 6, 7, 9, 10, 11, -1},
		     "CPUs 4-6,9-11 (cpu_atom) and CPU 7 (no PMU)");
	assert_named("tests/unit/sysfs/big-little", (int[]){0, 2, 3, 4, 5, -1},
		     "CPUs 0,2-3 (armv8_cortex_a53) and CPUs 4-5 (armv8_cortex_a72)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sparse_lists_are_read_and_others_refused),
		cmocka_unit_test(each_core_gets_its_own_pmu),
		cmocka_unit_test(cores_are_named_by_their_type),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
