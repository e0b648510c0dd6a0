#include "capture/store.h"

#include <stdlib.h>

#include "base/text.h"
#include "model/counters.h"

/* A table of 8 MiB. Past it all is forgotten, and rows repeat, which readers allow for. */
#define MAX_INTERNED 390000
#define SAMPLE_ROW "(NULL,?,?,?,?,?,?,?,?,?,?)"
#define PARAMETER(...) ",?"
#define FOUR(row) row "," row "," row "," row

static const char *const statement_sql[STATEMENT_COUNT] = {
	[SQL_BEGIN] = "BEGIN IMMEDIATE",
	[SQL_COMMIT] = "COMMIT",
	[SQL_PROGRESS] =
		"UPDATE progress SET duration_ns = ?, window_sum_ns = ?, window_max_ns = ?",
	[SQL_COMPLETE] = "UPDATE progress SET complete = ?",
	[SQL_COUNTER] = "UPDATE counters SET value = ? WHERE name = ?",
	[SQL_BUCKET] = "REPLACE INTO histogram VALUES (?,?,?)",
	[SQL_SETTING] = "UPDATE settings SET value = ?1 WHERE name = ?2 AND value != ?1",
	[SQL_LABEL] = "REPLACE INTO labels VALUES (?,?,?,?,?)",
	[SQL_LABEL_BUCKET] = "REPLACE INTO label_histogram VALUES (?,?,?)",
	[SQL_DELETE_LABELS] = "DELETE FROM labels WHERE id BETWEEN ? AND ?",
	[SQL_DELETE_LABEL_BUCKETS] = "DELETE FROM label_histogram WHERE label BETWEEN ? AND ?",
	[SQL_SLICE] = ("REPLACE INTO slices VALUES (?,?,?,?,?,?" COUNTERS(PARAMETER) ")"),
	[SQL_LABEL_SLICE] = "INSERT INTO label_slices VALUES (?,?,?,?,?,?,?,?)",
	[SQL_DELETE_LABEL_SLICES] = "DELETE FROM label_slices WHERE id > ?",
	[SQL_LABEL_NAME] = "INSERT INTO label_names VALUES (NULL,?)",
	[SQL_TRIGGER] = "REPLACE INTO triggers VALUES (?,?,?,?,?)",
	[SQL_LISTENER] = "REPLACE INTO listeners VALUES (?,?)",
	[SQL_UNPAIRED] = "REPLACE INTO unpaired VALUES (?,?,?)",
	[SQL_NOTICE] = "INSERT INTO notices VALUES (NULL,?)",
	[SQL_THREAD] = "INSERT INTO threads VALUES (NULL,?,?,?)",
	[SQL_WINDOW] = "REPLACE INTO windows VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
	[SQL_FIND_WINDOW] = "SELECT 1 FROM windows WHERE id = ? AND lost_samples >= ?",
	[SQL_MARK_WINDOW] = "UPDATE windows SET lost_samples = 1 WHERE id = ?",
	[SQL_COUNT] = "REPLACE INTO counts VALUES (?,?,?)",
	[SQL_SAMPLE] = ("INSERT INTO samples VALUES " SAMPLE_ROW),
	/* OR FAIL spares SQLite a journal for each statement. */
	[SQL_SAMPLE_BATCH] = ("INSERT OR FAIL INTO samples VALUES " FOUR(FOUR(FOUR(SAMPLE_ROW)))),
	[SQL_WAIT] = "INSERT INTO waits VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?)",
	[SQL_BEFORE_WINDOW] = "REPLACE INTO before_windows VALUES (?,?,?)",
	[SQL_BEFORE_SAMPLE] = "INSERT OR IGNORE INTO before_samples VALUES (?,?,?,?,?)",
	[SQL_QUOTA] = "INSERT INTO quotas VALUES (NULL,?,?,?)",
	[SQL_PART] = "INSERT INTO parts VALUES (NULL,?,?,?,?,?)",
	[SQL_LINK] = "INSERT INTO links VALUES (NULL,?,?,?,?,?,?,?)",
	[SQL_RESOURCE] = "INSERT INTO resources VALUES (NULL,?)",
	[SQL_STACK] = "INSERT INTO stacks VALUES (NULL,?,?,?)",
	[SQL_LOCATION] = "INSERT INTO locations VALUES (NULL,?,?)",
	[SQL_FRAME] = "INSERT INTO frames VALUES (?,?,?,?,?,?)",
	[SQL_SYMBOL] = "INSERT INTO symbols VALUES (NULL,?)",
	[SQL_SOURCE] = "INSERT INTO sources VALUES (NULL,?)",
	[SQL_MAPPING] = "INSERT INTO mappings VALUES (NULL,?,?,?,?)",
	[SQL_DATA_MAPPING] = "INSERT INTO data_mappings VALUES (NULL,?)",
};

