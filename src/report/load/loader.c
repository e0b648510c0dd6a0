#include "report/load/loader.h"

#include <errno.h>

#include "base/text.h"

#define MAX_TOTAL (1ULL << 62)
/* About what an object takes in its array. */
#define OBJECT_BYTES 48

uint64_t load_summand(struct loader *loader, uint64_t amount)
{
	if (loader->is_loaded)
		return amount;
	if (loader->total + amount > MAX_TOTAL) {
		capture_damaged(&loader->reader, "its times or weights add up to centuries");
		return 0;
	}
	loader->total += amount;
	return amount;
}

uint64_t load_amount(struct loader *loader, sqlite3_stmt *query, int column)
{
	return load_summand(loader, capture_amount(&loader->reader, query, column));
}

void load_charge(struct loader *loader, size_t bytes)
{
	struct capture_reader *reader = &loader->reader;
	struct allowance *allowance = loader->selection->allowance;

	if (!allowance_take(allowance, bytes) && !reader->failure)
		reader->failure = allowance_refuse(allowance, reader->path, &reader->error);
}

static int close_capture(struct loader *loader, struct error *error)
{
	if (loader->capture == NO_INDEX)
		return 0;
	for (int i = 0; i < LOOKUP_COUNT; i++) {
		sqlite3_finalize(take(loader->lookups[i]));
		map_free(&loader->known[i]);
	}
	memset(loader->threads, 0, sizeof(loader->threads));
	memset(loader->links, 0, sizeof(loader->links));
	loader->selection->allowance->used -= loader->known_bytes;
	loader->known_bytes = 0;
	loader->capture = NO_INDEX;
	return capture_close(&loader->reader, error);
}

void loader_open(struct loader *loader, uint32_t capture)
{
	struct error already_told;

	close_capture(loader, &already_told);
	loader->capture = capture;
	capture_open(&loader->reader, loader->files.items[capture].path);
}

void loader_reopen(struct loader *loader, uint32_t capture)
{
	struct capture_reader *reader = &loader->reader;

	if (loader->capture == capture)
		return;
	loader_open(loader, capture);

	auto_finalize sqlite3_stmt *start = capture_query(
		reader, "SELECT max(value, 0) FROM settings WHERE name = 'started_realtime_ns'");

	if (capture_next(reader, start) &&
	    (uint64_t)sqlite3_column_int64(start, 0) !=
		    loader->selection->captures.items[capture].started_realtime)
		reader->failure =
			error_set(&reader->error, -ESTALE,
				  "%s was replaced while it was read; try again", reader->path);
}

int loader_status(struct loader *loader, struct error *error)
{
	if (!loader->reader.failure)
		return 0;

	struct loaded_file *file = &loader->files.items[loader->capture];
	struct report_omissions *omissions = loader->selection->omissions;
	const int status = close_capture(loader, error);

	if (status == -ENOENT && loader->is_loaded && loader->request.from_user && omissions) {
		omissions->deleted_late += !file->has_gone;
		file->has_gone = true;
		return 0;
	}
	loader->failed_path = file->path;
	return status;
}

void loader_rest(struct loader *loader)
{
	struct error already_told;

	if (loader->holds_no_file)
		close_capture(loader, &already_told);
}

void loader_free(struct loader *loader)
{
	struct error already_told;

	close_capture(loader, &already_told);
	for (int i = 0; i < SHARED_COUNT; i++)
		map_free(&loader->shared[i]);
	vec_for_each(file, &loader->files) {
		free(file->path);
		map_free(&file->events);
	}
	vec_free(&loader->files);
	vec_free(&loader->endings);
	vec_free(&loader->narrowed);
	free(loader);
}

bool load_is_new(struct loader *loader, enum shared_kind kind, uint64_t hash, size_t next,
		 uint32_t *index)
{
	uint64_t known;
	const bool found = numbers_get(&loader->shared[kind], hash, &known);

	if (!found) {
		numbers_put(&loader->shared[kind], hash, next);
		load_charge(loader, ENTRY_BYTES + OBJECT_BYTES);
	}
	*index = found ? known : next;
	return !found;
}

static const char *own(struct loader *loader, char *text)
{
	load_charge(loader, strlen(text));
	vec_push(&loader->selection->strings, text);
	return text;
}

uint32_t load_string_index(struct loader *loader, const char *raw)
{
	struct selection *selection = loader->selection;
	uint32_t index;

	if (load_is_new(loader, SHARED_STRING, hash_text(0, raw), selection->strings.count, &index))
		own(loader, text_escape(raw, NULL));
	return index;
}

const char *load_string(struct loader *loader, const char *raw)
{
	if (!raw)
		return NULL;

	const uint32_t index = load_string_index(loader, raw);

	return loader->selection->strings.items[index];
}

const char *load_label(struct loader *loader, const char *raw)
{
	struct selection *selection = loader->selection;
	uint32_t index;

	if (!raw)
		return NULL;
	if (load_is_new(loader, SHARED_LABEL, hash_text(0, raw), selection->strings.count, &index))
		own(loader, xstrdup(raw));
	return selection->strings.items[index];
}

void load_notice(struct loader *loader, const char *raw)
{
	struct selection *selection = loader->selection;
	uint32_t index;

	if (raw &&
	    load_is_new(loader, SHARED_NOTICE, hash_text(0, raw), selection->notices.count, &index))
		vec_push(&selection->notices, load_string(loader, raw));
}
