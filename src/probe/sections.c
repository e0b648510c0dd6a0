#include "probe/sections.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/nearest.h"
#include "base/text.h"
#include "elf/usdt.h"
#include "os/files.h"
#include "probe/code/entry.h"
#include "probe/pacer_path.h"
#include "probe/tracepoint.h"
#include "target/loader.h"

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
	auto_with(string_list_free) struct string_list names = {};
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

void section_site_free(struct section_site *site)
{
	binary_free(site->binary);
	free(site->provider);
	free(site->name);
}

static int refuse_instruction(const struct binary *binary, uint64_t address, struct error *error)
{
	return error_set(error, -EINVAL,
			 "the kernel could run the instruction at 0x%" PRIx64
			 " of %s wrongly under a "
			 "probe, and no safe one has the same registers; probe another place",
			 address, binary->path);
}

static int check_usdt(const struct section_site *site, struct error *error)
{
	auto_with(usdt_sites_free) struct usdt_sites sites = {};

	usdt_find(site->binary, site->provider, site->name, &sites);
	vec_for_each(found, &sites.all)
		if (probing_at(site->binary, found->address) == PROBING_UNSAFE)
			return refuse_instruction(site->binary, found->address, error);
	return 0;
}

/* The name is SYMBOL or SYMBOL+OFFSET. An indirect function is its resolver, as in libbpf. */
static int locate_function(struct section_site *site, struct error *error)
{
	auto_with(functions_free) struct functions found = {};
	char *plus = strchr(site->name, '+');
	const uint64_t within = plus ? strtoull(plus + 1, NULL, 0) : 0;

	if (plus)
		*plus = '\0';

	const int err = functions_find(site->binary, site->name, &found, error);
	const struct function *function = NULL;

	if (err)
		return err;
	vec_for_each(candidate, &found.all)
		if (!function && candidate->copy == COPY_NONE)
			function = candidate;
	if (!function)
		return error_set(error, -EINVAL, "the compiler left only copies of it, such as %s",
				 found.all.items->symbol);

	const uint64_t address = find_same_state(site->binary, function, within);

	site->offset = address ? binary_offset(site->binary, address, PF_X) : 0;
	return site->offset
		       ? 0
		       : refuse_instruction(site->binary, function->code.start + within, error);
}

int section_locate(const char *section, struct section_site *site, struct error *error)
{
	auto_free char *parts = xstrdup(strchr(section, '/') + 1);
	char *rest = parts;
	const char *file = strsep(&rest, ":");
	auto_free char *path = strchr(file, '/') ? xstrdup(file) : find_as_libbpf_does(file);

	*site = (struct section_site){0};
	if (!strncmp(section, "usdt/", strlen("usdt/")))
		site->provider = xstrdup(strsep(&rest, ":"));
	site->name = xstrdup(rest);

	const int fd = path ? untrusted_open(path) : -ENOENT;

	site->binary = binary_new(fd, path, 0);
	if (!site->binary)
		return error_set(error, -EINVAL, "cannot attach it: %s: %s", file,
				 strerror(fd < 0 ? -fd : ENOEXEC));
	return site->provider ? check_usdt(site, error) : locate_function(site, error);
}
