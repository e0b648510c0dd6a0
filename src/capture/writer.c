#include "capture/writer.h"

#include <string.h>
#include <sys/param.h>

#include "base/map.h"
#include "base/vec.h"
#include "capture/labels.h"
#include "capture/slices.h"
#include "capture/store.h"
#include "os/clock.h"

#define MAX_NOTICES 1000
/* What waits for the disk to have room again. */
#define MAX_PENDING 16384
#define SAMPLE_COLUMNS 10

struct row_counts {
	uint64_t windows;
	uint64_t samples;
	uint64_t waits;
};

struct window_revision {
	int64_t id;
	struct window window;
	char *label;
};

struct capture_writer {
	struct capture_store store;
	uint64_t started;
	struct capture_tag tag;
	struct event counts[PG_MAX_COUNTS];
	size_t count_count;
	bool auto_threshold;
	struct capture_labels labels;
	struct capture_slices slices;
	uint64_t max_ns;

	struct sql_value batch[SAMPLE_BATCH * SAMPLE_COLUMNS];
	size_t batched;

	int64_t last_window;
	int64_t last_settled;  /* windows up to here were committed or rolled back */
	int64_t last_doubtful; /* windows up to here may have been rolled back */
	int64_t last_parent;   /* known to exist in this transaction */
	struct map extended;   /* settled windows that got rows in this transaction */
	struct map to_mark;    /* windows yet to be marked as having lost samples */
	struct map revisions;  /* by window id */

	VEC(char *) notices;
	size_t notices_written;
	size_t step_count;     /* of the time of day */
	char *unwritten_steps; /* or NULL */

	bool behind; /* the last commit failed */
	struct row_counts pending;
	struct counters own;
	/* As last committed, so that an idle commit writes a single page. */
	struct counters stored_counters;
	struct histogram stored_histogram;
	uint64_t stored_triggers; /* a hash */
	struct traffic stored_traffic;
};

int capture_create(const char *path, const struct capture_settings *settings, uid_t owner,
		   gid_t group, struct capture_writer **writer, struct error *error)
{
	auto_free struct capture_writer *new = xcalloc(1, sizeof(*new));
	struct capture_settings dated = *settings;

	if (!dated.started_realtime)
		dated.started_realtime = clock_ns(CLOCK_REALTIME) - (now_ns() - dated.started);

	const int status = capture_file_create(&new->store.file, path, &dated, owner, group, error);

	if (status) {
		capture_file_close(&new->store.file);
		return status;
	}
	new->started = settings->started;
	new->tag = capture_tag_of(dated.started_realtime, dated.started, dated.name);
	new->auto_threshold = settings->auto_threshold;
	for (; new->count_count < settings->count_count; new->count_count++)
		new->counts[new->count_count] = settings->counts[new->count_count];
	*writer = take(new);
	return 0;
}

static void write_window(struct capture_writer *writer, int64_t id, const struct window *window)
{
	struct capture_store *store = &writer->store;
	const struct request_facts *request =
		window->request && !window->request->is_keyed ? window->request : NULL;
	const bool timed = window->scope == PG_SCOPE_THREAD;
	const uint64_t thread = intern_thread(store, &window->thread);

	store_run(store, SQL_WINDOW, number_value(id), number_value(thread),
		  number_value(window->cpu), text_value(capture_scope_name(window->scope)),
		  text_value(capture_end_name(window->end)), number_value(window->baseline),
		  number_value(window->lost_samples), number_value(window->start - writer->started),
		  number_value(window->duration_ns), number_value(window->after_ns),
		  number_if(timed, window->times.running), number_if(timed, window->times.runnable),
		  number_if(timed, window->times.blocked),
		  number_if(timed, window->times.unsampled), text_value(window->label),
		  number_if(request != NULL, request && request->gave_up),
		  id_value(request ? request->status : 0),
		  number_if(request != NULL, request ? request->client_ns : 0),
		  id_value(intern_name(store, SQL_RESOURCE, window->cgroup)));
	for (size_t i = 0; i < writer->count_count; i++)
		store_run(store, SQL_COUNT, number_value(id), text_value(writer->counts[i].name),
			  number_if(window->counts[i] != PG_COUNT_UNKNOWN, window->counts[i]));
}

/* Labels with kept time are the last to lose their own rows. */
static void favour_label(struct capture_writer *writer, const struct window *window)
{
	if (!window->label || window->baseline)
		return;

	const uint64_t kept_ns = window->end == PG_END_ABANDONED ? 0 : window->duration_ns;
	auto_free char *group = label_group(window->label);

	capture_labels_keep(&writer->labels, group, kept_ns);
	capture_slices_keep(&writer->slices, group, kept_ns);
}

