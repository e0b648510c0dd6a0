/* The cache of Python's code objects, and the kernels on which BPF may read them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "os/clock.h"
#include "os/kernel_version.h"
#include "symbol/runtime/python/codes.h"

static const struct runtime runtime = {.uid = 1};

static struct pg_python_entry describe(struct python_codes *codes, uint32_t stamp, uint64_t time)
{
	static const uint8_t table[1000] = {0x80};
	const struct python_item item = {
		.entry = {.address = 0x1000, .stamp = stamp},
		.code = {.first_line = (int32_t)stamp,
			 .sizes = {1, 4, sizeof(table)},
			 .widths = {1, 1}},
		.pieces = {(const uint8_t *)"f", (const uint8_t *)"a.py", table},
	};

	python_codes_learn(codes, &runtime, &item, time);
	return item.entry;
}

/* 0 if it is not known. */
static unsigned int line_of(struct python_codes *codes, struct pg_python_entry entry)
{
	const struct resolved_site *site = python_codes_site(codes, &runtime, &entry, 0);

	return site ? site->location->frames[0].line : 0;
}

static void churn_stays_within_the_limit_and_spares_the_code_in_use(void **state)
{
	struct python_codes codes;

	(void)state;
	python_codes_init(&codes);

	const struct pg_python_entry in_use = describe(&codes, 1, 0);
	const struct pg_python_entry unused = describe(&codes, 2, 0);

	for (uint32_t stamp = 3; stamp < 30000; stamp++) {
		assert_int_equal(line_of(&codes, describe(&codes, stamp, 0)), stamp);
		assert_int_equal(line_of(&codes, in_use), 1);
		python_codes_trim(&codes, 0);
	}
	assert_in_range(codes.by_key.count * 1000, PYTHON_CODES_MAX_BYTES / 4,
			PYTHON_CODES_MAX_BYTES);
	assert_int_equal(line_of(&codes, unused), 0);
	python_codes_free(&codes);
}

static void code_is_kept_for_as_long_as_bpf_counts_on_it(void **state)
{
	struct python_codes codes;

	(void)state;
	python_codes_init(&codes);

	const struct pg_python_entry entry = describe(&codes, 1, NS_PER_S);

	python_codes_trim(&codes, NS_PER_S + (1ULL << PG_PYTHON_PERIOD_BITS));
	assert_int_equal(line_of(&codes, entry), 1);
	python_codes_trim(&codes, 60 * NS_PER_S);
	assert_int_equal(line_of(&codes, entry), 0);
	assert_int_equal(codes.bytes, 0);
	python_codes_free(&codes);
}

static void kernels_that_could_freeze_are_known(void **state)
{
	static const struct {
		struct utsname system;
		bool is_safe;
	} rows[] = {
		{{.release = "6.1.25-37.47.amzn2023", .version = "#1 SMP"}, false},
		{{.release = "6.1.36", .version = "#1 SMP"}, true},
		{{.release = "6.1.0-9-amd64", .version = "#1 SMP Debian 6.1.27-1 (2023-05-08)"},
		 false},
		{{.release = "6.1.0-10-amd64", .version = "#1 SMP Debian 6.1.37-1 (2023-07-03)"},
		 true},
		{{.release = "6.2.0-39-generic", .version = "#40-Ubuntu SMP"}, false},
		{{.release = "6.12.9", .version = "#1 SMP"}, true},
		{{.release = "7.0-rc1", .version = "#1 SMP"}, true},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		assert_int_equal(kernel_reads_user_memory_safely(&rows[i].system), rows[i].is_safe);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(churn_stays_within_the_limit_and_spares_the_code_in_use),
		cmocka_unit_test(code_is_kept_for_as_long_as_bpf_counts_on_it),
		cmocka_unit_test(kernels_that_could_freeze_are_known),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
