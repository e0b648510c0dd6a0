#include "symbol/runtime/python/codes.h"

#include <string.h>
#include <sys/param.h>
#include <unistr.h>

#include "base/text.h"

#define MAX_TABLE_SIZE (1 << 20)
/* What the allocator and the maps add to each thing that is kept. */
#define OVERHEAD_BYTES 160
#define MAX_UTF8_BYTES 4

/* The kinds of entry in a line table, as CPython's locations.md gives them. */
enum {
	LOCATION_SAME_LINE = 10, /* the next two are one and two lines on */
	LOCATION_NO_COLUMNS = 13,
	LOCATION_LONG = 14,
	LOCATION_NONE = 15,
};

struct python_code {
	TAILQ_ENTRY(python_code) link;
	uint64_t key;
	uint64_t address;
	uint64_t seen_at;
	size_t bytes;
	struct frame frame; /* at its first line */
	uint8_t *table;
	size_t table_size;
	struct map lines;	 /* to sites, which it owns */
	struct map instructions; /* to the same */
};

static const uint8_t *take_bytes(struct python_copy *copy, size_t size)
{
	const uint8_t *bytes = copy->bytes;

	size = roundup(size, sizeof(uint64_t));
	if (size > copy->size)
		return NULL;
	*copy = (struct python_copy){bytes + size, copy->size - size};
	return bytes;
}

static bool take_struct(struct python_copy *copy, void *out, size_t size)
{
	const uint8_t *bytes = take_bytes(copy, size);

	return bytes && memcpy(out, bytes, size);
}

bool python_copy_next(struct python_copy *copy, struct python_item *item)
{
	if (!take_struct(copy, &item->entry, sizeof(item->entry)))
		return false;
	if (item->entry.kind != PG_PYTHON_CODE)
		return true;
	if (!take_struct(copy, &item->code, sizeof(item->code)))
		return false;
	for (int piece = 0; piece < PG_PYTHON_PIECES; piece++)
		if (!(item->pieces[piece] = take_bytes(copy, item->code.sizes[piece])))
			return false;
	return true;
}

/* As UTF-8, but for the bytes of a file's name that Python could not decode. */
static char *text_of(const struct python_item *item, enum pg_python_piece piece)
{
	const size_t width = MIN(MAX(item->code.widths[piece], 1), sizeof(uint32_t));
	const size_t count = item->code.sizes[piece] / width;
	auto_free uint8_t *text = xmalloc(count * MAX_UTF8_BYTES + 1);
	size_t used = 0;

	for (size_t i = 0; i < count; i++) {
		uint32_t point = 0;

		memcpy(&point, item->pieces[piece] + i * width, width);

		const int size = u8_uctomb(text + used, point, MAX_UTF8_BYTES);

		if (size < 0)
			text[used] = point >= 0xdc80 && point <= 0xdcff ? point & 0xff : '?';
		used += MAX(size, 1);
	}
	return xstrndup((const char *)text, used);
}

static enum frame_role role_of_file(const char *file)
{
	static const char *const libraries[] = {"*/lib/python3.[0-9]*/*",
						"*/lib64/python3.[0-9]*/*",
						"*/site-packages/*",
						"*/dist-packages/*",
						"<frozen *>",
						NULL};

	return matches_any(libraries, file) ? FRAME_LIBRARY : FRAME_USER;
}

/* BPF copies only the start of a long one. The process has the rest, if it still starts so. */
static void read_table(struct python_code *code, const struct runtime *runtime,
		       const struct python_item *item)
{
	const uint8_t *start = item->pieces[PG_PYTHON_TABLE];
	const size_t copied = item->code.sizes[PG_PYTHON_TABLE];
	const size_t size = MAX(copied, MIN(item->code.table_size, MAX_TABLE_SIZE));

	code->table = xmalloc(size + 1);
	code->table_size = size;
	if (size > copied && runtime_read(runtime, item->code.table_address, code->table, size) &&
	    !memcmp(code->table, start, copied))
		return;
	code->table = memcpy(xrealloc(code->table, copied + 1, 1), start, copied);
	code->table_size = copied;
}

/* Six bits a byte, the lowest first, and the sign in the lowest of all. */
static bool read_delta(const uint8_t *at, const uint8_t *end, int64_t *delta)
{
	int64_t value = 0;

	for (int shift = 0; at < end && shift <= 30; at++, shift += 6) {
		value |= (int64_t)(*at & 63) << shift;
		if (!(*at & 64)) {
			*delta = value & 1 ? -(value >> 1) : value >> 1;
			return true;
		}
	}
	return false;
}

/* 0 if it has none. */
static unsigned int line_of(const struct python_code *code, uint32_t instruction)
{
	const uint8_t *end = code->table + code->table_size;
	int64_t line = (int32_t)code->frame.line;
	uint64_t covered = 0;

	/* Only an entry's first byte has the top bit. */
	for (const uint8_t *at = code->table; at < end; at++) {
		const int kind = *at >> 3 & 15;
		int64_t delta = 0;

		if (!(*at & 128))
			continue;
		if (kind == LOCATION_NO_COLUMNS || kind == LOCATION_LONG) {
			if (!read_delta(at + 1, end, &delta))
				return 0;
		} else if (kind > LOCATION_SAME_LINE && kind != LOCATION_NONE) {
			delta = kind - LOCATION_SAME_LINE;
		}
		line += delta;
		covered += (*at & 7) + 1;
		if (instruction < covered)
			return kind == LOCATION_NONE || line < 0 || line > INT32_MAX ? 0 : line;
	}
	return 0;
}

