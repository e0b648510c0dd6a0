#include "base/format.h"

#include <stdio.h>
#include <time.h>

static struct formatted scaled(uint64_t amount, double step, const char *const units[4])
{
	struct formatted out;
	double value = (double)amount;
	int unit = 0;

	for (; unit < 3 && value >= 999.5; unit++)
		value /= step;

	int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	snprintf(out.text, sizeof(out.text), "%.*f %s", decimals, value, units[unit]);
	return out;
}

struct formatted format_duration(uint64_t ns)
{
	return scaled(ns, 1000, (const char *const[]){"ns", "us", "ms", "s"});
}

struct formatted format_bytes(uint64_t bytes)
{
	return scaled(bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB"});
}

__attribute__((format(strftime, 2, 0))) static struct formatted format_local(uint64_t realtime,
									     const char *format)
{
	const time_t seconds = (time_t)(realtime / 1000000000);
	struct formatted out = {0};
	struct tm local;

	strftime(out.text, sizeof(out.text), format, localtime_r(&seconds, &local));
	return out;
}

struct formatted format_date(uint64_t realtime)
{
	return format_local(realtime, "%F");
}

struct formatted format_time(uint64_t realtime)
{
	return format_local(realtime, "%T");
}

struct formatted format_time_ms(uint64_t realtime)
{
	struct formatted out;

	snprintf(out.text, sizeof(out.text), "%.8s.%03lu", format_time(realtime).text,
		 realtime / 1000000 % 1000);
	return out;
}

struct formatted format_zone(uint64_t realtime)
{
	return format_local(realtime, "%Z");
}
