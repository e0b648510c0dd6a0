#include "recorder/worker.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/atomic.h"
#include "gate/costs.h"
#include "os/clock.h"
#include "os/limits.h"
#include "stream/pipeline.h"

/*
 * So many processes are scanned before the rule is armed. A command could be gone by the time that
 * the thread looks, and BPF copies nothing for a runtime until it has been found.
 */
#define PROMPT_SCANS 128

#define BEFORE_BYTES_PER_CPU (8UL << 20)
/* A request that came behind another on its connection starts at its arrival, which is long past.
 */
#define REQUEST_BACKDATING_NS (10 * NS_PER_S)

struct totals_at {
	uint64_t time;
	struct gate_totals totals;
};

struct rotation {
	const char *capture;
	struct error *error;
	int status;
};

struct worker {
	struct worker_spec spec;
	pthread_t thread;
	pid_t thread_id; /* atomic */

	/* The thread's own. */
	struct pid_list first_processes; /* the target, as it started */
	struct pipeline pipeline;
	struct totals_at latest;
	uint64_t step_origin; /* the current capture's start */
	struct gate_totals at_capture_start;
	struct counters earlier_captures;
	size_t notices_written;
	int commit_status;
	struct error commit_error;

	pthread_mutex_t lock;
	pthread_cond_t work;
	pthread_cond_t progress;
	struct record_list queue;
	size_t queued_bytes; /* also those in hand; atomic */
	struct totals_at asked;
	struct label_batch labels; /* up to then */
	uint64_t tickets_asked;
	uint64_t tickets_done;
	struct rotation *rotation;
	bool finishing;
	struct counters published;
};

static int commit(struct worker *worker, struct error *error)
{
	const struct gate_totals *now = &worker->latest.totals;
	const struct gate_totals *start = &worker->at_capture_start;
	const struct rule *rule = worker->spec.rule;
	struct capture_trigger triggers[PG_MAX_TRIGGERS];
	struct capture_totals totals = {
		.time = worker->latest.time,
		.quiet_until = now->quiet_until,
		.counters = worker->pipeline.assembler.lost,
		.histogram = now->histogram,
		.slower_than_ns = now->threshold.slower_than_ns,
		.after_ns = now->threshold.after_ns,
		.triggers = triggers,
		.traffic = now->traffic,
		.trigger_count = rule->triggers.count,
	};

	for (int i = 0; i < COUNTER_COUNT; i++)
		totals.counters.value[i] += now->counters.value[i] - start->counters.value[i];
	for (unsigned int i = 0; i < PG_BUCKETS; i++)
		totals.histogram.buckets[i] -= start->histogram.buckets[i];
	for (int i = 0; i < UNPAIRED_COUNT; i++)
		totals.traffic.unpaired[i] -= start->traffic.unpaired[i];
	totals.histogram.sum_ns -= start->histogram.sum_ns;
	for (size_t i = 0; i < rule->triggers.count; i++)
		triggers[i] = (struct capture_trigger){
			.text = rule->triggers.items[i].text,
			.opens = rule->triggers.items[i].role == TRIGGER_OPEN,
			.hits = now->hits[i] - start->hits[i],
			.matches = now->matches[i] - start->matches[i],
		};
	return capture_commit(worker->pipeline.writer, &totals, error);
}

static void commit_and_tell(struct worker *worker)
{
	const bool was_failing = worker->commit_status != 0;
	auto_with(clock_steps_free) struct clock_steps steps = {0};

	wall_clock_steps_since(worker->step_origin, &steps);
	capture_set_clock_steps(worker->pipeline.writer, &steps);
	for (const char *text; (text = notices_at(worker->spec.notices, worker->notices_written));
	     worker->notices_written++)
		capture_add_notice(worker->pipeline.writer, text);
	pipeline_tidy(&worker->pipeline, worker->latest.time);
	worker->commit_status = commit(worker, &worker->commit_error);
	if (worker->commit_status)
		before_forget_stored(&worker->pipeline.before);
	worker->latest.totals.histogram.max_ns = 0;
	if (worker->commit_status && !was_failing)
		notify(&worker->spec.notices->notifier, "%s", worker->commit_error.text);
}

static struct counters own_counts(const struct worker *worker)
{
	struct counters counters = worker->earlier_captures;

	counters_add(&counters, &worker->pipeline.assembler.lost);
	counters_add(&counters, &worker->pipeline.explained);
	capture_count(worker->pipeline.writer, &counters);
	return counters;
}

