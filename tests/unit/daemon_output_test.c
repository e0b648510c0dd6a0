#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "os/clock.h"
#include "daemon/stored_captures.h"
#include "daemon/output_folder.h"

#define KIB 1024L
#define LIMIT (1024 * KIB)

static char output[64];
static struct output_folder *folder;
static struct error error;

static int configure(struct output_folder *which, const char *path, uint64_t limit)
{
	struct locked_folder locked;
	int result = output_claim(which, path, &locked, &error);

	if (!result)
		output_configure(which, &locked, limit);
	return result;
}

static int set_up(void **state)
{
	(void)state;
	snprintf(output, sizeof(output), "/tmp/perfgate-store-XXXXXX");
	folder = output_new();
	return !mkdtemp(output) || configure(folder, output, LIMIT);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
	(void)info, (void)kind, (void)walk;
	return remove(path);
}

static int tear_down(void **state)
{
	(void)state;
	output_free(folder);
	return nftw(output, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *suffix, long bytes, time_t modified)
{
	auto_free char *name = xasprintf("%s%s", path, suffix);
	auto_free char *parent = xstrndup(path, strrchr(path, '/') - path);
	const struct timespec times[2] = {{.tv_sec = modified}, {.tv_sec = modified}};

	mkdir(parent, 0700);

	auto_close int file = open(name, O_WRONLY | O_CREAT, 0600);

	assert_int_equal(ftruncate(file, bytes), 0);
	assert_int_equal(futimens(file, times), 0);
}

/* As an earlier run would have left it. */
static char *old_capture(const char *rule, time_t time, long bytes)
{
	char *path = stored_capture_path(output, rule, time * 1000);

	write_file(path, "", bytes, time);
	return path;
}

static bool exists(const char *path, const char *suffix)
{
	auto_free char *name = xasprintf("%s%s", path, suffix);
	struct stat info;

	return !lstat(name, &info);
}

/* Later versions must know the files of this one. */
static void test_names_are_stable(void **state)
{
	auto_free char *path = stored_capture_path("/o", "a", 1769860800123);

	(void)state;
	assert_string_equal(path, "/o/a/20260131T120000.123Z-91f2832a.db");
}

static void test_the_oldest_go_first_with_their_side_files(void **state)
{
	auto_free char *newest = old_capture("a", 4000, 400 * KIB);
	auto_free char *killed = old_capture("removed-rule", 2000, 100 * KIB);
	auto_free char *newer = old_capture("b", 3000, 400 * KIB);
	auto_free char *orphan = stored_capture_path(output, "b", 1000000);

	(void)state;
	write_file(killed, "-wal", 300 * KIB, 2000);
	write_file(killed, "-shm", 32 * KIB, 2000);
	write_file(orphan, "-wal", 8 * KIB, 1000);
	output_enforce(folder, now_ns());
	assert_false(exists(killed, "") || exists(killed, "-wal") || exists(killed, "-shm"));
	assert_false(exists(orphan, "-wal"));
	assert_true(exists(newer, "") && exists(newest, ""));
	assert_int_equal(output_usage(folder).bytes, 800 * KIB);
	assert_int_equal(output_usage(folder).captures_deleted, 2);
}

static char *finished_capture(const char *rule, long bytes)
{
	char *path;

	assert_int_equal(output_reserve(folder, rule, &path, &error), 0);
	write_file(path, "", bytes, 1000);
	output_release(folder, path);
	return path;
}

static void test_a_hold_keeps_its_rules_captures_until_the_last_lets_go(void **state)
{
	auto_free char *earlier = finished_capture("a", LIMIT);
	auto_free char *current = NULL;

	(void)state;
	assert_int_equal(output_reserve(folder, "a", &current, &error), 0);
	write_file(current, "", LIMIT, 1000);

	struct output_hold *first = output_hold(folder, "a");
	struct output_hold *second = output_hold(folder, "a");

	output_release(folder, current);

	auto_free char *later = finished_capture("a", LIMIT);
	auto_free char *other = finished_capture("ab", LIMIT);

	output_let_go(folder, first);
	output_enforce(folder, now_ns());
	assert_true(exists(current, "") && exists(later, ""));
	assert_false(exists(earlier, "") || exists(other, ""));
	output_let_go(folder, second);
	output_enforce(folder, now_ns());
	assert_false(exists(current, "") || exists(later, ""));
}

static void test_files_of_others_stay_and_do_not_count(void **state)
{
	auto_free char *ours = old_capture("a", 9000, 2 * LIMIT);
	auto_free char *link = stored_capture_path(output, "a", 1);
	auto_free char *moved = xasprintf("%s/keep%s", output, strrchr(ours, '/'));
	auto_free char *mine = xasprintf("%s/a/mine.db", output);
	auto_free char *alike = xstrdup(ours);

	(void)state;
	strrchr(alike, '/')[4] = '1';
	write_file(moved, "", LIMIT, 1);
	write_file(mine, "", LIMIT, 1);
	write_file(alike, "", LIMIT, 1);
	write_file(ours, ".bak", LIMIT, 1);
	assert_int_equal(symlink(mine, link), 0);
	output_enforce(folder, now_ns());
	assert_false(exists(ours, ""));
	assert_true(exists(moved, "") && exists(mine, "") && exists(alike, ""));
	assert_true(exists(ours, ".bak") && exists(link, ""));
	assert_int_equal(output_usage(folder).bytes, 0);
}

static void test_an_open_capture_is_rotated_and_never_deleted(void **state)
{
	auto_free char *finished = old_capture("a", 5000, 500 * KIB);
	auto_free char *path = NULL;

	(void)state;
	assert_int_equal(output_reserve(folder, "a", &path, &error), 0);
	write_file(path, "", 100 * KIB, 1);
	output_enforce(folder, now_ns());
	assert_false(output_wants_rotation(folder, path));
	assert_true(exists(finished, ""));

	write_file(path, "-wal", 900 * KIB, 1);
	output_enforce(folder, now_ns());
	assert_true(output_wants_rotation(folder, path));
	assert_true(exists(path, "") && !exists(finished, ""));

	output_release(folder, path);
	output_enforce(folder, now_ns());
	assert_false(exists(path, ""));
}

static void test_an_output_has_one_daemon_and_can_move(void **state)
{
	auto_free char *elsewhere = xasprintf("%s/x/y", output);
	struct output_folder *second = output_new();
	auto_free char *path = NULL;

	(void)state;
	assert_int_equal(output_reserve(folder, "a", &path, &error), 0);
	assert_int_equal(configure(second, output, LIMIT), -EBUSY);
	assert_int_equal(configure(folder, output, 2 * LIMIT), 0);
	assert_int_not_equal(configure(folder, "/dev/null/x", 3 * LIMIT), 0);
	assert_int_equal(output_usage(folder).limit, 2 * LIMIT);
	assert_int_equal(configure(second, output, LIMIT), -EBUSY);
	assert_false(output_wants_rotation(folder, path));

	assert_int_equal(configure(folder, elsewhere, LIMIT), 0);
	assert_true(output_wants_rotation(folder, path));
	assert_int_equal(configure(second, output, LIMIT), 0);
	output_free(second);
}

#define with_store(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names_are_stable),
		with_store(test_the_oldest_go_first_with_their_side_files),
		with_store(test_a_hold_keeps_its_rules_captures_until_the_last_lets_go),
		with_store(test_files_of_others_stay_and_do_not_count),
		with_store(test_an_open_capture_is_rotated_and_never_deleted),
		with_store(test_an_output_has_one_daemon_and_can_move),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