static void bind_value(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
	if (value->kind == VALUE_NUMBER)
		sqlite3_bind_int64(statement, index, value->number);
	else if (value->kind == VALUE_TEXT)
		sqlite3_bind_text(statement, index, text_utf8(value->text), -1, free);
	else if (value->kind == VALUE_BLOB)
		sqlite3_bind_blob(statement, index, value->blob.bytes, (int)value->blob.size,
				  SQLITE_STATIC);
	else
		sqlite3_bind_null(statement, index);
}

static bool execute(struct capture_store *store, enum sql_statement which,
		    const struct sql_value *values, size_t count)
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

bool store_run_values(struct capture_store *store, enum sql_statement statement,
		      const struct sql_value *values, size_t count)
{
	if (!store->in_transaction)
		execute(store, SQL_BEGIN, NULL, 0);
	store->in_transaction = true;
	return execute(store, statement, values, count);
}

void store_abandon(struct capture_store *store)
{
	sqlite3_exec(store->file.db, "ROLLBACK", NULL, NULL, NULL);
	map_free(&store->interned);
	store->in_transaction = false;
	store->failure = 0;
}

int store_commit(struct capture_store *store, struct error *error)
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

void store_finalize(struct capture_store *store)
{
	for (int i = 0; i < STATEMENT_COUNT; i++)
		sqlite3_finalize(store->statements[i]);
	map_free(&store->interned);
}

/* A key is a hash that starts from its table, or from one of these. */
enum {
	KEY_STACK_UID = STATEMENT_COUNT,
	KEY_LOCATION_UID,
};

static uint64_t key_of(unsigned int kind, uint64_t value)
{
	return hash_mix(hash_mix(0, kind), value);
}

static uint64_t remember(struct capture_store *store, uint64_t key, uint64_t id)
{
	if (store->interned.count >= MAX_INTERNED)
		map_free(&store->interned);
	numbers_put(&store->interned, key, id);
	return id;
}

/* The id remembered for KEY. Only if there is none is WRITE evaluated, to give it. */
#define intern(store, key, write)                                                                  \
	({                                                                                         \
		const uint64_t key_ = (key);                                                       \
		uint64_t id_;                                                                      \
		numbers_get(&(store)->interned, key_, &id_) ? id_ : remember(store, key_, write);  \
	})

#define insert(store, ...)                                                                         \
	(store_run(store, __VA_ARGS__), (uint64_t)sqlite3_last_insert_rowid((store)->file.db))

uint64_t intern_name(struct capture_store *store, enum sql_statement table, const char *name)
{
	if (!name)
		return 0;

	const uint64_t key = hash_text(key_of(table, 0), name);

	return intern(store, key, insert(store, table, text_value(name)));
}

uint64_t intern_thread(struct capture_store *store, const struct thread *thread)
{
	const uint64_t key = hash_text(
		key_of(SQL_THREAD, (uint64_t)thread->pid << 32 | thread->tid), thread->comm);

	return intern(store, key,
		      insert(store, SQL_THREAD, number_value(thread->pid),
			     number_value(thread->tid), text_value(thread->comm)));
}

uint64_t intern_quota(struct capture_store *store, const char *cgroup, uint64_t quota_ns,
		      uint64_t period_ns)
{
	const uint64_t key = hash_text(hash_mix(key_of(SQL_QUOTA, quota_ns), period_ns), cgroup);

	return intern(store, key,
		      insert(store, SQL_QUOTA, text_value(cgroup), number_if(quota_ns, quota_ns),
			     number_if(period_ns, period_ns)));
}

