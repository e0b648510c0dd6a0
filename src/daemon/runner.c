#include "daemon/runner.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "os/clock.h"
#include "os/limits.h"
#include "base/log.h"
#include "daemon/program_watch.h"

/* The delay between attempts doubles from the first to the last. A watch cuts it short. */
#define FIRST_WAIT_NS (50 * NS_PER_MS)
#define LAST_WAIT_NS (5 * NS_PER_S)
#define FIRST_RETRY_NS (250 * NS_PER_MS)
#define LAST_RETRY_NS (60 * NS_PER_S)

struct runner {
	struct runner_context *context;
	char *name;
	char *description; /* of the newest rule; the main thread's */
	struct series *series;
	pthread_t thread;
	int wake_fd;
	atomic_uint references;
	atomic_bool stop_wanted;
	atomic_bool retry_wanted;
	atomic_bool stopped;
	_Atomic(struct rule *) next_rule;
	_Atomic enum runner_state state;
	_Atomic uint64_t busy_since;
	_Atomic uint64_t failures;

	/* The thread's own. */
	struct rule *rule;
	struct path_watch *paths;
	struct program_watch programs;
	char *complaint; /* the last one, which is not repeated */
	uint64_t last_attempt;
	uint64_t next_attempt;
	uint64_t delay_ns;
	uint64_t next_health_check;
};

static void set_state(struct runner *runner, enum runner_state state)
{
	if (atomic_exchange(&runner->state, state) != state)
		eventfd_write(runner->context->changed_fd, 1);
}

static void complain(struct runner *runner, const char *what, const struct error *error)
{
	if (runner->complaint && !strcmp(runner->complaint, error->text))
		return;
	free(runner->complaint);
	runner->complaint = xstrdup(error->text);
	log_line(runner->name, "%s: %s", what, error->text);
}

static uint64_t first_delay(enum runner_state state)
{
	return state == RUNNER_FAILED ? FIRST_RETRY_NS : FIRST_WAIT_NS;
}

static void back_off(struct runner *runner, enum runner_state state)
{
	uint64_t longest = state == RUNNER_FAILED ? LAST_RETRY_NS : LAST_WAIT_NS;

	if (state != runner->state)
		runner->delay_ns = 0;
	runner->delay_ns = MIN(MAX(2 * runner->delay_ns, first_delay(state)), longest);
	runner->next_attempt = now_ns() + runner->delay_ns;
	path_watch_await(runner->paths, runner->rule);
	set_state(runner, state);
}

/* A pid is never waited for: whatever gets that number next is another program. */
static bool pids_have_gone(const struct rule *rule)
{
	vec_for_each(pid, &rule->pids)
		if (kill(*pid, 0) && errno == ESRCH)
			return true;
	return false;
}

static void note_failure(struct runner *runner, int result, const struct error *error)
{
	if (result == -ENOENT && !pids_have_gone(runner->rule)) {
		complain(runner, "waiting", error);
		back_off(runner, RUNNER_WAITING);
		return;
	}
	runner->failures++;
	if (pids_have_gone(runner->rule)) {
		complain(runner, "ended", error);
		set_state(runner, RUNNER_ENDED);
	} else {
		complain(runner, "failed, and will be retried", error);
		back_off(runner, RUNNER_FAILED);
	}
}

static void attempt_start(struct runner *runner)
{
	struct error error;
	int result = series_start(runner->series, runner->rule, &error);

	runner->last_attempt = now_ns();
	if (result) {
		note_failure(runner, result, &error);
		return;
	}
	set_state(runner, RUNNER_RUNNING);
	runner->next_health_check = now_ns() + runner->context->health_check_ns;
	free(take(runner->complaint));
	program_watch_clear(&runner->programs);
	path_watch_guard(runner->paths, runner->rule);
}

static void follow_end(struct runner *runner, enum recorder_outcome outcome)
{
	series_stop(runner->series);
	if (outcome == RECORDER_MAX_WINDOWS || runner->rule->target == TARGET_PIDS) {
		log_line(runner->name, "ended: %s",
			 outcome == RECORDER_MAX_WINDOWS ? "it has kept max-windows windows"
							 : "its processes have gone");
		set_state(runner, RUNNER_ENDED);
		return;
	}
	log_line(runner->name, "its target has gone");
	runner->next_attempt = runner->last_attempt + FIRST_WAIT_NS;
	runner->delay_ns = 0;
	set_state(runner, RUNNER_WAITING);
}

/* Each step returns when the next is due. */
static uint64_t step_recording(struct runner *runner)
{
	/* An idle recorder would take seconds to find that its cgroup has been replaced. */
	if (path_watch_saw_change(runner->paths))
		series_check_health(runner->series);

	const enum recorder_outcome outcome = series_outcome(runner->series);

	if (outcome != RECORDER_GOES_ON) {
		follow_end(runner, outcome);
		return 0;
	}

	const uint64_t next_rotation =
		series_rotate_when_due(runner->series, runner->context->rotate_ns);

	/* A check that hangs leaves the runner busy, which starves the watchdog. */
	if (now_ns() >= runner->next_health_check) {
		series_check_health(runner->series);
		runner->next_health_check = now_ns() + runner->context->health_check_ns;
	}
	return MIN(next_rotation, runner->next_health_check);
}

static void attempt_in_turn(struct runner *runner)
{
	runner->busy_since = 0;

	const struct start_slot slot = start_slots_take(&runner->context->slots);

	runner->busy_since = now_ns();
	if (!runner->stop_wanted)
		attempt_start(runner);
	start_slots_give_back(&runner->context->slots, slot);
}

