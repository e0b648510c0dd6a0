/* What a recording has told its user, each text once. Any thread may add to it, or read it. */
#pragma once

#include <pthread.h>

#include "model/notice.h"
#include "rule/rule.h"

#define MAX_NOTICES 64

struct notices {
	struct notifier notifier; /* adds one */
	void (*tell)(const struct rule *rule, const char *text);
	const struct rule *rule;
	pthread_mutex_t lock;
	char *texts[MAX_NOTICES];
	size_t count;
	size_t told;
	bool is_telling;
	pthread_cond_t has_told;
};

/*
 * TELL, which may be NULL, gets RULE and each new text. It may block, as on a log that nobody
 * reads: whoever adds a text waits for that only briefly.
 */
void notices_init(struct notices *notices, void (*tell)(const struct rule *, const char *),
		  const struct rule *rule);
/* Returns once all are told. */
void notices_flush(struct notices *notices);
void notices_free(struct notices *notices);
/* In the order that they came; NULL past the last. */
const char *notices_at(struct notices *notices, size_t index);
