#include "attach/attacher.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#include "os/clock.h"
#include "os/limits.h"
#include "base/map.h"
#include "attach/learned_callers.h"
#include "attach/features.h"
#include "attach/homes.h"
#include "attach/lease.h"
#include "attach/user_object.h"
#include "base/atomic.h"
#include "probe/resolve.h"

/* A look for redeployed binaries comes soon after the target loads new code, else rarely. */
#define REVIEW_SOON_NS (200 * NS_PER_MS)
#define REVIEW_RARELY_NS (15 * NS_PER_S)
/* After a new file it comes at once, as long as such looks take only this part of the time. */
#define HASTE_DIVISOR 50
#define MOST_HASTE_NS (500 * NS_PER_MS)
/* BPF tells at once of a new program, but not of the libraries that it then loads. */
#define LINKING_NS (3 * NS_PER_MS)
/* Nothing tells that a writer has closed its file. The looks grow rarer while it has not. */
#define FIRST_LOOK_NS (2 * NS_PER_MS)
#define MAX_FILES_REMEMBERED 4096
/* Nothing dies of it, and unlike LEASE_SIGNAL it cancels no Ctrl-Z. */
#define WAKE_SIGNAL SIGURG

/* What other threads have asked for or told of. */
struct pending_work {
	bool wanted;
	bool stopping;
	bool lost_track;
	bool has_new_file;
	uint64_t forked_at;  /* or 0 */
	uint64_t changed_at; /* when the target first loaded code since the last review; or 0 */
};

struct attacher {
	struct attach_context context;
	struct attachments attachments;
	struct learned_callers callers;
	struct plan *plan;
	bool plan_lacks_a_file; /* one that was overwritten */
	bool is_outgrown;	/* atomic */
	uint64_t reviewed_at;
	uint64_t review_again_at;
	uint64_t failing_since; /* of new plans; or 0 */
	uint64_t haste_paid_at; /* when the CPU time of the reviews so far has been earned */
	uint64_t yielded_at;
	int signal_fd;
	pthread_t thread;
	sem_t started; /* posted once these two are set */
	int start_status;
	struct error *start_error;

	/* The draining thread's. */
	struct map mapped_files;
	bool has_forked;

	pthread_mutex_t lock;
	struct pending_work pending;
	bool attached;
};

bool plan_is_per_process(const struct plan *plan)
{
	/* A process loses its perf events when it changes its user, or its first thread ends. */
	if (plan->target_may_fork || !kernel_features()->uprobe_multi)
		return false;
	vec_for_each(place, &plan->places)
		if (place_is_in_user_code(place))
			return true;
	return false;
}

/* The programs were chosen and loaded for the first plan. */
static int check_fit(struct attacher *attacher, const struct plan *plan, struct error *error)
{
	const struct attach_context *context = &attacher->context;
	const char *misfit = NULL;

	if (plan->places.count && plan->by_goroutine != context->by_goroutine)
		misfit = plan->by_goroutine ? "it is in Go" : "it is not in Go";
	else if (plan_has_target_variables(plan) && !context->variable_count)
		misfit = "it has a variable in another file";
	if (!misfit)
		return 0;
	if (target_is_pattern(context->target))
		WRITE_ONCE(attacher->is_outgrown, true);
	return error_set(error, -EINVAL, "%s, which the rule must start again for", misfit);
}

static int adopt(struct attacher *attacher, struct plan *plan, uint64_t since, struct error *error)
{
	const int status = check_fit(attacher, plan, error)
				   ?: homes_adopt(&attacher->context, plan, attacher->plan, error);

	if (status) {
		plan_free(plan);
		return status;
	}
	plan_free(attacher->plan);
	attacher->plan = plan;
	attacher->plan_lacks_a_file = false;
	vec_for_each(notice, &plan->notices)
		notify(attacher->context.notifier, "%s", *notice);
	learned_callers_plan(&attacher->callers, plan);
	return attachments_adopt(&attacher->attachments, plan, since, error);
}

