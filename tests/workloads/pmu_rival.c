/*
 * pmu_rival pinned|flexible COUNT: another user of the PMU. Opens COUNT counters of cycles on each
 * CPU, starts them at a "go", logs "holding", and ends at the next.
 */
#include <linux/perf_event.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "workload.h"

int main(int argc, char **argv)
{
	const struct perf_event_attr cycles = {
		.size = sizeof(cycles),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.pinned = argc > 1 && !strcmp(argv[1], "pinned"),
		.disabled = 1,
	};
	const long count = number_argument(argc, argv, 2, 1);

	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
		for (long i = 0; i < count; i++)
			require(syscall(SYS_perf_event_open, &cycles, -1, cpu, -1, 0) >= 0,
				"perf_event_open");
	wait_for_go();
	require(!prctl(PR_TASK_PERF_EVENTS_ENABLE, 0, 0, 0, 0), "prctl");
	log_event("holding", "'counters': %ld", count);
	wait_for_go();
	return 0;
}
