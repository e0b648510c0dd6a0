/* A plan: the plain places where the programs of a rule's triggers attach. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "actions.h"
#include "base/vec.h"
#include "elf/variable.h"
#include "variable_homes.h"

enum place_kind {
	PLACE_TRACEPOINT,
	PLACE_UPROBE, /* any instruction of user code */
	PLACE_KPROBE,
	PLACE_KRETPROBE,
};

#define PLACE_KIND_COUNT (PLACE_KRETPROBE + 1)

/* A return is seen in the function or in its caller, whichever is cheaper as the target runs. */
enum place_use {
	USE_ALWAYS,
	USE_AS_EXIT,
	USE_AS_RETURN_SITE,
	USE_AS_JOIN, /* a return site that may fire far more often than the function is called */
	USE_COUNT,
};

struct place {
	enum place_kind kind;
	enum place_use use;
	size_t trigger; /* an index into the rule's triggers */

	/* Kernel places. */
	char *name;		/* a function, or a tracepoint without its category */
	uint32_t tracepoint_id; /* for perf_event_open() */
	bool is_raw;		/* a raw tracepoint of the same name exists */
	bool on_pacer_path;	/* nothing may be woken from here */

	/* User places. */
	int file_fd; /* owned by the plan; attach through /proc/self/fd */
	struct stat file;
	bool in_library;
	bool is_in_go;
	uint64_t address;
	uint64_t offset;
	uint64_t semaphore_offset; /* or 0 */
	/* All but its trigger, reach and tag. */
	union pg_action action;
	/* Of an entry whose return addresses are to be learned: the trigger of its return. */
	bool learns_callers;
	size_t return_trigger;

	VEC(struct pg_term) terms; /* none: no condition */
	struct pg_operand label;   /* PG_SOURCE_NONE without one */
	struct pg_operand key;	   /* likewise */
};

static inline bool place_is_in_user_code(const struct place *place)
{
	return place->kind == PLACE_UPROBE;
}

/* Where to look for a binary. */
struct probe_target {
	const pid_t *pids; /* the target's processes now, those that the user named first */
	size_t pid_count;
	const char *command; /* the path of a program that has not started yet, or NULL */
	/* For a plan that follows another: files that were overwritten, whoever runs them now. */
	const int *rewritten_fds;
	size_t rewritten_count;
	bool is_redeploy; /* so a function may have moved from its named binary to a library */
	const struct plan *earlier;
	bool may_wait; /* for a binary that is not there, which leaves the plan pending */
};

/* A file that a trigger's probe was looked for in. */
struct plan_file {
	size_t trigger; /* or PG_MAX_TRIGGERS plus the index of a variable that was */
	struct stat status;
	bool has_probe;
};

/* One that is not in the file of a place that reads it. It keeps its index and type in later plans.
 */
struct plan_variable {
	char *name;
	bool prefers_kernel;
	struct variable_type type;
	uint64_t kernel_address; /* 0: it is the target's */
};

struct plan_home {
	uint64_t key;
	struct pg_home home;
};

struct plan {
	VEC(struct place) places;
	struct place request; /* the condition and label of `request`, which has no places */
	VEC(char *) notices;  /* what the user should know, such as the cost of a choice */
	VEC(struct plan_file) searched;
	VEC(struct plan_variable) variables;
	VEC(struct plan_home) homes; /* of those that are the target's */
	VEC(int) fds;
	bool is_pending;	 /* a trigger has no places, since no process has its binary yet */
	bool needs_exits;	 /* return sites alone may miss calls, or cost more */
	bool needs_return_sites; /* exits alone would miss calls */
	bool by_goroutine;	 /* its windows are goroutines', and no thread's */
	bool target_may_fork;	 /* looked at only if a place is in a library */
};

void place_free(struct place *place);
void plan_free(struct plan *plan);
/* TEXT may be anything. */
void plan_add_notice(struct plan *plan, const char *text);
/* Whether BPF must find a variable in each process. */
bool plan_has_target_variables(const struct plan *plan);
/* Whether the process maps the file of a user place. */
bool place_is_mapped_in(const struct place *place, pid_t pid);
