#include "probe/uprobe.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "elf/binary.h"
#include "model/notice.h"
#include "probe/code/calls.h"
#include "probe/code/go_calls.h"
#include "probe/ifunc.h"

#define MAX_PROGRAMS_SEARCHED 4

/* One trigger's function in one file. */
struct probed_function {
	struct planner *planner;
	struct binary *binary;
	struct functions *family;
	struct call_needs needs;
	const struct trigger *on_return; /* or NULL */
	bool leaves;
	bool may_unwind;
	bool is_go;
};

static bool wants_return(const struct planner *planner)
{
	return planner->rule->shape == SHAPE_FUNCTION ||
	       planner->trigger->probe->kind == PROBE_URETPROBE;
}

/* Those of any uprobe, so that two triggers on one function agree on where it begins. */
static unsigned int arguments_in_use(const struct planner *planner)
{
	unsigned int arguments = 0;

	vec_for_each(trigger, &planner->rule->triggers)
		if (trigger->probe->kind == PROBE_UPROBE &&
		    !strcmp(trigger->probe->name, planner->trigger->probe->name))
			arguments |= trigger_arguments(planner->rule, trigger);
	return arguments;
}

static struct place place_of(const struct code_site *site, bool is_in_call, enum place_use use)
{
	return (struct place){.use = use,
			      .action = {.point = is_in_call ? site->point : PG_AT_PROBE,
					 .frame_offset = site->frame_offset,
					 .guard = site->guard}};
}

static enum place_use use_of(const struct code_site *site)
{
	if (site->point != PG_AT_RETURN_SITE)
		return USE_AS_EXIT;
	return site->is_join ? USE_AS_JOIN : USE_AS_RETURN_SITE;
}

int plan_return_at(struct planner *planner, struct binary *binary, const struct code_site *site,
		   bool is_in_call, bool is_optional)
{
	auto_with(values_free) struct values values = {};

	values_at_return(PG_POINTER_USER, &values);
	return planner_add_at(planner, binary, site->address,
			      place_of(site, is_in_call, is_optional ? use_of(site) : USE_ALWAYS),
			      &values);
}

static int add_returns(const struct probed_function *probed, struct binary *binary,
		       const struct code_sites *sites, bool is_optional)
{
	struct planner *planner = probed->planner;
	const struct trigger *current = planner->trigger;
	int err = 0;

	planner->trigger = probed->on_return;
	vec_for_each(site, &sites->all)
		if (!err)
			err = plan_return_at(planner, binary, site,
					     is_optional || probed->needs.entry, is_optional);
	planner->trigger = current;
	return err;
}

/* Return sites that are left out of a crowded plan are learned as they are needed. */
static bool has_room_for(const struct probed_function *probed, const struct code_sites *sites)
{
	return probed->planner->plan->places.count + sites->all.count <= MAX_PLACES / 2;
}

static int add_entry(const struct probed_function *probed, const struct function *function,
		     const struct call_places *places, const struct code_site *site)
{
	struct planner *planner = probed->planner;
	struct place place = place_of(site, probed->needs.returns, USE_ALWAYS);
	auto_with(values_free) struct values values = {};

	if (places->learns_callers) {
		place.learns_callers = true;
		place.return_trigger = probed->on_return - planner->rule->triggers.items;
		place.action.leaves = places->leaves;
		place.action.callers_known = places->callers_known;
	}
	values_at_entry(&places->values, PG_POINTER_USER, &values);
	vec_for_each(value, &values.all) {
		if (value->operand.source == PG_SOURCE_USER_MEMORY)
			value->operand.value += site->frame_offset;
		/* Only a label can read these: see leave_out_altered_copies(). */
		if (function->copy >= COPY_ALTERED && !value->problem)
			value->is_absent = true;
	}
	return planner_add_at(planner, probed->binary, site->address, place,
			      probed->needs.entry ? &values : NULL);
}

