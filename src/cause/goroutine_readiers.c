/*
 * A goroutine's marks name its readier. Without one, the readier has left it to run next on its own
 * thread, or has lost it to a thread that was already looking for work.
 */
#include "cause/goroutine_readiers.h"

#include <sys/param.h>

#include "os/clock.h"

/* How many of a thread's records may be its scheduler's, between two goroutines. */
#define MAX_SCHEDULER_TRACES 16
/* A thread that runs leaves a record at least this often. */
#define RECENT_NS (5 * NS_PER_MS)
/* A mark's time is read before its facts are. */
#define MARK_SLACK_NS (100 * NS_PER_US)
/* A tenure shorter than this part of a wait is not looked into. */
#define TENURES_IN_A_WAIT 64

/* What is known of the end of a park. */
struct departure {
	const struct park *park;
	struct interval time;
	uint32_t bystander; /* a goroutine that ran while it was ready, and had not readied it */
};

static struct readier readier_by_mark(struct past_mark *mark, struct interval within)
{
	if (!mark || mark->past.time < within.start || mark->past.time > within.end)
		return (struct readier){};

	struct readier readier = {
		.trace = {{mark->past.time, mark->past.time}, mark->past.goroutine, &mark->past},
		.thread = mark->mark.thread};

	readier.thread.tid = mark->mark.asked_by;
	return readier;
}

struct readier readier_seen(const struct history *history, uint32_t goroutine,
			    struct interval within)
{
	return readier_by_mark(
		series_before(&history_of(history, goroutine)->marks, within.end + 1), within);
}

static bool may_have_readied(const struct departure *departure, uint32_t goroutine)
{
	return pg_is_goroutine(goroutine) && goroutine != departure->park->goroutine->tid &&
	       goroutine != departure->bystander;
}

/* What the thread had as the park ended, or else its last goroutine, or who woke it since. */
static struct readier readier_on(struct history *history, uint32_t tid,
				 const struct departure *departure)
{
	uint64_t time = departure->time.end;

	for (int step = 0; step < MAX_SCHEDULER_TRACES; step++) {
		const struct thread_trace trace = trace_before(history, tid, time);

		if (!trace.past || trace.time.end < departure->park->sighting->is.wait.start ||
		    trace.goroutine == departure->bystander)
			break;
		if (may_have_readied(departure, trace.goroutine))
			return (struct readier){.trace = trace,
						.thread = history_of(history, tid)->thread};
		time = trace.time.start;
		if (trace.past->kind != RECORD_THREAD_WAIT)
			continue;

		const struct past_wait *idle = container_of(trace.past, struct past_wait, past);

		if (!idle->is.wait.blocked_ns)
			continue;
		if (!is_woken_by_target(idle))
			return (struct readier){.is_timer = idle->is.wait.resource.timed_out};
		/* Whoever woke it before the goroutine was ready did so for another. */
		if (woken_at(idle) < departure->time.start)
			break;

		const struct sample *waking = waking_after(history, idle->is.wait.waker.tid,
							   woken_at(idle), woken_at(idle));

		tid = idle->is.wait.waker.tid;
		time = (waking ? waking->time : woken_at(idle)) + 1;
	}
	return (struct readier){};
}

/* The goroutine that THREAD had as the park ended, unless it had gone to sleep before. */
static struct thread_trace candidate_on(struct history *history, const struct thread *thread,
					const struct departure *departure)
{
	struct thread_trace trace = {.time.start = departure->time.end};

	for (int step = 0; step < MAX_SCHEDULER_TRACES; step++) {
		trace = trace_before(history, thread->tid, trace.time.start);
		if (!trace.past || trace.time.end + RECENT_NS < departure->time.end)
			break;

		const bool sleeps =
			trace.past->kind == RECORD_THREAD_WAIT &&
			container_of(trace.past, struct past_wait, past)->is.wait.blocked_ns;
		const bool is_throughout = trace.time.start < departure->time.start &&
					   trace.time.end >= departure->time.end;

		if (may_have_readied(departure, trace.goroutine))
			return is_throughout ? (struct thread_trace){} : trace;
		if (trace.time.start < departure->time.start &&
		    (sleeps || pg_is_goroutine(trace.goroutine)))
			break;
	}
	return (struct thread_trace){};
}

