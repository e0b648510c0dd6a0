#include "probe/moved_text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "elf/loaded_code.h"
#include "probe/functions.h"
#include "probe/process.h"
#include "elf/usdt.h"

#define MAX_PROCESSES_SEARCHED 64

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
		usdt_read(binary, &sites);
	else
		functions_find(binary, probe->name, &functions, &ignored);
	vec_for_each(site, &sites.all)
		if (!strcmp(site->provider, probe->group) && !strcmp(site->name, probe->name) &&
		    is_within(text, binary, site->address))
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

int refuse_moved_text(struct planner *planner, bool holds_probe)
{
	const struct probe_target *target = planner->target;
	auto_free char *path = NULL;

	for (size_t i = 0; i < target->pid_count && i < MAX_PROCESSES_SEARCHED; i++) {
		char *found = copied_from(target->pids[i], planner->trigger->probe);

		if (found) {
			free(path);
			path = found;
		} else if (holds_probe) {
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