static int add_function(struct probed_function *probed, const struct function *function)
{
	struct planner *planner = probed->planner;
	struct binary *binary = probed->binary;
	auto_with(call_places_free) struct call_places places = {};
	struct call_needs needs = probed->needs;
	int err = 0;

	if (needs.returns &&
	    (is_cold_part(function->symbol) || function->code.start == binary->header.e_entry))
		return error_set(
			planner->error, -EINVAL,
			"this code is jumped to, not called, so it has no return to catch; "
			"name a whole function");
	if (function->copy >= COPY_ALTERED)
		needs.arguments = 0;

	probed->is_go = binary_is_go_code(binary, function->code.start);

	const char *problem =
		probed->is_go ? go_call_places_find(binary, function, needs, &places)
			      : call_places_find(binary, function, probed->family, needs, &places);

	if (problem)
		return error_set(planner->error, -EINVAL, "%s", problem);
	if (places.learns_callers && !has_room_for(probed, &places.return_sites)) {
		code_sites_free(&places.return_sites);
		places.callers_known = false;
	}
	if (places.entries_loop && !needs.returns)
		planner_notice(planner,
			       "%s begins with a loop, so its entry probe fires at every turn",
			       planner->trigger->probe->name);
	if (needs.returns && places.entries.all.count && !places.leaves &&
	    !places.exits.all.count && !places.return_sites.all.count)
		planner_notice(planner, "%s never returns", function->symbol);
	vec_for_each(site, &places.entries.all)
		if (!err && (needs.entry || places.learns_callers))
			err = add_entry(probed, function, &places, site);
	planner->plan->needs_exits |= places.learns_callers && !places.callers_known;
	planner->plan->needs_return_sites |= places.leaves;
	probed->leaves |= places.leaves;
	probed->may_unwind |= places.may_unwind;
	if (!err)
		err = add_returns(probed, binary, &places.exits, places.learns_callers);
	if (!err)
		err = add_returns(probed, binary, &places.return_sites, places.learns_callers);
	return err;
}

/* What helps in a file that calls the function: where it does so by name, and where it unwinds. */
static int add_surroundings(const struct probed_function *probed, struct binary *binary)
{
	const uint64_t slot =
		probed->leaves ? binary_import_slot(binary, probed->family->all.items->symbol) : 0;
	auto_with(callers_free) struct callers callers = {};
	auto_with(code_sites_free) struct code_sites returns = {};
	auto_with(code_sites_free) struct code_sites unwinding = {};

	if (slot)
		callers_find_of_import(binary, slot, &callers);
	find_return_sites(binary, &callers, probed->needs.value, &returns);
	if (probed->may_unwind && probed->needs.entry)
		(probed->is_go ? go_find_unwinding_sites : find_unwinding_sites)(binary,
										 &unwinding);
	if (!has_room_for(probed, &returns))
		code_sites_free(&returns);

	const int err = add_returns(probed, binary, &returns, true);

	return err ?: add_returns(probed, binary, &unwinding, false);
}

static bool is_calling_program(struct binary *binary, void *context)
{
	const struct probed_function *probed = context;

	return !binary_is_library(binary) &&
	       binary_import_slot(binary, probed->family->all.items->symbol);
}

static int add_all_surroundings(struct probed_function *probed)
{
	struct planner *planner = probed->planner;
	const struct file_query query = {.fits = is_calling_program, .context = probed};
	auto_with(binaries_free) struct binaries programs = {};
	int err = add_surroundings(probed, probed->binary);
	struct error ignored;

	if (probed->may_unwind && binary_is_library(probed->binary) &&
	    planner->rule->target != TARGET_ALL)
		search_find(&planner->search, &query, &programs, &ignored);
	for (size_t i = 0; i < programs.all.count && i < MAX_PROGRAMS_SEARCHED && !err; i++)
		err = add_surroundings(probed, programs.all.items[i]);
	return err;
}

static int add_implementations(struct probed_function *probed, const struct function *resolver)
{
	struct planner *planner = probed->planner;
	const size_t before = probed->family->all.count;
	const bool is_chosen =
		ifunc_resolve(&planner->search, probed->binary, resolver, probed->family);
	const size_t added = probed->family->all.count - before;

	if (!probed->family->all.count)
		return error_set(
			planner->error, -EINVAL,
			"this is an indirect function (IFUNC), and no process has chosen its "
			"implementation yet; name the implementation");
	if (!is_chosen && added > 1)
		planner_notice(
			planner,
			"%s chooses among %zu implementations when it is loaded; all are probed",
			resolver->symbol, added);
	return 0;
}

static bool condition_reads_values(const struct probe_spec *probe)
{
	if (probe->condition)
		vec_for_each(predicate, &probe->condition->predicates)
			if (!expression_reads(&predicate->value, "comm"))
				return true;
	return false;
}

