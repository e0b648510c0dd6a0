#include "capture/schema.h"

#include <errno.h>
#include <sqlite3.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "model/counters.h"
#include "os/clock.h"

__asm__(".pushsection .rodata\n"
	"capture_schema_sql: .incbin \"src/capture/schema.sql\"\n"
	".byte 0\n"
	".globl capture_schema_sql\n"
	".popsection");
extern const char capture_schema_sql[];

#define COLUMN(id, name, ...) ", " #name " INTEGER"
static const char slices_sql[] =
	"CREATE TABLE slices (id INTEGER PRIMARY KEY, start_ns INTEGER, end_ns INTEGER, "
	"sum_ns INTEGER, max_ns INTEGER, buckets BLOB" COUNTERS(COLUMN) ");";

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
	[CUT_COPY] = "copy",   [CUT_MEMORY] = "memory",
	[CUT_CHAIN] = "chain", [CUT_JIT] = "jit",
	[CUT_FILE] = "file",   [CUT_CODE] = "code",
	[CUT_JAVA] = "java",   [CUT_RUNTIME] = "runtime",
	[CUT_DEPTH] = "depth", NULL,
};

static const char *const roles[] = {
	[FRAME_USER] = "user",
	[FRAME_RUNTIME] = "runtime",
	[FRAME_LIBRARY] = "library",
	[FRAME_COLLECTOR] = "collector",
	NULL,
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

const char *capture_role_name(enum frame_role role)
{
	return roles[role];
}

enum frame_role capture_role_named(const char *name)
{
	return index_of(roles + 1, name) + 1;
}

void capture_format_time(uint64_t realtime, char text[static 32])
{
	const struct timespec time = timespec_of(realtime);
	struct tm utc;
	const size_t used = strftime(text, 32, "%FT%T", gmtime_r(&time.tv_sec, &utc));

	snprintf(text + used, 32 - used, ".%06ldZ", time.tv_nsec / (long)NS_PER_US);
}

static void add_text(sqlite3_str *sql, const char *table, const char *name, const char *value)
{
	auto_free char *text = value ? text_utf8(value) : NULL;

	sqlite3_str_appendf(sql, "INSERT INTO %s VALUES (%Q, %Q);", table, name, text);
}

static void add_number(sqlite3_str *sql, const char *table, const char *name, uint64_t value)
{
	sqlite3_str_appendf(sql, "INSERT INTO %s VALUES (%Q, %lld);", table, name,
			    (long long)value);
}

static void add_start(sqlite3_str *sql, const struct capture_settings *settings)
{
	char text[32];

	capture_format_time(settings->started_realtime, text);
	add_text(sql, "settings", "started", text);
	add_number(sql, "settings", "started_realtime_ns", settings->started_realtime);
	add_number(sql, "settings", "started_monotonic_ns", settings->started);
	add_text(sql, "settings", "clock_steps", "[]");
}

static void add_settings(sqlite3_str *sql, const struct capture_settings *settings)
{
	add_text(sql, "settings", "version", PERFGATE_VERSION);
	add_text(sql, "settings", "rule", settings->rule);
	add_text(sql, "settings", "name", settings->name);
	add_text(sql, "settings", "target", settings->target);
	add_text(sql, "settings", "pacer", settings->pacer);
	add_text(sql, "settings", "scope", capture_scope_name(settings->scope));
	add_number(sql, "settings", "slower_than_ns", settings->slower_than_ns);
	add_number(sql, "settings", "after_ns", settings->after_ns);
	add_number(sql, "settings", "auto_threshold", settings->auto_threshold);
	add_number(sql, "settings", "timeout_ns", settings->timeout_ns);
	add_number(sql, "settings", "before_ns", settings->before_ns);
	add_number(sql, "settings", "baseline", settings->baseline);
	add_number(sql, "settings", "stack_bytes", settings->stack_bytes);
	add_number(sql, "settings", "data", settings->data);
	add_start(sql, settings);
	add_number(sql, "settings", "recording_started_ns",
		   settings->recording_started ?: settings->started);
	add_number(sql, "settings", "kept_before", settings->kept_before);
	for (size_t i = 0; i < settings->event_count; i++) {
		const struct event *event = &settings->events[i];

		sqlite3_str_appendf(sql,
				    "INSERT INTO events VALUES (%d, %Q, %Q, %u, %lld, %lld, %lld);",
				    (int)i, event->name, event->is_time ? "nanoseconds" : "count",
				    event->type, (long long)event->config, (long long)event->period,
				    (long long)event->frequency);
	}
}

static void add_machine(sqlite3_str *sql)
{
	struct utsname system = {0};

	uname(&system);
	add_text(sql, "machine", "host", system.nodename);
	add_text(sql, "machine", "kernel", system.release);
	add_text(sql, "machine", "architecture", system.machine);
	add_number(sql, "machine", "cpus", (uint64_t)sysconf(_SC_NPROCESSORS_CONF));
}

unsigned char *schema_image(const struct capture_settings *settings, size_t *size,
			    struct error *error)
{
	sqlite3_str *sql = sqlite3_str_new(NULL);
	unsigned char *image = NULL;
	sqlite3_int64 image_size = 0;
	sqlite3 *db;

	sqlite3_str_appendf(sql, "PRAGMA application_id = %d; PRAGMA user_version = %d; BEGIN;%s",
			    CAPTURE_APPLICATION_ID, CAPTURE_VERSION, capture_schema_sql);
	sqlite3_str_appendall(sql, slices_sql);
	add_settings(sql, settings);
	add_machine(sql);
	for (int counter = 0; counter < COUNTER_COUNT; counter++)
		add_number(sql, "counters", counter_info[counter].name, 0);
	sqlite3_str_appendall(sql, "INSERT INTO progress VALUES (0, 0, 0, 0); COMMIT");

	char *script = sqlite3_str_finish(sql);

	if (!sqlite3_open(":memory:", &db) && !sqlite3_exec(db, script, NULL, NULL, NULL))
		image = sqlite3_serialize(db, "main", &image_size, 0);
	if (!image)
		error_set(error, -EIO, "cannot lay out a capture: %s", sqlite3_errmsg(db));
	sqlite3_close(db);
	sqlite3_free(script);
	*size = (size_t)image_size;
	return image;
}
