/* What lets hundreds of rules wait and start without holding each other up. */
#include <fcntl.h>
#include <semaphore.h>
#include <sys/eventfd.h>

#include "base/memory.h"
#include "daemon/path_watch.h"
#include "daemon/start_slots.h"
#include "os/clock.h"
#include "recorder/notices.h"
#include "seeded.h"

/* More than a user's inotify instances, by default. */
#define RULES 200

static void each_of_many_rules_hears_of_its_own_file(void **state)
{
	char folder[] = "/tmp/perfgate-test-XXXXXX";
	struct path_watcher *watcher = path_watcher_new();
	struct path_watch *watches[RULES];
	struct rule rules[RULES] = {0};
	auto_close int wake_fd = eventfd(0, EFD_NONBLOCK);
	eventfd_t wakes;

	(void)state;
	assert_non_null(mkdtemp(folder));
	for (int i = 0; i < RULES; i++) {
		rules[i].bpf_object = xasprintf("%s/%d", folder, i);
		watches[i] = path_watch_new(watcher, wake_fd);
		path_watch_await(watches[i], &rules[i]);
	}
	/* They share the folder's descriptor, which must outlast those that leave. */
	for (int i = 0; i < RULES; i++) {
		close(creat(rules[i].bpf_object, 0600));
		path_watcher_dispatch(watcher);
		for (int other = i; other < RULES; other++)
			assert_int_equal(path_watch_saw_change(watches[other]), other == i);
		assert_int_equal(eventfd_read(wake_fd, &wakes), 0);
		path_watch_free(watches[i]);
		unlink(rules[i].bpf_object);
		free(rules[i].bpf_object);
	}
	path_watcher_free(watcher);
	rmdir(folder);
}

static void a_start_that_hangs_loses_its_slot(void **state)
{
	const uint64_t patience_ns = 20 * NS_PER_MS;
	const uint64_t start = now_ns();
	struct start_slots slots;

	(void)state;
	start_slots_init(&slots, patience_ns);

	const struct start_slot hung = start_slots_take(&slots);

	for (int i = 1; i < START_SLOTS; i++)
		start_slots_take(&slots);

	const struct start_slot next = start_slots_take(&slots);

	assert_true(now_ns() - start >= patience_ns);
	assert_ptr_equal(next.place, hung.place);
	/* It is no longer the first one's to give. */
	start_slots_give_back(&slots, hung);
	assert_int_equal(*next.place, next.held_until);
	start_slots_give_back(&slots, next);
	assert_int_equal(*next.place, 0);
}

static sem_t log_is_read;
static char logged[8];

static void tell_slowly(const struct rule *rule, const char *text)
{
	const struct timespec deadline = deadline_of(now_ns() + 10 * NS_PER_S);

	(void)rule;
	if (!sem_clockwait(&log_is_read, CLOCK_MONOTONIC, &deadline))
		logged[strlen(logged)] = *text;
}

static void a_log_that_nobody_reads_holds_up_no_thread(void **state)
{
	struct notices notices;

	(void)state;
	sem_init(&log_is_read, 0, 0);
	notices_init(&notices, tell_slowly, NULL);
	notify(&notices.notifier, "a");
	notify(&notices.notifier, "b");
	sem_post(&log_is_read);
	sem_post(&log_is_read);
	notices_free(&notices);
	assert_string_equal(logged, "ab");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_of_many_rules_hears_of_its_own_file),
		cmocka_unit_test(a_start_that_hangs_loses_its_slot),
		cmocka_unit_test(a_log_that_nobody_reads_holds_up_no_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