static int create_capture(const struct worker_spec *spec, const char *path,
			  struct capture_writer **writer, struct error *error)
{
	/* So that no later step is put before the start. */
	wall_clock_review();
	return capture_create(path, &spec->settings, spec->owner, spec->group, writer, error);
}

static int rotate(struct worker *worker, const struct rotation *rotation)
{
	struct capture_writer *writer;
	struct error unfinished;

	worker->spec.settings.recording_started =
		worker->spec.settings.recording_started ?: worker->spec.settings.started;
	worker->spec.settings.kept_before = own_counts(worker).value[COUNTER_WINDOWS_KEPT];
	worker->spec.settings.started = worker->latest.time;

	const int status =
		create_capture(&worker->spec, rotation->capture, &writer, rotation->error);

	if (status)
		return status;
	worker->earlier_captures = own_counts(worker);
	worker->pipeline.assembler.lost = (struct counters){0};
	worker->pipeline.explained = (struct counters){0};
	worker->at_capture_start = worker->latest.totals;
	worker->notices_written = 0;
	if (capture_finish(worker->pipeline.writer, &unfinished))
		notify(&worker->spec.notices->notifier, "%s", unfinished.text);
	worker->pipeline.writer = writer;
	worker->step_origin = worker->spec.settings.started;
	before_forget_stored(&worker->pipeline.before);
	assembler_restart(&worker->pipeline.assembler, worker->latest.time);
	return 0;
}

/* A reading's maximum and its quiet cover only the time since the one before. */
static void supersede(struct totals_at *older, const struct gate_totals *totals, uint64_t time)
{
	const uint64_t max_ns = older->totals.histogram.max_ns;

	older->time = time;
	older->totals = *totals;
	older->totals.histogram.max_ns = MAX(max_ns, totals->histogram.max_ns);
	if (max_ns)
		older->totals.quiet_until = 0;
}

/* Does all that has been asked so far. The lock is held on entry and on return. */
static void work(struct worker *worker)
{
	struct rotation *rotation = worker->rotation;
	const uint64_t ticket = worker->tickets_asked;
	const bool commits = ticket != worker->tickets_done || rotation;
	struct record_list records = {0};
	auto_with(label_batch_free) struct label_batch labels = {0};

	record_list_join(&records, &worker->queue);
	if (commits) {
		supersede(&worker->latest, &worker->asked.totals, worker->asked.time);
		worker->asked.totals.histogram.max_ns = 0;
		label_batch_move(&labels, &worker->labels);
	}
	pthread_mutex_unlock(&worker->lock);

	for (struct record *record; (record = record_list_take(&records));) {
		__atomic_fetch_sub(&worker->queued_bytes, record->size, __ATOMIC_RELAXED);
		pipeline_add(&worker->pipeline, record);
	}
	if (commits) {
		capture_add_labels(worker->pipeline.writer, &labels);
		commit_and_tell(worker);
	}
	if (rotation)
		rotation->status = rotate(worker, rotation);

	pthread_mutex_lock(&worker->lock);
	worker->published = own_counts(worker);
	worker->tickets_done = ticket;
	if (rotation)
		worker->rotation = NULL;
	pthread_cond_broadcast(&worker->progress);
}

static void scan_target(const struct worker *worker, size_t first, size_t end)
{
	const struct pid_list *list = &worker->first_processes;

	for (size_t i = first; i < MIN(end, list->pids.count); i++)
		symbolizer_scan(worker->pipeline.symbolizer, list->pids.items[i]);
}

static void *measure(void *unused)
{
	costs_measure();
	return unused;
}

static void *run(void *argument)
{
	struct worker *worker = argument;
	pthread_t measurer;
	/* It takes as long as a short script, whose runtime this thread has to recognise. */
	const bool is_apart = !pthread_create(&measurer, NULL, measure, NULL);

	WRITE_ONCE(worker->thread_id, gettid());
	scan_target(worker, PROMPT_SCANS, SIZE_MAX);
	if (!is_apart)
		costs_measure();
	pthread_mutex_lock(&worker->lock);
	for (;;) {
		if (worker->queue.first || worker->tickets_asked != worker->tickets_done ||
		    worker->rotation)
			work(worker);
		else if (worker->finishing)
			break;
		else
			pthread_cond_wait(&worker->work, &worker->lock);
	}
	pthread_mutex_unlock(&worker->lock);
	if (is_apart)
		pthread_join(measurer, NULL);
	return NULL;
}

