#include "symbol/runtime/node/heap.h"

#include <unistr.h>

#define MAX_ARRAY_BYTES (4U << 20)
#define MAX_NAME_UNITS 1024
#define MAX_STRING_PIECES 4096

/* In a string's type. */
enum {
	STRING_SHAPE = 7,
	STRING_FLAT = 0,
	STRING_CONS = 1,
	STRING_EXTERNAL = 2,
	STRING_SLICED = 3,
	STRING_THIN = 5,
	STRING_ONE_BYTE = 8,
	STRING_UNCACHED = 16,
};

int heap_type(const struct node *node, uint64_t object)
{
	const uint64_t map =
		object % WORD_BYTES == HEAP_OBJECT_TAG ? heap_field(node, object, 0) : 0;
	uint16_t type;

	/* An object that was moved begins with its new address, untagged. */
	if (map % WORD_BYTES != HEAP_OBJECT_TAG ||
	    !runtime_read(&node->common, map - HEAP_OBJECT_TAG + node->layout->map_type, &type,
			  sizeof(type)))
		return -1;
	return type;
}

uint64_t heap_element(const struct node *node, uint64_t array, int64_t index)
{
	if (is_smi(array) || index < 0 ||
	    index >= smi_value(heap_field(node, array, node->layout->array_length)))
		return 0;

	const uint64_t value =
		heap_field(node, array, node->layout->array_data + index * (int64_t)WORD_BYTES);

	return is_smi(value) ? value : value & ~(uint64_t)WEAK_TAG;
}

struct bytes heap_bytes(const struct node *node, uint64_t array)
{
	/* In place of a table there may be `undefined`, which has no length. */
	const uint64_t length =
		is_smi(array) ? 0 : heap_field(node, array, node->layout->array_length);
	const uint32_t size = (uint32_t)length ? 0 : smi_value(length);
	const uint8_t *copy = size ? remote_copy(&node->common,
						 array - HEAP_OBJECT_TAG + node->layout->array_data,
						 size, MAX_ARRAY_BYTES)
				   : NULL;

	return (struct bytes){copy, copy ? size : 0};
}

static uint32_t length_of(const struct node *node, uint64_t string)
{
	return remote_u32(&node->common, string - HEAP_OBJECT_TAG + node->layout->string_length);
}

struct string_piece {
	uint64_t string;
	size_t from;
	size_t count;
	uint16_t *out;
};

static bool read_flat(const struct node *node, uint64_t chars, bool is_one_byte,
		      struct string_piece piece)
{
	const size_t width = is_one_byte ? 1 : 2;
	const uint8_t *narrow = (uint8_t *)piece.out;

	if (!runtime_read(&node->common, chars + piece.from * width, piece.out,
			  piece.count * width))
		return false;
	for (size_t i = piece.count; is_one_byte && i--;)
		piece.out[i] = narrow[i];
	return true;
}

static uint64_t external_chars(const struct node *node, uint64_t string, int type)
{
	const int32_t resource = node->layout->external_resource;

	/* Failing the string's own copy of the pointer, the resource has one, after its vtable. */
	if (type & STRING_UNCACHED)
		return remote_word(&node->common, heap_field(node, string, resource) + WORD_BYTES);
	return heap_field(node, string, resource + (int64_t)WORD_BYTES);
}

static bool read_pieces(const struct node *node, struct string_piece whole)
{
	const struct v8_layout *layout = node->layout;
	VEC(struct string_piece) pieces = {0};
	bool is_sound = true;

	vec_push(&pieces, whole);
	for (int i = 0; is_sound && pieces.count; i++) {
		struct string_piece piece = pieces.items[--pieces.count];
		const uint64_t string = piece.string;
		const int type = heap_type(node, string);

		if (type < 0 || type >= layout->first_nonstring || i == MAX_STRING_PIECES) {
			is_sound = false;
			break;
		}
		switch (type & STRING_SHAPE) {
		case STRING_FLAT:
			is_sound = read_flat(node, string - HEAP_OBJECT_TAG + layout->string_chars,
					     type & STRING_ONE_BYTE, piece);
			continue;
		case STRING_EXTERNAL:
			is_sound = read_flat(node, external_chars(node, string, type),
					     type & STRING_ONE_BYTE, piece);
			continue;
		case STRING_SLICED:
			piece.from += smi_value(heap_field(node, string, layout->sliced_offset));
			piece.string = heap_field(node, string, layout->sliced_parent);
			break;
		case STRING_THIN:
			piece.string = heap_field(node, string, layout->thin_actual);
			break;
		default: {
			const uint64_t first = heap_field(node, string, layout->cons_first);
			const size_t skipped = MIN(piece.from, length_of(node, first));
			const size_t count = MIN(piece.count, length_of(node, first) - skipped);

			if (count)
				vec_push(&pieces, (struct string_piece){first, piece.from, count,
									piece.out});
			piece = (struct string_piece){heap_field(node, string, layout->cons_second),
						      piece.from - skipped, piece.count - count,
						      piece.out + count};
		}
		}
		if (piece.count)
			vec_push(&pieces, piece);
	}
	vec_free(&pieces);
	return is_sound;
}

uint16_t *heap_string_units(const struct node *node, uint64_t string, size_t limit, size_t *count)
{
	const int type = heap_type(node, string);

	if (type < 0 || type >= node->layout->first_nonstring)
		return NULL;

	const size_t length = length_of(node, string);

	*count = MIN(length, limit);

	auto_free uint16_t *units = xmalloc((*count + 1) * sizeof(*units));

	return read_pieces(node, (struct string_piece){string, 0, *count, units}) ? take(units)
										  : NULL;
}

char *heap_name(const struct node *node, uint64_t string)
{
	size_t count = 0;
	auto_free uint16_t *units = heap_string_units(node, string, MAX_NAME_UNITS, &count);

	if (!units || !count || !units[0])
		return NULL;

	/* No unit takes more than three bytes. A stray surrogate becomes U+FFFD. */
	uint8_t *text = xmalloc(3 * count + 1);
	size_t size = 0;

	for (size_t i = 0; i < count;) {
		ucs4_t character;

		i += u16_mbtouc(&character, units + i, count - i);
		size += u8_uctomb(text + size, character, 4);
	}
	text[size] = '\0';
	return (char *)text;
}
