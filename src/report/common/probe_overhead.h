/* Tells from a stack whether its thread was in perfgate's own probes, and not in the program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct model;

enum probe_role {
	ROLE_NONE,
	ROLE_TRAP,	 /* a breakpoint or a single step, and the uprobe code that serves it */
	ROLE_TRAMPOLINE, /* the kernel's pages in a probed process */
	ROLE_DISPATCH,	 /* leads from a tracepoint or a kernel probe to its programs */
	ROLE_OWN_PROGRAM,
	ROLE_OTHER_PROGRAM,
	ROLE_PENDING_WORK, /* what the program had due, done on any way back to user mode */
};

struct probe_frames {
	uint32_t first; /* the index in the path of the outermost, or MODEL_NONE */
	bool trapped;
	bool other_program;
};

enum probe_role probe_role_of(const char *function, bool kernel);
struct probe_frames probe_frames_of(const struct model *model, uint32_t path);
/* Whether a rule with these triggers may set breakpoints. */
bool may_trap(const char *triggers);

/* STACK may be MODEL_NONE. */
bool runs_in_probe(const struct model *model, uint32_t capture, uint32_t stack);
bool sleeps_in_probe(const struct model *model, uint32_t capture, uint32_t stack);
