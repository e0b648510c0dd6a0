/* The default budget: how busy a target is, and what that allows. */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/config.h"
#include "os/cgroup.h"
#include "os/clock.h"
#include "gate/budget.h"
#include "target/target.h"
#include "seeded.h"

#define START (1000 * NS_PER_S)
#define TICK (80 * NS_PER_MS)
#define WORK_NS (25 * NS_PER_MS)
#define WORKERS 4

static struct cpu_reading next_reading(struct cpu_meter *meter)
{
	const uint64_t asked_at = now_ns();

	cpu_meter_ask(meter);
	while (cpu_meter_latest(meter).time < asked_at)
		usleep(1000);
	return cpu_meter_latest(meter);
}

static double ms_used_since(struct cpu_meter *meter, struct cpu_reading *last)
{
	const uint64_t since = last->time;

	*last = next_reading(meter);
	return last->cpus * (double)(last->time - since) / NS_PER_MS;
}

static struct cpu_meter *start_meter(const struct target *target, struct cpu_reading *first)
{
	struct cpu_meter *meter = cpu_meter_start(target);

	while (!(*first = cpu_meter_latest(meter)).time)
		usleep(1000);
	return meter;
}

static void *work(void *unused)
{
	const uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + WORK_NS;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
		;
	return unused;
}

/* Has the work done by (t)hreads, (c)hildren that end, or ones that (s)tay until it (r)eaps. */
static void obey(char order, int socket_fd)
{
	static pid_t staying[WORKERS];
	pthread_t thread;
	int stop;

	for (int i = 0; i < WORKERS; i++) {
		if (order == 't') {
			pthread_create(&thread, NULL, work, NULL);
			pthread_join(thread, NULL);
		} else if (order == 'r') {
			kill(staying[i], SIGKILL);
			waitpid(staying[i], NULL, 0);
		} else if ((staying[i] = fork())) {
			waitpid(staying[i], &stop, WUNTRACED);
		} else {
			close(socket_fd);
			work(NULL);
			_exit(order == 's' ? raise(SIGSTOP) : 0);
		}
	}
}

static void a_trees_time_is_counted_once_whoever_used_it(void **state)
{
	static const char orders[] = "tcsr";
	struct target target = {.kind = TARGET_PIDS, .members_fd = -1};
	double used[sizeof(orders)];
	struct cpu_reading last;
	int ends[2];
	char order;

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

	const pid_t root = fork();

	close(ends[!root]);
	if (!root) {
		while (read(ends[0], &order, 1) == 1) {
			obey(order, ends[0]);
			send(ends[0], &order, 1, 0);
		}
		_exit(0);
	}
	vec_push(&target.roots.pids, root);

	struct cpu_meter *meter = start_meter(&target, &last);

	for (size_t i = 0; orders[i]; i++) {
		work(NULL); /* an outsider's */
		send(ends[1], &orders[i], 1, 0);
		recv(ends[1], &order, 1, 0);
		used[i] = ms_used_since(meter, &last);
	}
	cpu_meter_stop(meter);
	close(ends[1]);
	waitpid(root, NULL, 0);
	pid_list_free(&target.roots);
	/* The children's total has two parts, each in steps of 10 ms. */
	for (size_t i = 0; orders[i]; i++)
		assert_float_equal(used[i], orders[i] == 'r' ? 0 : 100, 24);
}

/* Others share them, so only a lower bound is known. */
static void expect_our_work_in(const struct target *target)
{
	struct cpu_reading last;
	struct cpu_meter *meter = start_meter(target, &last);

	for (int i = 0; i < 2 * WORKERS; i++)
		work(NULL);

	const double used = ms_used_since(meter, &last);

	cpu_meter_stop(meter);
	assert_true(used > 100);
}

static void the_machine_and_a_cgroup_are_measured(void **state)
{
	auto_free char *root = NULL;
	struct error error;

	(void)state;
	expect_our_work_in(&(struct target){.kind = TARGET_ALL});
	if (cgroup_folder("", &root, &error))
		skip();
	expect_our_work_in(&(struct target){.kind = TARGET_CGROUP, .cgroup_path = root});
}

static struct budget default_budget(const struct target *target, uint64_t now)
{
	struct rule *rule = rule_new();
	struct error error;

	assert_int_equal(rule_set(rule, "all", NULL, &error), 0);
	assert_int_equal(rule_set(rule, "during", "reclaim", &error), 0);
	assert_int_equal(rule_finish(rule, &error), 0);

	const struct budget budget = budget_start(rule, target, now);

	rule_free(rule);
	return budget;
}

static const struct target nobody = {.kind = TARGET_PIDS, .members_fd = -1};

/* Of a rule that has these LINES too. */
static struct budget daemon_budget(const char *lines)
{
	auto_close int file = memfd_create("config", 0);
	auto_free char *path = xasprintf("/proc/self/fd/%d", file);
	auto_with(config_free) struct config config = {};
	struct error error;

