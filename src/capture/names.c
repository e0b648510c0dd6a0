#include "capture/names.h"

#include <stdio.h>
#include <string.h>

#include "os/clock.h"

static const char *const scopes[] = {
	[PG_SCOPE_THREAD] = "thread",
	[PG_SCOPE_PROCESS] = "process",
	[PG_SCOPE_CPU] = "cpu",
	[PG_SCOPE_ALL] = "all",
	NULL,
};

static const char *const ends[] = {
	[PG_END_CLOSE] = "close", [PG_END_TIMEOUT] = "timeout",	    [PG_END_EXIT] = "exit",
	[PG_END_STOP] = "stop",	  [PG_END_ABANDONED] = "abandoned", NULL,
};

static const char *const module_kinds[] = {
	[MODULE_FILE] = "file",	    [MODULE_VDSO] = "vdso",	  [MODULE_JIT] = "jit",
	[MODULE_KERNEL] = "kernel", [MODULE_UNKNOWN] = "unknown", NULL,
};

static const char *const cuts[] = {
	[CUT_COPY] = "copy", [CUT_MEMORY] = "memory", [CUT_CHAIN] = "chain", [CUT_JIT] = "jit",
	[CUT_FILE] = "file", [CUT_CODE] = "code",     [CUT_DEPTH] = "depth", NULL,
};

static int index_of(const char *const *names, const char *name)
{
	for (int i = 0; name && names[i]; i++)
		if (!strcmp(names[i], name))
			return i;
	return -1;
}

const char *capture_scope_name(enum pg_scope scope)
{
	return scopes[scope];
}

const char *capture_end_name(enum pg_end end)
{
	return ends[end];
}

const char *capture_module_kind_name(enum module_kind kind)
{
	return module_kinds[kind];
}

const char *capture_cut_name(enum cut_cause cause)
{
	return cuts[cause];
}

int capture_scope_named(const char *name)
{
	return index_of(scopes, name);
}

int capture_end_named(const char *name)
{
	return index_of(ends, name);
}

int capture_module_kind_named(const char *name)
{
	return index_of(module_kinds, name);
}

enum cut_cause capture_cut_named(const char *name)
{
	return index_of(cuts + 1, name) + 1;
}

void capture_format_time(uint64_t realtime, char text[static 32])
{
	const struct timespec time = timespec_of(realtime);
	struct tm utc;
	const size_t used = strftime(text, 32, "%FT%T", gmtime_r(&time.tv_sec, &utc));

	snprintf(text + used, 32 - used, ".%06ldZ", time.tv_nsec / (long)NS_PER_US);
}