static bool had_waited_too(const struct history *history, uint32_t goroutine,
			   const struct departure *departure)
{
	const uint64_t subject = departure->park->sighting->is.wait.resource.futex;
	const struct time_series *sightings = &history_of(history, goroutine)->waits;
	const struct past_wait *last;

	for (size_t i = series_from(sightings, departure->time.end);
	     (last = series_at(sightings, --i));)
		if (last->is.wait.count)
			return subject && last->is.wait.resource.futex == subject;
	return false;
}

/* Of those that any thread had: one that came out of the same wait, or else the only one. */
static struct readier sole_candidate(struct history *history, const struct departure *departure)
{
	struct readier last = {};
	size_t count = 0;

	map_for_each(entry, &history->threads) {
		const struct thread *thread =
			&((const struct thread_history *)entry->value)->thread;

		if (thread->pid != departure->park->goroutine->pid || pg_is_goroutine(thread->tid))
			continue;

		const struct thread_trace trace = candidate_on(history, thread, departure);

		if (!trace.past)
			continue;
		if (had_waited_too(history, trace.goroutine, departure))
			return (struct readier){.trace = trace, .thread = *thread};
		count += trace.goroutine != last.trace.goroutine;
		last = (struct readier){.trace = trace, .thread = *thread};
	}
	return count == 1 ? last : (struct readier){};
}

/* The sighting that shows the end of PARK, or NULL if only its next run does. */
static const struct past_wait *sighting_after(const struct park *park)
{
	if (is_sighted_ready(park->sighting))
		return park->sighting;
	return park->later && (!park->next || park->later->is.wait.start <= park->next->seen_from)
		       ? park->later
		       : NULL;
}

static struct departure departure_from(const struct history *history, const struct park *park)
{
	const struct past_wait *after = sighting_after(park);
	struct departure departure = {.park = park,
				      .time = {sighted_at(park->sighting),
					       park->next ? park->next->seen_from : PG_NEVER}};

	if (after)
		departure.time = (struct interval){after->is.wait.start,
						   MIN(sighted_at(after), departure.time.end)};
	if (is_sighted_ready(after)) {
		const uint32_t looker =
			trace_before(history, after->is.wait.waker.tid, sighted_at(after) + 1)
				.goroutine;

		departure.bystander = pg_is_goroutine(looker) ? looker : 0;
	}
	return departure;
}

struct readier readier_of(struct history *history, const struct park *park)
{
	const struct time_series *marks = &history_of(history, park->goroutine->tid)->marks;
	const struct past_wait *after = sighting_after(park);
	const struct departure departure = departure_from(history, park);

	if (departure.time.end == PG_NEVER)
		return (struct readier){};

	/* It stays the next to run for as long as it is ready. */
	const struct interval within = {
		departure.time.start - MARK_SLACK_NS,
		is_sighted_ready(after) && park->next ? park->next->seen_from : departure.time.end};
	struct readier readier =
		after ? readier_by_mark(series_at(marks, series_from(marks, within.start)), within)
		      : readier_seen(history, park->goroutine->tid, within);

	if (!readier.trace.past && park->next)
		readier = readier_on(history, park->next->on.thread.tid, &departure);
	if (readier.trace.past)
		return readier;

	struct readier only = sole_candidate(history, &departure);

	only.is_timer = readier.is_timer;
	return only;
}

/* Another that waited for the same, and the time by which it had stopped. */
struct fellow_waiter {
	struct park park;
	uint64_t left_by;
};

struct fellow_waiters {
	VEC(struct fellow_waiter) all;
	struct map last_marks; /* by goroutine: one that has replied is not sighted again */
};

static void note_marks(const struct thread_history *thread, struct interval time,
		       struct fellow_waiters *fellows)
{
	const struct past_mark *mark;

	for (size_t i = series_from(&thread->marks, time.start);
	     (mark = series_at(&thread->marks, i)) && mark->past.time < time.end; i++) {
		uint64_t known;

		if (pg_is_goroutine(mark->past.goroutine) &&
		    (!numbers_get(&fellows->last_marks, mark->past.goroutine, &known) ||
		     known < mark->past.time))
			numbers_put(&fellows->last_marks, mark->past.goroutine, mark->past.time);
	}
}

static void add_fellows(const struct thread_history *other, uint64_t subject, struct interval time,
			struct fellow_waiters *fellows)
{
	const struct time_series *sightings = &other->waits;
	const struct past_wait *at;

