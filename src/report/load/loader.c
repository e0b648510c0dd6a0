#include "report/load/loader.h"

#include "base/text.h"

#define MAX_TOTAL (1ULL << 62)
/* About what an object takes in its array. */
#define OBJECT_BYTES 48

uint64_t load_amount(struct loader *loader, sqlite3_stmt *query, int column)
{
	const uint64_t amount = capture_amount(&loader->reader, query, column);

	if (loader->is_loaded)
		return amount;
	if (loader->total + amount > MAX_TOTAL) {
		capture_damaged(&loader->reader, "its times or weights add up to centuries");
		return 0;
	}
	loader->total += amount;
	return amount;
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

int loader_status(struct loader *loader, struct error *error)
{
	return loader->reader.failure ? close_capture(loader, error) : 0;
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