/* Only gcc's .isra and clang's .retelim drop a return value. */
static bool differs_from_source(const struct probed_function *probed,
				const struct function *function)
{
	if (probed->needs.value)
		return strstr(function->symbol, ".isra.") || strstr(function->symbol, ".retelim");
	return function->copy >= COPY_ALTERED &&
	       trigger_arguments(probed->planner->rule, probed->planner->trigger);
}

/* A copy that may lack the values which the rule reads can go without a label, and no more. */
static int leave_out_altered_copies(struct probed_function *probed, struct functions *found)
{
	struct planner *planner = probed->planner;
	const struct probe_spec *probe = planner->trigger->probe;
	const bool is_left_out =
		probed->needs.value || condition_reads_values(probe) || planner->rule->has_key;
	const char *altered = NULL;
	size_t whole = 0;
	size_t kept = 0;

	vec_for_each(function, &found->all) {
		const bool differs = differs_from_source(probed, function);

		whole += !differs;
		altered = differs ? function->symbol : altered;
		if (!differs || !is_left_out)
			found->all.items[kept++] = *function;
	}
	found->all.count = kept;
	if (!altered)
		return 0;

	auto_free char *copy = text_escape(altered, NULL);

	if (!whole)
		return error_set(planner->error, -EINVAL,
				 "the compiler left only %s, whose values may differ from the "
				 "source's; name that to use them anyway",
				 copy);
	planner_notice(planner,
		       "%ssome calls of %s use the copy %s, whose values may differ from the "
		       "source's, so %s",
		       is_left_out ? NOTICE_CAUTION : "", probe->name, altered,
		       is_left_out ? "they are not seen; they would be by a rule that reads none"
				   : "they have no label");
	return 0;
}

static void describe_family(const struct probed_function *probed, const struct functions *found)
{
	struct planner *planner = probed->planner;
	const char *name = planner->trigger->probe->name;
	size_t originals = 0;
	bool is_split = false;

	vec_for_each(function, &found->all) {
		auto_free char *twin = function_folded_with(probed->binary, function);

		originals += function->copy == COPY_NONE;
		is_split |= function->copy == COPY_PART;
		if (twin)
			planner_notice(planner,
				       NOTICE_CAUTION
				       "%s and %s are one function in %s, so calls of both "
				       "are seen, and stacks may show either name",
				       name, twin, probed->binary->path);
		if (function->copy == COPY_PART)
			planner_notice(planner,
				       "where the compiler inlined the start of %s, a call is seen "
				       "only if it gets as far as %s",
				       name, function->symbol);
	}
	if (!is_split && has_inlined_calls(probed->binary, found->all.items))
		planner_notice(planner,
			       NOTICE_CAUTION
			       "the compiler inlined some calls of %s, and those are "
			       "not seen; probe a function that calls it",
			       name);
	if (originals > 1)
		planner_notice(planner, "%zu functions in %s are named %s; all are probed",
			       originals, probed->binary->path, name);
}

static int find_family(struct probed_function *probed)
{
	struct planner *planner = probed->planner;
	auto_with(functions_free) struct functions found = {};
	int err = functions_find(probed->binary, planner->trigger->probe->name, &found,
				 planner->error);

	if (!err)
		err = leave_out_altered_copies(probed, &found);
	if (err)
		return err;
	describe_family(probed, &found);
	vec_for_each(function, &found.all)
		if (!err && function->is_ifunc)
			err = add_implementations(probed, function);
	vec_for_each(function, &found.all)
		if (!function->is_ifunc)
			vec_push(&probed->family->all, *function);
	return err;
}

int plan_uprobe(struct planner *planner, struct binary *binary)
{
	const struct trigger *trigger = planner->trigger;
	const bool is_span = planner->rule->shape == SHAPE_FUNCTION;
	const bool is_return = trigger->probe->kind == PROBE_URETPROBE;
	auto_with(functions_free) struct functions family = {};
	struct probed_function probed = {
		.planner = planner,
		.binary = binary,
		.family = &family,
		.needs = {.arguments = is_return ? 0 : arguments_in_use(planner),
			  .entry = !is_return,
			  .returns = wants_return(planner),
			  .value = is_return && trigger_reads(planner->rule, trigger, "retval")},
		/* A span is its opening trigger and then its closing one, and is planned as a
		   whole. */
		.on_return = is_span ? trigger + 1 : trigger,
	};

	if (is_span && is_return)
		return 0;

	int err = find_family(&probed);

	vec_for_each(function, &family.all)
		if (!err)
			err = add_function(&probed, function);
	if (!err && probed.needs.returns)
		err = add_all_surroundings(&probed);
	return err;
}
