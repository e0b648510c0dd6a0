/* The places of tp: and syscall:, and the fields of a tracepoint as values that they offer. */
#pragma once

#include "os/tracefs.h"
#include "probe/planner.h"

struct tracepoint {
	uint32_t id;
	struct values fields; /* its own, in order */
	VEC(char *) types;    /* as each is declared */
};

/* -ENOENT when there is none. */
int tracepoint_read(int tracefs, const char *category, const char *name,
		    struct tracepoint *tracepoint, struct error *error);
/* FORMAT is the text of an event's format file. */
int tracepoint_parse(const char *category, const char *format, struct tracepoint *tracepoint,
		     struct error *error);
void tracepoint_free(struct tracepoint *tracepoint);

int plan_tracepoint(struct planner *planner);
int plan_syscall(struct planner *planner);
