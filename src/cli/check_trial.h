/* Trial recordings for check: real rules, run on a child that does nothing else. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

/* What the child passes through in each round, for rules to name. */
#define TRIAL_FUNCTION "perfgate_trial"
#define TRIAL_USDT "perfgate:trial"
#define TRIAL_TRACEPOINT "task:task_rename"
#define TRIAL_SYSCALL "getppid"

struct trial_subject {
	pid_t pid;
	int socket_fd;
};

/* Call it before any thread starts. The child ends when its parent does. */
int subject_start(struct trial_subject *subject, struct error *error);
void subject_stop(const struct trial_subject *subject);

struct trial_option {
	const char *name; /* a rule option, or NULL for none */
	const char *value;
};

struct trial {
	struct trial_option triggers[2];
	struct trial_option sampling; /* with one, a window without samples is no success */
};

struct trial_result {
	size_t mapped_bytes;
	struct string_list notices;
};

/* Succeeds once the capture holds what TRIAL asks for. Notices that are new join RESULT's. */
int trial_run(const struct trial_subject *subject, const struct trial *trial,
	      struct trial_result *result, struct error *error);
