/* Puts a cause into few words: what each thread of its chain did, where, and who called that. */
#pragma once

#include "report/common/causes.h"

/* NAME within COLUMNS. A long one loses its C++ parameters first, and then its qualifiers. */
char *short_name(const char *name, size_t columns);

/* "waiting for a lock on /run/a.lock", "running", "throttled: ..." */
char *reason_in_words(const struct selection *selection, const struct report_link *link);
/* "f (a.c:4)": where STACK is in the program's own terms; or NULL. */
char *stack_in_words(const struct selection *selection, uint32_t stack);
/* How the NEXT link of a chain, if any, bears on the wait: "held by", "behind"... */
const char *relation_in_words(const struct report_link *waiter, const struct report_link *next);

/*
 * The link at DEPTH of one of CAUSES: "waiting for a lock in f (a.c:4)" at 0, and then "held by
 * thread b, running in g (b.c:9)".
 */
char *cause_sentence(const struct causes *causes, const struct cause *cause, size_t depth);
/*
 * Each of these is NULL if there is nothing to tell, and otherwise fits in COLUMNS. The callers of
 * the function in that sentence are "b < c < ... < f"; those that set the cause apart go last.
 */
char *cause_callers(const struct causes *causes, const struct cause *cause, size_t depth,
		    size_t columns);
/* What went on below that function: "in the kernel: b < c" or "hottest: b 40%, c 20%". */
char *cause_callees(const struct causes *causes, const struct cause *cause, size_t depth,
		    size_t columns);
/* The whole path of the cgroup whose limit held LINK up, if its words have only a part; else NULL.
 */
const char *limiting_cgroup(const struct selection *selection, const struct report_link *link);
