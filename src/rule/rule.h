/* A rule: what opens and closes windows, whom they watch, and what is sampled in them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "abi.h"
#include "base/error.h"
#include "model/event.h"
#include "base/vec.h"
#include "rule/trigger.h"

enum pacer {
	PACER_AUTO,
	PACER_IOCTL,
	PACER_TIMER,
	PACER_ALWAYS,
};

enum target_kind {
	TARGET_NONE,
	TARGET_PIDS,
	TARGET_CGROUP,
	TARGET_ALL,
	TARGET_COMMAND, /* set by record itself */
};

/* An option that was set. */
struct rule_setting {
	const struct rule_option *option;
	char *value; /* NULL for a flag */
};

struct rule {
	enum target_kind target;
	VEC(pid_t) pids;
	char *cgroup; /* as typed */

	enum rule_shape shape;
	struct trigger_list triggers;
	bool nest;
	char *bpf_object;
	struct expression *label; /* or NULL */
	bool has_key;
	struct expression keys[2]; /* by enum trigger_role */
	enum pg_scope scope;

	uint64_t for_ns;
	uint64_t slower_than_ns;
	uint64_t after_ns;
	uint64_t before_ns;  /* 0: none */
	bool auto_threshold; /* slower_than_ns is only where it starts */
	bool auto_after;     /* and so is after_ns */
	uint64_t timeout_ns; /* 0: none */
	uint32_t baseline;   /* 0: none */
	uint64_t max_windows;
	uint64_t limit_count; /* 0: none */
	uint64_t limit_ns;
	double budget_percent;	  /* of one CPU; 0: none */
	bool budget_per_busy_cpu; /* of each that the target keeps busy, if they are more */

	VEC(struct event) events; /* at least one, each with a rate */
	VEC(struct event) counts;
	bool data;
	uint32_t stack_bytes; /* 0 with --stacks fp; a multiple of 8 */

	enum pacer pacer;
	char *name;  /* or NULL; safe as a file name */
	char *bpffs; /* the daemon makes it NULL to run a rule unpinned */

	/* What rule_finish() and rule_describe() work from. */
	VEC(struct rule_setting) settings;
	uint64_t frequency;
	uint64_t period;
};

enum option_use {
	OPTION_REPEATS = 1 << 0,
	OPTION_TARGET = 1 << 1,
	OPTION_OVERRIDES = 1 << 2, /* a later value replaces an earlier one, such as a default */
};

/* One row feeds the command line, the config file and --help. */
struct rule_option {
	const char *name;     /* the long option, and the config key */
	char letter;	      /* or 0 */
	const char *argument; /* its name in --help, or NULL for a flag */
	unsigned int use;
	const char *help;
};

/* The rows in --help order; NULL past the last. */
const struct rule_option *rule_option_at(size_t index);
/* Or NULL. */
const struct rule_option *rule_option_named(const char *name);

struct rule *rule_new(void);
void rule_free(struct rule *rule);

/* NAME is a long option, or is refused with the nearest. A flag takes NULL, yes or no. */
int rule_set(struct rule *rule, const char *name, const char *value, struct error *error);
/* The value that the option NAME was first given: "" for a flag, and NULL if it is not set. */
const char *rule_get(const struct rule *rule, const char *name);
/* Checks the options against each other, and fills in the defaults. */
int rule_finish(struct rule *rule, struct error *error);

/* The options that were set, as a command line in a fixed order: equal rules give equal text. */
char *rule_describe(const struct rule *rule);
bool rule_is_loop(const struct rule *rule);
const char *pacer_name(enum pacer pacer);