static void follow_redeploys(struct attacher *attacher, size_t rewritten, uint64_t since)
{
	struct attachments *attachments = &attacher->attachments;
	const struct rule *rule = attacher->context.rule;
	auto_with(pid_list_free) struct pid_list list = {0};
	struct plan *plan = NULL;
	struct error error;

	target_list(attacher->context.target, &list);

	const struct probe_target target = {.pids = list.pids.items,
					    .pid_count = list.pids.count,
					    .rewritten_fds = attachments->rewritten_fds.items,
					    .rewritten_count = rewritten,
					    .is_redeploy = true,
					    .earlier = attacher->plan,
					    .may_wait =
						    target_is_pattern(attacher->context.target)};

	attacher->plan_lacks_a_file |= rewritten > 0;
	if (!attacher->plan_lacks_a_file && !plan_is_stale(attacher->plan, rule, &target)) {
		attacher->failing_since = 0;
		return;
	}

	int status = plan_resolve(rule, &target, &plan, &error);

	attachments_forget_rewritten(attachments, rewritten);
	if (!status)
		status = adopt(attacher, plan, since, &error);
	attacher->failing_since = status ? attacher->failing_since ?: now_ns() : 0;
	/* A program that has just started may not have loaded its libraries yet. */
	if (status && !rewritten && !attacher->is_outgrown &&
	    now_ns() < attacher->failing_since + REVIEW_SOON_NS)
		attacher->review_again_at = attacher->failing_since + REVIEW_SOON_NS;
	else if (status && status != -ENOENT && !attachments->rewritten_fds.count)
		notify(attacher->context.notifier, "a new build is not probed: %s", error.text);
}

static void set_attached(struct attacher *attacher, bool wanted)
{
	struct error error;

	if (wanted == attacher->attachments.attached)
		return;
	if (!wanted) {
		attachments_detach(&attacher->attachments);
		/* Old and new probes must never be on the same place at once. */
		links_wait();
	} else if (attachments_attach(&attacher->attachments, &error)) {
		notify(attacher->context.notifier, "%s", error.text);
	}
}

static bool follows_files(const struct attacher *attacher)
{
	return attacher->context.probes_user_code || attacher->context.variable_count;
}

static bool may_hasten(const struct attacher *attacher)
{
	return attacher->haste_paid_at <= now_ns() + HASTE_DIVISOR * MOST_HASTE_NS;
}

static uint64_t review_due(const struct attacher *attacher, const struct pending_work *pending)
{
	if (!follows_files(attacher))
		return PG_NEVER;
	if (pending->has_new_file && may_hasten(attacher))
		return attacher->reviewed_at;
	return MIN(attacher->review_again_at,
		   attacher->reviewed_at +
			   (pending->changed_at ? REVIEW_SOON_NS : REVIEW_RARELY_NS));
}

static bool waits_for_writer(const struct attacher *attacher)
{
	return attacher->attachments.rewritten_fds.count ||
	       (attacher->context.user && user_object_waits_for_writer(attacher->context.user));
}

static uint64_t work_due(const struct attacher *attacher, const struct pending_work *pending)
{
	const uint64_t now = now_ns();
	const uint64_t look = now + FIRST_LOOK_NS + (now - attacher->yielded_at) / 16;
	const uint64_t due = review_due(attacher, pending);

	return waits_for_writer(attacher) && look < due ? look : due;
}

static void review(struct attacher *attacher, const struct pending_work *pending, size_t rewritten)
{
	const uint64_t used = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	attacher->review_again_at = PG_NEVER;
	learned_callers_rest(&attacher->callers);
	follow_redeploys(attacher, rewritten, pending->changed_at ?: now_ns());
	if (!pending->has_new_file || !may_hasten(attacher))
		return;
	attacher->haste_paid_at = MAX(attacher->haste_paid_at, now_ns()) +
				  HASTE_DIVISOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - used);
	attacher->review_again_at = MIN(attacher->review_again_at, now_ns() + LINKING_NS);
}

