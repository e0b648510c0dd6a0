#include "attach/attacher.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/signalfd.h>

#include "os/clock.h"
#include "os/limits.h"
#include "base/map.h"
#include "attach/callers.h"
#include "gate/features.h"
#include "attach/lease.h"

/* A look for redeployed binaries comes soon after the target loads new code, else rarely. */
#define REVIEW_SOON_NS (200 * NS_PER_MS)
#define REVIEW_RARELY_NS (15 * NS_PER_S)
/* Nothing tells that a writer has closed its file. The looks grow rarer while it has not. */
#define FIRST_LOOK_NS (2 * NS_PER_MS)
#define MAX_FILES_REMEMBERED 4096
/* Nothing dies of it, and unlike LEASE_SIGNAL it cancels no Ctrl-Z. */
#define WAKE_SIGNAL SIGURG

/* What other threads have asked for or told of. */
struct news {
	bool wanted;
	bool stopping;
	bool lost_track;
	uint64_t forked_at;  /* or 0 */
	uint64_t changed_at; /* when the target first loaded code since the last review; or 0 */
};

struct follower {
	struct attachments attachments;
	struct callers_seen callers;
	struct plan *plan;
	bool plan_lacks_a_file; /* one that was overwritten */
	bool probes_user_code;
	uint64_t reviewed_at;
	uint64_t yielded_at;
	int signal_fd;
	pthread_t thread;
	struct error *start_error;

	/* The draining thread's. */
	struct map mapped_files;
	bool has_forked;

	pthread_mutex_t lock;
	pthread_cond_t started;
	bool has_started;
	int start_status;
	struct news news;
	bool attached;
};

bool plan_is_per_process(const struct plan *plan)
{
	/* A perf event of one process is lost when that changes its user, or its first thread ends.
	 */
	if (plan->target_may_fork || !kernel_features()->uprobe_multi)
		return false;
	vec_for_each(place, &plan->places)
		if (place_is_in_user_code(place))
			return true;
	return false;
}

static void follow_redeploys(struct follower *follower, size_t rewritten, uint64_t since)
{
	struct attachments *attachments = &follower->attachments;
	const struct rule *rule = attachments->builder.settings->rule;
	auto_with(pid_list_free) struct pid_list list = {0};
	struct plan *plan = NULL;
	struct error error;

	target_list(attachments->target, &list);

	const struct probe_target target = {.pids = list.pids.items,
					    .pid_count = list.pids.count,
					    .rewritten_fds = attachments->rewritten_fds.items,
					    .rewritten_count = rewritten,
					    .is_redeploy = true};

	follower->plan_lacks_a_file |= rewritten > 0;
	if (!follower->plan_lacks_a_file && !plan_is_stale(follower->plan, rule, &target))
		return;

	int status = plan_resolve(rule, &target, &plan, &error);

	attachments_forget_rewritten(attachments, rewritten);
	if (!status) {
		plan_free(follower->plan);
		follower->plan = plan;
		follower->plan_lacks_a_file = false;
		vec_for_each(notice, &plan->notices)
			notify(attachments->notifier, "%s", *notice);
		callers_plan(&follower->callers, plan);
		status = attachments_adopt(attachments, plan, since, &error);
	}
	if (status && status != -ENOENT && !attachments->rewritten_fds.count)
		notify(attachments->notifier, "a new build is not probed: %s", error.text);
}

static void set_attached(struct follower *follower, bool wanted)
{
	struct error error;

	if (wanted == follower->attachments.attached)
		return;
	if (!wanted) {
		attachments_detach(&follower->attachments);
		/* Old and new probes must never be on the same place at once. */
		links_wait();
	} else if (attachments_attach(&follower->attachments, &error)) {
		notify(follower->attachments.notifier, "%s", error.text);
	}
}

static uint64_t review_due(const struct follower *follower, const struct news *news)
{
	if (!follower->probes_user_code)
		return PG_NEVER;
	return follower->reviewed_at + (news->changed_at ? REVIEW_SOON_NS : REVIEW_RARELY_NS);
}

