#include "probe/kprobe.h"

#include <errno.h>
#include <string.h>

#include "base/nearest.h"
#include "os/kallsyms.h"
#include "probe/pacer_path.h"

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
		values_at_return(PG_POINTER_KERNEL, &values);
	else
		values_at_entry(&(struct entry_site){}, PG_POINTER_KERNEL, &values);

	struct place place = {
		.kind = is_return ? PLACE_KRETPROBE : PLACE_KPROBE,
		.name = xstrdup(probe->name),
		.on_pacer_path = function_is_on_pacer_path(probe->name),
		.file_fd = -1,
	};

	return planner_add(planner, place, &values);
}
