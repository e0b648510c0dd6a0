/* perf's names for events, and their rates. */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "model/event.h"

#define DEFAULT_FREQUENCY 5000
#define MAX_FREQUENCY 1000000000
#define MAX_PERIOD INT64_MAX

struct event_name {
	const char *name;
	const char *alias; /* or NULL */
	uint32_t type;
	uint64_t config;
};

/* NULL past the last. */
const struct event_name *event_name_at(size_t index);

/* The length of the first event of a comma list. */
size_t event_text_length(const char *list);
/* NAME or rNNN, then perhaps /period=N/ or /freq=N/. */
int event_parse(const char *text, struct event *event, struct error *error);
/* Gives an event without a rate FREQUENCY, or PERIOD, or when both are 0, its default. */
int event_settle_rate(struct event *event, uint64_t frequency, uint64_t period,
		      struct error *error);
