/* From a rule's triggers to the plain places where programs attach. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "abi.h"
#include "base/error.h"
#include "base/vec.h"
#include "rule/rule.h"

enum place_kind {
	PLACE_TRACEPOINT,
	PLACE_UPROBE, /* also a USDT site, or a return instruction */
	PLACE_URETPROBE,
	PLACE_KPROBE,
	PLACE_KRETPROBE,
};

/* A return is caught in one of two ways, and each process gets the one that cannot harm it. */
enum place_use {
	USE_ALWAYS,
	USE_IF_RETURN_PROBE_SAFE,
	USE_IF_RETURN_PROBE_UNSAFE,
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
	dev_t device;
	ino_t inode;
	uint64_t offset;
	uint64_t semaphore_offset; /* or 0 */
	bool single_stepped;	   /* the kernel cannot emulate the instruction */

	/* For function spans: SP here, plus this, is where the return address was at entry. */
	int32_t frame_offset;

	VEC(struct pg_term) terms; /* none: no condition */
	struct pg_operand label;   /* PG_SOURCE_NONE without one */
};

/* Where to look for a binary. */
struct probe_target {
	const pid_t *pids; /* the target's processes now, those that the user named first */
	size_t pid_count;
	const char *command; /* the path of a program that has not started yet, or NULL */
};

/* A file that a trigger's probe was looked for in. */
struct plan_file {
	size_t trigger;
	struct stat status;
	bool has_probe;
};

struct plan {
	VEC(struct place) places;
	VEC(char *) notices; /* what the user should know, such as the cost of a choice */
	VEC(struct plan_file) searched;
	VEC(int) fds;
};

/*
 * Fails with -ENOENT only when a binary, or a process to search, is not there, which waiting may
 * cure. An unknown probe, field or symbol is -EINVAL, with the nearest real names.
 */
int plan_resolve(const struct rule *rule, const struct probe_target *target, struct plan **plan,
		 struct error *error);
void plan_free(struct plan *plan);

/*
 * Whether plan_resolve() would now find a file that PLAN lacks, as after a redeploy. A new plan
 * covers both the file at the path and replaced ones that the target still runs. Cheap.
 */
bool plan_is_stale(const struct plan *plan, const struct rule *rule,
		   const struct probe_target *target);

/* False if the process has anything that a return probe kills: a C++, Rust or Go runtime, say. */
bool return_probe_is_safe_in(pid_t pid);
/* The same for a program that has not started yet, with the libraries that it needs. */
bool return_probe_is_safe_for(const char *command);
/* Whether the process maps the file of a user place. */
bool place_is_mapped_in(const struct place *place, pid_t pid);
