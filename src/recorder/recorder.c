#include "recorder/recorder.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "attach/features.h"
#include "gate/costs.h"
#include "os/limits.h"
#include "recorder/fitting.h"
#include "recorder/rings.h"

/* A round is a tick that also does the slower chores, such as a commit. */
#define TICKS_PER_ROUND 6
#define TICKS_PER_IDLE_ROUND (4 * TICKS_PER_ROUND)
/* With nothing new, a commit only extends the capture's length. */
#define IDLE_COMMIT_NS (30 * NS_PER_S)
#define SETTLING_NS NS_PER_S
/* Three for the capture and two for hotplug; sweeps, naming and attaching borrow the rest. */
#define RUNNING_DESCRIPTORS 9

enum recorder_state {
	RECORDER_STARTING,  /* opened, with the gate shut and no capture */
	RECORDER_RUNNING,   /* armed */
	RECORDER_IDLE,	    /* armed, and within its budget: most ticks without news are skipped */
	RECORDER_DETACHED,  /* by the budget: no probes */
	RECORDER_UNMAPPED,  /* the rings could not be mapped again: no probes, and each round tries
			     */
	RECORDER_PAUSED,    /* by the enabler: no probes and no rings */
	RECORDER_ATTACHING, /* on the way back from those three */
	RECORDER_STOPPED,
};

struct recorder_sizes {
	size_t ring_size;
	size_t tracker_divisor; /* of that */
	size_t queue_limit;
	uint32_t thread_capacity;
};

static const struct recorder_sizes usual_sizes = {8 << 20, 16, 64 << 20, 16384};
/* The tracker's rings stay as large, because they serve every rule of the daemon. */
static const struct recorder_sizes lean_sizes = {2 << 20, 4, 32 << 20, 4096};

struct recorder {
	/* These stay as recorder_open() leaves them. */
	struct recorder_options options; /* with the fitted rule */
	struct fitted_rule fitted;
	const struct recorder_sizes *sizes;
	char *description;
	struct notices notices;
	struct target target;
	struct gate *gate;
	struct gate_choices choices;
	struct drainer drainer;

	/* These are used with the drainer locked. */
	struct rings *rings;
	enum recorder_state state;
	enum recorder_outcome outcome;
	uint64_t blind_ns;    /* in which the budget kept the triggers from seeing */
	uint64_t blind_since; /* up to when that is counted; 0: not blind */
	bool has_news;	      /* for the next commit */
	uint64_t committed_at;
	struct gate_totals totals; /* as of then, with the maximum of all time */

	/* For status requests, so that they need not wait for the drainer. Taken after its lock. */
	pthread_mutex_t status_lock;
	struct recorder_status status; /* without the worker's counts */
	struct worker *worker;	       /* from the start to the stop; written with both locks */
	struct counters written;       /* the worker's counts, once it has gone */
};

static bool is_armed(enum recorder_state state)
{
	return state == RECORDER_RUNNING || state == RECORDER_IDLE;
}

static enum recorder_state next_state(const struct recorder *recorder, bool paused,
				      enum gate_spending spending)
{
	if (paused)
		return RECORDER_PAUSED;
	if (spending == GATE_MUST_DETACH)
		return RECORDER_DETACHED;
	if (!rings_are_mapped(recorder->rings))
		return RECORDER_UNMAPPED;
	if (is_armed(recorder->state) || gate_is_attached(recorder->gate))
		return RECORDER_RUNNING;
	return RECORDER_ATTACHING;
}

static void enter(struct recorder *recorder, enum recorder_state state)
{
	const enum recorder_state before = recorder->state;

	recorder->state = state;
	if (state == before || (is_armed(state) && is_armed(before)))
		return;
	switch (state) {
	case RECORDER_STARTING:
		break;
	case RECORDER_ATTACHING:
		gate_attach(recorder->gate);
		break;
	case RECORDER_RUNNING:
	case RECORDER_IDLE:
		gate_arm(recorder->gate);
		break;
	case RECORDER_DETACHED:
		if (!recorder->blind_since)
			recorder->blind_since = now_ns();
		gate_detach(recorder->gate);
		/* Their closes will not be seen. */
		gate_abandon_windows(recorder->gate);
		break;
	case RECORDER_UNMAPPED:
		gate_detach(recorder->gate);
		break;
	case RECORDER_PAUSED:
	case RECORDER_STOPPED:
		/* First, since taking a probe out costs the target a page fault. */
		gate_end_windows(recorder->gate);
		gate_detach(recorder->gate);
		rings_unmap(recorder->rings);
		break;
	}
}

