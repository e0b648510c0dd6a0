/* Ending the windows that no trigger will end, by a walk over the tasks in the kernel. */
#pragma once

#include "recorder/session.h"

/* Returns the earliest deadline of the windows left. */
uint64_t sweep_tasks(struct session *session, struct pg_sweep request);
void sweep_all(struct session *session, enum pg_end end);
/* Walks only when a deadline may have passed. */
void sweep_overdue(struct session *session, const struct pg_counts *counts, uint64_t now);
