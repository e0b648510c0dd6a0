#include "report/common/probe_overhead.h"

#include <fnmatch.h>
#include <string.h>

#include "arch/machine.h"
#include "base/text.h"

/* The kernel names a program by a hash of 16 digits, and then by its own name. */
#define PROGRAM "bpf_prog_[0-9a-f][0-9a-f][0-9a-f][0-9a-f]????????????"

/* The first match counts. */
static const struct {
	const char *pattern;
	enum probe_role role;
} kernel_roles[] = {
	{PROGRAM "_pg_*", ROLE_OWN_PROGRAM},
	{PROGRAM "*", ROLE_OTHER_PROGRAM},

	{"uprobe_notify_resume", ROLE_TRAP},
	{"__*_sys_uprobe", ROLE_TRAP},
	{"__*_sys_uretprobe", ROLE_TRAP},

	{"__bpf_trace_*", ROLE_DISPATCH},
	{"bpf_trace_run*", ROLE_DISPATCH},
	{"trace_call_bpf", ROLE_DISPATCH},
	{"__traceiter_*", ROLE_DISPATCH},
	{"perf_trace_*", ROLE_DISPATCH},
	{"perf_syscall_e*", ROLE_DISPATCH},
	{"bpf_trampoline_[0-9]*", ROLE_DISPATCH},
	{"__bpf_prog_e*", ROLE_DISPATCH},
	{"ftrace_trampoline", ROLE_DISPATCH},
	{"kprobe_ftrace_handler", ROLE_DISPATCH},
	{"k*probe_dispatcher", ROLE_DISPATCH},
	{"k*probe_perf_func", ROLE_DISPATCH},
	{"optimized_callback", ROLE_DISPATCH},
	{"arch_rethook_trampoline*", ROLE_DISPATCH},

	{"arch_do_signal*", ROLE_PENDING_WORK},
	{"force_sig*", ROLE_PENDING_WORK},
	{"send_sigtrap", ROLE_PENDING_WORK},
	{"task_work_run", ROLE_PENDING_WORK},
	{"*mem_cgroup_handle_over_high", ROLE_PENDING_WORK},
	{"blkcg_maybe_throttle_current", ROLE_PENDING_WORK},
};

static const char *const trap_handlers[] = {KERNEL_TRAP_PATTERNS, NULL};

enum probe_role probe_role_of(const char *function, bool kernel)
{
	if (!kernel)
		return fnmatch("\\[uprobes*", function, 0) ? ROLE_NONE : ROLE_TRAMPOLINE;
	for (size_t i = 0; i < ARRAY_SIZE(kernel_roles); i++)
		if (!fnmatch(kernel_roles[i].pattern, function, 0))
			return kernel_roles[i].role;
	return matches_any(trap_handlers, function) ? ROLE_TRAP : ROLE_NONE;
}

struct probe_frames probe_frames_of(const struct selection *selection, uint32_t path)
{
	const uint32_t depth = path_depth(selection, path);
	struct probe_frames probe = {.first = NO_INDEX};
	uint32_t index = depth;
	bool in_program = false;

	/* From the innermost user frame: further out, a trampoline is only a return address. */
	while (index && function_at(selection, path, --index)->kernel)
		;
	for (; index < depth; index++) {
		const enum probe_role role = function_at(selection, path, index)->role;

		if (role == ROLE_PENDING_WORK) {
			probe = (struct probe_frames){.first = NO_INDEX};
			continue;
		}
		if (probe.first == NO_INDEX && role != ROLE_NONE && role != ROLE_OTHER_PROGRAM) {
			probe.first = index;
			probe.trapped = role == ROLE_TRAP || role == ROLE_TRAMPOLINE;
		}
		/* What a program calls has names of any kind. */
		if (probe.first != NO_INDEX && !in_program) {
			probe.other_program = role == ROLE_OTHER_PROGRAM;
			in_program = role == ROLE_OWN_PROGRAM || role == ROLE_OTHER_PROGRAM;
		}
	}
	return probe;
}

bool may_trap(const char *triggers)
{
	static const char *const kinds[] = {"func:", "probe:", "usdt:", "kernel:"};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (strstr(triggers, kinds[i]))
			return true;
	return false;
}

static const struct probe_frames *probe_of(const struct selection *selection, uint32_t stack)
{
	return &selection->paths.items[selection->stacks.items[stack].path].probe;
}

bool runs_in_probe(const struct selection *selection, uint32_t capture, uint32_t stack)
{
	if (stack == NO_INDEX || probe_of(selection, stack)->first == NO_INDEX)
		return false;

	const struct probe_frames *probe = probe_of(selection, stack);
	const struct report_capture *from = &selection->captures.items[capture];

	return (!probe->trapped || from->sets_breakpoints) &&
	       (!probe->other_program || from->has_user_programs);
}

/* Only a trap can sleep. Other tracing frames in a wait's stack are those that took the stack. */
bool sleeps_in_probe(const struct selection *selection, uint32_t capture, uint32_t stack)
{
	return runs_in_probe(selection, capture, stack) && probe_of(selection, stack)->trapped;
}