/* The triggers stay blind after the budget has relented, until they are armed. */
static void count_blind_time(struct recorder *recorder)
{
	if (!recorder->blind_since)
		return;

	const uint64_t now = now_ns();

	recorder->blind_ns += now - recorder->blind_since;
	recorder->blind_since =
		is_armed(recorder->state) || recorder->state == RECORDER_PAUSED ? 0 : now;
	recorder->has_news = true;
}

static bool has_news(const struct recorder *recorder)
{
	return recorder->has_news || rings_have_news(recorder->rings);
}

static void look_for_outcome(struct recorder *recorder, bool asks_kernel)
{
	const uint64_t max_windows = recorder->options.rule->max_windows;

	if (recorder->outcome != RECORDER_GOES_ON)
		return;
	if (max_windows && gate_kept_windows(recorder->gate) >= max_windows)
		recorder->outcome = RECORDER_MAX_WINDOWS;
	else if (gate_is_outgrown(recorder->gate) ||
		 (asks_kernel && target_is_gone(&recorder->target)))
		recorder->outcome = RECORDER_TARGET_GONE;
}

static void show_state(struct recorder *recorder)
{
	struct recorder_status *status = &recorder->status;
	const bool has_ended = recorder->outcome != status->outcome;

	pthread_mutex_lock(&recorder->status_lock);
	status->outcome = recorder->outcome;
	status->paused = recorder->state == RECORDER_PAUSED;
	status->mapped_bytes = gate_rings(recorder->gate)->mapped_bytes;
	pthread_mutex_unlock(&recorder->status_lock);
	if (has_ended && recorder->options.done_fd >= 0)
		eventfd_write(recorder->options.done_fd, 1);
}

static void show_totals(struct recorder *recorder)
{
	const struct gate_totals *totals = &recorder->totals;
	struct recorder_status *status = &recorder->status;

	pthread_mutex_lock(&recorder->status_lock);
	status->open_windows = totals->open_windows;
	status->slower_than_ns = totals->threshold.slower_than_ns;
	status->counters = totals->counters;
	status->histogram = totals->histogram;
	memcpy(status->trigger_hits, totals->hits, sizeof(status->trigger_hits));
	memcpy(status->trigger_matches, totals->matches, sizeof(status->trigger_matches));
	pthread_mutex_unlock(&recorder->status_lock);
}

/* Returns the worker's ticket. */
static uint64_t commit(struct recorder *recorder)
{
	struct gate_totals *totals = &recorder->totals;
	const uint64_t max_ns = totals->histogram.max_ns;
	struct label_batch labels = {0};

	recorder->has_news = false;
	recorder->committed_at = now_ns();
	gate_totals(recorder->gate, totals);
	gate_take_labels(recorder->gate, &labels);
	totals->counters.value[COUNTER_DETACHED_NS] = recorder->blind_ns;
	rings_account(recorder->rings, &totals->counters, recorder->committed_at);

	const uint64_t ticket =
		worker_commit(recorder->worker, totals, &labels, recorder->committed_at);

	totals->histogram.max_ns = MAX(totals->histogram.max_ns, max_ns);
	show_totals(recorder);
	return ticket;
}

/* Whether the worker's own counts have come in since the last commit. */
static bool is_settled(const struct recorder *recorder, uint64_t now)
{
	return now > recorder->committed_at + SETTLING_NS;
}

/* To those who read its pins. */
static void publish(struct recorder *recorder, bool is_round, uint64_t now)
{
	if (recorder->options.rule->name && (is_round || !is_settled(recorder, now))) {
		struct counters counters = recorder->totals.counters;

		worker_count(recorder->worker, &counters);
		gate_publish(recorder->gate, &counters, recorder->totals.open_windows);
	}
	if (recorder->state != RECORDER_ATTACHING && recorder->state != RECORDER_UNMAPPED)
		gate_acknowledge(recorder->gate);
}

/* Returns whether it is within its budget. */
static bool obey_enabler_and_budget(struct recorder *recorder, struct gate_news news, uint64_t now)
{
	recorder->has_news |= news.steered;
	if (news.steered && !news.paused)
		gate_obey_mode(recorder->gate);

	const enum gate_spending spending = gate_review_budget(recorder->gate, now);

	enter(recorder, next_state(recorder, news.paused, spending));
	count_blind_time(recorder);
	return spending == GATE_WITHIN_BUDGET;
}

static struct recorder *recorder_of(struct drainer *drainer)
{
	return container_of(drainer, struct recorder, drainer);
}

static bool is_recording(const struct recorder *recorder)
{
	return recorder->state != RECORDER_STARTING && recorder->state != RECORDER_STOPPED;
}

