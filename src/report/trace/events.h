/* Writes the events of the Trace Event format, so that every reader nests them alike. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/*
 * Times are in ticks. Readers add a slice's duration to its start in floating point, and half a
 * microsecond is exact there. Marks lie strictly within a tick, so they nest in any slice.
 */
#define TICK_NS 500

struct ticks {
	uint64_t start;
	uint64_t end;
};

struct track {
	uint32_t pid;
	uint32_t tid;
};

/* A zeroed one with OUT is at the start of the list. */
struct event_writer {
	FILE *out;
	uint64_t events;
	uint64_t arrows;
};

/* Names have been through text_escape(). ARGS, which may be NULL, is freed. */
void put_slice(struct event_writer *writer, struct track track, struct ticks time,
	       const char *category, const char *name, json_t *args);
void put_mark(struct event_writer *writer, struct track track, uint64_t tick, const char *category,
	      const char *name, json_t *args);
/* From a mark in the tick before TICK, which is at least 1, to one in it. ARGS are the first's. */
void put_wake_up(struct event_writer *writer, struct track waker, struct track woken, uint64_t tick,
		 json_t *args);
void put_thread_name(struct event_writer *writer, struct track track, const char *name);
void put_process_name(struct event_writer *writer, struct track track, const char *name);
