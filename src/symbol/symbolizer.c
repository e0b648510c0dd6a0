#include "symbol/symbolizer.h"

#include <sys/param.h>

#include "os/clock.h"
#include "base/memory.h"
#include "symbol/resolver.h"
#include "symbol/stack_table.h"
#include "symbol/unwind/startup.h"
#include "symbol/unwind/unwind.h"

struct symbolizer {
	struct resolver resolver;
	struct stack_table stacks;
	struct startups startups;
	struct unwound_stack trace;
};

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
	stack_table_free(&symbolizer->stacks);
	startups_free(&symbolizer->startups);
	resolver_free(&symbolizer->resolver);
	free(symbolizer);
}

void symbolizer_scan(struct symbolizer *symbolizer, uint32_t pid)
{
	processes_scan(&symbolizer->resolver.processes, pid);
}

void symbolizer_track(struct symbolizer *symbolizer, const struct tracking *tracking)
{
	resolver_track(&symbolizer->resolver, tracking);
}

struct stack *symbolizer_stack(struct symbolizer *symbolizer, const struct raw_stack *raw)
{
	unwind_kernel(&symbolizer->resolver, raw, &symbolizer->trace);
	unwind_user(&symbolizer->resolver, raw, &symbolizer->trace);
	startups_apply(&symbolizer->startups, &symbolizer->trace);
	return stack_table_intern(&symbolizer->stacks, &symbolizer->trace);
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