static bool waits_for_writer(const struct follower *follower)
{
	const struct attachments *attachments = &follower->attachments;

	return attachments->rewritten_fds.count ||
	       (attachments->user && user_object_waits_for_writer(attachments->user));
}

static uint64_t work_due(const struct follower *follower, const struct news *news)
{
	const uint64_t now = now_ns();
	const uint64_t look = now + FIRST_LOOK_NS + (now - follower->yielded_at) / 16;
	const uint64_t review = review_due(follower, news);

	return waits_for_writer(follower) && look < review ? look : review;
}

static void work(struct follower *follower, const struct news *news, bool is_review_due)
{
	struct attachments *attachments = &follower->attachments;

	if (!waits_for_writer(follower))
		follower->yielded_at = now_ns();
	attachments_yield_to_writers(attachments);
	if (news->forked_at || (news->lost_track && attachments_miss_a_process(attachments)))
		attachments_widen(attachments, news->forked_at ?: now_ns());
	set_attached(follower, news->wanted);

	const size_t rewritten = attachments_count_rewritten(attachments);

	if (is_review_due || rewritten) {
		callers_rest(&follower->callers);
		follow_redeploys(follower, rewritten, news->changed_at ?: now_ns());
	}
	callers_work(&follower->callers);
}

static void sleep_until(const struct follower *follower, uint64_t due)
{
	struct pollfd sources[] = {{follower->signal_fd, POLLIN, 0},
				   {callers_fd(&follower->callers), POLLIN, 0}};
	const uint64_t now = now_ns();
	const struct timespec time = timespec_of(due > now ? due - now : 0);
	struct signalfd_siginfo signal;

	ppoll(sources, ARRAY_SIZE(sources), due == PG_NEVER ? NULL : &time, NULL);
	while (read(follower->signal_fd, &signal, sizeof(signal)) > 0)
		continue;
}

/* Returns false once it is time to stop. */
static bool take_turn(struct follower *follower)
{
	pthread_mutex_lock(&follower->lock);

	struct news news = follower->news;
	const bool is_review_due = now_ns() >= review_due(follower, &news);

	follower->attached &= news.wanted;
	follower->news.forked_at = 0;
	follower->news.lost_track = false;
	if (is_review_due) {
		follower->news.changed_at = 0;
		follower->reviewed_at = now_ns();
	}
	pthread_mutex_unlock(&follower->lock);
	if (news.stopping)
		return false;

	work(follower, &news, is_review_due);

	pthread_mutex_lock(&follower->lock);
	follower->attached = news.wanted;
	news = follower->news;
	pthread_mutex_unlock(&follower->lock);
	sleep_until(follower, work_due(follower, &news));
	return true;
}

/* In its own thread, which is the one that must hear of a broken lease. */
static int begin(struct follower *follower, struct error *error)
{
	struct attachments *attachments = &follower->attachments;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, LEASE_SIGNAL);
	sigaddset(&signals, WAKE_SIGNAL);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	follower->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (follower->signal_fd < 0)
		return error_with_remedy(error, -errno, "cannot listen for signals");

	const int status = callers_open(&follower->callers, attachments, error);

	if (status)
		return status;
	callers_plan(&follower->callers, follower->plan);
	return attachments_adopt(attachments, follower->plan, now_ns(), error)
		       ?: attachments_attach(attachments, error);
}

static void *run(void *argument)
{
	struct follower *follower = argument;
	const int status = begin(follower, follower->start_error);

	pthread_mutex_lock(&follower->lock);
	follower->start_status = status;
	follower->has_started = true;
	pthread_cond_signal(&follower->started);
	pthread_mutex_unlock(&follower->lock);
	while (!status && take_turn(follower))
		continue;
	return NULL;
}

static void follower_free(struct follower *follower)
{
	callers_close(&follower->callers);
	attachments_free(&follower->attachments);
	plan_free(follower->plan);
	cleanup_fd(&follower->signal_fd);
	map_free(&follower->mapped_files);
	free(follower);
}

