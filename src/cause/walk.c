#include "cause/walk.h"

#include <string.h>
#include <sys/param.h>

#include "cause/gil.h"

/* Bounds a path's size, whatever the other threads did meanwhile. */
#define GRAINS_IN_A_WINDOW 512
/* Bounds the C stack. What lies deeper is REASON_OTHER. */
#define MAX_DEPTH 2048
#define MAX_RETRIES 64

/* A lock was this thread's up to then. */
struct tenure {
	struct witness holder;
	uint64_t until;
};

static void explain_thread(struct walk *walk, const struct witness *witness, uint64_t from,
			   uint64_t until);

struct walk walk_begin(struct history *history, const struct window *window,
		       struct critical_path *path)
{
	return (struct walk){.history = history,
			     .path = path,
			     .end = window->start,
			     .grain = window->duration_ns / GRAINS_IN_A_WINDOW + 1,
			     .scale = 1};
}

void walk_end(struct walk *walk)
{
	const struct path_link *links = walk->path->links.items;

	vec_for_each(part, &walk->path->parts) {
		part->links = links;
		links += part->link_count;
	}
	vec_free(&walk->chain);
}

void critical_path_free(struct critical_path *path)
{
	vec_free(&path->parts);
	vec_free(&path->links);
}

static bool is_same_text(const char *a, const char *b)
{
	return a == b || (a && b && !strcmp(a, b));
}

static bool is_same_link(const struct path_link *a, const struct path_link *b)
{
	return a->thread.tid == b->thread.tid && a->reason == b->reason && a->stack == b->stack &&
	       a->quota_ns == b->quota_ns && is_same_text(a->resource, b->resource);
}

static const struct path_link *stored_link(const struct walk *walk, size_t index, size_t count)
{
	return &walk->chain.items[index + 1 < count ? index : walk->chain.count - 1];
}

/* Whether the path's last part has the present chain, of which COUNT links are stored. */
static bool continues(const struct walk *walk, size_t count)
{
	const struct critical_path *path = walk->path;
	const struct path_part *last = &path->parts.items[path->parts.count - 1];
	bool same = last->state == walk->state && last->link_count == count;

	for (size_t i = 0; same && i < count; i++)
		same = is_same_link(&path->links.items[path->links.count - count + i],
				    stored_link(walk, i, count));
	return same;
}

/* Appends a part with the present chain, or lengthens the last. */
static void emit(struct walk *walk, uint64_t ns)
{
	struct critical_path *path = walk->path;
	const size_t count = MIN(walk->chain.count, MAX_CHAIN);

	ns *= walk->scale;
	if (!ns)
		return;
	walk->end += ns;
	if (path->parts.count && continues(walk, count)) {
		path->parts.items[path->parts.count - 1].duration_ns += ns;
		return;
	}
	vec_push(&path->parts, (struct path_part){walk->end - ns, ns, walk->state, NULL, count});
	for (size_t i = 0; i < count; i++)
		vec_push(&path->links, *stored_link(walk, i, count));
}

/* The window's own thread decides the STATE. */
static void push(struct walk *walk, enum thread_state state, struct path_link link)
{
	if (!walk->chain.count)
		walk->state = state;
	vec_push(&walk->chain, link);
}

void walk_add(struct walk *walk, enum thread_state state, struct path_link link, uint64_t ns)
{
	push(walk, state, link);
	emit(walk, ns);
	walk->chain.count--;
}

void walk_add_rooted(struct walk *walk, struct path_link link, struct path_link root, uint64_t ns)
{
	push(walk, STATE_BLOCKED, link);
	walk_add(walk, STATE_BLOCKED, root, ns);
	walk->chain.count--;
}

static void add_plain(struct walk *walk, enum thread_state state, const struct thread *thread,
		      enum reason reason, uint64_t ns)
{
	walk_add(walk, state, (struct path_link){.thread = *thread, .reason = reason}, ns);
}

static uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole)
{
	return (uint64_t)((unsigned __int128)amount * part / whole);
}