static void hasten(struct runner *runner, uint64_t least_delay_ns)
{
	runner->delay_ns = 0;
	runner->next_attempt = MIN(runner->next_attempt, runner->last_attempt + least_delay_ns);
}

static uint64_t step_trying(struct runner *runner)
{
	if (runner->state == RUNNER_ENDED)
		return PG_NEVER;
	if (path_watch_saw_change(runner->paths))
		hasten(runner, first_delay(runner->state));
	/* Before each attempt too, so that a program that starts during it counts as new. */
	if (now_ns() >= MIN(runner->programs.next_look, runner->next_attempt) &&
	    program_watch_look(&runner->programs, runner->rule))
		hasten(runner, FIRST_WAIT_NS);
	if (now_ns() < runner->next_attempt)
		return MIN(runner->programs.next_look, runner->next_attempt);
	/* It will fail at once. */
	if (runner->programs.lacks_cgroup)
		attempt_start(runner);
	else
		attempt_in_turn(runner);
	return 0;
}

static void take_orders(struct runner *runner)
{
	const bool has_changed = runner->next_rule;

	if (has_changed) {
		/* Before the rule is taken, or runner_state() would show the old one's state. */
		set_state(runner, RUNNER_STARTING);
		series_stop(runner->series);
		rule_free(runner->rule);
		runner->rule = atomic_exchange(&runner->next_rule, NULL);
	}
	if (atomic_exchange(&runner->retry_wanted, false) || has_changed) {
		runner->next_attempt = runner->delay_ns = 0;
		free(take(runner->complaint));
	}
}

static void rest_until(struct runner *runner, uint64_t deadline)
{
	struct pollfd wake = {.fd = runner->wake_fd, .events = POLLIN};
	uint64_t now = now_ns();
	const struct timespec timeout = timespec_of(deadline > now ? deadline - now : 0);
	eventfd_t ignored;

	runner->busy_since = 0;
	ppoll(&wake, 1, &timeout, NULL);
	eventfd_read(runner->wake_fd, &ignored);
	runner->busy_since = now_ns();
}

static void *run(void *argument)
{
	struct runner *runner = argument;

	pthread_setname_np(pthread_self(), "pg-rule");
	runner->paths = path_watch_new(runner->context->paths, runner->wake_fd);
	while (!runner->stop_wanted) {
		take_orders(runner);
		if (series_is_recording(runner->series))
			rest_until(runner, step_recording(runner));
		else
			rest_until(runner, step_trying(runner));
	}
	series_stop(runner->series);
	path_watch_free(runner->paths);
	program_watch_clear(&runner->programs);
	runner->busy_since = 0;
	runner->stopped = true;
	eventfd_write(runner->context->changed_fd, 1);
	return NULL;
}

static void free_runner(struct runner *runner)
{
	series_free(runner->series);
	rule_free(runner->next_rule);
	rule_free(runner->rule);
	cleanup_fd(&runner->wake_fd);
	free(runner->complaint);
	free(runner->description);
	free(runner->name);
	free(runner);
}

int runner_start(struct runner_context *context, struct rule *rule, struct runner **runner,
		 struct error *error)
{
	struct runner *created = xmalloc(sizeof(*created));

	*created = (struct runner){
		.context = context,
		.name = xstrdup(rule->name),
		.description = rule_describe(rule),
		.references = 1,
		.busy_since = now_ns(),
		.rule = rule,
	};
	created->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int code = created->wake_fd < 0 ? errno : 0;

	created->series =
		series_new(created->name, context->loop, context->output, created->wake_fd);
	code = code ?: pthread_create(&created->thread, NULL, run, created);
	if (code) {
		error_with_remedy(error, -code, "cannot start rule %s", created->name);
		free_runner(created);
		return -code;
	}
	*runner = created;
	return 0;
}

bool runner_update(struct runner *runner, struct rule *rule)
{
	char *description = rule_describe(rule);
	bool changed = strcmp(description, runner->description) != 0;

	free(runner->description);
	runner->description = description;
	rule_free(changed ? atomic_exchange(&runner->next_rule, rule) : rule);
	runner->retry_wanted = true;
	eventfd_write(runner->wake_fd, 1);
	return changed;
}

void runner_stop(struct runner *runner)
{
	runner->stop_wanted = true;
	eventfd_write(runner->wake_fd, 1);
}

bool runner_has_stopped(const struct runner *runner)
{
	return runner->stopped;
}

struct runner *runner_hold(struct runner *runner)
{
	runner->references++;
	return runner;
}

void runner_drop(struct runner *runner)
{
	if (--runner->references)
		return;
	pthread_join(runner->thread, NULL);
	free_runner(runner);
}

const char *runner_name(const struct runner *runner)
{
	return runner->name;
}

struct series *runner_series(const struct runner *runner)
{
	return runner->series;
}

const char *runner_state_name(enum runner_state state)
{
	static const char *const names[RUNNER_STATE_COUNT] = {
		"starting", "running", "paused", "waiting", "failed", "ended",
	};

	return names[state];
}

enum runner_state runner_state(const struct runner *runner)
{
	return runner->next_rule ? RUNNER_STARTING : runner->state;
}

void runner_status(struct runner *runner, struct runner_status *status)
{
	/* The state goes first, so that the counts of a rule that has ended are final. */
	status->state = runner_state(runner);
	status->failures = runner->failures;
	series_status(runner->series, &status->series);
	if (status->series.paused)
		status->state = RUNNER_PAUSED;
}

uint64_t runner_busy_ns(const struct runner *runner)
{
	uint64_t since = runner->busy_since;

	return since ? now_ns() - since : 0;
}
