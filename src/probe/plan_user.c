/* Which of the target's files hold a probe in user code: at first, and again after a redeploy. */
#include <errno.h>
#include <string.h>

#include "os/files.h"
#include "probe/functions.h"
#include "elf/linkage.h"
#include "probe/moved_text.h"
#include "probe/planner.h"
#include "elf/usdt.h"
#include "elf/identity.h"

/* A larger target has surely forked. */
#define MAX_PROCESSES_ASKED 64

static bool is_in_user_code(const struct probe_spec *probe)
{
	return probe->kind == PROBE_USDT || probe->kind == PROBE_UPROBE ||
	       probe->kind == PROBE_URETPROBE;
}

static bool holds_probe(struct binary *binary, const struct probe_spec *probe)
{
	auto_with(usdt_sites_free) struct usdt_sites sites = {};

	if (probe->kind != PROBE_USDT)
		return binary_has_function(binary, probe->name);
	usdt_read(binary, &sites);
	vec_for_each(site, &sites.all)
		if (!strcmp(site->provider, probe->group) && !strcmp(site->name, probe->name))
			return true;
	return false;
}

static bool check_and_remember(struct binary *binary, void *context)
{
	struct planner *planner = context;
	bool has_probe = holds_probe(binary, planner->trigger->probe);

	vec_push(&planner->plan->searched,
		 (struct plan_file){planner_trigger_index(planner), binary->status, has_probe});
	return has_probe;
}

/* What a second look at the searched files finds to say about a probe that none holds. */
struct absence {
	const struct probe_spec *probe;
	struct nearest nearest;
	char *first_path;
	size_t file_count;
	bool has_sections;
	bool is_go;
	bool is_stripped;
	bool has_unread_symbols;
	bool is_imported;
};

static bool has_unread_symbols(const struct binary *binary)
{
	GElf_Shdr header;

	return binary_has_section(binary, ".symtab") && !binary_table(binary, ".symtab", &header);
}

static bool study_absence(struct binary *binary, void *context)
{
	struct absence *absence = context;
	auto_with(usdt_sites_free) struct usdt_sites sites = {};

	if (absence->probe->kind == PROBE_USDT)
		usdt_read(binary, &sites);
	else
		functions_offer(binary, &absence->nearest);
	vec_for_each(site, &sites.all) {
		auto_free char *shown = xasprintf("%s:%s", site->provider, site->name);

		nearest_offer_as(&absence->nearest, site->name, shown);
	}
	if (absence->file_count++)
		return false;
	absence->first_path = xstrdup(binary->path);
	absence->has_sections = binary->header.e_shnum;
	absence->is_go = binary_is_go(binary);
	absence->is_stripped = !binary->debug_file && !binary_has_section(binary, ".symtab");
	absence->has_unread_symbols = has_unread_symbols(binary->debug_file ?: binary);
	absence->is_imported = binary_imports(binary, (const char *[]){absence->probe->name, NULL});
	return false;
}

static int refuse_absent(struct planner *planner)
{
	const struct probe_spec *probe = planner->trigger->probe;
	struct absence absence = {.probe = probe, .nearest.wanted = probe->name};
	struct wish wish = {.binary = probe->binary, .fits = study_absence, .context = &absence};
	struct binaries none = {};
	int err = search_find(&planner->search, &wish, &none, planner->error);
	auto_free char *path = absence.first_path;
	const char *others = absence.file_count > 1 ? " or the target's other files" : "";

	if (err)
		return err;
	if (!absence.has_sections)
		return error_set(planner->error, -EINVAL,
				 "%s has no section headers, so its probes cannot be found; "
				 "use a build that was not packed or stripped of them",
				 path);
	if (probe->kind == PROBE_USDT)
		return error_set(planner->error, -EINVAL, "no such USDT probe in %s%s%s", path,
				 others,
				 absence.nearest.count ? nearest_hint(&absence.nearest)
						       : "; see 'perfgate list usdt: -p PID'");
	if (absence.is_go && wants_return(planner))
		return refuse_go(planner, path);
	if (absence.has_unread_symbols)
		return error_set(planner->error, -EINVAL,
				 "the symbol table of %s is damaged or over %llu GiB, so it is not "
				 "read; probe an exported function, or a build with fewer symbols",
				 path, MAX_TABLE_BYTES >> 30);
	if (absence.is_imported)
		return error_set(planner->error, -EINVAL,
				 "%s only calls this function; name the library that defines it%s",
				 path, probe->binary ? ", or no binary" : "");
	return error_set(planner->error, -EINVAL, "no such function in %s%s (%s)%s", path, others,
			 absence.is_stripped
				 ? "it is stripped: static functions need its debug file"
				 : "an inlined one has no symbol",
			 nearest_hint(&absence.nearest));
}

