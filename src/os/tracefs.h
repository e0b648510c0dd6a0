/* The running kernel's tracepoints, as tracefs lists and describes them. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Who made an event. */
enum event_origin {
	ORIGIN_KERNEL,
	ORIGIN_USER,  /* a synthetic event, or one that a program writes */
	ORIGIN_PROBE, /* a user's kprobe or uprobe, which takes no tracepoint program */
};

/* Returns a descriptor of tracefs: the usual mount, or else one that no namespace can see. */
int tracefs_open_root(struct error *error);
/* Each as "CATEGORY:NAME". */
int tracefs_list(int tracefs, struct string_list *names, struct error *error);
enum event_origin tracefs_origin(int tracefs, const char *category, const char *name);
/* The text of an event's format file, to be freed. -ENOENT when there is no such event. */
int tracefs_format(int tracefs, const char *category, const char *name, char **format,
		   struct error *error);
