#include "recorder/sweep.h"

#include "recorder/rings.h"

/* In batches that the ring can hold. */
uint64_t sweep_tasks(struct session *session, struct pg_sweep request)
{
	const struct gate *gate = session->gate;
	const size_t ring_size =
		session->mapped ? gate->lanes.all.items[0].channels[LANE_NOTES].ring.size : 0;
	struct pg_sweep answer;

	request.allowance =
		1 + ring_size / 2 / (sizeof(struct pg_stuck) + sizeof(struct pg_labelled_window));
	do {
		rings_drain(session);
		answer = object_sweep(&gate->object, request);
	} while (!answer.allowance);
	return answer.next_deadline;
}

/* A trigger that was already running may open a window behind the sweep, so it repeats. */
void sweep_all(struct session *session, enum pg_end end)
{
	for (int attempt = 0; attempt < 100; attempt++) {
		sweep_tasks(session,
			    (struct pg_sweep){.time = now_ns(), .end_all = true, .end = end});

		const struct pg_counts counts = gate_counts(session->gate);

		if (counts.opened == counts.ended)
			break;
	}
	session->has_news = true;
}

void sweep_overdue(struct session *session, const struct pg_counts *counts, uint64_t now)
{
	const uint64_t lifetime = session->gate->settings.config.lifetime_ns;
	uint64_t next = PG_NEVER;

	if (!lifetime || now < session->sweep_due)
		return;
	if (counts->opened != counts->ended)
		next = sweep_tasks(session, (struct pg_sweep){.time = now});
	session->sweep_due = next < now + lifetime ? next : now + lifetime;
}