static void work(struct attacher *attacher, const struct pending_work *pending, bool is_review_due)
{
	struct attachments *attachments = &attacher->attachments;

	if (!waits_for_writer(attacher))
		attacher->yielded_at = now_ns();
	attachments_yield_to_writers(attachments);
	if (pending->forked_at || (pending->lost_track && attachments_miss_a_process(attachments)))
		attachments_widen(attachments, pending->forked_at ?: now_ns());
	set_attached(attacher, pending->wanted);

	const size_t rewritten = attachments_count_rewritten(attachments);

	if (is_review_due || rewritten)
		review(attacher, pending, rewritten);
	learned_callers_work(&attacher->callers);
}

static void sleep_until(const struct attacher *attacher, uint64_t due)
{
	struct pollfd sources[] = {{attacher->signal_fd, POLLIN, 0},
				   {learned_callers_fd(&attacher->callers), POLLIN, 0}};
	const uint64_t now = now_ns();
	const struct timespec time = timespec_of(due > now ? due - now : 0);
	struct signalfd_siginfo signal;

	ppoll(sources, ARRAY_SIZE(sources), due == PG_NEVER ? NULL : &time, NULL);
	while (read(attacher->signal_fd, &signal, sizeof(signal)) > 0)
		continue;
}

/* Returns false once it is time to stop. */
static bool take_turn(struct attacher *attacher)
{
	pthread_mutex_lock(&attacher->lock);

	struct pending_work pending = attacher->pending;
	const bool is_review_due = now_ns() >= review_due(attacher, &pending);

	attacher->attached &= pending.wanted;
	attacher->pending.forked_at = 0;
	attacher->pending.lost_track = false;
	if (is_review_due) {
		attacher->pending.changed_at = 0;
		attacher->pending.has_new_file = false;
		attacher->reviewed_at = now_ns();
	}
	pthread_mutex_unlock(&attacher->lock);
	if (pending.stopping)
		return false;

	work(attacher, &pending, is_review_due);

	pthread_mutex_lock(&attacher->lock);
	attacher->attached = pending.wanted;
	pending = attacher->pending;
	pthread_mutex_unlock(&attacher->lock);
	sleep_until(attacher, work_due(attacher, &pending));
	return true;
}

/* In its own thread, which is the one that must hear of a broken lease. */
static int begin(struct attacher *attacher, struct error *error)
{
	struct attachments *attachments = &attacher->attachments;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, LEASE_SIGNAL);
	sigaddset(&signals, WAKE_SIGNAL);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	attacher->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (attacher->signal_fd < 0)
		return error_with_remedy(error, -errno, "cannot listen for signals");

	const int status = learned_callers_open(&attacher->callers, attachments, error);

	if (status)
		return status;
	learned_callers_plan(&attacher->callers, attacher->plan);
	return homes_adopt(&attacher->context, attacher->plan, NULL, error) ?: attachments_adopt(attachments, attacher->plan, now_ns(), error)
		       ?: attachments_attach(attachments, error);
}

static void *run(void *argument)
{
	struct attacher *attacher = argument;
	const int status = begin(attacher, attacher->start_error);

	attacher->start_status = status;
	sem_post(&attacher->started);
	while (!status && take_turn(attacher))
		continue;
	return NULL;
}

static void free_attacher(struct attacher *attacher)
{
	learned_callers_close(&attacher->callers);
	attachments_free(&attacher->attachments);
	plan_free(attacher->plan);
	cleanup_fd(&attacher->signal_fd);
	map_free(&attacher->mapped_files);
	free(attacher);
}

static int start_thread(struct attacher *attacher, struct error *error)
{
	sem_init(&attacher->started, 0, 0);

	const int status = -pthread_create(&attacher->thread, NULL, run, attacher);

	if (status)
		return error_with_remedy(error, status,
					 "cannot start the thread that attaches probes");
	pthread_setname_np(attacher->thread, "pg-attacher");
	while (sem_wait(&attacher->started))
		continue;
	if (attacher->start_status)
		pthread_join(attacher->thread, NULL);
	return attacher->start_status;
}