static struct path_link link_of_sample(const struct thread *thread, const struct sample *sample)
{
	const char *names[MAX_KERNEL_FRAMES];

	if (!sample)
		return (struct path_link){.thread = *thread, .reason = REASON_CPU};
	return (struct path_link){
		.thread = *thread,
		.reason = stack_is_collecting(sample->stack) ? REASON_GC
			  : sample->resource.kind == PG_ON_MEMORY
				  ? REASON_MEMORY
				  : reason_of_running(kernel_frames_of(sample->stack, names)),
		.resource = sample->resource.name,
		.stack = sample->stack,
	};
}

/* Where a thread was at TIME, by what was seen of it since it last slept and until it next did. */
static struct stack *stack_near(struct walk *walk, uint32_t tid, uint64_t time)
{
	const struct interval awake = awake_around(walk->history, tid, time);
	const struct sample *sample = sample_near(walk->history, tid, time, awake);

	return sample ? sample->stack : preemption_near(walk->history, tid, time, awake);
}

/*
 * What a thread ran at TIME, in SPAN. If no sample is near, the stack at which it went on to wake
 * another is the best that is known, unless that is far off too.
 */
static struct path_link link_of_running(struct walk *walk, const struct thread *thread,
					uint64_t time, struct interval span)
{
	struct history *history = walk->history;
	const struct sample *sample = sample_near(history, thread->tid, time, span);

	if (sample)
		return link_of_sample(thread, sample);

	const struct interval awake = awake_around(history, thread->tid, time);

	sample = sample_near(history, thread->tid, time, awake);
	if (sample && sample->time + sample->weight >= span.start &&
	    sample->time <= span.end + sample->weight)
		return link_of_sample(thread, sample);

	const struct sample *waking = waking_after(history, thread->tid, time, span.end);
	struct stack *stack = waking ? waking->stack : stack_near(walk, thread->tid, time);

	/* Of many brief turns few have a sample, and those few stand for them all. */
	sample = stack ? NULL : sample_near(history, thread->tid, time, walk->asked);
	if (sample && sample->weight > span.end - span.start)
		return link_of_sample(thread, sample);
	return (struct path_link){.thread = *thread, .reason = REASON_CPU, .stack = stack};
}

/* Another thread ran for NS in the time SPAN. */
static void divide_by_samples(struct walk *walk, const struct thread *thread, struct interval span,
			      uint64_t ns)
{
	const uint64_t length = span.end - span.start;

	for (uint64_t at = 0; at < length;) {
		const uint64_t next = MIN(at + walk->grain, length);

		walk_add(walk, STATE_RUNNING,
			 link_of_running(walk, thread, span.start + (at + next) / 2, span),
			 share_of(ns, next, length) - share_of(ns, at, length));
		at = next;
	}
}

struct unsent_waits unsent_in(const struct stretch *stretch, uint64_t from)
{
	if (!stretch->wait || !stretch->wait->is.unsent.count)
		return (struct unsent_waits){0};

	const struct thread_wait *is = &stretch->wait->is;
	const uint64_t part = stretch->until - from;
	const uint64_t whole = MAX(is->wait.start - MIN(is->wait.start, stretch->run.start),
				   MAX(part, is->unsent.blocked_ns + is->unsent.runnable_ns));

	return (struct unsent_waits){share_of(is->unsent.count, part, whole), is->unsent.alike,
				     share_of(is->unsent.blocked_ns, part, whole),
				     share_of(is->unsent.runnable_ns, part, whole)};
}

static struct path_link link_of_wait(struct walk *walk, struct past_wait *wait)
{
	const enum reason reason = reason_of_wait(walk->history, wait);

	return (struct path_link){.thread = wait->is.thread,
				  .reason = reason,
				  .resource = wait->is.wait.resource.name,
				  .stack = wait->is.wait.stack};
}

