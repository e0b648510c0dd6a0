#include "report/common/probe_overhead.h"

#include <string.h>

#include "arch/kernel_names.h"
#include "base/text.h"

/* The kernel names a program by a hash of 16 digits, and then by its own name. */
#define PROGRAM "bpf_prog_[0-9a-f][0-9a-f][0-9a-f][0-9a-f]????????????"

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The first match counts. */
static const struct {
	enum probe_role role;
	const char *const *patterns;
} kernel_roles[] = {
	{ROLE_OWN_PROGRAM, PATTERNS(PROGRAM "_pg_*")},
	{ROLE_OTHER_PROGRAM, PATTERNS(PROGRAM "*")},
	{ROLE_TRAP, PATTERNS(KERNEL_TRAP_PATTERNS, "uprobe_notify_resume", "__*_sys_uprobe",
			     "__*_sys_uretprobe")},
	{ROLE_DISPATCH,
	 PATTERNS("__bpf_trace_*", "bpf_trace_run*", "trace_call_bpf", "__traceiter_*",
		  "perf_trace_*", "perf_syscall_e*", "bpf_trampoline_[0-9]*", "__bpf_prog_e*",
		  "ftrace_trampoline", "kprobe_ftrace_handler", "k*probe_dispatcher",
		  "k*probe_perf_func", "optimized_callback", "arch_rethook_trampoline*")},
	{ROLE_PENDING_WORK,
	 PATTERNS(KERNEL_SIGNAL_PATTERNS, "force_sig*", "send_sigtrap", "task_work_run",
		  "*mem_cgroup_handle_over_high", "blkcg_maybe_throttle_current")},
};

enum probe_role probe_role_of(const char *function, bool kernel)
{
	if (!kernel)
		return starts_with(function, "[uprobes") ? ROLE_TRAMPOLINE : ROLE_NONE;
	for (size_t i = 0; i < ARRAY_SIZE(kernel_roles); i++)
		if (matches_any(kernel_roles[i].patterns, function))
			return kernel_roles[i].role;
	return ROLE_NONE;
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
