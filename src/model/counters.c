#include "model/counters.h"

#include <math.h>
#include <stdbool.h>

const struct counter_info counter_info[COUNTER_COUNT] = {
#define X(id, name, is_loss, help) [COUNTER_##id] = {#name, help, is_loss},
	COUNTERS(X)
#undef X
};

uint64_t counters_windows_seen(const struct counters *counters)
{
	uint64_t seen = 0;

	for (int counter = COUNTER_WINDOWS_KEPT; counter <= COUNTER_WINDOWS_LOST; counter++)
		seen += counters->value[counter];
	return seen;
}

void counters_add(struct counters *sum, const struct counters *counters)
{
	for (int reason = 0; reason < REASON_COUNT; reason++)
		sum->cause_ns[reason] += counters->cause_ns[reason];
	for (int counter = 0; counter < COUNTER_COUNT; counter++)
		sum->value[counter] += counters->value[counter];
}

double counters_blind_share(const struct counters *counters, uint64_t duration_ns)
{
	const double blind_ns = (double)counters->value[COUNTER_DETACHED_NS];

	return duration_ns ? fmin(1, blind_ns / (double)duration_ns) : 0;
}
