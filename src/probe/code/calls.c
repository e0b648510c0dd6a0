#include "probe/code/calls.h"

#include "elf/binary.h"
#include "probe/code/exits.h"

/* A search for callers reads the whole file, so it is not made for each of very many functions. */
#define MAX_FAMILY_SEARCHED 16

struct call_analysis {
	struct binary *binary;
	const struct function *function;
	const struct functions *family;
	struct call_needs needs;
	struct call_places *places;

	/* Found when first needed. They leave out what only continues a call. */
	bool has_callers;
	struct callers callers;
	bool is_continued; /* by another copy, whose entry has seen that call already */
};

static void analysis_free(struct call_analysis *analysis)
{
	callers_free(&analysis->callers);
}

void call_places_free(struct call_places *places)
{
	code_sites_free(&places->entries);
	code_sites_free(&places->exits);
	code_sites_free(&places->return_sites);
}

static bool comes_from_other_copy(const struct call_analysis *analysis, const struct caller *caller)
{
	vec_for_each(other, &analysis->family->all)
		if (other->code.start != analysis->function->code.start &&
		    (other->copy || analysis->function->copy) &&
		    function_holds(other, caller->address))
			return !caller->return_address || analysis->function->copy == COPY_PART;
	return false;
}

static const struct callers *callers_of(struct call_analysis *analysis)
{
	auto_with(callers_free) struct callers all = {};

	if (analysis->has_callers || analysis->family->all.count > MAX_FAMILY_SEARCHED)
		return &analysis->callers;
	analysis->has_callers = true;
	callers_find(analysis->binary, analysis->function->code.start, &all);
	analysis->callers.is_complete = all.is_complete;
	vec_for_each(caller, &all.all) {
		if (comes_from_other_copy(analysis, caller))
			analysis->is_continued = true;
		else if (caller->return_address ||
			 !function_holds(analysis->function, caller->address))
			vec_push(&analysis->callers.all, *caller);
	}
	return &analysis->callers;
}

static bool enter_at_callers(struct call_analysis *analysis)
{
	const struct callers *callers = callers_of(analysis);

	if (!callers->is_complete || !(callers->all.count || analysis->is_continued))
		return false;
	vec_for_each(caller, &callers->all)
		if (!caller->site.address)
			return false;
	vec_for_each(caller, &callers->all)
		vec_push(&analysis->places->entries.all, caller->site);
	analysis->places->values = (struct entry_site){};
	return true;
}

static bool has_shared_exit(const struct code_sites *exits)
{
	vec_for_each(site, &exits->all)
		if (site->point == PG_AT_SHARED_EXIT)
			return true;
	return false;
}

/* For a probe that only needs to fire once in each call. */
static bool enter_at_exits(struct call_analysis *analysis)
{
	struct exits exits = exits_find(analysis->binary, analysis->function, 0, false);

	analysis->places->entries = exits.sites;
	analysis->places->values = (struct entry_site){};
	if (!exits.leaves && exits.sites.all.count && !has_shared_exit(&exits.sites) &&
	    exits_keep_arguments(&exits, analysis->needs.arguments))
		return true;
	code_sites_free(&analysis->places->entries);
	return false;
}

static bool has_copies(const struct functions *family)
{
	vec_for_each(function, &family->all)
		if (function->copy)
			return family->all.count > 1;
	return false;
}

static bool find_entries(struct call_analysis *analysis)
{
	struct call_places *places = analysis->places;

	places->values =
		entry_find(analysis->binary, analysis->function, analysis->needs.arguments);

	struct code_site site = places->values.site;
	const bool is_moved_into_loop =
		site.point == PG_AT_LOOP_ENTRY &&
		probing_at_entry(analysis->binary, analysis->function->code.start) ==
			PROBING_UNSAFE;

	if (has_copies(analysis->family))
		callers_of(analysis);
	if (analysis->is_continued)
		site.point = PG_AT_LOOP_ENTRY;
	if ((!site.address || site.point == PG_AT_LOOP_ENTRY) && enter_at_callers(analysis))
		return true;
	if ((!site.address || is_moved_into_loop) && !analysis->needs.returns &&
	    enter_at_exits(analysis))
		return true;
	if (site.address)
		vec_push(&places->entries.all, site);
	places->entries_loop = site.point == PG_AT_LOOP_ENTRY;
	return site.address;
}

bool find_return_sites(struct binary *binary, const struct callers *callers, bool need_value,
		       struct code_sites *sites)
{
	bool has_all = true;

