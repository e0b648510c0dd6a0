#include "capture/store.h"

#include <stdlib.h>

#include "base/text.h"

#define SAMPLE_ROW "(NULL,?,?,?,?,?,?,?,?,?)"
#define FOUR(row) row "," row "," row "," row

static const char *const statement_sql[STATEMENT_COUNT] = {
	[SQL_BEGIN] = "BEGIN IMMEDIATE",
	[SQL_COMMIT] = "COMMIT",
	[SQL_PROGRESS] =
		"UPDATE progress SET duration_ns = ?, window_sum_ns = ?, window_max_ns = ?",
	[SQL_COMPLETE] = "UPDATE progress SET complete = ?",
	[SQL_COUNTER] = "UPDATE counters SET value = ? WHERE name = ?",
	[SQL_BUCKET] = "REPLACE INTO histogram VALUES (?,?,?)",
	[SQL_TRIGGER] = "REPLACE INTO triggers VALUES (?,?,?,?,?)",
	[SQL_NOTICE] = "INSERT INTO notices VALUES (NULL,?)",
	[SQL_THREAD] = "INSERT INTO threads VALUES (NULL,?,?,?)",
	[SQL_WINDOW] = "REPLACE INTO windows VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
	[SQL_FIND_WINDOW] = "SELECT 1 FROM windows WHERE id = ? AND lost_samples >= ?",
	[SQL_MARK_WINDOW] = "UPDATE windows SET lost_samples = 1 WHERE id = ?",
	[SQL_COUNT] = "REPLACE INTO counts VALUES (?,?,?)",
	[SQL_SAMPLE] = ("INSERT INTO samples VALUES " SAMPLE_ROW),
	/* OR FAIL spares SQLite a journal for each statement. */
	[SQL_SAMPLE_BATCH] = ("INSERT OR FAIL INTO samples VALUES " FOUR(FOUR(FOUR(SAMPLE_ROW)))),
	[SQL_WAIT] = "INSERT INTO waits VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?)",
	[SQL_QUOTA] = "INSERT INTO quotas VALUES (NULL,?,?,?)",
	[SQL_STACK] = "INSERT INTO stacks VALUES (NULL,?,?,?)",
	[SQL_LOCATION] = "INSERT INTO locations VALUES (NULL,?,?)",
	[SQL_FRAME] = "INSERT INTO frames VALUES (?,?,?,?,?)",
	[SQL_SYMBOL] = "INSERT INTO symbols VALUES (NULL,?)",
	[SQL_SOURCE] = "INSERT INTO sources VALUES (NULL,?)",
	[SQL_MAPPING] = "INSERT INTO mappings VALUES (NULL,?,?,?,?)",
	[SQL_DATA_MAPPING] = "INSERT INTO data_mappings VALUES (NULL,?)",
};

static void bind_value(sqlite3_stmt *statement, int index, const struct value *value)
{
	if (value->kind == VALUE_NUMBER)
		sqlite3_bind_int64(statement, index, value->number);
	else if (value->kind == VALUE_TEXT)
		sqlite3_bind_text(statement, index, text_utf8(value->text), -1, free);
	else
		sqlite3_bind_null(statement, index);
}

static bool execute(struct store *store, enum statement which, const struct value *values,
		    size_t count)
{
	sqlite3_stmt **statement = &store->statements[which];
	int status = SQLITE_ERROR;

	if (store->failure)
		return false;
	if (*statement || !sqlite3_prepare_v3(store->file.db, statement_sql[which], -1,
					      SQLITE_PREPARE_PERSISTENT, statement, NULL)) {
		for (size_t i = 0; i < count; i++)
			bind_value(*statement, (int)i + 1, &values[i]);
		status = sqlite3_step(*statement);
	}
	if (status != SQLITE_DONE && status != SQLITE_ROW)
		store->failure = capture_file_error(&store->file, store->file.db, &store->error);
	sqlite3_reset(*statement);
	return status == SQLITE_ROW;
}

bool store_run_values(struct store *store, enum statement statement, const struct value *values,
		      size_t count)
{
	if (!store->in_transaction)
		execute(store, SQL_BEGIN, NULL, 0);
	store->in_transaction = true;
	return execute(store, statement, values, count);
}

void store_abandon(struct store *store)
{
	sqlite3_exec(store->file.db, "ROLLBACK", NULL, NULL, NULL);
	map_free(&store->interned);
	store->in_transaction = false;
	store->failure = 0;
}

int store_commit(struct store *store, struct error *error)
{
	store_run_values(store, SQL_COMMIT, NULL, 0);
	store->in_transaction = false;

	const int failure = store->failure;

	if (!failure)
		return 0;
	*error = store->error;
	store_abandon(store);
	/* The log may be what filled the disk; once folded in, it is written from its start. */
	sqlite3_wal_checkpoint_v2(store->file.db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
	return failure;
}

void store_finalize(struct store *store)
{
	for (int i = 0; i < STATEMENT_COUNT; i++)
		sqlite3_finalize(store->statements[i]);
	map_free(&store->interned);
}
