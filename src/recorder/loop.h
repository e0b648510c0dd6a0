/* The event loop: one thread that drains the rings of every recorder, and gives them one tick. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "os/clock.h"

/* Short enough to obey a write to a pinned enabler within 100 ms. */
#define LOOP_TICK_NS (80 * NS_PER_MS)

struct loop;

int loop_start(struct loop **out, struct error *error);
/* After its recorders are freed. NULL is allowed. */
void loop_stop(struct loop *loop);

/* Grows when a CPU has come or gone. */
uint64_t loop_cpu_changes(struct loop *loop);

/* Embed it. The callbacks run with the loop locked. */
struct loop_client {
	void (*ready)(struct loop_client *client);
	void (*tick)(struct loop_client *client);
	uint64_t id;
	struct loop_client *next;
};

/* Another thread locks the loop to touch what the callbacks use, and for the calls below. */
void loop_lock(struct loop *loop);
void loop_unlock(struct loop *loop);

/* The first of them, or NULL. */
struct loop_client *loop_clients(const struct loop *loop);
/* A callback may add and remove other clients. */
void loop_add(struct loop *loop, struct loop_client *client);
void loop_remove(struct loop *loop, const struct loop_client *client);
/* A descriptor that cannot be watched is still served at each tick. */
void loop_watch(const struct loop *loop, const struct loop_client *client, int fd, bool watched);

/* Records are waiting for the process, so that it should not wait for a CPU. */
void loop_fell_behind(struct loop *loop);

/* What explains a loss. */
struct loop_health {
	pid_t thread;
	uint64_t missed_ticks;
	bool has_real_time;
};

struct loop_health loop_health(const struct loop *loop);