static uint64_t key_of(const struct runtime *runtime, const struct pg_python_entry *entry)
{
	return hash_mix(hash_mix(hash_mix(0, runtime->uid), entry->address), entry->stamp);
}

static void charge(struct python_codes *codes, struct python_code *code, size_t bytes)
{
	code->bytes += bytes;
	codes->bytes += bytes;
}

static size_t names_size(const struct python_code *code)
{
	return strlen(code->frame.function) + strlen(code->frame.file) + OVERHEAD_BYTES;
}

/* NULL if it is not known. */
static struct python_code *see(struct python_codes *codes, uint64_t key, uint64_t time)
{
	struct python_code *code = map_get(&codes->by_key, key);

	if (!code)
		return NULL;
	code->seen_at = MAX(code->seen_at, time);
	TAILQ_REMOVE(&codes->by_age, code, link);
	TAILQ_INSERT_TAIL(&codes->by_age, code, link);
	return code;
}

void python_codes_learn(struct python_codes *codes, const struct runtime *runtime,
			const struct python_item *item, uint64_t time)
{
	const uint64_t key = key_of(runtime, &item->entry);

	if (see(codes, key, time))
		return;

	struct python_code *code = xcalloc(1, sizeof(*code));

	code->key = key;
	code->address = item->entry.address;
	code->seen_at = time;
	code->frame.function = text_of(item, PG_PYTHON_NAME);
	code->frame.file = text_of(item, PG_PYTHON_FILE);
	code->frame.line = item->code.first_line;
	code->frame.role = role_of_file(code->frame.file);
	read_table(code, runtime, item);
	charge(codes, code, sizeof(*code) + names_size(code) + code->table_size);
	map_put(&codes->by_key, key, code);
	TAILQ_INSERT_TAIL(&codes->by_age, code, link);
}

static struct resolved_site *site_of_line(struct python_codes *codes, struct python_code *code,
					  unsigned int line)
{
	struct resolved_site *site = map_get(&code->lines, line);

	if (site)
		return site;

	const struct frame frame = {.function = xstrdup(code->frame.function),
				    .file = xstrdup(code->frame.file),
				    .line = line,
				    .role = code->frame.role};

	site = site_new(codes->module, code->address, &frame, 1);
	map_put(&code->lines, line, site);
	charge(codes, code, names_size(code));
	return site;
}

static size_t maps_size(const struct python_code *code)
{
	return (code->lines.capacity + code->instructions.capacity) * sizeof(struct map_entry);
}

const struct resolved_site *python_codes_site(struct python_codes *codes,
					      const struct runtime *runtime,
					      const struct pg_python_entry *entry, uint64_t time)
{
	struct python_code *code = see(codes, key_of(runtime, entry), time);
	struct resolved_site *site = code ? map_get(&code->instructions, entry->instruction) : NULL;

	if (site || !code)
		return site;

	const size_t before = maps_size(code);

	site = site_of_line(codes, code, line_of(code, entry->instruction));
	map_put(&code->instructions, entry->instruction, site);
	charge(codes, code, maps_size(code) - before);
	return site;
}

static void forget(struct python_codes *codes, struct python_code *code)
{
	TAILQ_REMOVE(&codes->by_age, code, link);
	map_remove(&codes->by_key, code->key);
	codes->bytes -= code->bytes;
	sites_free(&code->lines);
	map_free(&code->instructions);
	free(code->frame.function);
	free(code->frame.file);
	free(code->table);
	free(code);
}

void python_codes_trim(struct python_codes *codes, uint64_t time)
{
	for (struct python_code *code = TAILQ_FIRST(&codes->by_age), *next; code; code = next) {
		if (codes->bytes <= PYTHON_CODES_MAX_BYTES &&
		    code->seen_at + (2ULL << PG_PYTHON_PERIOD_BITS) >= time)
			break;
		next = TAILQ_NEXT(code, link);
		forget(codes, code);
	}
}

static struct resolved_site *marker(struct module *module, const char *name, enum frame_role role)
{
	return site_new(module, 0, &(struct frame){.function = xstrdup(name), .role = role}, 1);
}

void python_codes_init(struct python_codes *codes)
{
	*codes = (struct python_codes){.module = module_new(MODULE_JIT, "[python]", NULL)};
	TAILQ_INIT(&codes->by_age);
	codes->unnamed = marker(codes->module, "[python]", FRAME_USER);
	codes->gap = marker(codes->module, "[native frames missing]", FRAME_RUNTIME);
}

void python_codes_free(struct python_codes *codes)
{
	python_codes_trim(codes, UINT64_MAX);
	map_free(&codes->by_key);
	site_free(codes->unnamed);
	site_free(codes->gap);
	module_release(codes->module);
}
