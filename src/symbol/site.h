/* A site: all that is known of one instruction address, worked out once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/map.h"
#include "model/stack.h"
#include "symbol/unwind/rule.h"

/* The most sites that one file, JIT map or the kernel keeps when no stack holds them. */
#define MAX_IDLE_SITES 65536

enum site_flag {
	SITE_UNMAPPED = 1 << 0,
	SITE_FOREIGN = 1 << 1,	   /* another architecture's code, such as 32-bit */
	SITE_NEAR_ROOT = 1 << 2,   /* in a function that starts a program or a thread */
	SITE_MAYBE_ROOT = 1 << 3,  /* in an unnamed function of the C library */
	SITE_ENTRY_POINT = 1 << 4, /* where the kernel starts a program */
	SITE_UNREAD = 1 << 5,	   /* its file was gone or had changed */
	SITE_INFERRED = 1 << 6,	   /* its rule is from the instructions, and not from a table */
	SITE_NO_CALL = 1 << 7,	   /* it was taken for a call, but is none */
	SITE_GO = 1 << 8,
	SITE_SWITCHES_STACKS = 1 << 9, /* so it has no rule */
	SITE_WRAPPER = 1 << 10,	       /* its language's own stacks leave it out */
	SITE_FRAMELESS = 1 << 11,      /* Go code that has pushed nothing yet */
	SITE_LARGE_FRAME = 1 << 12,    /* Go code that a stale frame pointer cannot lead past */
	SITE_IN_JIT_MAP = 1 << 16,
	SITE_INTERRUPT_ENTRY = 1 << 24, /* the rest are in the kernel */
	SITE_EXCEPTION_ENTRY = 1 << 25,
	SITE_BREAKPOINT_ENTRY = 1 << 26,
	SITE_TRACING = 1 << 27,
};

struct resolved_site {
	struct location *location;
	struct unwind_rule *rule; /* or NULL */
	unsigned int flags;
};

/* The times, FROM up to but not including UNTIL, for which an answer holds. */
struct validity {
	uint64_t from;
	uint64_t until;
};

static inline void validity_narrow(struct validity *validity, uint64_t from, uint64_t until)
{
	if (from > validity->from)
		validity->from = from;
	if (until < validity->until)
		validity->until = until;
}

/* Never 0, and never the same twice. */
uint64_t next_uid(void);

/* Copies PATH and takes BUILD_ID. */
struct module *module_new(enum module_kind kind, const char *path, char *build_id);

/* Takes the strings in FRAMES. */
struct resolved_site *site_new(struct module *module, uint64_t address, const struct frame *frames,
			       size_t frame_count);
/* A site of one frame, without source. Takes FUNCTION. */
struct resolved_site *site_named(struct module *module, uint64_t address, char *function);
void site_free(struct resolved_site *site);
/* The function that holds the site, not one inlined there. */
const char *site_function(const struct resolved_site *site);

/* For maps whose values are sites. */
void sites_free(struct map *sites);
/* Past MAX_IDLE_SITES, frees those that no stack holds, and returns true. */
bool sites_trim(struct map *sites);
