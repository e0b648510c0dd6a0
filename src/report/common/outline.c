#include "report/common/outline.h"

#include <string.h>

#include "arch/kernel_names.h"
#include "base/text.h"

/* The scheduler, the way into the kernel, and the start of a program or thread. */
static const char *const kernel_plumbing[] = {
	"schedule*",	   "__schedule*",	  "io_schedule*",	 "preempt_schedule*",
	"__cond_resched*", "context_switch*",	  "finish_task_switch*", "__traceiter_*",
	"__bpf_trace_*",   "bpf_trace_run*",	  KERNEL_ENTRY_PATTERNS, "ret_from_fork*",
	"irqentry_exit*",  "*exit_to_user_mode*", "__switch_to",	 NULL,
};

static const char *const user_plumbing[] = {
	"_start", "__libc_start_*", "start_thread",	"clone",
	"clone3", "__clone*",	    "*syscall_cancel*", NULL,
};

static const char *const system_modules[] = {
	"*/libc.so*",  "*/libc-[0-9]*", "*/libpthread[.-]*", "*/libm.so*",	"*/librt[.-]*",
	"*/ld-linux*", "*/ld-musl*",	"*/libgcc_s.so*",    "*/libstdc++.so*", "*/libc++.so*",
	NULL,
};

/* What the recorder puts for a stack, where a request waited and no thread did. */
static bool names_a_reason(const char *name)
{
	const size_t length = strlen(name);
	auto_free char *word = *name == '[' && length > 2 ? xstrndup(name + 1, length - 2) : NULL;

	return reason_named(word) >= 0;
}

enum function_kind function_kind_of(const char *name, const char *file,
				    const struct report_module *module, enum frame_role role)
{
	const bool kernel = module->kind == MODULE_KERNEL;

	if (role == FRAME_USER || role == FRAME_LIBRARY)
		return role == FRAME_USER ? FUNCTION_USER : FUNCTION_LIBRARY;
	if (matches_any(kernel ? kernel_plumbing : user_plumbing, name) || names_a_reason(name))
		return FUNCTION_PLUMBING;
	if (kernel)
		return FUNCTION_KERNEL;
	if (role == FRAME_RUNTIME || role == FRAME_COLLECTOR)
		return FUNCTION_RUNTIME;
	/* The names are for a program that is linked statically. */
	if (module->kind == MODULE_VDSO || matches_any(system_modules, module->path) ||
	    starts_with(name, "__", "pthread_"))
		return FUNCTION_SYSTEM;
	if (strstr(name, "+0x") || *name == '[')
		return FUNCTION_UNNAMED;
	if (starts_with(name, "std::", "core::", "alloc::") ||
	    (file && starts_with(file, "/usr/include/", "/rustc/")))
		return FUNCTION_LIBRARY;
	return FUNCTION_NATIVE;
}

static enum function_kind kind_at(const struct selection *selection, const uint32_t *functions,
				  uint32_t index)
{
	return selection->functions.items[functions[index]].kind;
}

static enum function_kind best_kind(const struct selection *selection, const uint32_t *functions,
				    uint32_t count)
{
	enum function_kind best = FUNCTION_PLUMBING;

	for (uint32_t i = 0; i < count; i++)
		if (kind_at(selection, functions, i) > best)
			best = kind_at(selection, functions, i);
	return best;
}

uint32_t telling_function(const struct selection *selection, const uint32_t *functions,
			  uint32_t count)
{
	enum function_kind wanted = best_kind(selection, functions, count);
	uint32_t index = count - 1;

	/* "read" says more than the address of its caller. */
	for (uint32_t i = 0; wanted == FUNCTION_UNNAMED && i < count; i++)
		if (kind_at(selection, functions, i) == FUNCTION_SYSTEM)
			wanted = FUNCTION_SYSTEM;
	while (kind_at(selection, functions, index) != wanted)
		index--;
	while (wanted == FUNCTION_SYSTEM && index &&
	       kind_at(selection, functions, index - 1) == wanted)
		index--;
	return index;
}

static uint32_t own_depth(const struct selection *selection, const uint32_t *functions,
			  uint32_t count)
{
	const enum function_kind best = best_kind(selection, functions, count);

	while (best >= FUNCTION_LIBRARY && kind_at(selection, functions, count - 1) != best &&
	       (best != FUNCTION_NATIVE ||
		kind_at(selection, functions, count - 1) != FUNCTION_UNNAMED))
		count--;
	return count;
}

struct outline outline_make(struct selection *selection, uint32_t path)
{
	const struct report_path *whole = &selection->paths.items[path];
	const uint32_t depth = whole->probe.first == NO_INDEX || whole->probe.other_program
				       ? whole->functions.count
				       : whole->probe.first;
	struct outline outline = {.functions.first = selection->path_functions.count};
	uint32_t previous = NO_INDEX;

	if (!depth)
		return outline;

	/* A thread of the runtime's own, such as a collector's, has nothing else to show. */
	const bool folds_runtime =
		best_kind(selection, selection->path_functions.items + whole->functions.first,
			  depth) >= FUNCTION_LIBRARY;

	for (uint32_t i = 0; i < depth; i++) {
		const uint32_t function = path_function(selection, path, i);
		const enum function_kind kind = selection->functions.items[function].kind;

		if (function == previous || kind == FUNCTION_PLUMBING ||
		    (kind == FUNCTION_RUNTIME && folds_runtime))
			continue;
		vec_push(&selection->path_functions, previous = function);
		outline.functions.count++;
	}
	if (outline.functions.count == whole->functions.count) {
		selection->path_functions.count = outline.functions.first;
		outline.functions = whole->functions;
	}
	if (outline.functions.count)
		outline.own = own_depth(selection,
					selection->path_functions.items + outline.functions.first,
					outline.functions.count);
	return outline;
}
