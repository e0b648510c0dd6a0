#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>

#include "base/memory.h"
#include "os/files.h"
#include "os/root.h"

static void opens_only_ordinary_files(void **state)
{
	auto_close int fd = untrusted_open(__FILE__);

	(void)state;
	assert_true(fd >= 0);
	assert_int_equal(untrusted_open("tests"), -EISDIR);
	assert_int_equal(untrusted_open("/dev/null"), -ENOEXEC);
	assert_int_equal(untrusted_open("tests/absent"), -ENOENT);
}

static void a_file_of_the_kernel_is_not_taken_for_a_binary(void **state)
{
	(void)state;
	assert_int_equal(file_open_in(0, "/proc/self/status"), -ENOEXEC);
	assert_int_equal(file_open_in(getpid(), "/proc/self/status"), -ENOEXEC);
}

static void stays_inside_the_root(void **state)
{
	auto_close int root = open("tests", O_PATH | O_CLOEXEC);
	auto_close int inside = untrusted_open_in(root, "/unit/untrusted_test.c", true);

	(void)state;
	assert_true(inside >= 0);
	assert_int_equal(untrusted_open_in(root, "../Makefile", true), -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(opens_only_ordinary_files),
		cmocka_unit_test(a_file_of_the_kernel_is_not_taken_for_a_binary),
		cmocka_unit_test(stays_inside_the_root),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
