/* The writer and the reader in one process, as the daemon and record use them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "../support/synthetic.h"
#include "os/clock.h"
#include "capture/file.h"
#include "capture/writer.h"
#include "report/common/shares.h"
#include "report/load/load.h"
#include "report/text/top_cause.h"

#define STARTED NS_PER_S

static struct {
	char folder[32];
	char *path;
	struct capture_writer *writer;
	struct synthetic made;
	struct capture_totals totals;
	struct error error;
} test;

static atomic_bool writing;

static int set_up(void **state)
{
	const struct capture_settings settings = {
		.events = &(struct event){.name = "cpu-clock", .is_time = true, .period = 1000},
		.event_count = 1,
		.started = STARTED,
	};

	(void)state;
	memset(&test, 0, sizeof(test));
	strcpy(test.folder, "/tmp/perfgate-test-XXXXXX");
	test.path = xasprintf("%s/a.db", mkdtemp(test.folder));
	return capture_create(test.path, &settings, -1, -1, &test.writer, &test.error);
}

static int finish(void)
{
	return test.writer ? capture_finish(take(test.writer), &test.error) : 0;
}

static int tear_down(void **state)
{
	auto_free char *old = xasprintf("%s.old", test.path);
	const int status = finish();

	(void)state;
	unlink(test.path);
	unlink(old);
	free(test.path);
	synthetic_free(&test.made);
	return status ?: rmdir(test.folder);
}

static int commit(void)
{
	return capture_commit(test.writer, &test.totals, &test.error);
}

static struct window window_at(uint64_t start, uint64_t duration_ns)
{
	return (struct window){.thread = {1, 1, "app"},
			       .start = STARTED + start,
			       .duration_ns = duration_ns,
			       .times.running = duration_ns};
}

static void add_samples(int64_t window, const char *stack, uint64_t time, int count)
{
	const struct sample sample = {.thread = {1, 1, "app"},
				      .time = STARTED + time,
				      .weight = 1000,
				      .stack = synthetic_stack(&test.made, stack)};

	while (count--)
		capture_add_sample(test.writer, window, &sample);
}

static void add_window(uint64_t start, uint64_t duration_ns, const char *stack, int samples)
{
	const struct window window = window_at(start, duration_ns);

	add_samples(capture_add_window(test.writer, &window), stack, start, samples);
	histogram_add(&test.totals.histogram, duration_ns);
}

static int load(struct selection *selection, struct report_range range)
{
	static _Thread_local struct allowance allowance;
	const char *path = test.path;
	struct error error;
	const int status = selection_load(
		&(struct report_request){.paths = &path, .path_count = 1, .filter.range = range},
		&allowance, selection, &error);

	if (status)
		fprintf(stderr, "%s\n", error.text);
	return status;
}

static uint64_t total_within(struct report_range range)
{
	auto_with(selection_free) struct selection selection;

	assert_int_equal(load(&selection, range), 0);

	uint64_t total = 0;

	for (struct share_walk walk = {.selection = &selection}; shares_next(&walk);)
		total += walk.share.weight;
	return total;
}

static void test_ranges_choose_windows_by_their_end(void **state)
{
	const uint64_t wall = clock_ns(CLOCK_REALTIME) - now_ns() + STARTED;

	(void)state;
	add_window(0, 100, "a", 1);
	add_window(50, 200, "b", 1);
	add_window(60 * NS_PER_S, 400, "c", 1);
	assert_int_equal(commit(), 0);
	assert_int_equal(
		total_within((struct report_range){CLOCK_MONOTONIC, STARTED, STARTED + 100}), 100);
	assert_int_equal(
		total_within((struct report_range){CLOCK_MONOTONIC, STARTED + 100, STARTED + 250}),
		200);
	assert_int_equal(total_within((struct report_range){CLOCK_REALTIME, wall + 30 * NS_PER_S,
							    wall + 90 * NS_PER_S}),
			 400);
}

static void test_ranges_split_a_manual_window(void **state)
{
	const struct window manual = {.scope = PG_SCOPE_ALL, .start = STARTED, .duration_ns = 900};
	const int64_t id = capture_add_window(test.writer, &manual);

	(void)state;
	add_samples(id, "a", 100, 2);
	add_samples(id, "a", 700, 3);
	assert_int_equal(commit(), 0);
	assert_int_equal(
		total_within((struct report_range){CLOCK_MONOTONIC, STARTED, STARTED + 500}), 2000);
	assert_int_equal(
		total_within((struct report_range){CLOCK_MONOTONIC, STARTED + 500, STARTED + 999}),
		3000);
}

/* A reader that meets the finish can make SQLite leave one. It must hold nothing. */
static void remove_empty_log(void)
{
	auto_free char *log = xasprintf("%s-wal", test.path);
	auto_free char *index = xasprintf("%s-shm", test.path);
	struct stat file;

	assert_true(stat(log, &file) || !file.st_size);
	unlink(log);
	unlink(index);
}

static void *read_until_done(void *faults)
{
	do {
		auto_with(selection_free) struct selection selection;

		*(int *)faults +=
			load(&selection, (struct report_range){0}) ||
			selection.totals.samples != selection.totals.kept * 100 ||
			selection.totals.kept != selection.counters.value[COUNTER_WINDOWS_KEPT];
	} while (atomic_load(&writing));
	return NULL;
}

