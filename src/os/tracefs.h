/* The running kernel's tracepoints, and the layout of their records. */
#pragma once

#include "probe/values.h"

struct tracepoint {
	uint32_t id;
	struct values fields; /* its own, in order */
	VEC(char *) types;    /* as each is declared */
};

/* Who made an event. */
enum origin {
	ORIGIN_KERNEL,
	ORIGIN_USER,  /* a synthetic event, or one that a program writes */
	ORIGIN_PROBE, /* a user's kprobe or uprobe, which takes no tracepoint program */
};

struct names {
	VEC(char *) all;
};

void names_free(struct names *names);

/* Returns a descriptor of tracefs: the usual mount, or else one that no namespace can see. */
int tracefs_open_root(struct error *error);
/* Each as "CATEGORY:NAME". */
int tracefs_list(int tracefs, struct names *names, struct error *error);
enum origin tracefs_origin(int tracefs, const char *category, const char *name);

/* -ENOENT when there is none. */
int tracepoint_read(int tracefs, const char *category, const char *name,
		    struct tracepoint *tracepoint, struct error *error);
/* FORMAT is the text of an event's format file. */
int tracepoint_parse(const char *category, const char *format, struct tracepoint *tracepoint,
		     struct error *error);
void tracepoint_free(struct tracepoint *tracepoint);
