/* A running rule's rings: mapping them, and passing what they hold to the worker. */
#pragma once

#include "recorder/session.h"

/* Has the loop wake for the gate's rings, or no longer. */
void rings_watch(struct session *session, bool watched);
/* Samples past ROOM bytes are dropped and counted. */
void rings_drain(struct session *session, size_t room);

/* Tells the user if it fails, and leaves `mapped` false. */
void rings_map(struct session *session);
/* Drains them first. */
void rings_unmap(struct session *session);
