/* A running rule's rings: mapping them, and passing what they hold to the worker. */
#pragma once

#include "recorder/session.h"

/* Has the tracker tell the session of its target. The gate's rings must be mapped. */
int rings_subscribe(struct session *session, struct error *error);
/* Has the loop wake for the gate's rings, or no longer. */
void rings_watch(struct session *session, bool watched);
/* What does not fit in the worker's queue is dropped and counted. */
void rings_drain(struct session *session);

/* Tells the user if it fails, and leaves `mapped` false. */
void rings_map(struct session *session);
/* Drains them first. */
void rings_unmap(struct session *session);

/* Call it before each commit. If the totals show new losses, it tells the user why. */
void rings_explain_losses(struct session *session, uint64_t now);
