/* An event set on one CPU: a group whose leader, the enabler event, starts and stops it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"
#include "model/event.h"
#include "perf/channel.h"

/* For how long a set was switched on, and for how much of that the PMU had room for it. */
struct run_times {
	uint64_t enabled_ns;
	uint64_t running_ns;
};

struct event_set {
	int enabler_fd;
	int reserve_fd;		/* a member that has a switch of its own too, or -1 */
	VEC(int) member_fds;	/* -1 for an event that this CPU lacks */
	struct run_times times; /* as last taken */
};

struct event_set_spec {
	const struct event *events;
	size_t count;
	bool data;
};

/*
 * Opens it on the CPU of CHANNEL, which gets its records of throttling, and leaves it stopped. On
 * failure, too, the caller closes it.
 */
int event_set_open(const struct event_set_spec *spec, const struct channel *channel,
		   struct event_set *set, struct error *error);
void event_set_switch(const struct event_set *set, bool on);
/* Stops that member, which from now on runs only while it and the set are both switched on. */
void event_set_reserve(struct event_set *set, size_t member);
void event_set_switch_reserve(const struct event_set *set, bool on);
/* Runs the set for a moment, and fails if the PMU finds no room for it. */
int event_set_try(struct event_set *set, struct error *error);
/* Since the trial, or the last call. Only a set with a hardware event has them. */
struct run_times event_set_take_times(struct event_set *set);
/* Closes their descriptors. Whatever else holds them must let go before event_set_close(). */
void event_set_drop_members(struct event_set *set);
void event_set_close(struct event_set *set);

/* Returns the descriptor of a counter that is always on, or a negative errno. */
int counter_open(const struct event *event, int cpu, struct error *error);
/* False, for good, once another pinned event has taken its place on the PMU. */
bool counter_is_running(int fd);

/* Whether a sample costs an interrupt, unlike a fault or a context switch. */
bool event_interrupts(const struct event *event);
/* Lowers a rate that the kernel would refuse or throttle. Returns the new one in Hz, or 0. */
uint64_t event_fit_rate(struct event *event);
