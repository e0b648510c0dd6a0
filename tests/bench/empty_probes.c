/*
 * empty_probes OPTION=VALUE...: attaches a program that does nothing wherever a rule's user probes
 * would go, until its input ends. No tool that uses those probes can cost less. hook=NAME adds a
 * raw tracepoint.
 */
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "attach/features.h"
#include "attach/links.h"
#include "probe/plan.h"
#include "probe/resolve.h"

static bool has_return_sites(const struct plan *plan)
{
	vec_for_each(place, &plan->places)
		if (place->use == USE_AS_RETURN_SITE || place->use == USE_AS_JOIN)
			return true;
	return false;
}

/* With return sites in place of the exits, as a busy rule has once it has settled. */
static int attach(const struct plan *plan, struct links *links, struct error *error)
{
	auto_close int program =
		load_empty_program(BPF_PROG_TYPE_KPROBE, kernel_features()->uprobe_multi);
	int status = 0;

	vec_for_each(place, &plan->places) {
		struct uprobe uprobe = {place->offset, place->semaphore_offset, 0};
		const struct uprobe_batch batch = {.file_fd = place->file_fd,
						   .uprobes = {&uprobe, 1, 0}};

		if (!status && (place->use != USE_AS_EXIT || !has_return_sites(plan)))
			status = link_uprobes(links, program, &batch, error);
	}
	return status;
}

static int hook(const char *tracepoint, struct links *links, struct error *error)
{
	auto_close int program = load_empty_program(BPF_PROG_TYPE_RAW_TRACEPOINT, false);

	return link_raw(links, program, tracepoint, error);
}

int main(int argc, char **argv)
{
	struct rule *rule = rule_new();
	struct plan *plan = NULL;
	struct links links = {0};
	struct error error;
	int status = 0;

	for (int i = 1; i < argc && !status; i++) {
		const char *name = strsep(&argv[i], "=");

		status = strcmp(name, "hook") ? rule_set(rule, name, argv[i], &error)
					      : hook(argv[i], &links, &error);
	}
	status = status ?: rule_finish(rule, &error);

	const struct probe_target target = {.pids = rule->pids.items,
					    .pid_count = rule->pids.count};

	status = status ?: plan_resolve(rule, &target, &plan, &error);
	status = status ?: attach(plan, &links, &error);
	fprintf(stderr, "%s\n", status ? error.text : "armed");
	while (!status && getchar() != EOF)
		continue;
	return status != 0;
}