	dprintf(file, "[rule a]\nall = yes\nduring = reclaim\n%s", lines);
	assert_int_equal(config_load(path, &config, &error), 0);
	return budget_start(config.rules.items->rule, &nobody, START);
}

/* In nanoseconds of each millisecond, on each CPU that it falls on. */
struct load {
	uint64_t busy_cpus;
	uint64_t online_cpus;
	uint64_t probes;       /* on the busy ones */
	uint64_t stacks;       /* the same */
	uint64_t window_ticks; /* on all */
	uint64_t before_ticks; /* the same */
};

#define PERCENT 10000

/* When it first has windows shed, or else its probes detached; 0 if not within a minute. */
static uint64_t runs_out_after(struct budget budget, struct load load, bool detached)
{
	if (budget.meter)
		budget.cpus = (double)load.busy_cpus;
	budget_stop(&budget);
	for (uint64_t time = TICK; time < 60 * NS_PER_S; time += TICK) {
		const uint64_t busy_ms = load.busy_cpus * time / NS_PER_MS;
		const uint64_t online_ms = load.online_cpus * time / NS_PER_MS;
		const struct spending spent = {
			.probes_ns = busy_ms * load.probes + online_ms * load.before_ticks,
			.sampling_ns = busy_ms * load.stacks + online_ms * load.window_ticks,
			.spread_probes_ns = online_ms * load.before_ticks,
			.spread_sampling_ns = online_ms * load.window_ticks,
			.online_cpus = load.online_cpus,
		};

		budget_update(&budget, spent, START + time);
		if (detached ? budget.detach : budget.level != PG_BUDGET_OK)
			return time;
	}
	return 0;
}

static uint64_t detached_after(struct budget budget, uint64_t cpus, uint64_t probes)
{
	return runs_out_after(budget, (struct load){cpus, 512, .probes = probes}, true);
}

static void a_hot_function_is_caught_within_a_second_on_any_number_of_cpus(UNUSED void **state)
{
	for (uint64_t cpus = 1; cpus <= 512; cpus *= 8) {
		assert_int_equal(detached_after(default_budget(&nobody, START), cpus, 24 * PERCENT),
				 0);
		assert_int_not_equal(
			detached_after(default_budget(&nobody, START), cpus, 26 * PERCENT), 0);
		assert_in_range(detached_after(default_budget(&nobody, START), cpus, 48 * PERCENT),
				1, 700 * NS_PER_MS);
	}
}

static void the_daemon_allows_two_percent_of_each_busy_cpu(UNUSED void **state)
{
	for (uint64_t cpus = 1; cpus <= 512; cpus *= 8) {
		assert_int_equal(detached_after(daemon_budget(""), cpus, 19 * PERCENT / 10), 0);
		/* Twice its share uses up a second's credit in a second. */
		assert_in_range(detached_after(daemon_budget(""), cpus, 4 * PERCENT), NS_PER_S,
				NS_PER_S + TICK);
	}
}

static void a_clock_on_every_cpu_is_judged_by_what_each_loses(UNUSED void **state)
{
	for (uint64_t online = 1; online <= 512; online *= 8)
		for (uint64_t busy = 1; busy <= online; busy *= 8) {
			const uint64_t part = PERCENT / 2 - 100;
			const struct load within = {busy, online, part, part, part, part};
			const struct load wide = {busy, online, .window_ticks = 3 * PERCENT};
			const struct load before = {busy, online, .before_ticks = 3 * PERCENT};
			const struct load summed = {busy, online, .stacks = 3 * PERCENT / 2,
						    .window_ticks = PERCENT};

			assert_int_equal(runs_out_after(daemon_budget(""), within, false), 0);
			assert_int_not_equal(runs_out_after(daemon_budget(""), wide, false), 0);
			assert_int_equal(runs_out_after(daemon_budget(""), wide, true), 0);
			assert_int_not_equal(runs_out_after(daemon_budget(""), before, true), 0);
			assert_int_not_equal(runs_out_after(daemon_budget(""), summed, false), 0);
		}
}

static void a_budget_that_is_given_is_of_one_cpu_on_any_machine(UNUSED void **state)
{
	for (uint64_t cpus = 1; cpus <= 512; cpus *= 8)
		for (uint64_t percent = 1; percent <= 3; percent += 2) {
			const uint64_t each = percent * PERCENT / cpus;
			const struct load loads[] = {{cpus, cpus, .probes = each},
						     {1, cpus, .window_ticks = each},
						     {1, cpus, .before_ticks = each}};

			for (size_t i = 0; i < ARRAY_SIZE(loads); i++)
				assert_int_equal(runs_out_after(daemon_budget("budget = 2\n"),
								loads[i], false) > 0,
						 percent > 2);
		}
}

