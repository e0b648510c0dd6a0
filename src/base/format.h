/* Quantities as people read them. */
#pragma once

#include <stdint.h>

/* Returned by value, so that a call can stand in a printf argument list. */
struct formatted {
	char text[24];
};

/* Three significant digits: "850 ns", "12.4 ms", "3.00 s". */
struct formatted format_duration(uint64_t ns);
/* Local time, from nanoseconds since 1970: "2026-01-31", "14:05:09", "14:05:09.042", "CET". */
struct formatted format_date(uint64_t realtime);
struct formatted format_time(uint64_t realtime);
struct formatted format_time_ms(uint64_t realtime);
struct formatted format_zone(uint64_t realtime);
/* "512 B", "1.50 MiB". */
struct formatted format_bytes(uint64_t bytes);