static int await_start(struct follower *follower)
{
	pthread_setname_np(follower->thread, "pg-follower");
	pthread_mutex_lock(&follower->lock);
	while (!follower->has_started)
		pthread_cond_wait(&follower->started, &follower->lock);
	pthread_mutex_unlock(&follower->lock);
	if (follower->start_status)
		pthread_join(follower->thread, NULL);
	return follower->start_status;
}

int follower_start(const struct attachments *attachments, struct plan *plan, struct follower **out,
		   struct error *error)
{
	struct follower *follower = xmalloc(sizeof(*follower));

	*follower = (struct follower){
		.attachments = *attachments,
		.plan = plan,
		.reviewed_at = now_ns(),
		.signal_fd = -1,
		.start_error = error,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.started = PTHREAD_COND_INITIALIZER,
		.news.wanted = true,
		.attached = true,
		.probes_user_code = attachments->builder.settings->config.probes_user_code,
	};
	follower->attachments.per_process =
		attachments->target->roots.pids.count && plan_is_per_process(plan);

	int status = -pthread_create(&follower->thread, NULL, run, follower);

	if (status)
		error_with_remedy(error, status, "cannot start the thread that attaches probes");
	status = status ?: await_start(follower);
	if (status)
		follower_free(follower);
	else
		*out = follower;
	return status;
}

/* The caller holds the lock, so the thread cannot have ended. */
static void wake(const struct follower *follower)
{
	pthread_kill(follower->thread, WAKE_SIGNAL);
}

void follower_stop(struct follower *follower)
{
	if (!follower)
		return;
	pthread_mutex_lock(&follower->lock);
	follower->news.stopping = true;
	wake(follower);
	pthread_mutex_unlock(&follower->lock);
	pthread_join(follower->thread, NULL);
	follower_free(follower);
}

static bool maps_new_file(struct follower *follower, const struct tracking *change)
{
	const uint64_t key = hash_mix(hash_mix(change->device, change->inode), change->generation);

	if (change->kind != TRACKING_MMAP || !change->executable || !change->inode ||
	    map_get(&follower->mapped_files, key))
		return false;
	if (follower->mapped_files.count == MAX_FILES_REMEMBERED)
		map_free(&follower->mapped_files);
	map_put(&follower->mapped_files, key, follower);
	return true;
}

void follower_tell(struct follower *follower, const struct tracking *change)
{
	if (!follower->probes_user_code)
		return;

	const bool forks = change->kind == TRACKING_FORK && change->pid != change->parent_pid;
	const bool is_lost = change->kind == TRACKING_LOST;
	const bool loads_code = is_lost || change->kind == TRACKING_EXEC ||
				change->kind == TRACKING_MOVED_IN ||
				maps_new_file(follower, change);
	struct news *news = &follower->news;

	if (!loads_code && !(forks && !follower->has_forked))
		return;
	follower->has_forked |= forks;
	pthread_mutex_lock(&follower->lock);
	if (forks || is_lost || !news->changed_at)
		wake(follower);
	if (forks)
		news->forked_at = change->time;
	else if (!news->changed_at)
		news->changed_at = change->time;
	news->lost_track |= is_lost;
	pthread_mutex_unlock(&follower->lock);
}

void follower_want(struct follower *follower, bool attached)
{
	pthread_mutex_lock(&follower->lock);
	follower->news.wanted = attached;
	wake(follower);
	pthread_mutex_unlock(&follower->lock);
}

bool follower_is_attached(struct follower *follower)
{
	pthread_mutex_lock(&follower->lock);

	const bool attached = follower->attached && follower->news.wanted;

	pthread_mutex_unlock(&follower->lock);
	return attached;
}

void follower_count(struct follower *follower, struct counters *counters)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		counters->value[i] += READ_ONCE(follower->attachments.counters.value[i]);
	counters->value[COUNTER_RETURNS_MISSED] +=
		call_counts(follower->attachments.builder.object).returns_missed;
}