/* Reviews until what has been spent by now is judged. */
static void spend(struct budget *budget, uint64_t probes_ns)
{
	for (; budget->spent.probes_ns != probes_ns; usleep(1000))
		budget_review(budget, (struct spending){.probes_ns = probes_ns}, now_ns());
}

static void an_idle_target_is_allowed_a_quarter_of_one_cpu(void **state)
{
	const struct target idle = {.kind = TARGET_CGROUP, .cgroup_path = "/proc/self"};
	const uint64_t start = now_ns();
	struct budget budget = default_budget(&idle, start);

	(void)state;
	spend(&budget, 120 * NS_PER_MS);
	assert_false(budget.detach);
	spend(&budget, 10 * NS_PER_S);
	assert_true(budget.detach);
	assert_float_equal(budget.probe_credit_ns / NS_PER_S,
			   0.5 - 40 + (double)(budget.time - start) / NS_PER_S, 0.5);
	budget_stop(&budget);
}

static void write_usage(const char *path, uint64_t us)
{
	auto_fclose FILE *file = fopen(path, "we");

	fprintf(file, "usage_usec %" PRIu64 "\nuser_usec 0\n", us);
}

static void a_target_that_becomes_busy_is_allowed_more_at_once(void **state)
{
	char folder[] = "/tmp/perfgate-test-XXXXXX";
	const struct target group = {.kind = TARGET_CGROUP, .cgroup_path = mkdtemp(folder)};
	auto_free char *path = xasprintf("%s/cpu.stat", folder);
	const uint64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);

	(void)state;
	write_usage(path, 0);

	struct budget budget = default_budget(&group, now_ns());

	while (!cpu_meter_latest(budget.meter).time)
		usleep(1000);
	write_usage(path, 1ULL << 40);
	spend(&budget, cpus * 120 * NS_PER_MS);
	budget_stop(&budget);
	unlink(path);
	rmdir(folder);
	assert_float_equal(budget.cpus, cpus, 0);
	assert_false(budget.detach);
}

static void hooks_that_stay_leave_half_of_the_budget_for_sampling(UNUSED void **state)
{
	for (uint64_t thousandths = 9; thousandths <= 15; thousandths += 6) {
		struct budget budget = budget_new(2, START);

		budget.keeps_probes = true;
		for (uint64_t time = TICK; time < 10 * NS_PER_S; time += TICK)
			budget_update(&budget,
				      (struct spending){.probes_ns = time / 5,
							.sampling_ns = time * thousandths / 1000},
				      START + time);
		assert_int_equal(budget.level, thousandths < 10 ? PG_BUDGET_OK : PG_BUDGET_SHED);
		assert_false(budget.detach);
	}
}

/* Late windows all the time, whose samples would take BUSY percent of a CPU at the full rate. */
static struct budget through_incident(uint64_t busy, uint64_t seconds)
{
	struct budget budget = budget_new(2, START);
	struct spending spent = {0};

	budget.thins = true;
	for (uint64_t time = TICK; time <= seconds * NS_PER_S; time += TICK) {
		spent.sampling_ns += TICK * busy / 100 / budget.stride;
		budget_update(&budget, spent, START + time);
		if (budget.level != PG_BUDGET_OK)
			break;
	}
	return budget;
}

static void an_incident_is_sampled_more_thinly_and_not_shed(UNUSED void **state)
{
	assert_int_equal(through_incident(1, 60).stride, 1);
	for (uint64_t busy = 5; busy <= 60; busy += 11) {
		struct budget budget = through_incident(busy, 60);

		assert_int_equal(budget.level, PG_BUDGET_OK);
		assert_float_equal((double)budget.spent.sampling_ns / NS_PER_S, 0.02 * 60, 0.05);
		budget_update(&budget, budget.spent, budget.time + 4 * NS_PER_S);
		assert_int_equal(budget.stride, 1);
	}
	assert_int_equal(through_incident(100, 60).level, PG_BUDGET_SHED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_trees_time_is_counted_once_whoever_used_it),
		cmocka_unit_test(the_machine_and_a_cgroup_are_measured),
		cmocka_unit_test(a_hot_function_is_caught_within_a_second_on_any_number_of_cpus),
		cmocka_unit_test(the_daemon_allows_two_percent_of_each_busy_cpu),
		cmocka_unit_test(a_clock_on_every_cpu_is_judged_by_what_each_loses),
		cmocka_unit_test(a_budget_that_is_given_is_of_one_cpu_on_any_machine),
		cmocka_unit_test(an_idle_target_is_allowed_a_quarter_of_one_cpu),
		cmocka_unit_test(a_target_that_becomes_busy_is_allowed_more_at_once),
		cmocka_unit_test(hooks_that_stay_leave_half_of_the_budget_for_sampling),
		cmocka_unit_test(an_incident_is_sampled_more_thinly_and_not_shed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