/* A daemon has many rules that see nothing for hours. */
static bool wants_tick(struct drainer *drainer)
{
	const struct recorder *recorder = recorder_of(drainer);

	if (recorder->state != RECORDER_IDLE && recorder->state != RECORDER_PAUSED)
		return is_recording(recorder);

	const uint64_t period =
		is_settled(recorder, now_ns()) ? TICKS_PER_IDLE_ROUND : TICKS_PER_ROUND;

	return drainer->ticks % period == 0 || has_news(recorder) ||
	       rings_are_stale(recorder->rings) || gate_has_news(recorder->gate);
}

/* The main flow. */
static void tick(struct drainer *drainer)
{
	struct recorder *recorder = recorder_of(drainer);

	if (!is_recording(recorder))
		return;

	const struct gate_news news = gate_poll(recorder->gate);
	const bool is_round = drainer->ticks % TICKS_PER_ROUND == 0 || news.steered ||
			      rings_are_stale(recorder->rings);
	const uint64_t now = now_ns();

	if (is_round && !news.paused)
		rings_renew(recorder->rings);

	const bool is_within_budget = obey_enabler_and_budget(recorder, news, now);

	gate_tend(recorder->gate, now);
	rings_drain(recorder->rings);
	/* Some kernels report an exit to perf before its tracepoint fires: news is not enough. */
	look_for_outcome(recorder, is_round || has_news(recorder));
	if (is_round &&
	    (news.busy || has_news(recorder) || now > recorder->committed_at + IDLE_COMMIT_NS))
		commit(recorder);
	show_state(recorder);
	publish(recorder, is_round, now);
	if (recorder->state == RECORDER_RUNNING && is_within_budget)
		enter(recorder, RECORDER_IDLE);
}

static void drain(void *recorder)
{
	rings_drain(((struct recorder *)recorder)->rings);
}

static void ready(struct drainer *drainer)
{
	if (is_recording(recorder_of(drainer)))
		drain(recorder_of(drainer));
}

static int open_gate(struct recorder *recorder, struct error *error)
{
	const struct recorder_options *options = &recorder->options;
	struct gate_spec spec = {
		.rule = &recorder->fitted.rule,
		.target = &recorder->target,
		.command_path = options->command_path,
		.notifier = &recorder->notices.notifier,
		.ring_size = recorder->sizes->ring_size,
		.thread_capacity = recorder->sizes->thread_capacity,
		.drain = drain,
		.context = recorder,
	};
	int status = require_tracing_privileges(error) ?: require_no_lockdown(error);

	if (!status)
		status = pid_namespace_check(&spec.in_pid_namespace, error);
	if (!status)
		status = target_open(options->rule, options->command_pid, options->command_path,
				     &recorder->target, error);
	if (!status)
		status = rule_fit(options->rule, &recorder->target, options->command_path,
				  spec.notifier, &recorder->fitted, error);
	recorder->options.rule = spec.rule;
	return status ? status : gate_open(&spec, &recorder->gate, &recorder->choices, error);
}

static int open_rings(struct recorder *recorder, uint64_t cpu_changes, struct error *error)
{
	const struct recorder_options *options = &recorder->options;
	const struct rings_spec spec = {
		.loop = options->loop,
		.drainer = &recorder->drainer,
		.gate = recorder->gate,
		.target = &recorder->target,
		.notifier = &recorder->notices.notifier,
		.queue_limit = recorder->sizes->queue_limit,
		.tracker_divisor = recorder->sizes->tracker_divisor,
		.tracker = {.data_mappings = options->rule->data, .cpu_changes = cpu_changes},
	};

	return rings_open(&spec, &recorder->rings, error);
}

int recorder_open(const struct recorder_options *options, struct recorder **out,
		  struct error *error)
{
	struct recorder *recorder = xmalloc(sizeof(*recorder));
	const uint64_t cpu_changes = loop_cpu_changes(options->loop);

	*recorder = (struct recorder){
		.options = *options,
		.sizes = options->lean ? &lean_sizes : &usual_sizes,
		.description = rule_describe(options->rule),
		.drainer = {.wants_tick = wants_tick, .tick = tick, .ready = ready},
		.state = RECORDER_STARTING,
		.status_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	notices_init(&recorder->notices, options->notice, options->rule);

	int status = open_gate(recorder, error);

	recorder->status.pacer = recorder->choices.pacer;
	if (!status)
		status = drainer_start(&recorder->drainer, options->loop, error);
	if (!status)
		status = open_rings(recorder, cpu_changes, error);
	if (!status)
		status = require_descriptors(RUNNING_DESCRIPTORS, error);
	notices_flush(&recorder->notices);
	if (status)
		recorder_free(recorder);
	else
		*out = recorder;
	return status;
}

static struct capture_settings capture_settings_of(const struct recorder *recorder)
{
	const struct rule *rule = recorder->options.rule;

