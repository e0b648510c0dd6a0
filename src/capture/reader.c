#include "capture/reader.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "capture/header.h"
#include "capture/migrations.h"

#define MAX_VALUE_BYTES (1 << 20)
/* Pages that refer to each other can make a small file endless, so work is bounded by size. */
#define STEPS_PER_CHECK 4096
#define STEPS_PER_BYTE 256

/* KEY is the column by which rows are looked up or ordered. SINCE is the first version with it. */
static const struct {
	const char *name;
	const char *key;
	uint32_t since;
} tables[] = {
	{"settings", "name", 1},
	{"machine", "name", 1},
	{"progress", NULL, 1},
	{"counters", "name", 1},
	{"histogram", "low_ns", 1},
	{"triggers", "id", 1},
	{"notices", "id", 1},
	{"events", "id", 1},
	{"threads", "id", 1},
	{"windows", "id", 1},
	{"counts", "window", 1},
	{"samples", "id", 1},
	{"waits", "id", 1},
	{"stacks", "id", 1},
	{"locations", "id", 1},
	{"frames", "location", 1},
	{"symbols", "id", 1},
	{"sources", "id", 1},
	{"mappings", "id", 1},
	{"data_mappings", "id", 1},
	{"quotas", "id", 2},
	{"parts", "id", 2},
	{"links", "id", 2},
	{"resources", "id", 2},
	{"before_windows", "window", 2},
	{"before_samples", "time_ns", 2},
	{"listeners", "address", 2},
	{"unpaired", "kind", 2},
	{"labels", "id", 2},
	{"label_histogram", "label", 2},
	{"slices", "id", 2},
	{"label_slices", "id", 2},
	{"label_names", "id", 2},
};

#define fail(reader, code, ...) ((reader)->failure = error_set(&(reader)->error, code, __VA_ARGS__))

void capture_damaged(struct capture_reader *reader, const char *format, ...)
{
	char cause[256];
	va_list args;

	if (reader->failure)
		return;
	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);

	auto_free char *safe = text_escape(cause, NULL);

	fail(reader, -EBADMSG, "%s is damaged: %s", reader->path, safe);
}

static void fail_as_sqlite_did(struct capture_reader *reader)
{
	const int status = sqlite3_errcode(reader->db) & 0xff;
	const int cause = sqlite3_system_errno(reader->db);

	if ((status == SQLITE_CANTOPEN || status == SQLITE_IOERR) && cause)
		fail(reader, -cause, "cannot read %s: %s%s", reader->path, strerror(cause),
		     cause == EACCES ? "; a capture is private to the user who recorded it" : "");
	else if (status == SQLITE_BUSY)
		fail(reader, -EBUSY, "cannot read %s: another program has locked it", reader->path);
	else if (status == SQLITE_INTERRUPT)
		capture_damaged(reader, "it has more rows than a file of its size can hold");
	else
		capture_damaged(reader, "%s", sqlite3_errmsg(reader->db));
}

sqlite3_stmt *capture_query(struct capture_reader *reader, const char *sql)
{
	sqlite3_stmt *query = NULL;

	if (!reader->failure && sqlite3_prepare_v2(reader->db, sql, -1, &query, NULL))
		fail_as_sqlite_did(reader);
	return query;
}

bool capture_next(struct capture_reader *reader, sqlite3_stmt *query)
{
	if (reader->failure)
		return false;

	const int status = sqlite3_step(query);

	if (status != SQLITE_ROW && status != SQLITE_DONE)
		fail_as_sqlite_did(reader);
	return status == SQLITE_ROW;
}

bool capture_find(struct capture_reader *reader, sqlite3_stmt *query, int64_t id)
{
	if (reader->failure)
		return false;
	sqlite3_reset(query);
	sqlite3_bind_int64(query, 1, id);
	return capture_next(reader, query);
}

static int64_t within(struct capture_reader *reader, sqlite3_stmt *query, int column, int64_t least)
{
	const int64_t value = sqlite3_column_int64(query, column);

	if (value >= least && value <= CAPTURE_MAX_AMOUNT)
		return value;
	capture_damaged(reader, "%s is out of range (%ld)", sqlite3_column_name(query, column),
			value);
	return 0;
}

uint64_t capture_amount(struct capture_reader *reader, sqlite3_stmt *query, int column)
{
	return (uint64_t)within(reader, query, column, 0);
}

