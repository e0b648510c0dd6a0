/* Places in the kernel: tracepoints, system calls and functions. */
#include <errno.h>
#include <string.h>

#include "base/nearest.h"
#include "probe/arch.h"
#include "os/kallsyms.h"
#include "probe/pacer_path.h"
#include "probe/planner.h"
#include "probe/tracepoint.h"

#define ENTER "sys_enter_"

// clang-format off
/* The manual's name for a system call, and the kernel's. */
static const char *const syscall_aliases[][2] = {
	{"stat", "newstat"}, {"lstat", "newlstat"}, {"fstat", "newfstat"}, {"fstatat", "newfstatat"},
	{"uname", "newuname"}, {"sendfile", "sendfile64"}, {"umount2", "umount"}, {"_exit", "exit"},
	{"pread", "pread64"}, {"pwrite", "pwrite64"}, {"prlimit", "prlimit64"},
	{"pselect", "pselect6"}, {"posix_fadvise", "fadvise64"},
};
// clang-format on

static void add_positional_names(struct values *values, const char *name)
{
	size_t count = values->all.count;

	for (size_t i = 0; i < count; i++) {
		struct value field = values->all.items[i];

		if (!strncmp(name, "sys_exit", 8) && !strcmp(field.name, "ret"))
			values_add_argument(values, -1, field);
		if (i < MAX_ARGUMENTS)
			values_add_argument(values, (int)i, field);
	}
}

/* -ENOENT, without a message, when the kernel has no such tracepoint. */
static int add_tracepoint(struct planner *planner, const char *category, const char *name)
{
	auto_with(tracepoint_free) struct tracepoint tracepoint = {};

	if (planner->tracefs < 0)
		planner->tracefs = tracefs_open_root(planner->error);
	if (planner->tracefs < 0)
		return planner->tracefs;

	int err = tracepoint_read(planner->tracefs, category, name, &tracepoint, planner->error);

	if (err)
		return err;
	add_positional_names(&tracepoint.fields, name);

	bool is_syscall = !strcmp(category, "syscalls");
	enum event_origin origin =
		is_syscall ? ORIGIN_KERNEL : tracefs_origin(planner->tracefs, category, name);

	if (origin == ORIGIN_PROBE)
		return error_set(planner->error, -EINVAL,
				 "this event is itself a probe, as 'perf probe' makes them, "
				 "and not a tracepoint; give its function to kprobe: or uprobe:");

	bool is_dynamic = origin != ORIGIN_KERNEL;
	struct place place = {
		.kind = PLACE_TRACEPOINT,
		.name = xstrdup(name),
		.tracepoint_id = tracepoint.id,
		.is_raw = !is_syscall && !is_dynamic,
		/* A user's own event could be anywhere. */
		.on_pacer_path = is_dynamic || tracepoint_is_on_pacer_path(category, name),
		.file_fd = -1,
	};

	return planner_add(planner, place, &tracepoint.fields);
}

static int refuse_tracepoint(struct planner *planner, const struct probe_spec *probe)
{
	auto_with(string_list_free) struct string_list names = {};
	struct nearest nearest = {.wanted = probe->name};

	tracefs_list(planner->tracefs, &names, planner->error);
	vec_for_each(name, &names.all) {
		auto_free char *shown = xasprintf("tp:%s", *name);

		nearest_offer_as(&nearest, strchrnul(*name, ':') + !!strchr(*name, ':'), shown);
	}
	return error_set(planner->error, -EINVAL, "this kernel has no such tracepoint%s",
			 nearest.count ? nearest_hint(&nearest) : "; see 'perfgate list tp:'");
}

int plan_tracepoint(struct planner *planner)
{
	const struct probe_spec *probe = planner->trigger->probe;

	if (!strcmp(probe->group, "ftrace"))
		return error_set(
			planner->error, -EINVAL,
			"ftrace's own events are not tracepoints; see 'perfgate list tp:'");

	int err = add_tracepoint(planner, probe->group, probe->name);

	if (err != -ENOENT)
		return err;
	return probe->is_optional ? 0 : refuse_tracepoint(planner, probe);
}

