/* Made-up stacks, for programs that write captures without recording anything. */
#pragma once

#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "capture/schema.h"

#define SYNTHETIC_KERNEL_BASE 0xffffffff81000000ULL

/* Equal text gives the same object. A zeroed one is empty. */
struct synthetic {
	struct map stacks;
	struct map locations;
	uint64_t last_uid;
};

static inline struct module *synthetic_module(bool kernel)
{
	static struct module modules[] = {
		{1, 1, MODULE_FILE, "/usr/bin/example", "0123456789abcdef0123456789abcdef01234567",
		 0},
		{1, 2, MODULE_KERNEL, "[kernel]", NULL, SYNTHETIC_KERNEL_BASE},
	};

	return &modules[kernel];
}

static inline struct location *synthetic_location(struct synthetic *made, const char *text)
{
	const uint64_t key = hash_text(0, text);
	struct location *location = map_get(&made->locations, key);

	if (location)
		return location;

	auto_free char *copy = xstrdup(text);
	char *mark = strstr(copy, "_[k]");
	char *rest = copy;

	location = xcalloc(1, sizeof(*location) + (strlen(text) + 1) * sizeof(struct frame));
	location->uid = ++made->last_uid;
	location->module = synthetic_module(mark);
	location->address = location->module->base + 0x1000 + location->uid * 16;
	if (mark)
		*mark = '\0';
	while (rest) {
		struct frame *frame = &location->frames[location->frame_count++];
		char *source = strsep(&rest, "^");
		char *role = strsep(&source, "@");

		frame->function = xstrdup(strsep(&role, "#"));
		frame->role = capture_role_named(role);
		frame->file = source ? xstrdup(strsep(&source, ":")) : NULL;
		frame->line = source ? atoi(source) : 0;
	}
	map_put(&made->locations, key, location);
	return location;
}

/*
 * TEXT is "main|handle@server.c:42|inlined^caller|vfs_read_[k]", outermost first. A leading "|"
 * marks a cut stack, and "Cart.total#user@cart.py:7" has a role.
 */
static inline struct stack *synthetic_stack(struct synthetic *made, const char *text)
{
	const uint64_t key = hash_text(0, text);
	struct stack *stack = map_get(&made->stacks, key);

	if (stack)
		return stack;

	auto_free char *copy = xstrdup(text + (*text == '|'));
	size_t count = *copy != '\0';

	for (const char *at = copy; *at; at++)
		count += *at == '|';
	stack = xcalloc(1, sizeof(*stack) + count * sizeof(struct location *));
	*stack = (struct stack){.uid = ++made->last_uid, .cut = *text == '|', .count = count};
	for (char *rest = copy; count;)
		stack->locations[--count] = synthetic_location(made, strsep(&rest, "|"));
	map_put(&made->stacks, key, stack);
	return stack;
}

static inline void synthetic_free(struct synthetic *made)
{
	map_for_each(entry, &made->stacks)
		free(entry->value);
	map_for_each(entry, &made->locations) {
		struct location *location = entry->value;

		for (size_t i = 0; i < location->frame_count; i++) {
			free(location->frames[i].function);
			free(location->frames[i].file);
		}
		free(location);
	}
	map_free(&made->stacks);
	map_free(&made->locations);
}
