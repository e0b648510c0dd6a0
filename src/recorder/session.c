#include "recorder/session.h"

#include <string.h>
#include <sys/eventfd.h>

#include "recorder/rings.h"
#include "recorder/sweep.h"

#define TICKS_PER_COMMIT 6
#define TICKS_PER_DOZE (4 * TICKS_PER_COMMIT)
/* With nothing new, a commit only extends the capture's length. */
#define IDLE_COMMIT_NS (30 * NS_PER_S)

static struct session *session_of(struct loop_client *client)
{
	return container_of(client, struct session, client);
}

static void ready(struct loop_client *client)
{
	rings_drain(session_of(client));
}

/* A write to the pinned map runs no program, so it is polled. Returns whether it has changed. */
static bool obey_enabler(struct session *session)
{
	struct pg_enabler *enabler = session->gate->object.enabler;
	const struct pg_enabler wanted = {READ_ONCE(enabler->mode),
					  READ_ONCE(enabler->paused) != 0};

	if (wanted.mode == session->obeyed.mode && wanted.paused == session->obeyed.paused)
		return false;
	session->obeyed = wanted;
	if (wanted.mode > PG_CLOSED)
		notify(session->notifier,
		       "the enabler's mode is not 0, 1 or 2, so the gate stays closed");
	if (wanted.paused)
		gate_arm(session->gate, false);
	else
		sweep_tasks(session, (struct pg_sweep){.time = now_ns(),
						       .end = PG_END_CLOSE,
						       .end_manual = true});
	/* Triggers may have opened some since the write that gave the gate back to them. */
	if (wanted.mode != PG_AUTO || wanted.paused)
		sweep_all(session, PG_END_STOP);
	if (wanted.paused)
		rings_unmap(session);
	else if (!session->mapped)
		rings_map(session);
	sweep_tasks(session,
		    (struct pg_sweep){.time = now_ns(),
				      .open_manual = wanted.mode == PG_OPEN && session->mapped});
	return true;
}

static void keep_to_budget(struct session *session, const struct pg_counts *counts, uint64_t now)
{
	struct budget *budget = &session->budget;
	const struct budget before = *budget;

	budget_review(budget, gate_spending(session->gate, counts), now);
	if (budget->level != before.level)
		WRITE_ONCE(session->gate->object.shared->budget, budget->level);
	if (budget->level != PG_BUDGET_OK && before.level == PG_BUDGET_OK)
		notify(session->notifier,
		       "%s is used up at times: windows then go unsampled; --budget none lifts it",
		       budget->description);
	if (!budget->detach || before.detach)
		return;
	session->drain.counters.value[COUNTER_DETACHES]++;
	notify(session->notifier,
	       "the probes alone cost more than %s at times: they are then detached for a while, "
	       "and see no windows",
	       budget->description);
	session->blind_since = session->blind_since ?: now_ns();
	gate_arm(session->gate, false);
	/* Their closes will not be seen. */
	if (session->obeyed.mode == PG_AUTO)
		sweep_all(session, PG_END_ABANDONED);
}

static void place_probes(struct session *session)
{
	const bool wanted = session->mapped && !session->budget.detach;

	if (wanted != session->probing)
		attacher_want(session->gate->attacher, wanted);
	session->probing = wanted;
	if (!wanted || !READ_ONCE(session->gate->object.shared->armed))
		gate_arm(session->gate, wanted && attacher_is_attached(session->gate->attacher));
}

/* The triggers stay blind after the budget has relented, until they are attached and armed. */
static void count_blind_time(struct session *session)
{
	const uint64_t now = now_ns();
	const bool blind =
		session->budget.detach ||
		(session->blind_since && !READ_ONCE(session->gate->object.shared->armed));

	if (session->blind_since) {
		session->drain.counters.value[COUNTER_DETACHED_NS] += now - session->blind_since;
		session->has_news = true;
	}
	session->blind_since = blind && !session->obeyed.paused ? now : 0;
}

static void become(struct session *session, enum recorder_outcome outcome)
{
	if (session->outcome != RECORDER_GOES_ON)
		return;
	session->outcome = outcome;
	if (session->done_fd >= 0)
		eventfd_write(session->done_fd, 1);
}

static void publish(struct session *session)
{
	struct counters counters = session->totals.counters;

	worker_count(session->worker, &counters);
	gate_publish(session->gate, &counters, session->totals.open_windows);
}

/* `ctl` waits for this. After a pause, the triggers count only once they are attached again. */
static void acknowledge(const struct session *session)
{
	const struct object *object = &session->gate->object;

	if (session->obeyed.paused || session->budget.detach || READ_ONCE(object->shared->armed))
		object->stats->obeyed = session->obeyed;
}

