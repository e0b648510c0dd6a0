#include "symbol/stack_table.h"

#include "os/clock.h"
#include "base/memory.h"

/* A stack goes when it has not been seen between two turns. */
#define TURN_NS (60 * NS_PER_S)
#define STACKS_PER_TURN 32768

static uint64_t hash_of(const struct unwound_stack *trace)
{
	uint64_t hash = trace->cut;

	for (size_t i = 0; i < trace->count; i++)
		hash = ((hash << 27 | hash >> 37) + trace->sites[i]->location->uid) *
		       0x9e3779b97f4a7c15ULL;
	return hash;
}

static bool is_equal(const struct stack *stack, const struct unwound_stack *trace)
{
	if (stack->count != trace->count || stack->cut_cause != trace->cut)
		return false;
	for (size_t i = 0; i < trace->count; i++)
		if (stack->locations[i] != trace->sites[i]->location)
			return false;
	return true;
}

static struct stack *stack_of(const struct unwound_stack *trace)
{
	struct stack *stack = xmalloc(sizeof(*stack) + trace->count * sizeof(struct location *));

	*stack = (struct stack){
		.references = 1,
		.uid = next_uid(),
		.cut = trace->cut != CUT_NONE,
		.cut_cause = trace->cut,
		.count = trace->count,
	};
	for (size_t i = 0; i < trace->count; i++) {
		stack->locations[i] = trace->sites[i]->location;
		stack->locations[i]->references++;
	}
	return stack;
}

struct stack *stack_table_intern(struct stack_table *table, const struct unwound_stack *trace)
{
	/* Stacks whose hashes collide take the keys that follow. */
	for (uint64_t key = hash_of(trace);; key++) {
		struct stack *stack = map_get(&table->recent, key);

		if (!stack) {
			stack = map_remove(&table->older, key) ?: stack_of(trace);
			map_put(&table->recent, key, stack);
		}
		if (is_equal(stack, trace)) {
			stack->references++;
			return stack;
		}
	}
}

void stack_table_trim(struct stack_table *table, uint64_t now)
{
	table->turned_at = table->turned_at ?: now;
	if (now < table->turned_at + TURN_NS && table->recent.count < STACKS_PER_TURN)
		return;
	map_for_each(entry, &table->older) {
		struct stack *stack = entry->value;

		if (stack->references > 1)
			map_put(&table->recent, entry->key, stack);
		else
			stack_release(stack);
	}
	map_free(&table->older);
	*table = (struct stack_table){.older = table->recent, .turned_at = now};
}

static void release_all(struct map *stacks)
{
	map_for_each(entry, stacks)
		stack_release(entry->value);
	map_free(stacks);
}

void stack_table_free(struct stack_table *table)
{
	release_all(&table->recent);
	release_all(&table->older);
}
