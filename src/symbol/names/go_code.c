#include "symbol/names/go_code.h"

#include <string.h>
#include <sys/param.h>

#include "arch/unwind.h"
#include "base/text.h"
#include "elf/debug_info.h"
#include "elf/demangle.h"
#include "runtime/go.h"

#define PROLOGUE_BYTES 64

/* A signal handler has the goroutine call these, from wherever it was. */
static bool is_injected(const char *function)
{
	return !strcmp(function, "runtime.asyncPreempt") ||
	       !strcmp(function, "runtime.sigpanic0") || !strcmp(function, "runtime.sigpanic");
}

/* The scheduler runs under mcall, for no goroutine. */
static bool is_outermost(const struct go_function *function)
{
	return function->is_outermost || !strcmp(function->name, "runtime.mcall");
}

/* cgocallback does so too, but lays out its frame on each stack as if it had been called there. */
static bool switches_stacks(const struct go_function *function)
{
	return function->switches_stacks && !is_outermost(function) &&
	       strcmp(function->name, "runtime.cgocallback") != 0;
}

/* A switch of stacks saves this as the address to return to: before Go 1.21, its very start. */
static bool is_placeholder(const struct go_function *function)
{
	return !strcmp(function->name, "runtime.systemstack_switch");
}

/* Where calls push nothing, the first push is of the return address, and assembly may add more. */
static int32_t first_frame_size(const struct go_table *table, const struct go_function *function)
{
	int32_t size = 0;

	for (uint32_t at = 0;
	     !CALL_PUSHED_BYTES && !size && at < MIN(function->size, PROLOGUE_BYTES);
	     at += MAX_INSTRUCTION_BYTES)
		size = go_table_frame_size(table, function, function->start + at);
	return size;
}

/* SIZE is that of the frame, or negative if unknown. */
static struct unwind_rule *rule_of(const struct go_table *table, const struct go_function *function,
				   int32_t size)
{
	struct frame_rule rule = arch_go_frame_rule(size, first_frame_size(table, function) ?: size,
						    is_injected(function->name));

	if (size < 0 || switches_stacks(function))
		return NULL;
	if (is_outermost(function))
		rule.caller[REGISTER_IP] = (struct term){};
	rule.is_signal_frame = is_injected(function->name);
	return unwind_rule_new(rule);
}

static unsigned int flags_of(const struct go_function *function)
{
	/* A goroutine that is preempted at its stack check leaves the scheduler under morestack. */
	const bool is_root = is_outermost(function) ||
			     starts_with(function->name, "runtime.morestack", "runtime.clone");

	return SITE_GO | (is_root ? SITE_NEAR_ROOT : 0) |
	       (switches_stacks(function) ? SITE_SWITCHES_STACKS : 0);
}

static struct frame frame_of(const struct go_frame *frame)
{
	return (struct frame){.function = go_shown_name(frame->function),
			      .file = frame->file ? xstrndup(frame->file, MAX_NAME_BYTES) : NULL,
			      .line = frame->line};
}

struct resolved_site *go_code_site(const struct go_table *table, struct module *module,
				   uint64_t offset, uint64_t address, bool is_call)
{
	struct go_frame all[MAX_INLINED_FRAMES];
	struct frame shown[MAX_INLINED_FRAMES];
	struct go_function function;
	size_t count = 0;

	if (is_call && go_table_find(table, address + 1, &function) && is_placeholder(&function))
		address++;
	if (!go_table_find(table, address, &function))
		return NULL;

	const size_t found = go_table_frames(table, &function, address, all, ARRAY_SIZE(all));
	const int32_t frame_size = go_table_frame_size(table, &function, address);
	unsigned int flags = flags_of(&function) | (frame_size ? 0 : SITE_FRAMELESS) |
			     (frame_size > GO_STACK_ALIGNMENT ? SITE_LARGE_FRAME : 0);

	for (size_t i = 0; i < found; i++)
		if (!all[i].is_wrapper)
			shown[count++] = frame_of(&all[i]);
	if (!count || is_placeholder(&function))
		flags |= SITE_WRAPPER;
	if (!count)
		shown[count++] = frame_of(&all[found - 1]);

	struct resolved_site *site = site_new(module, offset, shown, count);

	site->rule = rule_of(table, &function, frame_size);
	site->flags = flags;
	return site;
}
