/* Between a capture's times, which count from its start on the monotonic clock, and times of day.
 */
#pragma once

#include <stdbool.h>

#include "os/wall_clock.h"

/* Beyond any time in a capture, and no difference of two overflows. */
#define CAPTURE_FAR_NS (3LL << 60)
#define MAX_CLOCK_STEPS 4096

/* In nanoseconds since 1970. */
struct realtime_span {
	uint64_t from;
	uint64_t to;
};

struct capture_span {
	int64_t from;
	int64_t to;
};

/* Each takes the time of day at which the capture STARTED, and its STEPS. */
uint64_t capture_time_of_day(uint64_t started, const struct clock_steps *steps, int64_t time);
/* The earliest and the latest that the clock showed in SPAN. */
struct realtime_span capture_times_of_day(uint64_t started, const struct clock_steps *steps,
					  struct capture_span span);
/*
 * From the first to the last moment at which it showed a time in SPAN. If there is none within the
 * capture's duration, that is before or after it.
 */
struct capture_span capture_span_showing(uint64_t started, const struct clock_steps *steps,
					 uint64_t duration_ns, struct realtime_span span);

/* The setting "clock_steps". The caller frees it. */
char *clock_steps_format(const struct clock_steps *steps);
/* TEXT may be NULL. Returns false if it is damaged. */
bool clock_steps_parse(const char *text, struct clock_steps *steps);
