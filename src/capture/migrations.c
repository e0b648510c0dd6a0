#include "capture/migrations.h"

#include "base/memory.h"
#include "capture/schema.h"

static const char *const migrations[] = {
	[1] = "CREATE TEMP VIEW waits AS SELECT *, 0 AS throttled_ns, NULL AS quota FROM "
	      "main.waits;"
	      "CREATE TEMP VIEW windows AS SELECT *, NULL AS gave_up, NULL AS status, "
	      "NULL AS client_ns, NULL AS cgroup FROM main.windows;"
	      "CREATE TEMP VIEW listeners (address, inferred) AS SELECT 0,0 WHERE 0;"
	      "CREATE TEMP VIEW unpaired (kind, connections, advice) AS SELECT 0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW labels (id, label, seen, sum_ns, max_ns) AS "
	      "SELECT 0,0,0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW label_histogram (label, low_ns, windows) AS SELECT 0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW slices (id, start_ns, end_ns, sum_ns, max_ns, buckets) AS "
	      "SELECT 0,0,0,0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW label_slices (id, start_ns, end_ns, sum_ns, max_ns, buckets, "
	      "label, "
	      "seen) AS SELECT 0,0,0,0,0,0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW label_names (id, name) AS SELECT 0,0 WHERE 0;"
	      "CREATE TEMP VIEW samples AS SELECT *, NULL AS resource FROM main.samples;"
	      "CREATE TEMP VIEW stacks AS SELECT *, NULL AS cut_by FROM main.stacks;"
	      "CREATE TEMP VIEW frames AS SELECT *, NULL AS role FROM main.frames;"
	      "CREATE TEMP VIEW before_windows (window, sampled_ns, lost) AS SELECT 0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW before_samples (time_ns, cpu, thread, weight, stack) AS "
	      "SELECT 0,0,0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW quotas (id, cgroup, quota_ns, period_ns) AS SELECT 0,0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW parts (id, window, start_ns, duration_ns, state, link) AS "
	      "SELECT 0,0,0,0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW links (id, thread, reason, resource, stack, cgroup, quota, next) "
	      "AS "
	      "SELECT 0,0,0,0,0,0,0,0 WHERE 0;"
	      "CREATE TEMP VIEW resources (id, name) AS SELECT 0,0 WHERE 0;",
	[2] = "",
};

_Static_assert(ARRAY_SIZE(migrations) == CAPTURE_VERSION + 1, "each version needs a migration");

const char *capture_migration(uint32_t version)
{
	return migrations[version];
}
