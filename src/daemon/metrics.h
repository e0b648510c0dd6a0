/* The daemon's numbers in Prometheus's text format. */
#pragma once

#include <stdio.h>

#include "daemon/runner.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct rule_metrics {
	const char *name; /* rule names need no escaping */
	struct runner_status status;
};

struct metrics {
	VEC(struct rule_metrics) rules;
	struct output_usage disk;
	bool last_reload_failed;
	uint64_t started_unix_ns;
};

/* Adds this process's own CPU time, memory and descriptors. */
void metrics_write(const struct metrics *metrics, FILE *out);