int attacher_start(const struct attach_context *context, struct plan *plan, struct attacher **out,
		   struct error *error)
{
	struct attacher *attacher = xmalloc(sizeof(*attacher));

	*attacher = (struct attacher){
		.context = *context,
		.attachments = {.context = &attacher->context,
				.builder.context = &attacher->context},
		.plan = plan,
		.reviewed_at = now_ns(),
		.review_again_at = PG_NEVER,
		.signal_fd = -1,
		.start_error = error,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.pending.wanted = true,
		.attached = true,
	};
	attacher->attachments.per_process =
		context->target->roots.pids.count && plan_is_per_process(plan);

	const int status = start_thread(attacher, error);

	if (status)
		free_attacher(attacher);
	else
		*out = attacher;
	return status;
}

/* The caller holds the lock, so the thread cannot have ended. */
static void wake(const struct attacher *attacher)
{
	pthread_kill(attacher->thread, WAKE_SIGNAL);
}

void attacher_stop(struct attacher *attacher)
{
	if (!attacher)
		return;
	pthread_mutex_lock(&attacher->lock);
	attacher->pending.stopping = true;
	wake(attacher);
	pthread_mutex_unlock(&attacher->lock);
	pthread_join(attacher->thread, NULL);
	free_attacher(attacher);
}

static bool maps_new_file(struct attacher *attacher, const struct tracking *change)
{
	const uint64_t key = hash_mix(hash_mix(change->device, change->inode), change->generation);

	if (change->kind != TRACKING_MMAP || !change->executable || !change->inode ||
	    map_get(&attacher->mapped_files, key))
		return false;
	if (attacher->mapped_files.count == MAX_FILES_REMEMBERED)
		map_free(&attacher->mapped_files);
	map_put(&attacher->mapped_files, key, attacher);
	return true;
}

void attacher_tell(struct attacher *attacher, const struct tracking *change)
{
	if (!follows_files(attacher))
		return;
	/* A newcomer may run what was dropped when its last process ended. */
	if (change->kind == TRACKING_MOVED_IN)
		map_free(&attacher->mapped_files);

	const bool forks = change->kind == TRACKING_FORK && change->pid != change->parent_pid;
	const bool is_lost = change->kind == TRACKING_LOST;
	const bool has_new_file =
		change->kind == TRACKING_MOVED_IN || maps_new_file(attacher, change);
	const bool loads_code = is_lost || change->kind == TRACKING_EXEC || has_new_file;
	struct pending_work *pending = &attacher->pending;

	if (!loads_code && !(forks && !attacher->has_forked))
		return;
	attacher->has_forked |= forks;
	pthread_mutex_lock(&attacher->lock);
	if (forks || is_lost || !pending->changed_at || (has_new_file && !pending->has_new_file))
		wake(attacher);
	if (forks)
		pending->forked_at = change->time;
	else if (!pending->changed_at)
		pending->changed_at = change->time;
	pending->lost_track |= is_lost;
	pending->has_new_file |= has_new_file;
	pthread_mutex_unlock(&attacher->lock);
}

void attacher_want(struct attacher *attacher, bool attached)
{
	pthread_mutex_lock(&attacher->lock);
	attacher->pending.wanted = attached;
	wake(attacher);
	pthread_mutex_unlock(&attacher->lock);
}

bool attacher_is_attached(struct attacher *attacher)
{
	pthread_mutex_lock(&attacher->lock);

	const bool attached = attacher->attached && attacher->pending.wanted;

	pthread_mutex_unlock(&attacher->lock);
	return attached;
}

bool attacher_is_outgrown(const struct attacher *attacher)
{
	return READ_ONCE(attacher->is_outgrown);
}

void attacher_count(struct attacher *attacher, struct counters *counters)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		counters->value[i] += READ_ONCE(attacher->attachments.counters.value[i]);
	counters->value[COUNTER_RETURNS_MISSED] += call_counts(&attacher->context).returns_missed;
}
