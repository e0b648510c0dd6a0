#include "probe/plan.h"

#include "base/text.h"
#include "target/process_files.h"

void place_free(struct place *place)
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
	place_free(&plan->request);
	vec_for_each(notice, &plan->notices)
		free(*notice);
	vec_for_each(fd, &plan->fds)
		close(*fd);
	vec_for_each(variable, &plan->variables)
		free(variable->name);
	vec_free(&plan->variables);
	vec_free(&plan->homes);
	vec_free(&plan->places);
	vec_free(&plan->notices);
	vec_free(&plan->searched);
	vec_free(&plan->fds);
	free(plan);
}

void plan_add_notice(struct plan *plan, const char *text)
{
	auto_free char *safe = text_escape(text, NULL);

	vec_for_each(notice, &plan->notices)
		if (!strcmp(*notice, safe))
			return;
	vec_push(&plan->notices, take(safe));
}

bool plan_has_target_variables(const struct plan *plan)
{
	vec_for_each(variable, &plan->variables)
		if (!variable->kernel_address)
			return true;
	return false;
}

bool place_is_mapped_in(const struct place *place, pid_t pid)
{
	auto_with(process_files_free) struct process_files process = {};
	struct stat probed;

	process_files_read(pid, &process);
	vec_for_each(mapping, &process.mappings) {
		if (mapping->inode != place->file.st_ino)
			continue;
		/* On overlayfs and btrfs, the maps and stat() name different devices. */
		if (mapping->device == place->file.st_dev ||
		    (!fstat(place->file_fd, &probed) &&
		     code_mapping_is_of(&process, mapping, &probed)))
			return true;
	}
	return false;
}
