#include "probe/plan.h"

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
	vec_free(&plan->places);
	vec_free(&plan->notices);
	vec_free(&plan->searched);
	vec_free(&plan->fds);
	free(plan);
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
