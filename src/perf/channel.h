/* The events that own rings, and the layout of what each one carries. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "perf/ring.h"

enum channel_kind {
	CHANNEL_STACKS,	  /* time, call chain, payload, and perhaps user registers and stack */
	CHANNEL_NOTES,	  /* time and payload */
	CHANNEL_TRACKING, /* notes, and the kernel's records of mmap, exec, fork and exit */
	CHANNEL_SIGNAL,	  /* nothing: each write only raises a wake-up */
};

struct channel_spec {
	enum channel_kind kind;
	size_t size;	      /* the reader is woken when a quarter is full */
	uint32_t stack_bytes; /* stacks */
	bool no_kernel_chain; /* stacks */
	bool no_user_chain;   /* stacks */
	bool data_mappings;   /* tracking */
};

struct channel {
	enum channel_kind kind;
	int cpu;
	int fd;
	struct ring ring;
};

/* -ENOBUFS: the ring is more than may be locked. On failure, too, the caller closes it. */
int channel_open(const struct channel_spec *spec, int cpu, struct channel *channel,
		 struct error *error);
/* Another event for CHANNEL's ring, whose samples differ as SPEC says. Returns it, or a negative
 * errno. */
int channel_open_sharer(const struct channel_spec *spec, const struct channel *channel,
			struct error *error);
void channel_close(struct channel *channel);
/* Records that did not fit, including those that no record in the ring has announced yet. */
uint64_t channel_lost(const struct channel *channel);
