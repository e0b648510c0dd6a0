/* The socket hooks of `--during request`: attaching them, and telling what they have found. */
#pragma once

#include "gate/object.h"
#include "model/counters.h"
#include "model/traffic.h"

struct request_hooks {
	const struct gate_object *object; /* NULL if the rule has none */
	struct notifier *notifier;
	struct links links;
	bool is_attached;
	uint64_t silent_since; /* 0 once there has been traffic, or its lack has been told */
	uint32_t told;	       /* a bit for each kind of unpaired traffic */
};

/* Leaves them attached. On failure, too, the caller detaches them. */
int request_hooks_open(struct request_hooks *hooks, const struct gate_object *object,
		       const struct place *trigger, struct notifier *notifier, struct error *error);
/* These do nothing for a rule of another kind. */
int request_hooks_attach(struct request_hooks *hooks, struct error *error);
void request_hooks_detach(struct request_hooks *hooks);
/* Learns where the target listens, just before the gate is armed. */
void request_hooks_arm(struct request_hooks *hooks, uint64_t now);

/* Tells of traffic that cannot be paired, and of a target that has served nothing for a while. */
void request_hooks_tend(struct request_hooks *hooks, uint64_t now);
/* The same as the recording ends, however short it was. */
void request_hooks_conclude(struct request_hooks *hooks);
void request_hooks_count(const struct request_hooks *hooks, struct counters *counters,
			 struct traffic *traffic);
