/* The layout is that of https://sqlite.org/fileformat.html, "B-tree Pages" and "Record Format". */
#include "capture/peek.h"

#include <fcntl.h>

#include "base/memory.h"
#include "capture/header.h"
#include "capture/reader.h"

#define PAGE_BYTES 4096
/* Tables get their pages in the order of schema.sql. */
#define SETTINGS_PAGE 1
#define PROGRESS_PAGE 3
#define INDEX_LEAF 10
#define TABLE_LEAF 13
#define LEAF_HEADER_BYTES 8
/* A longer record goes on in another page. */
#define MAX_LOCAL_BYTES 1002
#define MAX_FIELDS 4

/* A read past its end gives zeros, and marks it. */
struct page_bytes {
	const unsigned char *at;
	size_t left;
	bool overrun;
};

struct record_field {
	int64_t number;	  /* -1 unless it is an integer */
	const char *text; /* or NULL; not terminated */
	size_t length;
};

static const unsigned char *take_bytes(struct page_bytes *bytes, uint64_t count)
{
	if (count > bytes->left) {
		bytes->overrun = true;
		return NULL;
	}
	bytes->at += count;
	bytes->left -= count;
	return bytes->at - count;
}

static uint64_t take_integer(struct page_bytes *bytes, size_t size)
{
	const unsigned char *at = take_bytes(bytes, size);
	uint64_t number = at && *at >= 0x80 ? UINT64_MAX : 0;

	for (size_t i = 0; at && i < size; i++)
		number = number << 8 | at[i];
	return number;
}

static uint64_t take_varint(struct page_bytes *bytes)
{
	uint64_t number = 0;

	for (const unsigned char *byte; (byte = take_bytes(bytes, 1));) {
		number = number << 7 | (*byte & 0x7f);
		if (*byte < 0x80)
			break;
	}
	return number;
}

static struct record_field take_field(struct page_bytes *bytes, uint64_t type)
{
	static const unsigned char integer_sizes[] = {[1] = 1, 2, 3, 4, 6, 8};
	struct record_field field = {.number = -1};

	if (type == 8 || type == 9) {
		field.number = (int64_t)type - 8;
	} else if (type && type < ARRAY_SIZE(integer_sizes)) {
		field.number = (int64_t)take_integer(bytes, integer_sizes[type]);
	} else if (type >= 13 && type % 2) {
		field.length = (type - 13) / 2;
		field.text = (const char *)take_bytes(bytes, field.length);
	} else if (type) {
		bytes->overrun = true;
	}
	return field;
}

static size_t number_at(const unsigned char *page, size_t offset)
{
	return (size_t)page[offset] << 8 | page[offset + 1];
}

/* Returns how many fields the row has, or 0 if it is not a plain one. */
static size_t read_row(const unsigned char *page, size_t row,
		       struct record_field fields[static MAX_FIELDS])
{
	const size_t pointer = LEAF_HEADER_BYTES + 2 * row;

	if (pointer + 2 > PAGE_BYTES || number_at(page, pointer) >= PAGE_BYTES)
		return 0;

	const size_t offset = number_at(page, pointer);
	struct page_bytes values = {page + offset, PAGE_BYTES - offset, false};

	if (take_varint(&values) > MAX_LOCAL_BYTES)
		return 0;
	if (*page == TABLE_LEAF)
		take_varint(&values);

	const uint64_t type_bytes = take_varint(&values) - 1;
	struct page_bytes types = {take_bytes(&values, type_bytes), type_bytes, false};
	size_t count = 0;

	while (!values.overrun && types.left && count < MAX_FIELDS)
		fields[count++] = take_field(&values, take_varint(&types));
	return values.overrun || types.overrun || types.left ? 0 : count;
}

static size_t rows_in(const unsigned char *page, unsigned char kind)
{
	return *page == kind ? number_at(page, 3) : 0;
}

static bool is_text(const struct record_field *field, const char *text)
{
	return field->text && field->length == strlen(text) &&
	       !memcmp(field->text, text, field->length);
}

static void copy_text(char **copy, const struct record_field *field)
{
	if (!*copy && field->text)
		*copy = xstrndup(field->text, field->length);
}

static bool read_settings(const unsigned char *page, struct capture_heading *heading)
{
	struct record_field fields[MAX_FIELDS];
	int64_t realtime = -1;
	int64_t monotonic = -1;

	for (size_t row = 0; row < rows_in(page, INDEX_LEAF); row++) {
		if (read_row(page, row, fields) != 2)
			return false;
		if (is_text(fields, "name"))
			copy_text(&heading->name, &fields[1]);
		else if (is_text(fields, "rule"))
			copy_text(&heading->command, &fields[1]);
		else if (is_text(fields, "started_realtime_ns"))
			realtime = fields[1].number;
		else if (is_text(fields, "started_monotonic_ns"))
			monotonic = fields[1].number;
		else if (is_text(fields, "clock_steps") && !is_text(&fields[1], "[]"))
			return false;
	}
	heading->started_realtime = realtime;
	heading->started_monotonic = monotonic;
	return heading->command && realtime >= 0 && monotonic >= 0;
}

static bool read_progress(const unsigned char *page, struct capture_heading *heading)
{
	enum {
		DURATION,
		COMPLETE,
		COLUMNS = 4
	};
	struct record_field fields[MAX_FIELDS];

	if (rows_in(page, TABLE_LEAF) != 1 || read_row(page, 0, fields) != COLUMNS)
		return false;
	heading->duration_ns = fields[DURATION].number;
	return fields[COMPLETE].number == 1 && heading->duration_ns <= CAPTURE_MAX_AMOUNT;
}

enum peek_outcome capture_peek(const char *path, struct capture_heading *heading)
{
	auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	unsigned char pages[PROGRESS_PAGE + 1][PAGE_BYTES];
	const ssize_t size = fd < 0 ? -1 : pread(fd, pages, sizeof(pages), 0);
	struct database_header header;

	*heading = (struct capture_heading){0};
	if (size < 0)
		return PEEK_UNSURE;
	if (size < (ssize_t)sizeof(header))
		return PEEK_FOREIGN;
	memcpy(&header, pages, sizeof(header));
	if (!is_capture_header(&header))
		return PEEK_FOREIGN;
	return size == sizeof(pages) && be16toh(header.page_size) == PAGE_BYTES &&
			       header.write_version == 1 &&
			       be32toh(header.user_version) <= CAPTURE_VERSION &&
			       read_settings(pages[SETTINGS_PAGE], heading) &&
			       read_progress(pages[PROGRESS_PAGE], heading)
		       ? PEEK_READ
		       : PEEK_UNSURE;
}

void capture_heading_free(struct capture_heading *heading)
{
	free(take(heading->name));
	free(take(heading->command));
	clock_steps_free(&heading->clock_steps);
}