int64_t capture_add_window(struct capture_writer *writer, const struct window *window)
{
	writer->pending.windows += !window->baseline;
	favour_label(writer, window);
	write_window(writer, ++writer->last_window, window);
	return writer->last_window;
}

struct window_uid capture_window_uid(const struct capture_writer *writer, int64_t id)
{
	return window_uid_of(writer->tag, id);
}

void capture_set_clock_steps(struct capture_writer *writer, const struct clock_steps *steps)
{
	if (steps->all.count > MAX_CLOCK_STEPS) {
		capture_add_notice(writer, "the clock was set more often than a capture keeps, so "
					   "its later times of day are wrong");
	} else if (steps->all.count != writer->step_count) {
		free(writer->unwritten_steps);
		writer->unwritten_steps = clock_steps_format(steps);
		writer->step_count = steps->all.count;
	}
}

static void revision_free(struct window_revision *revision)
{
	if (revision)
		free(revision->label);
	free(revision);
}

/* Kept until a commit succeeds: it may be the last word on a window that is already stored. */
void capture_update_window(struct capture_writer *writer, int64_t id, const struct window *window)
{
	revision_free(map_remove(&writer->revisions, id));
	if (writer->revisions.count >= MAX_PENDING) {
		if (store_run(&writer->store, SQL_FIND_WINDOW, number_value(id), number_value(0)))
			write_window(writer, id, window);
		return;
	}

	struct window_revision *revision = xmalloc(sizeof(*revision));

	*revision = (struct window_revision){id, *window,
					     window->label ? xstrdup(window->label) : NULL};
	revision->window.label = revision->label;
	revision->window.cgroup = NULL; /* only the manual window is revised, and it has none */
	map_put(&writer->revisions, id, revision);
}

/* Returns how many kept windows, lost to an earlier rollback, it brought back. */
static uint64_t write_revisions(struct capture_writer *writer)
{
	struct capture_store *store = &writer->store;
	uint64_t restored = 0;

	map_for_each(entry, &writer->revisions) {
		struct window_revision *revision = entry->value;
		const struct sql_value id = number_value(revision->id);
		const bool exists = store_run(store, SQL_FIND_WINDOW, id, number_value(0));

		restored += !exists && !revision->window.baseline;
		if (!exists || store_run(store, SQL_FIND_WINDOW, id, number_value(1)))
			revision->window.lost_samples = true;
		write_window(writer, revision->id, &revision->window);
	}
	return restored;
}

static void forget_revisions(struct capture_writer *writer)
{
	map_for_each(entry, &writer->revisions)
		revision_free(entry->value);
	map_free(&writer->revisions);
}

/* Whether a sample or wait of WINDOW is worth writing: not if the window was rolled back. */
static bool has_parent(struct capture_writer *writer, int64_t window)
{
	if (window > writer->last_settled || window == writer->last_parent)
		return true;
	if (writer->extended.count < MAX_PENDING)
		numbers_put(&writer->extended, window, 0);
	if (window <= writer->last_doubtful &&
	    !store_run(&writer->store, SQL_FIND_WINDOW, number_value(window), number_value(0)))
		return false;
	writer->last_parent = window;
	return true;
}

void capture_add_sample(struct capture_writer *writer, int64_t window, const struct sample *sample)
{
	struct capture_store *store = &writer->store;

	if (!has_parent(writer, window)) {
		writer->own.value[COUNTER_SAMPLES_LOST]++;
		return;
	}
	writer->pending.samples++;
	if (store->failure)
		return;

	const struct sql_value row[SAMPLE_COLUMNS] = {
		number_value(window),
		number_value(sample->time - writer->started),
		number_value(intern_thread(store, &sample->thread)),
		number_value(sample->cpu),
		number_value(sample->event),
		number_value(sample->weight),
		id_value(intern_stack(store, sample->stack)),
		number_if(sample->data_mapping != NULL, sample->data_address),
		id_value(intern_name(store, SQL_DATA_MAPPING, sample->data_mapping)),
		id_value(intern_name(store, SQL_RESOURCE, sample->resource.name)),
	};

	memcpy(&writer->batch[writer->batched * SAMPLE_COLUMNS], row, sizeof(row));
	if (++writer->batched < SAMPLE_BATCH)
		return;
	store_run_values(store, SQL_SAMPLE_BATCH, writer->batch, ARRAY_SIZE(writer->batch));
	writer->batched = 0;
}

static struct sql_value thread_if_known(struct capture_store *store, const struct thread *thread)
{
	return id_value(thread->comm[0] ? intern_thread(store, thread) : 0);
}