	for (size_t i = MAX(series_from(sightings, time.start), sightings->first + 1) - 1;
	     (at = series_at(sightings, i)) && at->is.wait.start < time.end; i++) {
		if (at->is.wait.resource.futex != subject)
			continue;

		const struct park park = {&other->thread, at, series_at(sightings, i + 1), NULL};
		const struct past_wait *after = sighting_after(&park);
		const struct past_mark *mark = series_at(
			&other->marks, series_from(&other->marks, after == at ? at->is.wait.start
									      : sighted_at(at)));
		uint64_t left_by;

		if (!numbers_get(&fellows->last_marks, other->thread.tid, &left_by) ||
		    left_by <= sighted_at(at))
			left_by = PG_NEVER;
		if (after)
			left_by = MIN(left_by, sighted_at(after));
		if (mark)
			left_by = MIN(left_by, mark->past.time);
		if (left_by > time.start && left_by < time.end)
			vec_push(&fellows->all, (struct fellow_waiter){park, left_by});
	}
}

static int compare_fellows(const void *a, const void *b)
{
	return order(((const struct fellow_waiter *)a)->left_by,
		     ((const struct fellow_waiter *)b)->left_by);
}

static struct goroutine_tenure tenure_before(struct history *history,
					     const struct fellow_waiter *fellow)
{
	struct park park = fellow->park;
	struct goroutine_runs runs = {};
	struct goroutine_tenure tenure = {.until = fellow->left_by};

	goroutine_runs_find(
		history, park.goroutine,
		(struct interval){sighted_at(park.sighting), fellow->left_by + RECENT_NS}, &runs);
	park.next = runs.all.count ? runs.all.items : NULL;
	if (park.next)
		tenure.until = MIN(tenure.until, park.next->time.start);
	tenure.readier = park.next || sighting_after(&park)
				 ? readier_of(history, &park)
				 : readier_seen(history, park.goroutine->tid,
						(struct interval){tenure.until, tenure.until});
	vec_free(&runs.all);
	return tenure;
}

/*
 * As with threads, whoever releases a lock answers only for the time since the release before. Of
 * several that left at nearly one time, any may show who let the first of them go.
 */
void tenures_in_front(struct history *history, const struct park *park, struct interval time,
		      struct goroutine_tenures *tenures)
{
	const uint64_t subject = park->sighting->is.wait.resource.futex;
	const uint64_t grain = (time.end - time.start) / TENURES_IN_A_WAIT;
	struct fellow_waiters fellows = {};
	uint64_t from = time.start;
	unsigned int tries = 0;

	/* The next run's start is an estimate, which may be earlier than all of their departures.
	 */
	const uint64_t departed = departure_from(history, park).time.end;
	const struct interval waited = {
		time.start, departed == PG_NEVER ? time.end : MAX(time.end, departed + 1)};

	if (!subject)
		return;
	map_for_each(entry, &history->threads)
		if (!pg_is_goroutine(entry->key))
			note_marks(entry->value, waited, &fellows);
	map_for_each(entry, &history->threads) {
		const struct thread_history *other = entry->value;

		if (pg_is_goroutine(entry->key) && entry->key != park->goroutine->tid &&
		    other->thread.pid == park->goroutine->pid)
			add_fellows(other, subject, waited, &fellows);
	}
	vec_sort(&fellows.all, compare_fellows);
	vec_for_each(fellow, &fellows.all) {
		if (fellow->left_by <= from + grain || tries++ >= 2 * TENURES_IN_A_WAIT)
			continue;

		const struct goroutine_tenure tenure = tenure_before(history, fellow);
		const bool is_last = fellow + 1 == fellows.all.items + fellows.all.count;
		const uint64_t next = is_last ? waited.end : fellow[1].left_by;

		if (tenure.until <= from ||
		    tenure.readier.trace.goroutine == park->goroutine->tid ||
		    (!tenure.readier.trace.past && next < tenure.until + RECENT_NS))
			continue;
		from = MIN(tenure.until, time.end);
		vec_push(&tenures->all, (struct goroutine_tenure){tenure.readier, from});
		if (from == time.end)
			break;
	}
	vec_free(&fellows.all);
	map_free(&fellows.last_marks);
}
