/*
 * Which rules a tracking record concerns. The kernel reports every process on the machine, so one
 * that is in no target costs one lookup, however many rules there are.
 */
#pragma once

#include "base/map.h"
#include "model/tracking.h"
#include "target/target.h"

/* One rule. Embed it, and set the first two members. */
struct subscriber {
	const struct target *target;
	/* Gets what concerns the target, in time order. It must not call the membership. */
	void (*tell)(struct subscriber *subscriber, const struct tracking *tracking);
	uint32_t id; /* by which its BPF programs announce an arrival; never 0 */
};

/* A zeroed one is empty. */
struct membership {
	VEC(struct subscriber *) subscribers;
	size_t watch_everyone; /* so many of them */
	struct map members;    /* a pid to a list of its struct member, one for each rule */
	size_t count_after_pruning;
	uint32_t last_id;
};

void membership_add(struct membership *membership, struct subscriber *subscriber);
/*
 * PRESENT were in its target at LISTED_AT, and arrivals since then are announced. It is due at the
 * start and after each TRACKING_LOST, once all records up to now have been taken.
 */
void membership_reset(struct membership *membership, struct subscriber *subscriber,
		      const struct pid_list *present, uint64_t listed_at);
void membership_remove(struct membership *membership, const struct subscriber *subscriber);
/* After its subscribers are removed. */
void membership_free(struct membership *membership);

/* False if membership_track() would do nothing with this record. */
bool membership_concerns(const struct membership *membership, const struct tracking *tracking);
/* Between them, these take every record, in time order: the kernel's, and those of rule ID. */
void membership_track(struct membership *membership, const struct tracking *tracking);
void membership_arrive(struct membership *membership, uint32_t id, const struct tracking *tracking);

/*
 * No record says that a process's last thread has gone, so the kernel is asked when they have piled
 * up. Forget the DEAD once all records up to now have been taken.
 */
void membership_find_dead(struct membership *membership, struct pid_list *dead);
void membership_forget(struct membership *membership, const struct pid_list *dead,
		       uint64_t found_at);
