#include "probe/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "probe/files.h"
#include "probe/functions.h"
#include "probe/planner.h"
#include "probe/usdt.h"

#define MAX_PLACES 1024

static void place_free(struct place *place)
{
	free(place->name);
	vec_free(&place->terms);
}

void plan_free(struct plan *plan)
{
	if (!plan)
		return;
	vec_for_each(place, &plan->places)
		place_free(place);
	vec_for_each(notice, &plan->notices)
		free(*notice);
	vec_for_each(fd, &plan->fds)
		close(*fd);
	vec_free(&plan->places);
	vec_free(&plan->notices);
	vec_free(&plan->searched);
	vec_free(&plan->fds);
	free(plan);
}

void planner_notice(struct planner *planner, const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);

	auto_free char *safe = text_escape(text, NULL);

	vec_for_each(notice, &planner->plan->notices)
		if (!strcmp(*notice, safe))
			return;
	vec_push(&planner->plan->notices, take(safe));
}

static size_t trigger_index(const struct planner *planner)
{
	return planner->trigger - planner->rule->triggers.items;
}

/* As when two notes, two symbols or two tail calls lead to one instruction. */
static bool is_repeat(const struct plan *plan, const struct place *place)
{
	vec_for_each(other, &plan->places)
		if (place->offset && other->trigger == place->trigger &&
		    other->kind == place->kind && other->use == place->use &&
		    other->file_fd == place->file_fd && other->offset == place->offset)
			return true;
	return false;
}

int planner_add(struct planner *planner, struct place place, const struct values *values)
{
	place.trigger = trigger_index(planner);

	int err = values_compile(values, planner->rule, &place, planner->error);

	if (!err && planner->plan->places.count == MAX_PLACES)
		err = error_set(planner->error, -E2BIG,
				"a rule is limited to %d places to attach; name one binary, or use "
				"fewer probes",
				MAX_PLACES);
	if (err || is_repeat(planner->plan, &place))
		place_free(&place);
	else
		vec_push(&planner->plan->places, place);
	return err;
}

static int descriptor_for(struct plan *plan, const struct binary *binary)
{
	vec_for_each(place, &plan->places)
		if (place->offset && place->device == binary->status.st_dev &&
		    place->inode == binary->status.st_ino)
			return place->file_fd;

	int fd = fcntl(binary->fd, F_DUPFD_CLOEXEC, 0);

	if (fd >= 0)
		vec_push(&plan->fds, fd);
	return fd;
}

int planner_add_at(struct planner *planner, const struct binary *binary, uint64_t address,
		   struct place place, const struct values *values)
{
	place.device = binary->status.st_dev;
	place.inode = binary->status.st_ino;
	place.offset = binary_offset(binary, address, PF_X);
	place.file_fd = descriptor_for(planner->plan, binary);
	if (place.file_fd >= 0 && place.offset)
		return planner_add(planner, place, values);

	int err = place.offset ? error_errno(planner->error, "cannot keep %s open", binary->path)
			       : error_set(planner->error, -EINVAL,
					   "its address is outside the code of %s, which may be "
					   "cut short or only a debug file",
					   binary->path);

	place_free(&place);
	return err;
}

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
		 (struct plan_file){trigger_index(planner), binary->status, has_probe});
	return has_probe;
}

/* What a second look at the searched files finds to say about a probe that none holds. */
struct absence {
	const struct probe_spec *probe;
	struct nearest nearest;
	char *first_path;
	size_t file_count;
	bool is_go;
	bool is_stripped;
	bool is_imported;
};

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
	absence->is_go = binary_is_go(binary);
	absence->is_stripped = !binary->debug_file && !binary_section(binary, ".symtab", NULL);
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
	if (probe->kind == PROBE_USDT)
		return error_set(planner->error, -EINVAL, "no such USDT probe in %s%s%s", path,
				 others,
				 absence.nearest.count ? nearest_hint(&absence.nearest)
						       : "; see 'perfgate list usdt: -p PID'");
	if (absence.is_go && wants_return(planner))
		return refuse_go(planner, path);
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

static int plan_user_probe(struct planner *planner)
{
	const struct probe_spec *probe = planner->trigger->probe;
	struct wish wish = {
		.binary = probe->binary, .fits = check_and_remember, .context = planner};
	auto_with(binaries_free) struct binaries found = {};
	int err = search_find(&planner->search, &wish, &found, planner->error);

	if (!err && !found.all.count)
		return refuse_absent(planner);
	vec_for_each(binary, &found.all)
		if (!err)
			err = probe->kind == PROBE_USDT ? plan_usdt(planner, *binary)
							: plan_function(planner, *binary);
	return err;
}

static int plan_trigger(struct planner *planner)
{
	switch (planner->trigger->probe->kind) {
	case PROBE_TRACEPOINT:
		return plan_tracepoint(planner);
	case PROBE_SYSCALL_ENTRY:
	case PROBE_SYSCALL_EXIT:
		return plan_syscall(planner);
	case PROBE_KPROBE:
	case PROBE_KRETPROBE:
		return plan_kprobe(planner);
	default:
		return plan_user_probe(planner);
	}
}

static void planner_free(struct planner *planner)
{
	plan_free(planner->plan);
	search_free(&planner->search);
	cleanup_fd(&planner->tracefs);
	free(planner->kallsyms);
}

int plan_resolve(const struct rule *rule, const struct probe_target *target, struct plan **plan,
		 struct error *error)
{
	auto_with(planner_free) struct planner planner = {
		.rule = rule,
		.target = target,
		.plan = xcalloc(1, sizeof(struct plan)),
		.error = error,
		.search.target = target,
		.tracefs = -1,
	};

	vec_for_each(trigger, &rule->triggers) {
		planner.trigger = trigger;

		int err = plan_trigger(&planner);

		if (err)
			return error_prefix(error, err, "%.300s", trigger->text);
	}
	*plan = take(planner.plan);
	return 0;
}

struct review {
	const struct plan *plan;
	size_t trigger;
	const struct probe_spec *probe;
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
			search_find(&search, &wish, &found, &ignored);
	}
	return found.all.count;
}

bool place_is_mapped_in(const struct place *place, pid_t pid)
{
	auto_with(process_free) struct process process = {};

	process_read(pid, &process);
	vec_for_each(mapping, &process.mappings) {
		if (mapping->inode != place->inode)
			continue;
		if (mapping->device == place->device)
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
