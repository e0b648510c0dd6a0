#include "recorder/recorder.h"

#include <pthread.h>
#include <string.h>

#include "os/limits.h"
#include "recorder/session.h"

#define BYTE_LIMIT (64 << 20)
#define LEAN_BYTE_LIMIT (32 << 20)
#define MAX_NOTICES 64
/* Three for the capture and two for hotplug; sweeps, naming and following borrow the rest. */
#define RUNNING_DESCRIPTORS 9

struct recorder {
	struct recorder_options options;
	struct gate gate;
	char *description;
	struct session session;	 /* has a worker while it runs */
	struct counters written; /* the worker's counts once it has not */

	struct notifier notifier;
	pthread_mutex_t notices_lock;
	VEC(char *) notices;
	struct worker *notices_worker;
};

/* Each text is told once. */
static void tell_user(struct notifier *notifier, const char *text)
{
	struct recorder *recorder = container_of(notifier, struct recorder, notifier);

	pthread_mutex_lock(&recorder->notices_lock);

	bool is_new = recorder->notices.count < MAX_NOTICES;

	vec_for_each(notice, &recorder->notices)
		is_new &= strcmp(*notice, text) != 0;
	if (is_new)
		vec_push(&recorder->notices, xstrdup(text));
	if (is_new && recorder->notices_worker)
		worker_notice(recorder->notices_worker, text);
	pthread_mutex_unlock(&recorder->notices_lock);
	if (is_new && recorder->options.notice)
		recorder->options.notice(recorder->options.rule, text);
}

static void send_notices_to(struct recorder *recorder, struct worker *worker)
{
	pthread_mutex_lock(&recorder->notices_lock);
	recorder->notices_worker = worker;
	for (size_t i = 0; worker && i < recorder->notices.count; i++)
		worker_notice(worker, recorder->notices.items[i]);
	pthread_mutex_unlock(&recorder->notices_lock);
}

int recorder_open(const struct recorder_options *options, struct recorder **out,
		  struct error *error)
{
	struct recorder *recorder = xcalloc(1, sizeof(*recorder));
	const struct gate_options gate = {
		.rule = options->rule,
		.notifier = &recorder->notifier,
		.command_pid = options->command_pid,
		.command_path = options->command_path,
		.lean = options->lean,
	};

	recorder->options = *options;
	recorder->session = (struct session){
		.loop = options->loop,
		.gate = &recorder->gate,
		.notifier = &recorder->notifier,
		.queue_limit = options->lean ? LEAN_BYTE_LIMIT : BYTE_LIMIT,
		.done_fd = options->done_fd,
		.cpu_changes = loop_cpu_changes(options->loop),
	};
	recorder->description = rule_describe(options->rule);
	recorder->notifier.notify = tell_user;
	pthread_mutex_init(&recorder->notices_lock, NULL);

	int status = gate_open(&recorder->gate, &gate, error);

	loop_lock(options->loop);
	status = status ?: session_open(&recorder->session, error);
	loop_unlock(options->loop);
	status = status ?: require_descriptors(RUNNING_DESCRIPTORS, error);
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
		.target = recorder->gate.target.description,
		.pacer = pacer_name(recorder->gate.settings.pacer),
		.scope = rule->scope,
		.slower_than_ns = rule->slower_than_ns,
		.after_ns = rule->after_ns,
		.timeout_ns = rule->timeout_ns,
		.baseline = rule->baseline,
		.stack_bytes = rule->stack_bytes,
		.data = rule->data,
		.events = recorder->gate.settings.events,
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
		.target = &recorder->gate.target,
		.settings = capture_settings_of(recorder),
		.notifier = &recorder->notifier,
		.owner = options->owner,
		.group = options->group,
		.byte_limit = recorder->session.queue_limit,
	};
	struct session *session = &recorder->session;
	struct worker *worker;
	const int status = worker_start(&spec, capture, &worker, error);

	if (status)
		return status;
	send_notices_to(recorder, worker);
	loop_lock(options->loop);
	session->worker = worker;
	session_begin(session);
	loop_unlock(options->loop);
	return 0;
}

void recorder_flush(struct recorder *recorder)
{
	loop_lock(recorder->options.loop);

	struct worker *worker = recorder->session.worker;
	const uint64_t ticket = worker ? session_commit(&recorder->session) : 0;

	loop_unlock(recorder->options.loop);
	if (worker)
		worker_await(worker, ticket);
}

int recorder_rotate(struct recorder *recorder, const char *capture, struct error *error)
{
	recorder_flush(recorder);
	return worker_rotate(recorder->session.worker, capture, error);
}

int recorder_stop(struct recorder *recorder, struct error *error)
{
	struct session *session = &recorder->session;
	struct counters written = {0};

	if (!session->worker)
		return 0;
	/* The final estimate needs them, however short the recording. */
	costs_measure();
	loop_lock(session->loop);
	session_end(session);

	struct worker *worker = take(session->worker);

	worker_count(worker, &recorder->written);
	loop_unlock(session->loop);
	send_notices_to(recorder, NULL);

	const int status = worker_finish(worker, &written, error);

	loop_lock(session->loop);
	recorder->written = written;
	loop_unlock(session->loop);
	return status;
}

void recorder_free(struct recorder *recorder)
{
	struct error unheard;

	if (!recorder)
		return;
	recorder_stop(recorder, &unheard);
	loop_lock(recorder->options.loop);
	session_close(&recorder->session);
	loop_unlock(recorder->options.loop);
	gate_close(&recorder->gate);
	vec_for_each(notice, &recorder->notices)
		free(*notice);
	vec_free(&recorder->notices);
	free(recorder->description);
	free(recorder);
}

void recorder_status(struct recorder *recorder, struct recorder_status *status)
{
	const struct session *session = &recorder->session;

	loop_lock(recorder->options.loop);
	status->outcome = session->outcome;
	status->pacer = recorder->gate.settings.pacer;
	status->paused = session->obeyed.paused;
	status->loop_ticks = session->ticks;
	status->open_windows = session->totals.open_windows;
	status->mapped_bytes = recorder->gate.lanes.mapped_bytes;
	status->counters = session->totals.counters;
	status->histogram = session->totals.histogram;
	memcpy(status->trigger_hits, session->totals.hits, sizeof(status->trigger_hits));
	memcpy(status->trigger_matches, session->totals.matches, sizeof(status->trigger_matches));
	counters_add(&status->counters, &recorder->written);
	if (session->worker)
		worker_count(session->worker, &status->counters);
	loop_unlock(recorder->options.loop);
}
