#include "probe/planner.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "elf/identity.h"
#include "elf/binary.h"
#include "probe/code/disassembly.h"
#include "probe/variables.h"

struct planner planner_new(const struct rule *rule, const struct probe_target *target,
			   struct error *error)
{
	return (struct planner){
		.rule = rule,
		.target = target,
		.plan = xcalloc(1, sizeof(struct plan)),
		.error = error,
		.search.target = target,
		.tracefs = -1,
	};
}

void planner_free(struct planner *planner)
{
	plan_free(planner->plan);
	search_free(&planner->search);
	cleanup_fd(&planner->tracefs);
	string_list_free(&planner->kallsyms);
}

void planner_notice(struct planner *planner, const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	plan_add_notice(planner->plan, text);
}

size_t planner_trigger_index(const struct planner *planner)
{
	return planner->trigger - planner->rule->triggers.items;
}

/* As when two notes, two symbols or two tail calls lead to one instruction. */
static bool repeats_earlier(struct plan *plan, const struct place *place)
{
	vec_for_each(other, &plan->places) {
		if (!place->offset || other->trigger != place->trigger ||
		    other->file_fd != place->file_fd || other->offset != place->offset ||
		    other->action.point != place->action.point)
			continue;
		if (place->use == USE_ALWAYS)
			other->use = USE_ALWAYS;
		return true;
	}
	return false;
}

/* BINARY is the place's file, or NULL. */
static int compile(struct planner *planner, struct binary *binary, struct place *place,
		   const struct values *values)
{
	const struct probe_spec *probe = planner->trigger->probe;
	/* A return may be seen in any file that calls the function. */
	const struct variable_lookup lookup = {
		.scope.find = variable_look_up,
		.plan = planner->plan,
		.search = &planner->search,
		.probe = probe,
		.binary = probe->kind == PROBE_URETPROBE ? NULL : binary,
		.site = place->address,
	};

	return values_compile(values, &lookup.scope, planner->rule, place, planner->error);
}

int planner_add_request(struct planner *planner, const struct values *values)
{
	return compile(planner, NULL, &planner->plan->request, values);
}

static int add_place(struct planner *planner, struct binary *binary, struct place place,
		     const struct values *values)
{
	place.trigger = planner_trigger_index(planner);

	int err = values ? compile(planner, binary, &place, values) : 0;

	vec_for_each(other, &planner->plan->places)
		err = err ?: values_check_keys(&place, other, planner->error);
	if (!err && planner->plan->places.count == MAX_PLACES)
		err = error_set(planner->error, -E2BIG,
				"a rule is limited to %d places to attach; "
				"name one binary, or use fewer probes",
				MAX_PLACES);
	if (err || repeats_earlier(planner->plan, &place))
		place_free(&place);
	else
		vec_push(&planner->plan->places, place);
	return err;
}

int planner_add(struct planner *planner, struct place place, const struct values *values)
{
	return add_place(planner, NULL, place, values);
}

static int descriptor_for(struct plan *plan, const struct binary *binary)
{
	vec_for_each(place, &plan->places)
		if (place->offset && file_is_same_inode(&place->file, &binary->status))
			return place->file_fd;

	int fd = fcntl(binary->fd, F_DUPFD_CLOEXEC, 0);

	if (fd >= 0)
		vec_push(&plan->fds, fd);
	return fd;
}

int planner_add_at(struct planner *planner, struct binary *binary, uint64_t address,
		   struct place place, const struct values *values)
{
	const enum probing probing = probing_at(binary, address);
	int err = 0;

	place.kind = PLACE_UPROBE;
	place.file = binary->status;
	place.in_library = binary_is_library(binary);
	place.address = address;
	place.offset = binary_offset(binary, address, PF_X);
	place.is_in_go = binary_is_go_code(binary, address);
	place.action.stepped = probing == PROBING_STEPPED;
	place.file_fd = descriptor_for(planner->plan, binary);
	if (!place.offset)
		err = error_set(planner->error, -EINVAL,
				"its address is outside the code of %s, "
				"which may be cut short or only a debug file",
				binary->path);
	else if (place.file_fd < 0)
		err = error_errno(planner->error, "cannot keep %s open", binary->path);
	else if (probing == PROBING_UNSAFE)
		err = error_set(planner->error, -EINVAL,
				"the kernel could run the instruction at 0x%" PRIx64
				" of %s wrongly under a probe; use another probe",
				address, binary->path);
	if (!err)
		return add_place(planner, binary, place, values);
	place_free(&place);
	return err;
}
