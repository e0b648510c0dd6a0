#include "symbol/symbolizer.h"

#include <sys/param.h>

#include "os/clock.h"
#include "base/memory.h"
#include "symbol/resolver.h"
#include "symbol/unwind/startup.h"
#include "symbol/unwind/unwind.h"

/* A stack goes when it has not been seen between two turns. */
#define TURN_NS (60 * NS_PER_S)
#define STACKS_PER_TURN 32768

/* Makes equal stacks one object, and lets go of those that are no longer seen. */
struct stack_table {
	struct map recent; /* by hash */
	struct map older;  /* not seen since the last turn */
	uint64_t turned_at;
};

struct symbolizer {
	struct resolver resolver;
	struct stack_table stacks;
	struct startups startups;
	struct unwound_stack trace;
};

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

/* Returns a new reference. */
static struct stack *stack_table_intern(struct stack_table *table,
					const struct unwound_stack *trace)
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

/* A stack that is held elsewhere always stays. */
static void stack_table_trim(struct stack_table *table, uint64_t now)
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

struct symbolizer *symbolizer_new(bool data_mappings)
{
	struct symbolizer *symbolizer = xcalloc(1, sizeof(*symbolizer));

	resolver_init(&symbolizer->resolver, data_mappings);
	return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	release_all(&symbolizer->stacks.recent);
	release_all(&symbolizer->stacks.older);
	startups_free(&symbolizer->startups);
	resolver_free(&symbolizer->resolver);
	free(symbolizer);
}

void symbolizer_connect(struct symbolizer *symbolizer, struct notifier *notifier, int runtimes_fd)
{
	symbolizer->resolver.processes.context.runtimes_fd = runtimes_fd;
	symbolizer->resolver.processes.context.notifier = notifier;
}

void symbolizer_scan(struct symbolizer *symbolizer, uint32_t pid)
{
	processes_scan(&symbolizer->resolver.processes, pid);
}

void symbolizer_track(struct symbolizer *symbolizer, const struct tracking *tracking)
{
	resolver_track(&symbolizer->resolver, tracking);
}

static struct runtime *runtime_at(struct symbolizer *symbolizer, uint32_t pid, uint64_t time)
{
	return space_runtime(processes_space(&symbolizer->resolver.processes, pid, time));
}

void symbolizer_note(struct symbolizer *symbolizer, const struct raw_stack *raw)
{
	struct runtime *runtime =
		raw->runtime_size ? runtime_at(symbolizer, raw->pid, raw->time) : NULL;

	if (runtime && runtime->build->ops->note)
		runtime->build->ops->note(runtime, raw);
}

static void add_runtime_frames(struct symbolizer *symbolizer, const struct raw_stack *raw)
{
	struct unwound_stack *trace = &symbolizer->trace;
	struct runtime *runtime = trace->count > trace->kernel_count
					  ? runtime_at(symbolizer, raw->pid, raw->time)
					  : NULL;

	if (runtime && runtime->build->ops->add_frames)
		runtime->build->ops->add_frames(runtime, raw, trace);
}

struct stack *symbolizer_stack(struct symbolizer *symbolizer, const struct raw_stack *raw)
{
	unwind_kernel(&symbolizer->resolver, raw, &symbolizer->trace);
	unwind_user(&symbolizer->resolver, raw, &symbolizer->trace);
	startups_apply(&symbolizer->startups, &symbolizer->trace);
	add_runtime_frames(symbolizer, raw);
	return stack_table_intern(&symbolizer->stacks, &symbolizer->trace);
}

struct pg_saved_goroutine *symbolizer_parked_goroutine(struct symbolizer *symbolizer, uint32_t pid,
						       uint64_t time, uint64_t address)
{
	struct runtime *runtime = runtime_at(symbolizer, pid, time);

	return runtime && runtime->build->ops->read_parked
		       ? runtime->build->ops->read_parked(runtime, address)
		       : NULL;
}

bool symbolizer_is_urgent(struct symbolizer *symbolizer, const struct raw_stack *raw)
{
	const struct runtime *runtime = raw->registers || raw->user_count
						? runtime_at(symbolizer, raw->pid, raw->time)
						: NULL;

	return runtime && runtime->build->ops->unwind;
}

enum reason symbolizer_wait_reason(struct symbolizer *symbolizer, uint32_t pid, uint64_t time,
				   uint64_t futex, const struct stack *stack)
{
	struct runtime *runtime = runtime_at(symbolizer, pid, time);

	return runtime && runtime->build->ops->wait_reason
		       ? runtime->build->ops->wait_reason(runtime, futex, stack)
		       : REASON_OTHER;
}

struct stack *symbolizer_waker(struct symbolizer *symbolizer, const uint64_t *kernel, size_t count,
			       const char **interrupt)
{
	const struct raw_stack raw = {.time = now_ns(), .kernel = kernel, .kernel_count = count};
	struct unwound_stack *trace = &symbolizer->trace;

	unwind_kernel(&symbolizer->resolver, &raw, trace);
	trace_drop_tracing(trace);
	*interrupt = kernel_interrupt_of(trace->sites, &trace->count);
	return stack_table_intern(&symbolizer->stacks, trace);
}

struct stack *symbolizer_marker(struct symbolizer *symbolizer, const char *name)
{
	struct unwound_stack *trace = &symbolizer->trace;

	trace->count = 1;
	trace->cut = CUT_NONE;
	trace->sites[0] = resolver_page(&symbolizer->resolver, name);
	return stack_table_intern(&symbolizer->stacks, trace);
}

const char *symbolizer_data_mapping(struct symbolizer *symbolizer, uint32_t pid, uint64_t time,
				    uint64_t address)
{
	struct process_history *processes = &symbolizer->resolver.processes;

	if (!processes->context.data_mappings)
		return "[unknown]";
	return space_data_name(processes_space(processes, pid, time), address, time);
}

void symbolizer_forget_before(struct symbolizer *symbolizer, uint64_t time)
{
	const uint64_t now = MAX(now_ns(), time);

	stack_table_trim(&symbolizer->stacks, now);
	resolver_forget_before(&symbolizer->resolver, time, now);
}
