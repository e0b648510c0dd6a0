#include "symbol/runtime/node/isolate.h"

#include "base/text.h"
#include "os/clock.h"

#define ROOTS_SEARCHED 2048
#define MAX_LIST_BYTES (4U << 20)
#define MAX_OWNERS 131072
#define MAX_FUNCTIONS_INDEXED (1U << 20)
/* Indexing takes at most one part of the time in so many, after a first few rounds. */
#define INDEX_PAUSE_FACTOR 10
#define RECENT_SCRIPTS 64
/* No sample waits so long to be named. */
#define SETTLING_NS (10 * NS_PER_S)
#define CLEARED_WEAK 3
#define SHARED_DATA 8

struct word_list {
	uint64_t *words;
	size_t count;
};

static void word_list_free(struct word_list *list)
{
	free(list->words);
}

/* The objects that are still there, of a weak array whose length is at OFFSET, before its words. */
static struct word_list read_survivors(const struct node *node, uint64_t array, int32_t offset)
{
	const uint32_t count = smi_value(heap_field(node, array, offset));
	struct word_list list = {remote_copy(&node->common,
					     array - HEAP_OBJECT_TAG + offset + WORD_BYTES,
					     count * WORD_BYTES, MAX_LIST_BYTES),
				 0};

	for (size_t i = 0; list.words && i < count; i++)
		if (!is_smi(list.words[i]) && (uint32_t)list.words[i] != CLEARED_WEAK)
			list.words[list.count++] = list.words[i] & ~(uint64_t)WEAK_TAG;
	return list;
}

/* A WeakArrayList has its capacity where other arrays have their length. */
static struct word_list read_weak_list(const struct node *node, uint64_t list)
{
	if (heap_type(node, list) != node->layout->type_weak_list)
		return (struct word_list){0};
	return read_survivors(node, list, node->layout->array_data);
}

static uint64_t find_script_list(const struct node *node, uint64_t roots)
{
	auto_free uint64_t *words =
		remote_copy(&node->common, roots, ROOTS_SEARCHED * WORD_BYTES, SIZE_MAX);

	for (size_t i = 0; words && i < ROOTS_SEARCHED; i++) {
		auto_with(word_list_free) struct word_list list = read_weak_list(node, words[i]);

		if (list.count && heap_type(node, list.words[0]) == node->layout->type_script)
			return roots + i * WORD_BYTES;
	}
	return 0;
}

static struct word_list read_scripts(const struct node *node, const struct isolate *isolate)
{
	if (!isolate || !isolate->script_list)
		return (struct word_list){0};
	return read_weak_list(node, remote_word(&node->common, isolate->script_list));
}

int32_t script_id(const struct node *node, uint64_t script)
{
	return smi_value(
		heap_field(node, script, node->layout->script_line_ends + (int64_t)WORD_BYTES));
}

static bool is_from_file(const struct node *node, uint64_t script)
{
	auto_free char *name = heap_name(node, heap_field(node, script, node->layout->script_name));

	return name && starts_with(name, "/", "file:", "node:");
}

/*
 * Scripts that come and go are made from strings. At the first look, a gap among those since the
 * last file is the only sign that one may have gone lately.
 */
static void take_first_look(const struct node *node, struct isolate *isolate,
			    struct word_list scripts)
{
	size_t older = scripts.count;

	while (older > 1 && scripts.count - older < RECENT_SCRIPTS &&
	       !is_from_file(node, scripts.words[older - 1]))
		older--;
	isolate->newest_script = script_id(node, scripts.words[older - 1]);
	isolate->dead_scripts = isolate->newest_script - (int64_t)older;
}

void node_watch_unloading(struct node *node, struct isolate *isolate)
{
	auto_with(word_list_free) struct word_list scripts = read_scripts(node, isolate);

	if (!scripts.count)
		return;
	if (!isolate->newest_script)
		take_first_look(node, isolate, scripts);

	const int32_t newest = script_id(node, scripts.words[scripts.count - 1]);
	/* Scripts are numbered in order, so this changes only when one goes. */
	const int64_t dead = newest - (int64_t)scripts.count;
	const uint64_t now = now_ns();

	if (isolate->dead_scripts != dead) {
		if (!isolate->unloaded_at || now - isolate->unloaded_at > SETTLING_NS)
			isolate->settled_script = isolate->newest_script;
		isolate->unloaded_at = node->objects.replaced_at = now;
	}
	isolate->dead_scripts = dead;
	isolate->newest_script = newest;
	node->any_map = heap_field(node, scripts.words[0], 0);
}

void node_enter_isolate(struct node *node, uint64_t roots, uint64_t time)
{
	struct isolate *idlest = node->isolates;

	for (struct isolate *isolate = node->isolates; isolate < node->isolates + MAX_ISOLATES;
	     isolate++) {
		if (isolate->roots == roots) {
			isolate->used_at = time;
			node->isolate = isolate;
			return;
		}
		if (isolate->used_at < idlest->used_at)
			idlest = isolate;
	}
	*idlest = (struct isolate){roots, find_script_list(node, roots), .used_at = time};
	node->isolate = idlest;
	node_watch_unloading(node, idlest);
}

struct remote_object *node_add_object(struct node *node, struct remote_object *object,
				      int32_t script)
{
	/* A script that took a collected one's memory can look just like it. */
	node_watch_unloading(node, node->isolate);
	if (node->isolate && script > node->isolate->settled_script)
		object->sure_from = node->isolate->unloaded_at;
	return objects_add(&node->objects, object);
}

uint64_t shared_bytecode(const struct node *node, uint64_t shared)
{
	const struct v8_layout *layout = node->layout;
	uint64_t data = heap_field(node, shared, SHARED_DATA);
	int type = heap_type(node, data);

	/* Baseline code takes the bytecode's place, and points to it. */
	if (type == layout->type_code) {
		data = heap_field(node, data, layout->code_data);
		type = heap_type(node, data);
	}
	return type == layout->type_bytecode ? data : 0;
}

void node_note_owner(struct node *node, uint64_t bytecode, uint64_t shared)
{
	if (node->owners.count == MAX_OWNERS)
		map_free(&node->owners);
	if (bytecode && shared != UINT64_MAX)
		numbers_put(&node->owners, bytecode, shared);
}

bool node_index_owners(struct node *node, uint64_t time)
{
	struct isolate *isolate = node->isolate;
	const uint64_t start = now_ns();
	size_t left = MAX_FUNCTIONS_INDEXED;

	if (!isolate || isolate->indexed_at > time || start < isolate->next_index_at)
		return false;

	auto_with(word_list_free) struct word_list scripts = read_scripts(node, isolate);

	if (node->owners.count > MAX_OWNERS / 2)
		map_free(&node->owners);
	for (size_t i = scripts.count; i-- && left && node->owners.count < MAX_OWNERS - 1; left--) {
		const uint64_t array =
			heap_field(node, scripts.words[i],
				   node->layout->script_eval_position + (int64_t)WORD_BYTES);
		auto_with(word_list_free) struct word_list functions =
			read_survivors(node, array, node->layout->array_length);

		for (size_t k = 0; k < functions.count && left > 1; k++, left--)
			node_note_owner(node, shared_bytecode(node, functions.words[k]),
					functions.words[k]);
	}
	isolate->indexed_at = start;
	isolate->next_index_at = MAX(isolate->next_index_at, start - MIN(start, NS_PER_S)) +
				 (now_ns() - start) * INDEX_PAUSE_FACTOR;
	return true;
}
