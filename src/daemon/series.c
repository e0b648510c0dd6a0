#include "daemon/series.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "os/bpffs.h"
#include "base/log.h"

#define ROTATE_RETRY_NS NS_PER_S

struct past_capture {
	char *path;
	uint64_t finished;
};

struct series {
	const char *name;
	struct loop *loop;
	struct output_folder *output;
	int wake_fd;

	/* Keeps the recorder from being stopped during a flush from outside. Taken first. */
	pthread_mutex_t flush_lock;
	/* Only the rule's thread writes what this guards. */
	pthread_mutex_t lock;
	struct recorder *recorder;
	uint64_t recorder_started;
	char *capture;
	VEC(struct past_capture) history;
	struct series_status totals; /* of the recorders that have ended */

	/* The rule's thread's own. */
	struct rule rule; /* a shallow copy, which may have lost its bpffs */
	uint64_t capture_started;
	uint64_t rotation_barred_until;
	uint64_t ticks_at_check;
};

struct series *series_new(const char *name, struct loop *loop, struct output_folder *output,
			  int wake_fd)
{
	struct series *series = xmalloc(sizeof(*series));

	*series = (struct series){
		.name = name,
		.loop = loop,
		.output = output,
		.wake_fd = wake_fd,
		.flush_lock = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return series;
}

void series_free(struct series *series)
{
	vec_for_each(past, &series->history)
		free(past->path);
	vec_free(&series->history);
	free(series);
}

/* With the lock held. Takes PATH, which is NULL when the recording ends. */
static void replace_capture(struct series *series, char *path)
{
	uint64_t now = now_ns();
	size_t kept = 0;

	vec_for_each(past, &series->history) {
		if (now - past->finished > SERIES_HISTORY_NS)
			free(past->path);
		else
			series->history.items[kept++] = *past;
	}
	series->history.count = kept;
	if (series->capture) {
		output_release(series->output, series->capture);
		vec_push(&series->history, (struct past_capture){series->capture, now});
	}
	series->capture = path;
	series->capture_started = now;
	series->rotation_barred_until = 0;
}

static void pass_on_notice(const struct rule *rule, const char *text)
{
	log_line(rule->name, "%s", text);
}

/* Looked at for each start, since a bpffs may be mounted later. */
static int adopt_rule(struct series *series, const struct rule *rule, struct error *error)
{
	series->rule = *rule;
	if (!bpffs_default_is_unusable(rule->bpffs))
		return 0;
	series->rule.bpffs = NULL;
	if (rule->shape == SHAPE_MANUAL)
		return error_set(
			error, -ENODEV,
			"only 'ctl' or bpftool opens a manual rule, and they need its pins. "
			"Mount a writable bpffs with 'mount -t bpf bpf %s'",
			rule->bpffs);
	return 0;
}

int series_start(struct series *series, const struct rule *rule, struct error *error)
{
	const struct recorder_options options = {
		.rule = &series->rule,
		.loop = series->loop,
		.lean = true,
		.owner = (uid_t)-1,
		.group = (gid_t)-1,
		.notice = pass_on_notice,
		.done_fd = series->wake_fd,
	};
	auto_free char *path = NULL;
	struct recorder *recorder;
	struct recorder_status status;
	int result = adopt_rule(series, rule, error) ?: recorder_open(&options, &recorder, error);

	if (result)
		return result;

	const uint64_t started = now_ns();

	result = output_reserve(series->output, series->name, &path, error);
	result = result ?: recorder_start(recorder, path, error);
	if (result) {
		recorder_free(recorder);
		if (path)
			output_release(series->output, path);
		return result == -ENOENT ? -EIO : result; /* it is not the target that is missing */
	}
	pthread_mutex_lock(&series->lock);
	series->recorder = recorder;
	series->recorder_started = started;
	series->totals.starts++;
	replace_capture(series, take(path));
	pthread_mutex_unlock(&series->lock);
	recorder_status(recorder, &status);
	log_line(series->name, "recording, with the %s pacer%s", pacer_name(status.pacer),
		 series->rule.bpffs ? ""
				    : "; 'ctl' and bpftool cannot reach it without a writable "
				      "bpffs at " BPFFS_DEFAULT);
	/* Loading a rule takes far more memory than running it. */
	malloc_trim(0);
	return 0;
}

bool series_is_recording(const struct series *series)
{
	return series->recorder;
}

static void add_totals(const struct series *series, struct series_status *totals,
		       const struct recorder_status *status)
{
	totals->recording_ns += now_ns() - series->recorder_started;
	counters_add(&totals->counters, &status->counters);
	histogram_merge(&totals->histogram, &status->histogram);
}

void series_stop(struct series *series)
{
	struct recorder *recorder = series->recorder;
	struct recorder_status status;
	struct error error;

	if (!recorder)
		return;

	const struct series_status earlier = series->totals;

	/* A recorder's counts are partial while it stops, so readers get these meanwhile. */
	pthread_mutex_lock(&series->flush_lock);
	pthread_mutex_lock(&series->lock);
	recorder_status(recorder, &status);
	add_totals(series, &series->totals, &status);
	series->recorder = NULL;
	pthread_mutex_unlock(&series->lock);

	if (recorder_stop(recorder, &error))
		log_line(series->name, "%s", error.text);
	recorder_status(recorder, &status);
	pthread_mutex_lock(&series->lock);
	series->totals = earlier;
	add_totals(series, &series->totals, &status);
	replace_capture(series, NULL);
	pthread_mutex_unlock(&series->lock);
	pthread_mutex_unlock(&series->flush_lock);
	recorder_free(recorder);
	malloc_trim(0);
}

enum recorder_outcome series_outcome(const struct series *series)
{
	struct recorder_status status;

	recorder_status(series->recorder, &status);
	return status.outcome;
}

static void rotate(struct series *series)
{
	auto_free char *path = NULL;
	struct error error;

	pthread_mutex_lock(&series->flush_lock);
	if (output_reserve(series->output, series->name, &path, &error) ||
	    recorder_rotate(series->recorder, path, &error)) {
		if (!series->rotation_barred_until)
			log_line(series->name, "cannot rotate, so the capture goes on: %s",
				 error.text);
		series->rotation_barred_until = now_ns() + ROTATE_RETRY_NS;
		if (path)
			output_release(series->output, path);
	} else {
		pthread_mutex_lock(&series->lock);
		replace_capture(series, take(path));
		pthread_mutex_unlock(&series->lock);
	}
	pthread_mutex_unlock(&series->flush_lock);
	/* Or what a burst once took would stay for good. */
	malloc_trim(0);
}

static uint64_t rotation_time(const struct series *series, uint64_t period_ns)
{
	const bool is_wanted = output_wants_rotation(series->output, series->capture);

	return MAX(is_wanted ? 0 : series->capture_started + period_ns,
		   series->rotation_barred_until);
}

uint64_t series_rotate_when_due(struct series *series, uint64_t period_ns)
{
	if (now_ns() >= rotation_time(series, period_ns))
		rotate(series);
	return rotation_time(series, period_ns);
}

void series_check_health(struct series *series)
{
	struct recorder_status status;

	recorder_status(series->recorder, &status);
	while (status.loop_ticks == series->ticks_at_check) {
		usleep(LOOP_TICK_NS / NS_PER_US);
		recorder_status(series->recorder, &status);
	}
	recorder_flush(series->recorder);
	series->ticks_at_check = status.loop_ticks;
}

void series_check_rotation(struct series *series)
{
	/* The caller will ask again. */
	if (pthread_mutex_trylock(&series->lock))
		return;
	if (series->capture && output_wants_rotation(series->output, series->capture))
		eventfd_write(series->wake_fd, 1);
	pthread_mutex_unlock(&series->lock);
}

void series_status(struct series *series, struct series_status *status)
{
	struct recorder_status live;

	pthread_mutex_lock(&series->lock);
	*status = series->totals;
	if (series->recorder) {
		recorder_status(series->recorder, &live);
		add_totals(series, status, &live);
		status->paused = live.paused;
		status->open_windows = live.open_windows;
		status->mapped_bytes = live.mapped_bytes;
		status->slower_than_ns = live.slower_than_ns;
	}
	pthread_mutex_unlock(&series->lock);
}

void series_captures_since(struct series *series, uint64_t since, struct string_list *captures)
{
	pthread_mutex_lock(&series->flush_lock);
	pthread_mutex_lock(&series->lock);

	struct recorder *recorder = series->recorder;

	vec_for_each(past, &series->history)
		if (past->finished >= since)
			vec_push(&captures->all, xstrdup(past->path));
	if (series->capture)
		vec_push(&captures->all, xstrdup(series->capture));
	pthread_mutex_unlock(&series->lock);
	if (recorder)
		recorder_flush(recorder);
	pthread_mutex_unlock(&series->flush_lock);
}
