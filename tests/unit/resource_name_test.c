/* The spelling of paths and addresses. */
#include <string.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "stream/resource_name.h"
#include "seeded.h"

static void addresses_are_spelt_as_people_write_them(void **state)
{
	static const struct {
		struct pg_address address;
		const char *text;
	} rows[] = {
		{{.family = AF_INET, .port = 5432, .ip = {10, 0, 3, 7}}, "10.0.3.7:5432"},
		{{.family = AF_INET, .port = 8080}, ":8080"},
		{{.family = AF_INET6, .port = 8080}, ":8080"},
		{{.family = AF_INET6, .port = 80, .ip = {[15] = 1}}, "[::1]:80"},
		{{.family = AF_INET6, .port = 80, .ip = {[10] = 255, 255, 127, 0, 0, 1}},
		 "127.0.0.1:80"},
		{{.family = AF_UNIX, .path_size = 7, .path = "/run/a\0stale"}, "/run/a"},
		{{.family = AF_UNIX, .path_size = 4, .path = "\0busstale"}, "@bus"},
		{{.family = AF_UNIX, .path_size = PG_UNIX_PATH_SIZE + 1, .path = "/run/a"}, ""},
		{{.family = 0, .port = 1}, ""},
	};
	struct resource_name name;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		name_address(&rows[i].address, &name);
		assert_string_equal(name.text, rows[i].text);
	}
}

static void a_path_that_was_cut_says_so(void **state)
{
	struct pg_path path = {sizeof("log\0var"), true, "log\0var"};
	struct resource_name name;

	(void)state;
	name_path(&path, &name);
	assert_string_equal(name.text, "/var/log");
	path.reaches_root = false;
	name_path(&path, &name);
	assert_string_equal(name.text, ".../var/log");

	memset(path.names, 'x', sizeof(path.names));
	path.names_size = sizeof(path.names);
	name_path(&path, &name);
	assert_int_equal(strlen(name.text), strlen("...") + sizeof(path.names));
	path.names_size++;
	name_path(&path, &name);
	assert_string_equal(name.text, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_are_spelt_as_people_write_them),
		cmocka_unit_test(a_path_that_was_cut_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