static void test_threads_read_whole_commits_of_a_live_capture(void **state)
{
	pthread_t readers[2];
	int faults[2] = {0};
	int status = 0;

	(void)state;
	atomic_store(&writing, true);
	for (int i = 0; i < 2; i++)
		pthread_create(&readers[i], NULL, read_until_done, &faults[i]);
	for (int i = 0; i < 300 && !status; i++) {
		add_window(i, 10, "main|work", 100);
		status = commit();
	}
	status = status ?: finish();
	atomic_store(&writing, false);
	for (int i = 0; i < 2; i++)
		pthread_join(readers[i], NULL);
	assert_int_equal(status, 0);
	assert_int_equal(faults[0] + faults[1], 0);
	assert_int_equal(total_within((struct report_range){0}), 3000);
	remove_empty_log();
}

static void *read_all_until_done(void *faults)
{
	do {
		auto_with(selection_free) struct selection selection;

		*(int *)faults +=
			load(&selection, (struct report_range){0}) || selection.totals.kept != 1;
	} while (atomic_load(&writing));
	return NULL;
}

/* With one reader in it, finishing replaces the file, maybe just as another has opened it. */
static void test_a_reader_that_meets_the_finish_gets_every_commit(void **state)
{
	for (int round = 0; round < 60; round++) {
		pthread_t readers[3];
		int faults[3] = {0};

		add_window(0, 10, "main|work", 1);
		assert_int_equal(commit(), 0);
		atomic_store(&writing, true);
		for (int i = 0; i < 3; i++)
			pthread_create(&readers[i], NULL, read_all_until_done, &faults[i]);
		usleep(50 * round);

		const int status = finish();

		atomic_store(&writing, false);
		for (int i = 0; i < 3; i++)
			pthread_join(readers[i], NULL);
		assert_int_equal(status, 0);
		assert_int_equal(faults[0] + faults[1] + faults[2], 0);
		remove_empty_log();
		assert_int_equal(tear_down(state) ?: set_up(state), 0);
	}
}

static void test_an_update_brings_back_a_window_that_was_rolled_back(void **state)
{
	struct window window = window_at(0, 100);
	const int64_t id = capture_add_window(test.writer, &window);
	struct counters counters = {0};
	struct rlimit limit;

	(void)state;
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, limit.rlim_max});

	const int status = commit();

	setrlimit(RLIMIT_FSIZE, &limit);
	assert_true(status < 0);
	window = window_at(0, 500);
	capture_update_window(test.writer, id, &window);
	assert_int_equal(commit(), 0);
	capture_count(test.writer, &counters);
	assert_int_equal(counters.value[COUNTER_WINDOWS_KEPT], 1);
	assert_int_equal(counters.value[COUNTER_WINDOWS_LOST], 0);
	assert_int_equal(counters.value[COUNTER_WRITE_ERRORS], 1);
	assert_int_equal(total_within((struct report_range){0}), 500);
}

static void test_an_idle_commit_writes_one_page(void **state)
{
	auto_free char *log = xasprintf("%s-wal", test.path);
	struct stat before;
	struct stat after;

	(void)state;
	histogram_add(&test.totals.histogram, 1000);
	test.totals.counters.value[COUNTER_TICKS] = 5;
	assert_int_equal(commit(), 0);
	assert_int_equal(stat(log, &before), 0);
	test.totals.time = STARTED + NS_PER_S;
	assert_int_equal(commit(), 0);
	assert_int_equal(stat(log, &after), 0);
	assert_in_range(after.st_size - before.st_size, 4096, 4200);
}

static void test_only_a_capture_at_rest_is_set_aside(void **state)
{
	(void)state;
	assert_int_equal(capture_set_aside(test.path, &test.error), -EBUSY);
	assert_int_equal(capture_set_aside(test.folder, &test.error), -EINVAL);
	assert_int_equal(finish(), 0);
	assert_int_equal(capture_set_aside(test.path, &test.error), 0);
	assert_int_equal(access(test.path, F_OK), -1);
	assert_int_equal(capture_set_aside(test.path, &test.error), 0);
}

static void check_top_cause(const char *expected)
{
	auto_free char *text = NULL;

	assert_int_equal(commit(), 0);
	assert_int_equal(report_top_cause(test.path, &text, &test.error), 0);
	assert_string_equal(text ?: "none", expected);
}

static void test_top_cause(void **state)
{
	(void)state;
	check_top_cause("none");
	add_window(0, 3000, "main|serve|slow", 3);
	add_window(0, 1000, "main|serve|quick", 1);
	check_top_cause("75.0% of the time: running in slow\n  < serve < main");
	for (int i = 0; i < 100; i++)
		add_window(0, 1000, "main|later", 1000);
	check_top_cause("100% of the time in the last 51 windows: running in later\n  < main");
}

int main(void)
{
#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)
	const struct CMUnitTest tests[] = {
		TEST(test_ranges_choose_windows_by_their_end),
		TEST(test_ranges_split_a_manual_window),
		TEST(test_threads_read_whole_commits_of_a_live_capture),
		TEST(test_a_reader_that_meets_the_finish_gets_every_commit),
		TEST(test_an_update_brings_back_a_window_that_was_rolled_back),
		TEST(test_an_idle_commit_writes_one_page),
		TEST(test_only_a_capture_at_rest_is_set_aside),
		TEST(test_top_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