int64_t capture_time(struct capture_reader *reader, sqlite3_stmt *query, int column)
{
	return within(reader, query, column, -CAPTURE_MAX_AMOUNT);
}

/* The size of a side file, or -1 if there is none. */
static off_t side_size(struct capture_reader *reader, const char *path, const char *suffix)
{
	auto_free char *side = xasprintf("%s%s", path, suffix);
	struct stat file;

	if (lstat(side, &file))
		return -1;
	if (!S_ISREG(file.st_mode))
		capture_damaged(reader, "its %s file is not a regular file", suffix);
	return file.st_size;
}

/* Each choice reads without creating a file, so it needs no write access. */
static char *uri_of(const char *path, bool has_log, bool has_log_index)
{
	sqlite3_str *uri = sqlite3_str_new(NULL);

	sqlite3_str_appendall(uri, "file:");
	for (; *path; path++)
		sqlite3_str_appendf(uri, "%%%02x", (unsigned char)*path);
	if (!has_log)
		sqlite3_str_appendall(uri, "?immutable=1");
	else if (!has_log_index)
		sqlite3_str_appendall(uri, "?vfs=unix-none");
	return sqlite3_str_finish(uri);
}

/* Through SQLite's own descriptor: closing another would drop the locks of a writer here. */
static void check_header(struct capture_reader *reader, off_t size, bool has_log)
{
	struct database_header header = {0};
	sqlite3_file *file = NULL;

	sqlite3_file_control(reader->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
	if (file && file->pMethods)
		file->pMethods->xRead(file, &header, sizeof(header), 0);

	const uint64_t whole = (uint64_t)be16toh(header.page_size) * be32toh(header.page_count);
	const uint32_t version = be32toh(header.user_version);
	const bool is_database = is_database_header(&header);

	reader->is_capture = is_capture_header(&header);
	reader->wants_log = header.write_version == 2;
	reader->lacks_log = reader->wants_log && !has_log;
	reader->version = version;
	if (!size)
		fail(reader, -EBADMSG, "%s is not a perfgate capture: it is empty", reader->path);
	else if (is_database && size < (off_t)sizeof(header))
		fail(reader, -EBADMSG, "%s is cut short, at %ld bytes; copy it again", reader->path,
		     size);
	else if (!memcmp(header.magic, "PERFILE2", 8))
		fail(reader, -EBADMSG,
		     "%s is not a perfgate capture: it is perf's; use 'perf report'", reader->path);
	else if (!reader->is_capture || !version)
		fail(reader, -EBADMSG, "%s is not a perfgate capture%s", reader->path,
		     is_database ? ": it is another program's database" : "");
	else if (version > CAPTURE_VERSION)
		fail(reader, -ENOTSUP,
		     "%s is from a newer perfgate (capture version %u, and this one reads up to "
		     "%d); upgrade perfgate",
		     reader->path, version, CAPTURE_VERSION);
	else if (!has_log && whole > (uint64_t)size)
		fail(reader, -EBADMSG,
		     "%s is cut short: it has %ld of its %lu bytes; copy it again", reader->path,
		     size, whole);
}

static int spend_work(void *context)
{
	struct capture_reader *reader = context;

	if (!reader->work_left)
		return 1;
	reader->work_left--;
	return 0;
}

/* Nothing that the file defines may run: no view, trigger, virtual table or computed column. */
static void distrust(struct capture_reader *reader)
{
	sqlite3 *db = reader->db;

	sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	sqlite3_drop_modules(db, NULL);
	sqlite3_limit(db, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
	sqlite3_progress_handler(db, STEPS_PER_CHECK, spend_work, reader);
	sqlite3_busy_timeout(db, 5000);
}

static void check_table(struct capture_reader *reader, const char *name, const char *key)
{
	enum {
		NAME = 1,
		KEY_POSITION = 5,
		HIDDEN = 6
	};
	auto_free char *columns_sql = xasprintf("PRAGMA table_xinfo(%s)", name);

	/* This fails for a view too. A virtual table fails below, since it has no module. */
	if (!reader->failure && sqlite3_table_column_metadata(reader->db, "main", name, NULL, NULL,
							      NULL, NULL, NULL, NULL))
		capture_damaged(reader, "it has no table '%s'", name);

	auto_finalize sqlite3_stmt *columns = capture_query(reader, columns_sql);
	bool keyed = !key;
	bool computed = false;

	while (capture_next(reader, columns)) {
		computed |= sqlite3_column_int(columns, HIDDEN) != 0;
		keyed |= sqlite3_column_int(columns, KEY_POSITION) == 1 &&
			 !sqlite3_stricmp(capture_text(columns, NAME), key);
	}
	if (computed || !keyed)
		capture_damaged(reader, "its table '%s' was redefined", name);
}

static void run(struct capture_reader *reader, const char *sql)
{
	auto_finalize sqlite3_stmt *query = capture_query(reader, sql);

	capture_next(reader, query);
}

/* LOG_SIZE is as side_size() gives it. */
static void open_file(struct capture_reader *reader, const char *real, off_t size, off_t log_size)
{
	const bool has_log_index = side_size(reader, real, "-shm") >= 0;
	char *uri = uri_of(real, log_size >= 0, has_log_index);

	side_size(reader, real, "-journal");
	if (!reader->failure &&
	    sqlite3_open_v2(uri, &reader->db,
			    SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL))
		fail_as_sqlite_did(reader);
	sqlite3_free(uri);
	if (reader->failure)
		return;
	reader->size = size + log_size + 1;
	reader->work_left = 4096 + reader->size / (STEPS_PER_CHECK / STEPS_PER_BYTE);
	distrust(reader);
	check_header(reader, size, log_size >= 0);
	/* This keeps the log's index in memory. */
	if (log_size >= 0 && !has_log_index)
		run(reader, "PRAGMA locking_mode = EXCLUSIVE");
	run(reader, "PRAGMA cell_size_check = ON");
	run(reader, "BEGIN");
	run(reader, "SELECT 1 FROM sqlite_schema");
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		if (reader->version >= tables[i].since)
			check_table(reader, tables[i].name, tables[i].key);
	if (!reader->failure &&
	    sqlite3_exec(reader->db, capture_migration(reader->version), NULL, NULL, NULL))
		fail_as_sqlite_did(reader);
}

/* SQLite makes an empty log when the one that it saw has gone. A finished capture needs none. */
static void remove_stray_log(struct capture_reader *reader, const char *real)
{
	auto_free char *log = xasprintf("%s-wal", real);
	auto_free char *index = xasprintf("%s-shm", real);

	if (!reader->is_capture || reader->wants_log || side_size(reader, real, "-wal") > 0)
		return;
	unlink(log);
	unlink(index);
}

void capture_open(struct capture_reader *reader, const char *path)
{
	auto_free char *real = realpath(path, NULL);
	struct stat file;
	const int cause = !real || stat(real, &file) ? errno : 0;

	*reader = (struct capture_reader){.path = text_escape(path, NULL)};
	if (!real || cause) {
		fail(reader, -cause, "cannot read %s: %s", reader->path, strerror(cause));
		return;
	}
	if (!S_ISREG(file.st_mode)) {
		fail(reader, -EINVAL, "%s is not a perfgate capture: it is %s", reader->path,
		     S_ISDIR(file.st_mode) ? "a directory" : "not a regular file");
		return;
	}
	if (strlen(real) > CAPTURE_MAX_PATH) {
		/* It may be one, and then must not be overwritten. */
		reader->is_capture = true;
		fail(reader, -ENAMETOOLONG, "cannot read %s: " LONG_PATH_ERROR, reader->path);
		return;
	}

	const off_t log_size = side_size(reader, real, "-wal");
	struct stat now;

	open_file(reader, real, file.st_size, log_size);
	/* A recording that ends may replace its file, and remove the log that the old one needs. */
	if (!stat(real, &now) && now.st_ino != file.st_ino) {
		sqlite3_close(reader->db);
		*reader = (struct capture_reader){.path = reader->path};
		open_file(reader, real, now.st_size, side_size(reader, real, "-wal"));
	}
	if (log_size >= 0)
		remove_stray_log(reader, real);
}

int capture_close(struct capture_reader *reader, struct error *error)
{
	sqlite3_close(reader->db);
	free(reader->path);
	if (reader->failure)
		*error = reader->error;
	return reader->failure;
}

bool capture_is_at(const char *path)
{
	const char *dash = strrchr(path, '-');
	const bool is_side = dash && (!strcmp(dash, "-wal") || !strcmp(dash, "-shm"));
	auto_free char *owner = is_side ? xstrndup(path, dash - path) : NULL;
	struct capture_reader reader;
	struct error ignored;

	capture_open(&reader, path);
	capture_close(&reader, &ignored);
	return reader.is_capture || (owner && capture_is_at(owner));
}
