#include "capture/migrations.h"

#include "base/memory.h"
#include "capture/schema.h"

static const char *const migrations[] = {
	[1] = "CREATE TEMP VIEW waits AS SELECT *, 0 AS throttled_ns, NULL AS quota FROM "
	      "main.waits;"
	      "CREATE TEMP VIEW stacks AS SELECT *, NULL AS cut_by FROM main.stacks;",
	[2] = "",
};

_Static_assert(ARRAY_SIZE(migrations) == CAPTURE_VERSION + 1, "each version needs a migration");

const char *capture_migration(uint32_t version)
{
	return migrations[version];
}
