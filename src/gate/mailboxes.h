/* The loader's side of the public maps that gate.bpf.h declares. */
#pragma once

#include <perfgate/gate_abi.h>

#include "gate/object.h"

struct kick_ring {
	unsigned long *consumer;
	unsigned long *producer;
};

struct mailboxes {
	const struct object *object;
	struct perfgate_mailbox *by_cpu;
	struct perfgate_switch *switches;
	VEC(struct kick_ring) rings;
	uint64_t settled_switches; /* the drops that have been dealt with */
	uint64_t settled_closes;
	bool listening;
};

/* MAILBOXES is zeroed, and always needs closing. USER gets the maps, before it is loaded. */
int mailboxes_open(struct mailboxes *mailboxes, const struct object *object,
		   struct bpf_object *user, struct error *error);
void mailboxes_close(struct mailboxes *mailboxes);

/* Whether the user's calls have an effect. Listening starts with every switch off. */
void mailboxes_listen(struct mailboxes *mailboxes, bool listening);
/* Makes room for more kicks, and mends what dropped requests left. Call it at every tick. */
void mailboxes_tend(struct mailboxes *mailboxes);
/* Adds what the user's programs have counted. */
void mailboxes_count(const struct mailboxes *mailboxes, struct pg_counts *counts);