static uint64_t commit(struct session *session)
{
	const uint64_t max_ns = session->totals.histogram.max_ns;

	session->has_news = false;
	session->committed_at = now_ns();
	session->committed_counts = gate_counts(session->gate);
	gate_totals(session->gate, &session->totals);
	counters_add(&session->totals.counters, &session->drain.counters);
	session->totals.counters.value[COUNTER_TRACKING_LOST] += session->subscription.lost;
	rings_explain_losses(session, session->committed_at);

	const uint64_t ticket =
		worker_commit(session->worker, &session->totals, session->committed_at);

	if (max_ns > session->totals.histogram.max_ns)
		session->totals.histogram.max_ns = max_ns;
	return ticket;
}

static void look_around(struct session *session, const struct pg_counts *counts, uint64_t now)
{
	const uint64_t cpu_changes = loop_cpu_changes(session->loop);

	if (cpu_changes != session->cpu_changes)
		rings_unmap(session);
	session->cpu_changes = cpu_changes;
	if (!session->mapped && !session->obeyed.paused)
		rings_map(session);
	if (session->has_news || counts->opened != counts->ended ||
	    memcmp(counts, &session->committed_counts, sizeof(*counts)) != 0 ||
	    now - session->committed_at > IDLE_COMMIT_NS)
		commit(session);
}

/* Nothing has happened since the last commit. A daemon has many such rules, so they do less. */
static bool is_dozing(const struct session *session, const struct pg_counts *counts)
{
	return session->dozes && !session->has_news && counts->opened == counts->ended &&
	       !memcmp(counts, &session->committed_counts, sizeof(*counts));
}

static void tick(struct loop_client *client)
{
	struct session *session = session_of(client);
	const struct gate *gate = session->gate;
	const uint64_t max_windows = gate->settings.config.max_windows;
	const uint64_t now = now_ns();
	const struct pg_counts counts = gate_counts(gate);
	const bool steered = obey_enabler(session);
	const bool round = ++session->ticks % TICKS_PER_COMMIT == 0;
	const bool cpus_changed = loop_cpu_changes(session->loop) != session->cpu_changes;

	if (session->ticks % TICKS_PER_DOZE && !steered && !cpus_changed &&
	    is_dozing(session, &counts))
		return;
	gate_tend(gate);
	keep_to_budget(session, &counts, now);
	place_probes(session);
	count_blind_time(session);
	sweep_overdue(session, &counts, now);
	rings_drain(session);
	if (gate->pacer) {
		pacer_rest(gate->pacer, session->budget.level != PG_BUDGET_OK &&
						session->obeyed.mode != PG_OPEN);
		pacer_review(gate->pacer, now);
	}
	if (max_windows && READ_ONCE(gate->object.shared->kept) >= max_windows)
		become(session, RECORDER_MAX_WINDOWS);
	/* Some kernels report an exit to perf before its tracepoint fires, so news is not enough.
	 */
	if ((session->has_news || round) && target_is_gone(&gate->target))
		become(session, RECORDER_TARGET_GONE);
	if (round || steered || cpus_changed)
		look_around(session, &counts, now);
	if (gate->pins && (round || steered || now - session->committed_at < NS_PER_S))
		publish(session);
	acknowledge(session);
	session->dozes = gate->lanes_spec.lean && now > session->committed_at + NS_PER_S &&
			 session->budget.level == PG_BUDGET_OK &&
			 READ_ONCE(gate->object.shared->armed);
}

int session_open(struct session *session, struct error *error)
{
	return rings_subscribe(session, error);
}

void session_close(struct session *session)
{
	tracker_unsubscribe(&session->subscription);
	drain_free(&session->drain);
}

void session_begin(struct session *session)
{
	session->client = (struct loop_client){.ready = ready, .tick = tick};
	session->budget =
		budget_start(session->gate->settings.rule, &session->gate->target, now_ns());
	session->probing = true;
	/* Processes may have come between the probes' attachment and the subscription. */
	if (session->gate->target.kind != TARGET_COMMAND)
		attacher_tell(session->gate->attacher,
			      &(struct tracking){.kind = TRACKING_LOST, .time = now_ns()});
	loop_add(session->loop, &session->client);
	rings_watch(session, true);
	gate_arm(session->gate, true);
	commit(session);
	/* The target may have ended before its exit could be tracked. */
	session->has_news = true;
}

uint64_t session_commit(struct session *session)
{
	rings_drain(session);
	return commit(session);
}

void session_end(struct session *session)
{
	gate_arm(session->gate, false);
	attacher_want(session->gate->attacher, false);
	sweep_all(session, PG_END_STOP);
	rings_unmap(session);
	count_blind_time(session);
	commit(session);
	budget_stop(&session->budget);
	loop_remove(session->loop, &session->client);
}
