#include "probe/sections.h"

#include <errno.h>
#include <string.h>

#include "base/nearest.h"
#include "probe/pacer_path.h"
#include "probe/pattern.h"
#include "probe/tracefs.h"

// clang-format off
static const char *const classic_kinds[] = {"tp/?*/?*", "tracepoint/?*/?*", NULL};
static const char *const raw_kinds[] = {"raw_tp/?*", "raw_tracepoint/?*", "tp_btf/?*", NULL};
static const char *const function_kinds[] = {
	"kprobe/?*", "kretprobe/?*", "fentry/?*", "fexit/?*", "fentry.s/?*", "fexit.s/?*", NULL,
};
static const char *const syscall_kinds[] = {"ksyscall/?*", "kretsyscall/?*", NULL};
static const char *const user_kinds[] = {"uprobe/?*:?*", "uprobe.s/?*:?*", "usdt/?*:?*:?*", NULL};
static const char *const user_return_kinds[] = {"uretprobe/?*:?*", "uretprobe.s/?*:?*", NULL};
// clang-format on

static int refuse_hazard(struct error *error)
{
	return error_set(
		error, -EINVAL,
		"it could fire inside the kernel's timer, interrupt, scheduler or lock "
		"code, where gate.bpf.h could hang the kernel; --on and --off can go there");
}

static int resolve_listed(int tracefs, const char *listed, bool is_raw, struct section_place *place,
			  struct error *error)
{
	auto_with(tracepoint_free) struct tracepoint tracepoint = {};
	auto_free char *category = xstrndup(listed, strcspn(listed, ":"));
	const char *name = listed + strlen(category) + 1;

	if (tracepoint_is_on_pacer_path(category, name) ||
	    tracefs_origin(tracefs, category, name) != ORIGIN_KERNEL)
		return refuse_hazard(error);
	if (is_raw)
		return 0;

	const int err = tracepoint_read(tracefs, category, name, &tracepoint, error);

	place->tracepoint_id = tracepoint.id;
	return err;
}

/* WANTED is CATEGORY/NAME, or for a raw tracepoint NAME. */
static int resolve_tracepoint(const char *wanted, bool is_raw, struct section_place *place,
			      struct error *error)
{
	auto_close int tracefs = tracefs_open_root(error);
	auto_with(names_free) struct names names = {};
	struct nearest nearest = {.wanted = wanted};
	const int err = tracefs < 0 ? tracefs : tracefs_list(tracefs, &names, error);

	if (err)
		return err;
	vec_for_each(listed, &names.all) {
		auto_free char *spelled = xstrdup(*listed);
		char *colon = strchr(spelled, ':');

		if (!colon)
			continue;
		*colon = '/';
		if (!strcmp(wanted, is_raw ? colon + 1 : spelled))
			return resolve_listed(tracefs, *listed, is_raw, place, error);
		nearest_offer(&nearest, is_raw ? colon + 1 : spelled);
	}
	return error_set(error, -EINVAL, "this kernel lists no such tracepoint%s",
			 nearest.count ? nearest_hint(&nearest) : "; see 'perfgate list tp:'");
}

int section_resolve(const char *section, struct section_place *place, struct error *error)
{
	const char *rest = strchrnul(section, '/') + !!strchr(section, '/');

	*place = (struct section_place){.is_return_probe = matches_any(user_return_kinds, section)};
	place->in_user_code = place->is_return_probe || matches_any(user_kinds, section);
	if (place->in_user_code || matches_any(syscall_kinds, section))
		return 0;
	if (matches_any(classic_kinds, section) || matches_any(raw_kinds, section))
		return resolve_tracepoint(rest, matches_any(raw_kinds, section), place, error);
	if (matches_any(function_kinds, section)) {
		auto_free char *function = xstrndup(rest, strcspn(rest, "+"));

		return function_is_on_pacer_path(function) ? refuse_hazard(error) : 0;
	}
	return error_set(error, -EINVAL,
			 "perfgate cannot attach it by that name; name one place, as in "
			 "tp/CATEGORY/NAME, tp_btf/NAME, kprobe/FUNCTION, fentry/FUNCTION or "
			 "uprobe/BINARY:SYMBOL");
}