	return (struct capture_settings){
		.rule = recorder->description,
		.name = rule->name,
		.target = recorder->target.description,
		.pacer = pacer_name(recorder->choices.pacer),
		.scope = rule->scope,
		.slower_than_ns = rule->slower_than_ns,
		.after_ns = rule->after_ns,
		.auto_threshold = rule->auto_threshold,
		.timeout_ns = rule->timeout_ns,
		.before_ns = rule->before_ns,
		.baseline = rule->baseline,
		.stack_bytes = rule->stack_bytes,
		.data = rule->data,
		.events = recorder->choices.events,
		.event_count = rule->events.count,
		.counts = rule->counts.items,
		.count_count = rule->counts.count,
		.started = now_ns(),
	};
}

int recorder_start(struct recorder *recorder, const char *capture, struct error *error)
{
	const struct recorder_options *options = &recorder->options;
	const struct worker_spec spec = {
		.rule = options->rule,
		.target = &recorder->target,
		.settings = capture_settings_of(recorder),
		.notices = &recorder->notices,
		.runtimes_fd = recorder->choices.runtimes_fd,
		.owner = options->owner,
		.group = options->group,
		.byte_limit = recorder->sizes->queue_limit,
	};
	struct worker *worker;
	const int status = worker_start(&spec, capture, &worker, error);

	if (status)
		return status;
	drainer_lock(&recorder->drainer);
	pthread_mutex_lock(&recorder->status_lock);
	recorder->worker = worker;
	pthread_mutex_unlock(&recorder->status_lock);
	gate_start(recorder->gate);
	rings_start(recorder->rings, worker);
	enter(recorder, RECORDER_RUNNING);
	commit(recorder);
	/* The target may have ended before its exit could be tracked. */
	look_for_outcome(recorder, true);
	show_state(recorder);
	drainer_unlock(&recorder->drainer);
	notices_flush(&recorder->notices);
	return 0;
}

void recorder_flush(struct recorder *recorder)
{
	uint64_t ticket = 0;

	drainer_lock(&recorder->drainer);

	struct worker *worker = recorder->worker;

	if (worker) {
		rings_drain(recorder->rings);
		look_for_outcome(recorder, true);
		ticket = commit(recorder);
		show_state(recorder);
	}
	drainer_unlock(&recorder->drainer);
	if (worker)
		worker_await(worker, ticket);
}

int recorder_rotate(struct recorder *recorder, const char *capture, struct error *error)
{
	recorder_flush(recorder);
	return worker_rotate(recorder->worker, capture, error);
}

int recorder_stop(struct recorder *recorder, struct error *error)
{
	struct counters written = {0};

	if (!recorder->worker)
		return 0;
	/* The final estimate needs them, however short the recording. */
	costs_measure();
	drainer_lock(&recorder->drainer);
	enter(recorder, RECORDER_STOPPED);
	gate_conclude(recorder->gate);
	count_blind_time(recorder);
	commit(recorder);
	show_state(recorder);
	pthread_mutex_lock(&recorder->status_lock);

	struct worker *worker = take(recorder->worker);

	worker_count(worker, &recorder->written);
	pthread_mutex_unlock(&recorder->status_lock);
	drainer_unlock(&recorder->drainer);

	const int status = worker_finish(worker, &written, error);

	pthread_mutex_lock(&recorder->status_lock);
	recorder->written = written;
	pthread_mutex_unlock(&recorder->status_lock);
	notices_flush(&recorder->notices);
	return status;
}

void recorder_free(struct recorder *recorder)
{
	struct error unheard;

	if (!recorder)
		return;
	recorder_stop(recorder, &unheard);
	/* First, since the tracker wakes the drainer. That now leaves the rings alone. */
	rings_close(recorder->rings);
	drainer_stop(&recorder->drainer);
	gate_close(recorder->gate);
	target_close(&recorder->target);
	fitted_rule_free(&recorder->fitted);
	notices_free(&recorder->notices);
	free(recorder->description);
	free(recorder);
}

void recorder_status(struct recorder *recorder, struct recorder_status *status)
{
	pthread_mutex_lock(&recorder->status_lock);
	*status = recorder->status;
	status->loop_ticks = recorder->drainer.ticks;
	counters_add(&status->counters, &recorder->written);
	if (recorder->worker)
		worker_count(recorder->worker, &status->counters);
	pthread_mutex_unlock(&recorder->status_lock);
}