static void explain_running(struct walk *walk, const struct thread *thread,
			    const struct stretch *stretch, uint64_t from)
{
	const struct unsent_waits unsent = unsent_in(stretch, from);
	const uint64_t length = stretch->until - from;
	const uint64_t ran = length - unsent.blocked_ns - unsent.runnable_ns;
	const uint64_t followed = intervals_cover(&walk->history->followed, from, stretch->until);
	const uint64_t early = MIN(ran, length - followed);

	if (!walk->chain.count) {
		add_plain(walk, STATE_UNSAMPLED, thread, REASON_UNSAMPLED, early);
		add_plain(walk, STATE_RUNNING, thread, REASON_CPU, ran - early);
	} else if (early > followed && early > walk->grain) {
		/* Samples speak for the start of a run only if they saw most of it. */
		add_plain(walk, STATE_RUNNING, thread, REASON_CPU, early);
		divide_by_samples(walk, thread, (struct interval){from + early, stretch->until},
				  ran - early);
	} else {
		divide_by_samples(walk, thread, (struct interval){from, stretch->until}, ran);
	}
	if (unsent.alike && unsent.blocked_ns)
		walk_add(walk, STATE_BLOCKED, link_of_wait(walk, stretch->wait), unsent.blocked_ns);
	else
		add_plain(walk, STATE_BLOCKED, thread, REASON_OTHER, unsent.blocked_ns);
	add_plain(walk, STATE_RUNNABLE, thread, REASON_PREEMPTED, unsent.runnable_ns);
}

static struct tenure tenure_before(const struct past_wait *release)
{
	return (struct tenure){{release->is.wait.waker, release->is.waker_ran_from},
			       woken_at(release)};
}

/* The wake-up on WAIT's lock that came last before RELEASE, and after FROM; or NULL. */
static struct past_wait *release_before(struct walk *walk, struct past_wait *wait,
					const struct past_wait *release, uint64_t from)
{
	const uint64_t time = woken_at(release);
	struct past_wait *found = series_before(history_releases(walk->history, wait), time);
	const struct time_series *waits =
		&history_of(walk->history, release->is.wait.waker.tid)->waits;
	size_t index = series_from(waits, time);
	struct past_wait *own;

	if (found && woken_at(found) <= from)
		found = NULL;
	if (wait->is.wait.resource.kind != PG_ON_FUTEX)
		return found;
	from = found ? woken_at(found) : from;
	/* Where each waiter sleeps on a word of its own, only its place in the code tells the lock.
	 */
	while ((own = series_at(waits, --index)) && woken_at(own) > from &&
	       !own->is.wait.blocked_ns)
		;
	return own && woken_at(own) > from && woken_at(own) < time && is_woken_by_target(own) &&
			       !own->is.wait.resource.timed_out &&
			       is_same_place(walk->history, wait, own)
		       ? own
		       : found;
}

/*
 * Whoever releases a lock answers only for the time since the release before. So a convoy leads to
 * its slow holder, and nobody is blamed for what they did before they came to the lock.
 */
static void explain_holders(struct walk *walk, struct past_wait *wait, uint64_t from,
			    uint64_t until)
{
	const struct time_series *releases = history_releases(walk->history, wait);
	const struct past_wait *release = series_at(releases, series_from(releases, until));
	VEC(struct tenure) tenures = {0};

	if (!release || woken_at(release) > woken_at(wait))
		release = wait;
	for (; release; release = release_before(walk, wait, release, from))
		vec_push(&tenures, tenure_before(release));
	while (tenures.count && from < until) {
		const struct tenure *tenure = &tenures.items[--tenures.count];
		const uint64_t end = tenures.count ? MIN(tenure->until, until) : until;

		explain_thread(walk, &tenure->holder, from, end);
		from = end;
	}
	vec_free(&tenures);
}

static const char *cgroup_of(const struct walk *walk, const struct thread *outsider)
{
	return walk->history->ops->cgroup_of(walk->history, outsider->tid);
}

static bool is_locking(enum reason reason)
{
	return reason == REASON_LOCK || reason == REASON_GIL || reason == REASON_GC;
}

