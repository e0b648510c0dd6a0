/* What the daemon serves: /metrics, /healthz and /debug/pprof/profile. */
#pragma once

#include <stdatomic.h>

#include "daemon/http.h"
#include "daemon/runner_table.h"

struct routes {
	struct http_handler handler;
	struct runner_table *runners;
	uint64_t stuck_after_ns;
	uint64_t started_unix_ns;
	atomic_bool last_reload_failed;
	atomic_bool serves_labels;
	atomic_uint profiles;	   /* in progress */
	pthread_mutex_t rendering; /* one profile at a time is in memory */
};

void routes_init(struct routes *routes, struct runner_table *runners, uint64_t stuck_after_ns);