static int refuse_syscall(struct planner *planner, const char *wanted)
{
	auto_with(string_list_free) struct string_list names = {};
	struct nearest nearest = {.wanted = wanted};
	bool has_any = false;

	tracefs_list(planner->tracefs, &names, planner->error);
	vec_for_each(name, &names.all) {
		if (strncmp(*name, "syscalls:" ENTER, strlen("syscalls:" ENTER)) != 0)
			continue;
		nearest_offer(&nearest, *name + strlen("syscalls:" ENTER));
		has_any = true;
	}
	if (!has_any)
		return error_set(
			planner->error, -EINVAL,
			"this kernel lacks CONFIG_FTRACE_SYSCALLS; use --on "
			"'tp:raw_syscalls:sys_enter if id == N' --off tp:raw_syscalls:sys_exit");
	return error_set(planner->error, -EINVAL, "this kernel has no such system call%s",
			 nearest.count ? nearest_hint(&nearest) : "; see 'perfgate list syscall:'");
}

int plan_syscall(struct planner *planner)
{
	const struct probe_spec *probe = planner->trigger->probe;
	const char *call = probe->name;

	for (size_t i = 0; i < ARRAY_SIZE(syscall_aliases); i++)
		if (!strcmp(probe->name, syscall_aliases[i][0]))
			call = syscall_aliases[i][1];
	if (!strcmp(call, "rt_sigreturn"))
		return error_set(planner->error, -EINVAL,
				 "the kernel reports no end for this call; "
				 "use --on tp:syscalls:sys_enter_rt_sigreturn with --for");
	if (!strcmp(call, "exit") || !strcmp(call, "exit_group"))
		planner_notice(planner, "%s never returns, so each window ends with its thread",
			       call);

	auto_free char *name =
		xasprintf("%s%s", probe->kind == PROBE_SYSCALL_ENTRY ? ENTER : "sys_exit_", call);
	int err = add_tracepoint(planner, "syscalls", name);

	return err == -ENOENT ? refuse_syscall(planner, probe->name) : err;
}

static int check_kernel_function(struct planner *planner, const char *wanted)
{
	struct nearest nearest = {.wanted = wanted};

	if (!kernel_has_kprobes())
		return error_set(planner->error, -EOPNOTSUPP,
				 "this kernel has no kprobes (CONFIG_KPROBE_EVENTS); "
				 "use a tracepoint or syscall:NAME, which 'perfgate list' shows");
	if (!planner->kallsyms.all.count && !kallsyms_list_functions(&planner->kallsyms))
		return error_set(planner->error, -EIO, "cannot read /proc/kallsyms: %m");
	vec_for_each(name, &planner->kallsyms.all)
		if (!strcmp(*name, wanted))
			return 0;
	vec_for_each(name, &planner->kallsyms.all)
		nearest_offer(&nearest, *name);
	return error_set(planner->error, -EINVAL,
			 "the kernel has no such function "
			 "(it may be inlined, or in a module that is not loaded)%s",
			 nearest_hint(&nearest));
}

int plan_kprobe(struct planner *planner)
{
	const struct probe_spec *probe = planner->trigger->probe;
	auto_with(values_free) struct values values = {};
	bool is_return = probe->kind == PROBE_KRETPROBE;
	int err = check_kernel_function(planner, probe->name);

	if (err)
		return err;
	if (strstr(probe->name, ".cold") && (is_return || planner->rule->shape == SHAPE_KERNEL))
		return error_set(planner->error, -EINVAL,
				 "a .cold part is jumped to and has no return; name its function");
	if (is_return)
		arch_return_values(PG_POINTER_KERNEL_TEXT, &values);
	else
		arch_entry_values(&(struct entry_site){}, PG_POINTER_KERNEL_TEXT, &values);

	struct place place = {
		.kind = is_return ? PLACE_KRETPROBE : PLACE_KPROBE,
		.name = xstrdup(probe->name),
		.on_pacer_path = function_is_on_pacer_path(probe->name),
		.file_fd = -1,
	};

	return planner_add(planner, place, &values);
}