/* A kernel thread that ends a wait for a disk, or whoever sends SIGCONT, explains nothing. */
static bool leads_to_waker(enum reason reason)
{
	return is_locking(reason) || reason == REASON_PIPE || reason == REASON_CHILD ||
	       reason == REASON_PEER || reason == REASON_OTHER;
}

/* By its own timer, or by an alarm such as the one by which PostgreSQL looks for deadlocks. */
static bool was_cut_short(const struct past_wait *wait)
{
	const struct resource *resource = &wait->is.wait.resource;

	return resource->timed_out ||
	       (resource->kind == PG_ON_LATCH && !wait->is.unfinished &&
		(wait->is.by_interrupt || wait->is.wait.waker.tid == wait->is.thread.tid));
}

/* The wait that ended what WAIT began. A runtime's lock may be waited for on several words. */
static struct past_wait *last_of(struct walk *walk, struct past_wait *wait, enum reason reason)
{
	const struct time_series *waits = &history_of(walk->history, wait->is.thread.tid)->waits;
	const size_t first = series_from(waits, woken_at(wait));
	struct past_wait *next;

	if (wait->joined || !was_cut_short(wait) || !is_locking(reason))
		return wait->joined ?: wait;
	for (size_t i = first; i < first + MAX_RETRIES && (next = series_at(waits, i)); i++) {
		const enum reason its = next->is.wait.blocked_ns
						? reason_of_wait(walk->history, next)
						: REASON_PREEMPTED;

		/* It may write to its log in between. */
		if (its == REASON_PREEMPTED || its == REASON_DISK)
			continue;
		if (its != reason ||
		    (reason == REASON_LOCK && !is_same_place(walk->history, wait, next)))
			break;
		if (next->joined || !was_cut_short(next))
			return next->joined ?: next;
	}
	return wait;
}

static void explain_blocked(struct walk *walk, struct past_wait *wait, uint64_t from,
			    uint64_t until)
{
	const struct path_link link = link_of_wait(walk, wait);
	struct past_wait *ended = last_of(walk, wait, link.reason);
	const struct thread_wait *is = &ended->is;
	struct witness holder;

	push(walk, STATE_BLOCKED, link);
	history_name(walk->history, &ended->past);
	if (link.reason == REASON_GIL && wait->is.wait.resource.timed_out &&
	    gil_holder(walk->history, &link.thread,
		       (struct interval){wait->is.wait.start, woken_at(wait)}, &holder))
		explain_thread(walk, &holder, from, until);
	else if (!leads_to_waker(link.reason) || is->by_interrupt || !is->wait.waker.pid ||
		 is->wait.resource.timed_out)
		emit(walk, until - from);
	else if (!is->waker_in_target)
		walk_add(walk, STATE_BLOCKED,
			 (struct path_link){.thread = is->wait.waker,
					    .cgroup = ended->waker_cgroup
							      ?: cgroup_of(walk, &is->wait.waker),
					    .stack = is->wait.waker_stack},
			 until - from);
	else if (is_locking(link.reason))
		explain_holders(walk, ended, from, until);
	else
		explain_thread(walk, &(struct witness){is->wait.waker, is->waker_ran_from}, from,
			       until);
	walk->chain.count--;
}

static void explain_runnable(struct walk *walk, struct past_wait *past, uint64_t from,
			     uint64_t until)
{
	const struct wait *wait = &past->is.wait;
	const uint64_t throttled = share_of(MIN(wait->throttled_ns, wait->runnable_ns),
					    until - from, wait->runnable_ns);
	const uint64_t held = until - from - throttled;
	const struct interval span = {from, until};

	history_name(walk->history, &past->past);

	struct stack *stack = wait->stack;

	if (!stack && !wait->blocked_ns)
		stack = stack_near(walk, past->is.thread.tid, wait->start);
	walk_add(walk, STATE_RUNNABLE,
		 (struct path_link){.thread = past->is.thread,
				    .reason = REASON_THROTTLED,
				    .resource = wait->throttled_cgroup,
				    .stack = stack,
				    .quota_ns = wait->quota_ns,
				    .quota_period_ns = wait->quota_period_ns},
		 throttled);
	push(walk, STATE_RUNNABLE,
	     (struct path_link){
		     .thread = past->is.thread, .reason = REASON_PREEMPTED, .stack = stack});
	if (!wait->holder.pid)
		emit(walk, held);
	else if (past->is.holder_in_target)
		divide_by_samples(walk, &wait->holder, span, held);
	else
		walk_add(walk, STATE_RUNNING,
			 (struct path_link){.thread = wait->holder,
					    .reason = REASON_CPU,
					    .cgroup = cgroup_of(walk, &wait->holder)},
			 held);
	walk->chain.count--;
}

