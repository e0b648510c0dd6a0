#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "cli/time_range.h"
#include "os/clock.h"

/* In 2026 its clocks skip 02:00 to 03:00 on 29 March, and repeat that hour on 25 October. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"

/* All but SINCE and UNTIL are in UTC, and in 2026. */
struct range_case {
	const char *now;
	const char *since;
	const char *until;
	const char *from; /* or NULL for none */
	const char *to;
};

static uint64_t utc(const char *text)
{
	struct tm time = {.tm_year = 126};

	assert_non_null(strptime(text, "%m-%d %H:%M", &time));
	return timegm(&time) * NS_PER_S;
}

static void check(const struct range_case *cases, size_t count)
{
	for (const struct range_case *row = cases; row < cases + count; row++) {
		struct report_range range;
		struct error error;

		if (parse_time_range(row->since, row->until, utc(row->now), &range, &error))
			fail_msg("case %ld: %s", row - cases, error.text);
		if (range.from != (row->from ? utc(row->from) : 0) ||
		    range.to != (row->to ? utc(row->to) : RANGE_NO_END))
			fail_msg("case %ld gave %lu to %lu", row - cases, range.from, range.to);
	}
}

static void test_every_form(void **state)
{
	static const struct range_case cases[] = {
		{"01-31 15:00", "14:05", NULL, "01-31 13:05", NULL},
		{"01-31 15:00", "9:05:00", "now", "01-31 08:05", "01-31 15:00"},
		{"01-31 15:00", "14:05Z", "14:10 UTC", "01-31 14:05", "01-31 14:10"},
		{"01-31 15:00", "2h", "1h30m", "01-31 13:00", "01-31 13:30"},
		{"01-31 15:00", NULL, "1d", NULL, "01-30 15:00"},
		{"07-31 15:00", "2026-01-31 14:05", NULL, "01-31 13:05", NULL},
		{"07-31 15:00", "2026-01-30", "2026-01-30 24:00", "01-29 23:00", "01-30 23:00"},
		{"07-31 15:00", "2026-01-31T14:05:00.000Z", NULL, "01-31 14:05", NULL},
		{"07-31 15:00", "2026-01-31t14:05:00-05:30", NULL, "01-31 19:35", NULL},
		{"07-31 15:00", "2026-01-31 14:05 +0200", NULL, "01-31 12:05", NULL},
		{"07-31 15:00", "2026-07-01 14:05:00 CEST", NULL, "07-01 12:05", NULL},
	};
	struct report_range range;
	struct error error;

	(void)state;
	check(cases, ARRAY_SIZE(cases));
	assert_int_equal(
		parse_time_range("2026-01-31T14:05:07.0123456789Z", NULL, 0, &range, &error), 0);
	assert_int_equal(range.from, utc("01-31 14:05") + 7012345678);
}

static void test_a_time_of_day_finds_its_date(void **state)
{
	static const struct range_case cases[] = {
		{"01-31 08:00", "14:05", NULL, "01-30 13:05", NULL},
		{"01-31 08:00", NULL, "14:05", NULL, "01-30 13:05"},
		{"01-31 08:00", "8:00", "14:05", "01-31 07:00", "01-31 13:05"},
		{"01-31 08:00", "14:00", "14:10", "01-30 13:00", "01-30 13:10"},
		{"01-31 13:05", "14:00", "14:10", "01-31 13:00", "01-31 13:10"},
		{"01-31 13:05", "10m", "14:10", "01-31 12:55", "01-31 13:10"},
		{"01-31 08:00", "23:50", "00:10", "01-30 22:50", "01-30 23:10"},
		{"01-31 23:30", "00:10", NULL, "01-31 23:10", NULL},
		{"01-31 22:00", "01:00", "22:00", "01-31 00:00", "01-31 21:00"},
		{"01-31 08:00", "2026-01-10 14:00", "14:10", "01-10 13:00", "01-10 13:10"},
		{"01-31 08:00", "23:50", "2026-01-10 00:10", "01-09 22:50", "01-09 23:10"},
	};

	(void)state;
	check(cases, ARRAY_SIZE(cases));
}

static void test_changes_of_the_clock(void **state)
{
	static const struct range_case cases[] = {
		{"03-29 08:00", "01:50", "03:10", "03-29 00:50", "03-29 01:10"},
		{"03-29 08:00", "14:05", NULL, "03-28 13:05", NULL},
		{"10-25 08:00", "02:10", "02:20", "10-25 00:10", "10-25 01:20"},
		{"10-25 00:30", "02:10", "02:20", "10-25 00:10", "10-25 01:20"},
		{"10-25 08:00", "02:10 CET", "02:20 CET", "10-25 01:10", "10-25 01:20"},
		{"12-01 08:00", "2026-10-25 02:10", "2026-10-25 02:20 CEST", "10-25 00:10",
		 "10-25 00:20"},
		{"10-25 08:00", "1d", NULL, "10-24 08:00", NULL},
	};

	(void)state;
	check(cases, ARRAY_SIZE(cases));
}

static void test_refusals(void **state)
{
	static const char *const cases[][3] = {
		{"14:10", "14:05",
		 "--since (2026-03-28 14:10:00) must be before --until (2026-03-28 14:05"},
		{"14:05", "14:05", "must be before"},
		{"1h", "2h", "give --since the greater"},
		{"2026-02-02", "2026-02-01", "must be before"},
		{"02:30", NULL, "the clocks went forward past that time on 2026-03-29"},
		{NULL, "2026-03-29 02:00", "--until '2026-03-29 02:00': the clocks went forward"},
		{"14:05 EST", NULL, "the local zone was then CET"},
		{"1969-12-31", NULL, "from 1970"},
		{"9999-01-01", NULL, "from 1970"},
	};
	static const char *const malformed[] = {
		"",	      "1405",	  "25:00",	  "14:60",	   "14:5",
		"14:05:",     "14:05+1",  "14:05 +25:00", "-2h",	   "2026-02-30",
		"2026-13-01", "26-01-31", "2026-01-31T",  "2026-01-31 14", "yesterday"};
	const uint64_t now = utc("03-29 08:00");
	struct report_range range;
	struct error error;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (!parse_time_range(cases[i][0], cases[i][1], now, &range, &error) ||
		    !strstr(error.text, cases[i][2]))
			fail_msg("case %zu: %s", i, error.text);
	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
		if (!parse_time_range(malformed[i], NULL, now, &range, &error) ||
		    !strstr(error.text, "--since takes a time such as"))
			fail_msg("'%s': %s", malformed[i], error.text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_form),
		cmocka_unit_test(test_a_time_of_day_finds_its_date),
		cmocka_unit_test(test_changes_of_the_clock),
		cmocka_unit_test(test_refusals),
	};

	setenv("TZ", BERLIN, 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