static uint64_t intern_module(struct capture_store *store, const struct module *module)
{
	uint64_t key = hash_mix(key_of(SQL_MAPPING, module->kind), module->base);

	key = hash_text(hash_text(key, module->path), module->build_id);
	return intern(store, key,
		      insert(store, SQL_MAPPING, text_value(capture_module_kind_name(module->kind)),
			     text_value(module->path), text_value(module->build_id),
			     id_value(module->base)));
}

static uint64_t write_location(struct capture_store *store, const struct location *location)
{
	const uint64_t mapping = intern_module(store, location->module);
	uint64_t key = hash_mix(key_of(SQL_LOCATION, mapping), location->address);
	uint64_t id;

	/* JIT code reuses addresses, so the names count too. */
	for (size_t i = 0; i < location->frame_count; i++) {
		const struct frame *frame = &location->frames[i];

		key = hash_mix(hash_text(hash_text(key, frame->function), frame->file),
			       frame->line);
	}
	if (numbers_get(&store->interned, key, &id))
		return id;
	id = remember(store, key,
		      insert(store, SQL_LOCATION, number_value(mapping),
			     number_value(location->address)));
	for (size_t i = 0; i < location->frame_count; i++) {
		const struct frame *frame = &location->frames[i];
		const uint64_t symbol = intern_name(store, SQL_SYMBOL, frame->function);
		const uint64_t source = intern_name(store, SQL_SOURCE, frame->file);

		store_run(store, SQL_FRAME, number_value(id), number_value(i), id_value(symbol),
			  id_value(source), id_value(frame->line),
			  text_value(capture_role_name(frame->role)));
	}
	return id;
}

static uint64_t intern_location(struct capture_store *store, const struct location *location)
{
	return intern(store, key_of(KEY_LOCATION_UID, location->uid),
		      write_location(store, location));
}

static uint64_t write_stack(struct capture_store *store, const struct stack *stack)
{
	const size_t size = (stack->count + 1) * sizeof("18446744073709551615,");
	auto_free char *list = xmalloc(size);
	size_t used = 1;

	list[0] = '[';
	for (size_t i = 0; i < stack->count; i++)
		used += (size_t)snprintf(list + used, size - used, i ? ",%lu" : "%lu",
					 intern_location(store, stack->locations[i]));
	memcpy(list + used, "]", sizeof("]"));

	const uint64_t key =
		hash_bytes(key_of(SQL_STACK, stack->cut_cause << 1 | stack->cut), list, used);

	return intern(store, key,
		      insert(store, SQL_STACK, text_value(list), number_value(stack->cut),
			     text_value(capture_cut_name(stack->cut_cause))));
}

uint64_t intern_stack(struct capture_store *store, const struct stack *stack)
{
	if (!stack)
		return 0;
	return intern(store, key_of(KEY_STACK_UID, stack->uid), write_stack(store, stack));
}

static uint64_t intern_link(struct capture_store *store, const struct path_link *link,
			    uint64_t next)
{
	const uint64_t thread = intern_thread(store, &link->thread);
	const uint64_t resource = intern_name(store, SQL_RESOURCE, link->resource);
	const uint64_t stack = intern_stack(store, link->stack);
	const uint64_t cgroup = intern_name(store, SQL_RESOURCE, link->cgroup);
	const uint64_t quota =
		link->reason == REASON_THROTTLED
			? intern_quota(store, link->resource, link->quota_ns, link->quota_period_ns)
			: 0;
	const uint64_t ids[] = {thread, resource, stack, cgroup, quota, next};

	return intern(store, hash_bytes(key_of(SQL_LINK, link->reason), ids, sizeof(ids)),
		      insert(store, SQL_LINK, number_value(thread),
			     text_value(reason_name(link->reason)), id_value(resource),
			     id_value(stack), id_value(cgroup), id_value(quota), id_value(next)));
}

uint64_t intern_chain(struct capture_store *store, const struct path_part *part)
{
	uint64_t next = 0;

	for (size_t i = part->link_count; i-- > 0;)
		next = intern_link(store, &part->links[i], next);
	return next;
}
