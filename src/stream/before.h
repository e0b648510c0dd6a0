/*
 * The samples of --before, within a limit of bytes. Each stays for as long as a window that is
 * open, or may yet open, could need it. It stays raw until one does, or until memory is short.
 */
#pragma once

#include "base/intervals.h"
#include "base/vec.h"
#include "model/record.h"

struct before_buffer;

struct before_ops {
	/* Unwinds and names a sample, in place. */
	void (*name)(struct before_buffer *buffer, struct record *record);
	void (*store)(struct before_buffer *buffer, const struct sample *sample);
};

struct held_sample {
	uint64_t start; /* its time */
	uint64_t weight;
	struct thread thread;
	uint32_t cpu;
	struct record *raw; /* until it has a stack */
	struct stack *stack;
};

/* Embed it, and set the first four members. */
struct before_buffer {
	const struct before_ops *ops;
	uint64_t before_ns;
	/* A window may become known so long after its start, and has its history if there is room.
	 */
	uint64_t backdating_ns;
	/* Past three quarters the oldest samples are named, to shrink them; past all, they are
	 * lost. */
	size_t byte_limit;

	VEC(struct held_sample) samples; /* in time order */
	size_t named;			 /* none of the first so many is raw */
	size_t raw_bytes;
	VEC(uint64_t) held_epochs; /* those before `next_epoch` that have an open window */
	uint64_t next_epoch;
	struct intervals lost;
	struct intervals missing; /* those, and the times in which nothing was sampled */
	struct intervals stored;  /* the capture has all that there is of these */
};

struct before_extent {
	uint64_t sampled_ns;
	bool lost;
};

/* Takes a record for which record_is_of_before() holds. */
void before_add(struct before_buffer *buffer, struct record *record);
/* Stores the history of a window that opened at START, but for what is stored already. */
struct before_extent before_keep(struct before_buffer *buffer, uint64_t start);
/* For a new capture, or after a failed commit. */
void before_forget_stored(struct before_buffer *buffer);
/* The time of the oldest sample that is still to be named, or PG_NEVER. */
uint64_t before_oldest_raw(struct before_buffer *buffer);
void before_free(struct before_buffer *buffer);
