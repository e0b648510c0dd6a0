#include "symbol/runtime/jvm/method.h"

#include "base/text.h"

#define MAX_SYMBOL_BYTES 1024
#define MAX_LINE_TABLE_BYTES 65536
#define HAS_LINE_TABLE 1
/* In a line table, two numbers follow this; any other byte holds both. */
#define LONG_LINE_ENTRY 0xff

static bool read_symbol(const struct jvm *jvm, uint64_t slot, char text[MAX_SYMBOL_BYTES])
{
	const uint64_t symbol = remote_word(&jvm->common, slot);
	const size_t length = remote_u16(&jvm->common, symbol + jvm->layout.symbol_length);
	const size_t size = MIN(length, MAX_SYMBOL_BYTES - 1);

	text[size] = '\0';
	return size && runtime_read(&jvm->common, symbol + jvm->layout.symbol_body, text, size) &&
	       strlen(text) == size;
}

/* "shop/Cart$$Lambda$7+0x0000800c01" becomes "shop.Cart$$Lambda$7", the same in every run. */
static void make_readable(char *class)
{
	char *address = strstr(class, "+0x");

	if (address)
		*address = '\0';
	for (char *slash = class; (slash = strchr(slash, '/'));)
		*slash = '.';
}

/* The table's length is written nowhere, so it is read in growing pieces up to its end mark. */
static size_t read_lines(const struct jvm *jvm, uint64_t address, uint8_t **table)
{
	for (size_t size = 0; size < MAX_LINE_TABLE_BYTES;) {
		const size_t more = MIN(size + 64, PAGE_BYTES - (address + size) % PAGE_BYTES);

		*table = xrealloc(*table, size + more, 1);
		if (!runtime_read(&jvm->common, address + size, *table + size, more))
			break;
		size += more;
		for (struct bytes rest = {*table, size}; rest.size;) {
			const uint8_t entry = bytes_next(&rest);

			if (!entry)
				return size - rest.size;
			for (int i = 0; i < 2 && entry == LONG_LINE_ENTRY; i++)
				jvm_next_number(jvm, &rest);
		}
	}
	return 0;
}

static struct java_method *read_method(const struct jvm *jvm, uint64_t address)
{
	const struct runtime *runtime = &jvm->common;
	const struct hotspot_layout *layout = &jvm->layout;
	const uint64_t constant = remote_word(runtime, address + layout->method_constant);
	uint8_t buffer[MAX_HOTSPOT_STRUCT];
	const struct bytes header = {buffer, layout->constant_size};

	if (address % WORD_BYTES || !runtime_read(runtime, constant, buffer, header.size))
		return NULL;

	const uint64_t pool = bytes_word(header, layout->constant_pool);
	const uint64_t entries = pool + layout->pool_size;
	const uint64_t holder = remote_word(runtime, pool + layout->pool_holder);
	const uint16_t source = remote_u16(runtime, pool + layout->pool_source);
	char class[MAX_SYMBOL_BYTES];
	char name[MAX_SYMBOL_BYTES];
	char file[MAX_SYMBOL_BYTES];

	if (!read_symbol(jvm, holder + layout->class_name, class) ||
	    !read_symbol(jvm, entries + bytes_u16(header, layout->constant_name) * WORD_BYTES,
			 name))
		return NULL;
	if (!source || !read_symbol(jvm, entries + source * WORD_BYTES, file))
		file[0] = '\0';
	make_readable(class);

	const uint64_t start = constant + header.size;
	const uint64_t end = start + bytes_u16(header, layout->constant_code_size);
	auto_free uint8_t *lines = NULL;
	const size_t lines_size = bytes_u16(header, layout->constant_flags) & HAS_LINE_TABLE
					  ? read_lines(jvm, end, &lines)
					  : 0;
	const size_t size = lines_size + strlen(class) + strlen(name) + strlen(file) + 3;
	struct java_method *method = xcalloc(1, sizeof(*method) + size);
	char *text = (char *)method->data + lines_size;

	if (lines_size)
		memcpy(method->data, lines, lines_size);
	method->lines = (struct bytes){method->data, lines_size};
	method->bytecodes = (struct range){start, end};
	method->name = text;
	text = stpcpy(stpcpy(stpcpy(text, class), "."), name) + 1;
	method->file = text;
	stpcpy(text, file);
	method->object = (struct remote_object){
		.address = address,
		.identity = hash_bytes(hash_mix(start, end), method->data, size),
		.bytes = sizeof(*method) + size,
		.kind = JVM_METHOD,
	};
	return method;
}

struct java_method *jvm_method(struct jvm *jvm, uint64_t address, uint64_t time)
{
	struct remote_object *object = objects_current(&jvm->objects, JVM_METHOD, address, time);
	auto_free struct java_method *fresh = object ? NULL : read_method(jvm, address);

	if (fresh)
		object = objects_confirm(&jvm->objects, JVM_METHOD, address, fresh->object.identity)
				 ?: jvm_add_object(jvm, &take(fresh)->object);
	else if (!object && jvm_has_gone(jvm))
		object = objects_last_known(&jvm->objects, JVM_METHOD, address, time);
	return (struct java_method *)object;
}

static uint32_t next_signed(const struct jvm *jvm, struct bytes *stream)
{
	const uint32_t number = jvm_next_number(jvm, stream);

	return number >> 1 ^ -(number & 1);
}

/* Entries are in no order. The first that is exact counts, or else the last of the nearest. */
static unsigned int line_of(const struct jvm *jvm, struct bytes table, uint32_t index)
{
	uint32_t start = 0, line = 0, best_start = 0, best = 0;

	for (uint8_t entry; (entry = bytes_next(&table));) {
		start += entry == LONG_LINE_ENTRY ? next_signed(jvm, &table) : entry >> 3U;
		line += entry == LONG_LINE_ENTRY ? next_signed(jvm, &table) : entry & 7U;
		if (start == index)
			return line;
		if (start < index && start >= best_start) {
			best_start = start;
			best = line;
		}
	}
	return best;
}

static enum frame_role role_of(const char *name)
{
	/* What the JVM makes to link a lambda or a method handle, and hides from stack traces. */
	if (strstr(name, "$$Lambda") || starts_with(name, "java.lang.invoke."))
		return FRAME_RUNTIME;
	return starts_with(name, "java.", "javax.", "jdk.", "sun.", "com.sun.") ? FRAME_LIBRARY
										: FRAME_USER;
}

struct frame jvm_method_frame(const struct jvm *jvm, const struct java_method *method,
			      uint32_t index)
{
	return (struct frame){
		.function = xstrdup(method->name),
		.file = *method->file ? xstrdup(method->file) : NULL,
		.line = index == NO_BYTECODE ? 0 : line_of(jvm, method->lines, index),
		.role = role_of(method->name),
	};
}