	if (callers->all.count > MAX_CALL_SITES)
		return false;
	vec_for_each(caller, &callers->all) {
		struct code_site site;

		if (caller->return_address &&
		    find_return_site(binary, caller->return_address, need_value, &site))
			vec_push(&sites->all, site);
		else
			has_all = false;
	}
	return has_all;
}

static bool any_is_stepped(const struct code_sites *sites)
{
	vec_for_each(site, &sites->all)
		if (site->single_stepped)
			return true;
	return false;
}

static bool any_is_join(const struct code_sites *sites)
{
	vec_for_each(site, &sites->all)
		if (site->is_join)
			return true;
	return false;
}

static void find_returns(struct call_analysis *analysis)
{
	struct call_places *places = analysis->places;
	const struct exits exits = exits_find(analysis->binary, analysis->function,
					      places->values.site.address, analysis->needs.value);

	places->exits = exits.sites;
	places->leaves = exits.leaves;
	places->may_unwind = exits.leaves || exits.calls;
	vec_for_each(site, &places->entries.all)
		if (exits.comes_back && site->point == PG_AT_ENTRY)
			site->point = PG_AT_LOOP_ENTRY;
	if (analysis->is_continued)
		vec_for_each(site, &places->exits.all)
			site->point = PG_AT_SHARED_EXIT;

	const bool is_exact = !exits.leaves && !has_shared_exit(&places->exits);

	if (is_exact && !any_is_stepped(&places->exits))
		return;

	const struct callers *callers = callers_of(analysis);
	struct code_sites *sites = &places->return_sites;

	places->callers_known =
		find_return_sites(analysis->binary, callers, analysis->needs.value, sites) &&
		callers->is_complete && sites->all.count && !any_is_join(sites) &&
		(exits.leaves || !any_is_stepped(sites));
	places->learns_callers = true;
	/* A lone return needs no entry where each hit is sure to be one, and may as well do
	 * without. */
	if (analysis->needs.entry || !is_exact ||
	    (!places->callers_known && places->entries.all.count &&
	     !any_is_stepped(&places->entries)))
		return;
	places->learns_callers = false;
	code_sites_free(places->callers_known ? &places->exits : sites);
}

const char *call_places_find(struct binary *binary, const struct function *function,
			     const struct functions *family, struct call_needs needs,
			     struct call_places *places)
{
	auto_with(analysis_free) struct call_analysis analysis = {.binary = binary,
								  .function = function,
								  .family = family,
								  .needs = needs,
								  .places = places};
	const bool has_entry = find_entries(&analysis);

	/* Only its other copies lead to this one. */
	if (has_entry && !places->entries.all.count)
		return NULL;
	if (needs.returns)
		find_returns(&analysis);
	if (has_entry || !(needs.entry || places->learns_callers))
		return NULL;
	return needs.arguments
		       ? "the kernel could run its first instruction wrongly under a probe, "
			 "and no safe place has the arguments that the rule reads; leave those out"
		       : "the kernel could run its first instruction wrongly under a probe, "
			 "and no safe place sees each call; probe a function that calls it";
}

static void add_unwinding_sites(struct binary *binary, const char *name, enum pg_point point,
				struct code_sites *sites)
{
	const uint64_t slot = binary_import_slot(binary, name);
	const size_t before = sites->all.count;
	auto_with(functions_free) struct functions own = {};
	struct error ignored;

	if (slot) {
		find_import_jumps(binary, slot, sites);
	} else if (!binary_is_library(binary) && !functions_find(binary, name, &own, &ignored) &&
		   probing_at_entry(binary, own.all.items->code.start) != PROBING_UNSAFE) {
		vec_push(&sites->all, (struct code_site){.address = own.all.items->code.start});
	}
	if (sites->all.count - before > MAX_CALL_SITES)
		sites->all.count = before;
	for (size_t i = before; i < sites->all.count; i++)
		sites->all.items[i].point = point;
}

void find_unwinding_sites(struct binary *binary, struct code_sites *sites)
{
	static const char *const jumps[] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"};
	/* What the frame that catches calls first: in C++, and in new and old versions of Rust. */
	static const char *const catches[] = {"__cxa_begin_catch",
					      "std::panicking::catch_unwind::cleanup",
					      "std::panicking::try::cleanup"};

	for (size_t i = 0; i < ARRAY_SIZE(jumps); i++)
		add_unwinding_sites(binary, jumps[i], PG_AT_LONGJMP, sites);
	for (size_t i = 0; i < ARRAY_SIZE(catches); i++)
		add_unwinding_sites(binary, catches[i], PG_AT_CATCH, sites);
}
