#include "os/clock.h"

#include <string.h>

#include "base/memory.h"

int64_t time_namespace_offset_ns;

/*
 * The file is about the namespace of our children. A process whose own differs cannot start
 * threads, and so cannot record.
 */
__attribute__((constructor)) static void read_time_namespace(void)
{
	static const char clock[] = "monotonic";
	auto_fclose FILE *file = fopen("/proc/self/timens_offsets", "re");

	for (char line[128], *rest; file && fgets(line, sizeof(line), file);) {
		if (strncmp(line, clock, strlen(clock)) != 0)
			continue;

		const int64_t seconds = strtoll(line + strlen(clock), &rest, 10);

		time_namespace_offset_ns = seconds * (int64_t)NS_PER_S + strtoll(rest, NULL, 10);
	}
}