static bool imports_probe(struct binary *binary, void *context)
{
	const struct probe_spec *probe = context;

	return binary_imports(binary, (const char *[]){probe->name, NULL});
}

/* Adds the files that WISH finds. After a redeploy, a named one may only call the function. */
static int find_holders(struct search *search, struct probe_spec *probe, struct wish wish,
			struct binaries *found, struct error *error)
{
	const struct wish caller = {.binary = wish.binary, .fits = imports_probe, .context = probe};
	auto_with(binaries_free) struct binaries callers = {};
	const int err = search_find(search, &wish, found, error);

	if (err || !search->target->is_redeploy || !wish.binary || probe->kind == PROBE_USDT ||
	    search_find(search, &caller, &callers, error) || !callers.all.count)
		return err;
	wish.binary = NULL;
	search_find(search, &wish, found, error);
	return 0;
}

static bool forks_if_program(struct binary *binary, void *context)
{
	bool *may_fork = context;

	*may_fork |= !binary_is_library(binary) && binary_may_fork(binary);
	return true;
}

static void ask_about_forks(struct planner *planner, const struct binary *library)
{
	bool *may_fork = &planner->plan->target_may_fork;
	const struct wish wish = {.fits = forks_if_program, .context = may_fork};
	auto_with(binaries_free) struct binaries programs = {};
	struct error ignored;

	*may_fork |= planner->target->pid_count > MAX_PROCESSES_ASKED || binary_may_fork(library);
	if (!*may_fork)
		search_find(&planner->search, &wish, &programs, &ignored);
}

int plan_user_probe(struct planner *planner)
{
	struct probe_spec *probe = planner->trigger->probe;
	struct wish wish = {
		.binary = probe->binary, .fits = check_and_remember, .context = planner};
	auto_with(binaries_free) struct binaries found = {};
	int err = find_holders(&planner->search, probe, wish, &found, planner->error);

	err = err ?: refuse_moved_text(planner, found.all.count);
	if (!err && !found.all.count)
		return refuse_absent(planner);
	vec_for_each(binary, &found.all) {
		if (!err)
			err = probe->kind == PROBE_USDT ? plan_usdt(planner, *binary)
							: plan_function(planner, *binary);
		if (!err && binary_is_library(*binary))
			ask_about_forks(planner, *binary);
	}
	return err;
}

struct review {
	const struct plan *plan;
	size_t trigger;
	struct probe_spec *probe;
};

static int recall_file(const struct stat *status, void *context)
{
	const struct review *review = context;

	vec_for_each(file, &review->plan->searched)
		if (file->trigger == review->trigger && file_is_same(&file->status, status))
			return file->has_probe ? 1 : -1;
	return 0;
}

static bool check_new_file(struct binary *binary, void *context)
{
	const struct review *review = context;

	return holds_probe(binary, review->probe);
}

bool plan_is_stale(const struct plan *plan, const struct rule *rule,
		   const struct probe_target *target)
{
	auto_with(search_free) struct search search = {.target = target};
	auto_with(binaries_free) struct binaries found = {};
	struct error ignored;

	for (size_t i = 0; i < rule->triggers.count && !found.all.count; i++) {
		struct review review = {plan, i, rule->triggers.items[i].probe};
		struct wish wish = {review.probe->binary, recall_file, check_new_file, &review};

		if (is_in_user_code(review.probe))
			find_holders(&search, review.probe, wish, &found, &ignored);
	}
	return found.all.count;
}

bool place_is_mapped_in(const struct place *place, pid_t pid)
{
	auto_with(process_free) struct process process = {};

	process_read(pid, &process);
	vec_for_each(mapping, &process.mappings) {
		if (mapping->inode != place->file.st_ino)
			continue;
		if (mapping->device == place->file.st_dev)
			return true;

		/* On overlayfs and btrfs, the maps and stat() name different devices. */
		auto_close int fd = mapping_open(&process, mapping);
		struct stat mapped;
		struct stat probed;

		if (fd >= 0 && !fstat(fd, &mapped) && !fstat(place->file_fd, &probed) &&
		    file_is_same(&mapped, &probed))
			return true;
	}
	return false;
}
