/* Puts a cause into few words: which of its frames tell the most, and their short names. */
#pragma once

#include "report/common/causes.h"

/* NAME within COLUMNS; a long one loses its C++ parameters and template arguments first. */
char *short_name(const char *name, size_t columns);

/* What a cause's title starts with: "blocked", "throttled"...; "" for a stack of an event. */
const char *cause_kind(const struct selection *selection, const struct cause *cause);
/* "blocked in ep_poll", "running under main", "running [unattributed]"... STATE may be "". */
char *cause_title(const struct selection *selection, const struct cause *cause, const char *state);
/* What follows the title: ", woken by postgres (4211)", or "". */
char *cause_details(const struct selection *selection, const struct cause *cause);
/* The program's function that sets CAUSE apart from PEERS with the same title, or NULL. */
char *cause_origin(const struct selection *selection, const struct cause *cause,
		   const struct causes *peers);
/* The whole path of the cgroup that throttled CAUSE, if its title has only a part; else NULL. */
const char *cause_cgroup(const struct selection *selection, const struct cause *cause);

enum chain_part {
	CHAIN_KERNEL,
	CHAIN_USER,
};

/*
 * "b < c < ... < f" within COLUMNS: the callers of the function in CAUSE's title, innermost first;
 * NULL if there are none. Frames that tell CAUSE from one of its PEERS, which may be NULL, come
 * first.
 */
char *cause_chain(const struct selection *selection, const struct cause *cause,
		  const struct causes *peers, enum chain_part part, size_t columns);
/* Both parts within COLUMNS, the user's first if the kernel's do not fit too. */
char *cause_callers(const struct selection *selection, const struct cause *cause,
		    const struct causes *peers, size_t columns);

/* "[timer]", "postgres (4211)", or "a 60%, b 30%", of a tally by thread_key(), or NULL. */
char *threads_in_words(const struct selection *selection, const struct tally *threads,
		       uint64_t whole);