static int worker_free(struct worker *worker, struct error *error)
{
	const int status = capture_finish(worker->pipeline.writer, error);

	pipeline_free(&worker->pipeline);
	pid_list_free(&worker->first_processes);
	free(worker);
	return status;
}

static void size_before(struct before_buffer *buffer, const struct worker_spec *spec)
{
	const size_t wanted = BEFORE_BYTES_PER_CPU * (size_t)sysconf(_SC_NPROCESSORS_ONLN);

	buffer->byte_limit = MIN(MAX(wanted, spec->byte_limit / 2), 4 * spec->byte_limit);
	buffer->backdating_ns = spec->rule->shape == SHAPE_REQUEST ? REQUEST_BACKDATING_NS : 0;
}

int worker_start(const struct worker_spec *spec, const char *capture, struct worker **out,
		 struct error *error)
{
	struct capture_writer *writer;
	int status = create_capture(spec, capture, &writer, error);

	if (status)
		return status;

	struct worker *worker = xcalloc(1, sizeof(*worker));

	worker->spec = *spec;
	worker->asked.time = worker->step_origin = spec->settings.started;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->work, NULL);
	pthread_cond_init(&worker->progress, NULL);
	pipeline_init(&worker->pipeline, &spec->settings, spec->byte_limit);
	worker->pipeline.writer = writer;
	if (spec->settings.before_ns)
		size_before(&worker->pipeline.before, spec);
	symbolizer_connect(worker->pipeline.symbolizer, &spec->notices->notifier,
			   spec->runtimes_fd);
	target_list(spec->target, &worker->first_processes);
	scan_target(worker, 0, PROMPT_SCANS);
	status = -pthread_create(&worker->thread, NULL, run, worker);
	if (status) {
		worker_free(worker, error);
		unlink(capture);
		return error_with_remedy(error, status,
					 "cannot start the thread that writes the capture");
	}
	pthread_setname_np(worker->thread, "pg-capture");
	*out = worker;
	return 0;
}

int worker_finish(struct worker *worker, struct counters *counters, struct error *error)
{
	struct error unfinished;

	pthread_mutex_lock(&worker->lock);
	worker->finishing = true;
	pthread_cond_signal(&worker->work);
	pthread_mutex_unlock(&worker->lock);
	pthread_join(worker->thread, NULL);
	counters_add(counters, &worker->published);

	const int status = worker->commit_status;

	*error = worker->commit_error;

	const int finished = worker_free(worker, status ? &unfinished : error);

	return status ?: finished;
}

void worker_submit(struct worker *worker, struct record_list *records)
{
	if (!records->first)
		return;
	__atomic_fetch_add(&worker->queued_bytes, records->bytes, __ATOMIC_RELAXED);
	pthread_mutex_lock(&worker->lock);
	record_list_join(&worker->queue, records);
	pthread_cond_signal(&worker->work);
	pthread_mutex_unlock(&worker->lock);
}

pid_t worker_thread(struct worker *worker)
{
	return READ_ONCE(worker->thread_id);
}

size_t worker_queued_bytes(struct worker *worker)
{
	return READ_ONCE(worker->queued_bytes);
}

uint64_t worker_commit(struct worker *worker, const struct gate_totals *totals,
		       struct label_batch *labels, uint64_t time)
{
	pthread_mutex_lock(&worker->lock);
	label_batch_move(&worker->labels, labels);
	supersede(&worker->asked, totals, time);

	const uint64_t ticket = ++worker->tickets_asked;

	pthread_cond_signal(&worker->work);
	pthread_mutex_unlock(&worker->lock);
	return ticket;
}

void worker_count(struct worker *worker, struct counters *counters)
{
	pthread_mutex_lock(&worker->lock);
	counters_add(counters, &worker->published);
	pthread_mutex_unlock(&worker->lock);
}

void worker_await(struct worker *worker, uint64_t ticket)
{
	pthread_mutex_lock(&worker->lock);
	while (worker->tickets_done < ticket)
		pthread_cond_wait(&worker->progress, &worker->lock);
	pthread_mutex_unlock(&worker->lock);
}

int worker_rotate(struct worker *worker, const char *capture, struct error *error)
{
	struct rotation rotation = {capture, error, 0};

	pthread_mutex_lock(&worker->lock);
	worker->rotation = &rotation;
	pthread_cond_signal(&worker->work);
	while (worker->rotation)
		pthread_cond_wait(&worker->progress, &worker->lock);
	pthread_mutex_unlock(&worker->lock);
	return rotation.status;
}