void walk_wait(struct walk *walk, struct past_wait *wait, uint64_t from, uint64_t until)
{
	const uint64_t woken = MAX(from, MIN(woken_at(wait), until));

	if (woken > from)
		explain_blocked(walk, wait, from, woken);
	if (until > woken)
		explain_runnable(walk, wait, woken, until);
}

void walk_thread(struct walk *walk, const struct witness *own, uint64_t from, uint64_t until)
{
	while (from < until) {
		const struct stretch stretch = stretch_at(walk->history, own, from, until);

		if (stretch.kind == STRETCH_WAITING)
			walk_wait(walk, stretch.wait, from, stretch.until);
		else if (stretch.kind == STRETCH_RUNNING)
			explain_running(walk, &own->thread, &stretch, from);
		else
			add_plain(walk, STATE_UNSAMPLED, &own->thread,
				  stretch.kind == STRETCH_LOST ? REASON_OTHER : REASON_UNSAMPLED,
				  stretch.until - from);
		from = stretch.until;
	}
}

/* Whether the thread is already waiting further up the chain, as in a deadlock. */
static bool closes_cycle(const struct walk *walk, uint32_t tid)
{
	vec_for_each(link, &walk->chain)
		if (link->thread.tid == tid &&
		    !(walk->is_goroutines && link == walk->chain.items) &&
		    link->reason != REASON_QUEUE && link->reason != REASON_OTHER)
			return true;
	return false;
}

/* Goes on to a thread that the chain waits for. */
static void explain_thread(struct walk *walk, const struct witness *witness, uint64_t from,
			   uint64_t until)
{
	const struct thread_history *thread = history_of(walk->history, witness->thread.tid);
	const size_t first = series_from(&thread->waits, from + 1);
	const size_t waits = series_from(&thread->waits, until + 1) - first;
	const struct past_wait *next = series_at(&thread->waits, first);
	const struct interval outer = walk->asked;

	walk->asked = (struct interval){from, until};
	if (waits && is_birth(next) && walk->chain.count < MAX_DEPTH) {
		const struct tenure parent = tenure_before(next);

		walk_thread(walk, &parent.holder, from, parent.until);
		explain_thread(walk, witness, parent.until, until);
	} else if (walk->chain.count >= MAX_DEPTH) {
		add_plain(walk, STATE_BLOCKED, &witness->thread, REASON_OTHER, until - from);
	} else if (closes_cycle(walk, witness->thread.tid)) {
		emit(walk, until - from);
	} else if (walk->scale > 1 || waits <= (until - from) / walk->grain + 2) {
		walk_thread(walk, witness, from, until);
	} else {
		for (; from < until; from += walk->scale) {
			walk->scale = MIN(walk->grain, until - from);
			walk_thread(walk, witness, from + walk->scale / 2,
				    from + walk->scale / 2 + 1);
		}
		walk->scale = 1;
	}
	walk->asked = outer;
}

void walk_behind(struct walk *walk, struct path_link link, const struct witness *root,
		 uint64_t from, uint64_t until)
{
	push(walk, link.reason == REASON_PREEMPTED ? STATE_RUNNABLE : STATE_BLOCKED, link);
	if (root->thread.tid)
		explain_thread(walk, root, from, until);
	else
		emit(walk, until - from);
	walk->chain.count--;
}