void capture_add_wait(struct capture_writer *writer, int64_t window, const struct wait *wait)
{
	struct capture_store *store = &writer->store;

	if (!has_parent(writer, window)) {
		writer->own.value[COUNTER_WAITS_LOST]++;
		return;
	}
	writer->pending.waits++;
	if (store->failure)
		return;
	store_run(store, SQL_WAIT, number_value(window),
		  number_value(wait->start - writer->started), number_value(wait->blocked_ns),
		  number_value(wait->runnable_ns), number_value(wait->count ? wait->count : 1),
		  id_value(intern_stack(store, wait->stack)), thread_if_known(store, &wait->waker),
		  id_value(intern_stack(store, wait->waker_stack)),
		  thread_if_known(store, &wait->holder), number_value(wait->throttled_ns),
		  id_value(wait->throttled_ns ? intern_quota(store, wait->throttled_cgroup,
							     wait->quota_ns, wait->quota_period_ns)
					      : 0));
}

void capture_add_part(struct capture_writer *writer, int64_t window, const struct path_part *part)
{
	struct capture_store *store = &writer->store;

	if (!has_parent(writer, window) || store->failure)
		return;
	store_run(store, SQL_PART, number_value(window),
		  number_value(part->start - writer->started), number_value(part->duration_ns),
		  text_value(state_name(part->state)), number_value(intern_chain(store, part)));
}

void capture_add_before(struct capture_writer *writer, int64_t window, uint64_t sampled_ns,
			bool lost)
{
	store_run(&writer->store, SQL_BEFORE_WINDOW, number_value(window), number_value(sampled_ns),
		  number_value(lost));
}

void capture_add_before_sample(struct capture_writer *writer, const struct sample *sample)
{
	struct capture_store *store = &writer->store;

	store_run(store, SQL_BEFORE_SAMPLE, number_value(sample->time - writer->started),
		  number_value(sample->cpu), number_value(intern_thread(store, &sample->thread)),
		  number_value(sample->weight), id_value(intern_stack(store, sample->stack)));
}

void capture_add_labels(struct capture_writer *writer, const struct label_batch *batch)
{
	capture_labels_add(&writer->labels, batch);
	capture_slices_add_labels(&writer->slices, batch);
}

void capture_add_notice(struct capture_writer *writer, const char *text)
{
	vec_for_each(notice, &writer->notices)
		if (!strcmp(*notice, text))
			return;
	if (writer->notices.count < MAX_NOTICES)
		vec_push(&writer->notices, xstrdup(text));
	else if (writer->notices.count == MAX_NOTICES)
		vec_push(&writer->notices, xstrdup("there were more notices than a capture keeps"));
}

void capture_count(const struct capture_writer *writer, struct counters *counters)
{
	for (int counter = 0; counter < COUNTER_COUNT; counter++)
		counters->value[counter] += writer->own.value[counter];
}

static void write_pending(struct capture_writer *writer)
{
	struct capture_store *store = &writer->store;

	for (size_t i = 0; i < writer->batched; i++)
		store_run_values(store, SQL_SAMPLE, &writer->batch[i * SAMPLE_COLUMNS],
				 SAMPLE_COLUMNS);
	writer->batched = 0;
	map_for_each(entry, &writer->to_mark)
		store_run(store, SQL_MARK_WINDOW, number_value(entry->key));
	for (size_t i = writer->notices_written; i < writer->notices.count; i++)
		store_run(store, SQL_NOTICE, text_value(writer->notices.items[i]));
	if (writer->unwritten_steps)
		store_run(store, SQL_SETTING, text_value(writer->unwritten_steps),
			  text_value("clock_steps"));
}

static uint64_t hash_triggers(const struct capture_totals *totals)
{
	uint64_t hash = totals->trigger_count;

	for (size_t i = 0; i < totals->trigger_count; i++)
		hash = hash_mix(hash_mix(hash, totals->triggers[i].hits),
				totals->triggers[i].matches);
	return hash;
}

static uint64_t since_start(const struct capture_writer *writer, uint64_t time)
{
	return time > writer->started ? time - writer->started : 0;
}

static void write_totals(struct capture_writer *writer, const struct capture_totals *totals,
			 const struct counters *counters)
{
	struct capture_store *store = &writer->store;
	const struct histogram *histogram = &totals->histogram;
	const struct slice_news news = {since_start(writer, totals->time),
					since_start(writer, totals->quiet_until), counters,
					histogram};

	writer->max_ns = MAX(writer->max_ns, histogram->max_ns);
	store_run(store, SQL_PROGRESS, number_value(news.time), number_value(histogram->sum_ns),
		  number_value(writer->max_ns));
	capture_slices_write(&writer->slices, &news, store);
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (counters->value[i] != writer->stored_counters.value[i])
			store_run(store, SQL_COUNTER, number_value(counters->value[i]),
				  text_value(counter_info[i].name));
	for (unsigned int i = 0; i < PG_BUCKETS; i++)
		if (histogram->buckets[i] != writer->stored_histogram.buckets[i])
			store_run(store, SQL_BUCKET, number_value(histogram_low(i)),
				  number_value(histogram_low(i + 1)),
				  number_value(histogram->buckets[i]));
	if (writer->auto_threshold) {
		store_run(store, SQL_SETTING, number_value(totals->slower_than_ns),
			  text_value("slower_than_ns"));
		store_run(store, SQL_SETTING, number_value(totals->after_ns),
			  text_value("after_ns"));
	}
	capture_labels_write(&writer->labels, store);
	if (hash_triggers(totals) == writer->stored_triggers)
		return;
	for (size_t i = 0; i < totals->trigger_count; i++) {
		const struct capture_trigger *trigger = &totals->triggers[i];

		store_run(store, SQL_TRIGGER, number_value(i + 1), text_value(trigger->text),
			  number_value(trigger->opens), number_value(trigger->hits),
			  number_value(trigger->matches));
	}
}

