#include "probe/holders.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "elf/identity.h"
#include "elf/binary.h"
#include "elf/loaded_code.h"
#include "elf/usdt.h"
#include "probe/functions.h"

#define MAX_PROCESSES_SEARCHED 64
#define MAX_FILES_RULED_OUT 1024

bool binary_holds_probe(struct binary *binary, const struct probe_spec *probe)
{
	auto_with(usdt_sites_free) struct usdt_sites sites = {};

	if (probe->kind != PROBE_USDT)
		return binary_has_function(binary, probe->name);
	usdt_find(binary, probe->group, probe->name, &sites);
	return sites.all.count;
}

static bool check_and_remember(struct binary *binary, void *context)
{
	struct planner *planner = context;
	bool has_probe = binary_holds_probe(binary, planner->trigger->probe);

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
	bool is_inlined_go;
	bool is_stripped;
	bool has_unread_symbols;
	bool is_imported;
};

static bool describe_absence(struct binary *binary, void *context)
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
	absence->is_inlined_go = go_table_inlines(binary_go_table(binary), absence->probe->name);
	absence->is_stripped = !binary->debug_file && !binary_has_section(binary, ".symtab") &&
			       !binary_go_table(binary);
	absence->has_unread_symbols = binary_has_unread_symbols(binary->debug_file ?: binary);
	absence->is_imported = binary_imports(binary, (const char *[]){absence->probe->name, NULL});
	return false;
}

static int refuse_absent(struct planner *planner)
{
	const struct probe_spec *probe = planner->trigger->probe;
	struct absence absence = {.probe = probe, .nearest.wanted = probe->name};
	struct file_query query = {
		.binary = probe->binary, .fits = describe_absence, .context = &absence};
	struct binaries none = {};
	int err = search_find(&planner->search, &query, &none, planner->error);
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
	if (absence.is_inlined_go)
		return error_set(planner->error, -EINVAL,
				 "the compiler inlined every call of it in %s; probe a function "
				 "that calls it",
				 path);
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
static int find_holders(struct file_search *search, struct probe_spec *probe,
			struct file_query query, struct binaries *found, struct error *error)
{
	const struct file_query caller = {
		.binary = query.binary, .fits = imports_probe, .context = probe};
	auto_with(binaries_free) struct binaries callers = {};
	const int err = search_find(search, &query, found, error);

	if (err || !search->target->is_redeploy || !query.binary || probe->kind == PROBE_USDT ||
	    search_find(search, &caller, &callers, error) || !callers.all.count)
		return err;
	query.binary = NULL;
	search_find(search, &query, found, error);
	return 0;
}

static bool is_within(const struct moved_text *text, const struct binary *binary, uint64_t address)
{
	return binary_offset(binary, address, PF_X) - text->offset < text->end - text->start;
}

static bool covers_probe(const struct moved_text *text, struct binary *binary,
			 const struct probe_spec *probe)
{
	auto_with(functions_free) struct functions functions = {};
	auto_with(usdt_sites_free) struct usdt_sites sites = {};
	struct error ignored;

	if (probe->kind == PROBE_USDT)
		usdt_find(binary, probe->group, probe->name, &sites);
	else
		functions_find(binary, probe->name, &functions, &ignored);
	vec_for_each(site, &sites.all)
		if (is_within(text, binary, site->address))
			return true;
	vec_for_each(function, &functions.all)
		if (is_within(text, binary, function->code.start))
			return true;
	return false;
}

static bool is_meant(const char *wanted, const char *path)
{
	return !wanted || is_short_name_of(basename(wanted), path);
}

/* The path, for a message, of the file from which PID has copied the probe's code; or NULL. */
static char *copied_from(pid_t pid, const struct probe_spec *probe)
{
	auto_with(moved_texts_free) struct moved_texts texts = {};

	moved_texts_find(&texts, pid);
	vec_for_each(text, &texts.all) {
		if (!is_meant(probe->binary, text->path))
			continue;

		auto_with(cleanup_binary) struct binary *binary =
			binary_new(fcntl(text->fd, F_DUPFD_CLOEXEC, 0), text->path, pid);

		if (binary && covers_probe(text, binary, probe))
			return xstrdup(binary->path);
	}
	return NULL;
}

/*
 * A probe is set in a file's pages, so it never fires in code that was copied out of them. Fails if
 * that is so in every process of the target; unless the probe HAS_HOLDER, one is enough.
 */
static int refuse_moved_text(struct planner *planner, bool has_holder)
{
	const struct probe_target *target = planner->target;
	auto_free char *path = NULL;

	for (size_t i = 0; i < target->pid_count && i < MAX_PROCESSES_SEARCHED; i++) {
		char *found = copied_from(target->pids[i], planner->trigger->probe);

		if (found) {
			free(path);
			path = found;
		} else if (has_holder) {
			return 0;
		}
	}
	if (!path)
		return 0;
	return error_set(
		planner->error, -EINVAL,
		"the target runs a copy of this code, made from %s as for huge pages, and "
		"the kernel probes only a file's own pages; turn that copying off, or use a "
		"tracepoint or syscall:NAME",
		path);
}

int holders_find(struct planner *planner, struct binaries *found)
{
	struct probe_spec *probe = planner->trigger->probe;
	const struct file_query query = {
		.binary = probe->binary, .fits = check_and_remember, .context = planner};
	int err = find_holders(&planner->search, probe, query, found, planner->error);

	/* The process that had it has ended already. */
	if (!err && !found->all.count && planner->target->may_wait && planner->target->is_redeploy)
		return error_set(planner->error, -ENOENT, "no process of the target has it now");
	if (!err)
		err = refuse_moved_text(planner, found->all.count);
	return err || found->all.count ? err : refuse_absent(planner);
}

struct earlier_plan {
	struct plan *plan;
	size_t trigger;
	struct probe_spec *probe;
};

static int recall_file(const struct stat *status, void *context)
{
	const struct earlier_plan *earlier = context;

	vec_for_each(file, &earlier->plan->searched)
		if (file->trigger == earlier->trigger && file_is_same(&file->status, status))
			return file->has_probe ? 1 : -1;
	return 0;
}

static bool check_new_file(struct binary *binary, void *context)
{
	const struct earlier_plan *earlier = context;

	if (binary_holds_probe(binary, earlier->probe))
		return true;
	if (earlier->plan->searched.count < MAX_FILES_RULED_OUT)
		vec_push(&earlier->plan->searched,
			 (struct plan_file){earlier->trigger, binary->status, false});
	return false;
}

bool holders_grew(struct file_search *search, struct plan *plan, size_t trigger,
		  struct probe_spec *probe)
{
	struct earlier_plan earlier = {plan, trigger, probe};
	const struct file_query query = {probe->binary, recall_file, check_new_file, &earlier};
	auto_with(binaries_free) struct binaries found = {};
	struct error ignored;

	find_holders(search, probe, query, &found, &ignored);
	return found.all.count;
}