static void write_traffic(struct capture_writer *writer, const struct traffic *traffic)
{
	const struct traffic *stored = &writer->stored_traffic;

	for (size_t i = 0; i < traffic->listener_count; i++)
		if (memcmp(&traffic->listeners[i], &stored->listeners[i],
			   sizeof(struct listener)) != 0)
			store_run(&writer->store, SQL_LISTENER,
				  text_value(traffic->listeners[i].address),
				  number_value(traffic->listeners[i].inferred));
	for (int i = 0; i < UNPAIRED_COUNT; i++)
		if (traffic->unpaired[i] != stored->unpaired[i])
			store_run(&writer->store, SQL_UNPAIRED, text_value(unpaired_info[i].kind),
				  number_value(traffic->unpaired[i]),
				  text_value(unpaired_info[i].advice));
}

static void count_rollback(struct capture_writer *writer)
{
	writer->own.value[COUNTER_WRITE_ERRORS]++;
	writer->own.value[COUNTER_WINDOWS_LOST] += writer->pending.windows;
	writer->own.value[COUNTER_SAMPLES_LOST] += writer->pending.samples;
	writer->own.value[COUNTER_WAITS_LOST] += writer->pending.waits;
	writer->last_doubtful = writer->last_window;
	writer->labels.in_doubt = true;
	map_for_each(entry, &writer->extended)
		if (writer->to_mark.count < MAX_PENDING)
			numbers_put(&writer->to_mark, entry->key, 0);
}

int capture_commit(struct capture_writer *writer, const struct capture_totals *totals,
		   struct error *error)
{
	const uint64_t restored = write_revisions(writer);
	struct counters own = writer->own;
	struct counters all = totals->counters;

	own.value[COUNTER_WINDOWS_KEPT] += writer->pending.windows + restored;
	own.value[COUNTER_WINDOWS_LOST] -= restored;
	own.value[COUNTER_SAMPLES] += writer->pending.samples;
	for (int counter = 0; counter < COUNTER_COUNT; counter++)
		all.value[counter] += own.value[counter];
	write_pending(writer);
	write_totals(writer, totals, &all);
	write_traffic(writer, &totals->traffic);

	const int status = store_commit(&writer->store, error);

	if (status) {
		count_rollback(writer);
	} else {
		writer->own = own;
		writer->stored_counters = all;
		writer->stored_histogram = totals->histogram;
		writer->stored_triggers = hash_triggers(totals);
		writer->stored_traffic = totals->traffic;
		writer->notices_written = writer->notices.count;
		free(take(writer->unwritten_steps));
		map_free(&writer->to_mark);
		forget_revisions(writer);
		capture_slices_committed(&writer->slices);
	}
	map_free(&writer->extended);
	writer->pending = (struct row_counts){0};
	writer->last_settled = writer->last_window;
	writer->last_parent = 0;
	writer->behind = status != 0;
	return status;
}

static void writer_free(struct capture_writer *writer)
{
	capture_file_close(&writer->store.file);
	forget_revisions(writer);
	label_tally_free(&writer->labels.tally);
	label_tally_free(&writer->slices.tally);
	map_free(&writer->extended);
	map_free(&writer->to_mark);
	vec_for_each(notice, &writer->notices)
		free(*notice);
	vec_free(&writer->notices);
	free(writer->unwritten_steps);
	free(writer);
}

int capture_finish(struct capture_writer *writer, struct error *error)
{
	struct capture_store *store = &writer->store;
	struct error second;

	store_abandon(store);
	/* If the last commit failed, the counters in the file do not tell of all that was lost. */
	store_run(store, SQL_COMPLETE, number_value(!writer->behind));

	const int marked = store_commit(store, error);

	store_finalize(store);

	const int sealed = capture_file_seal(&store->file, marked ? &second : error);

	writer_free(writer);
	return marked ? marked : sealed;
}
