#include "symbol/space/space.h"

#include <errno.h>
#include <string.h>

#include "os/clock.h"
#include "os/proc_maps.h"
#include "arch/machine.h"
#include "base/text.h"
#include "symbol/runtime/runtimes.h"

#define FIRST_SEARCH_PAUSE_NS (10 * NS_PER_MS)
#define LAST_SEARCH_PAUSE_NS (30 * NS_PER_S)

static void learn_root(struct address_space *space)
{
	struct process_root *root;

	space->root_known = true;
	if (root_of_process(&space->context->roots, space->pid, &root)) {
		root_release(space->root);
		space->root = root;
	}
}

static struct jit_process as_jit_process(struct address_space *space)
{
	return (struct jit_process){space->pid, space_is_running(space), space->root,
				    &space->identity};
}

void space_hold_jit_map(struct address_space *space)
{
	const struct jit_process process = as_jit_process(space);

	if (!space->jit)
		space->jit = jit_new();
	jit_hold(space->jit, &process);
}

static bool is_anonymous(const char *name)
{
	return !*name ||
	       starts_with(name, "//anon", "[anon", "/dev/zero", "/anon_hugepage", "/SYSV");
}

static void identify_code(struct address_space *space, const struct tracking *record,
			  struct space_mapping *mapping)
{
	const char *name = record->name;

	if (is_anonymous(name) || starts_with(name, "[heap]", "[stack"))
		return;
	if (!strcmp(name, "[vdso]") && record->start >= LOWEST_NATIVE_VDSO) {
		mapping->content = images_get_vdso(&space->context->images);
		mapping->offset = 0;
	} else if (name[0] == '[') {
		mapping->name = xstrdup(name);
	} else {
		const struct mapped_at at = {space->pid, mapping->start, mapping->end, space->root};
		/* A scan also stands for the times before it. */
		const uint64_t since = mapping->scanned ? space->identity.started : mapping->time;

		mapping->content =
			images_get(&space->context->images, record, mapping->scanned, since, &at);
		/* Some runtimes generate code in a memory file, to map it twice. */
		if (starts_with(name, "/memfd:") && !image_was_found(mapping->content.image)) {
			content_release(&mapping->content);
			mapping->content = (struct mapped_content){0};
		}
	}
}

/* A copy for huge pages may be in a file too: one without a name, in hugetlbfs. */
static bool may_be_copy(const struct space_mapping *mapping, const char *name)
{
	return !mapping->name && (!mapping->content.image || name[mapped_path_length(name)]);
}

static void add_code(struct address_space *space, const struct space_mapping *mapping)
{
	if (mappings_add(&space->code, mapping, space->context->lost_at))
		space->version = next_uid();
}

/* Lays the files' code over the memory that it was copied to, as seen in SIGHTING. */
static void add_moved_texts(struct address_space *space, const struct space_mapping *sighting)
{
	auto_with(moved_texts_free) struct moved_texts texts = {0};

	moved_texts_find(&texts, space->pid);
	vec_for_each(text, &texts.all)
		if (text->start < sighting->end && text->end > sighting->start && text->fd >= 0)
			add_code(space,
				 &(struct space_mapping){
					 .start = text->start,
					 .end = text->end,
					 .offset = text->offset,
					 .time = sighting->time,
					 .scanned = sighting->scanned,
					 .is_copy = true,
					 .content = images_get_moved(&space->context->images, text),
				 });
}

/* MAPPING, from a record, holds no file's code, unless it is a copy of what it replaces. */
static void add_possible_copy(struct address_space *space, const struct space_mapping *mapping)
{
	const struct space_mapping *replaced = mappings_replaced_file(&space->code, mapping);
	struct space_mapping copy = replaced ? *replaced : (struct space_mapping){0};

	add_code(space, mapping);
	if (!replaced)
		return;
	/* A library may have been unloaded instead, which only the memory can tell. */
	if (!copy.is_program) {
		add_moved_texts(space, mapping);
		return;
	}
	copy.content = content_share(&copy.content);
	copy.time = mapping->time;
	copy.is_copy = true;
	add_code(space, &copy);
}

/* Returns true if it is code that may have been copied from a file. */
static bool add_mapping(struct address_space *space, const struct tracking *record, bool scanned)
{
	struct space_mapping mapping = {
		.start = record->start,
		.end = record->start + record->length,
		.offset = record->file_offset,
		.time = record->time,
		.scanned = scanned,
	};

	if (mapping.end <= mapping.start || !record->name)
		return false;
	if (space->context->data_mappings) {
		struct space_mapping data = mapping;

		data.name = is_anonymous(record->name)
				    ? xstrdup("[anon]")
				    : xstrndup(record->name, mapped_path_length(record->name));
		mappings_add(&space->data, &data, space->context->lost_at);
	}
	if (!record->executable)
		return false;
	if (!space->root_known)
		learn_root(space);
	identify_code(space, record, &mapping);
	mapping.is_program = space->awaits_program && !scanned;
	space->awaits_program &= scanned;
	if (!mapping.content.image && !mapping.name)
		space_hold_jit_map(space);

	const bool suspect = may_be_copy(&mapping, record->name);

	if (suspect && !scanned)
		add_possible_copy(space, &mapping);
	else
		add_code(space, &mapping);
	return suspect;
}

void space_add_mapping(struct address_space *space, const struct tracking *record)
{
	add_mapping(space, record, false);
}

void space_scan(struct address_space *space)
{
	const size_t count_before = space_sightings(space);
	struct proc_maps maps;
	bool suspect = false;

	if (!space_is_running(space))
		return;
	/* Taken first, so that a change during the scan has the later time and wins. */
	space->scanned_at = now_ns();
	if (proc_maps_open(&maps, space->pid)) {
		space->thread_left = true;
		return;
	}
	learn_root(space);
	process_read_identity((pid_t)space->pid, &space->identity);
	for (struct proc_mapping entry; proc_maps_next(&maps, &entry);) {
		const struct tracking record = {
			.kind = TRACKING_MMAP,
			.time = space->scanned_at,
			.pid = space->pid,
			.start = entry.start,
			.length = entry.length,
			.file_offset = entry.file_offset,
			.executable = entry.executable,
			.device = entry.device,
			.inode = entry.inode,
			.name = entry.name,
		};

		suspect |= add_mapping(space, &record, true);
	}
	proc_maps_close(&maps);
	if (suspect)
		add_moved_texts(space, &(struct space_mapping){.end = UINT64_MAX,
							       .time = space->scanned_at,
							       .scanned = true});
	space->complete = true;
	space->scanned_count = space_sightings(space) - count_before;
	/* A process that exits meanwhile cuts the list short. */
	if (count_before && !space->superseded_at && !proc_maps_open(&maps, space->pid)) {
		proc_maps_close(&maps);
		space->superseded_at = space->scanned_at;
	}
}

/* The program's, since its symbols bind first; else the latest that was mapped; or NULL. */
static struct runtime_build *find_runtime(const struct address_space *space, uint64_t *bias)
{
	struct runtime_build *found = NULL;
	const struct space_mapping *chosen = NULL;

	vec_for_each(mapping, &space->code.list) {
		const struct image *image = mapping->content.image;
		uint64_t address = 0;
		struct runtime_build *build =
			image ? image_runtime(image, mapping->offset, &address) : NULL;

		/* V8 maps a part from the middle of its file a second time. */
		if (!build || (build == found && mapping->offset > chosen->offset))
			continue;
		if (found && build->is_library && !found->is_library)
			continue;
		if (!found || mapping->time > chosen->time ||
		    (build == found && mapping->offset < chosen->offset)) {
			found = build;
			chosen = mapping;
			*bias = mapping->start - address;
		}
	}
	return found;
}

static void open_runtime(struct address_space *space, struct runtime_build *build, uint64_t bias)
{
	const struct space_context *context = space->context;
	int status = 0;

	if (!build->refusal)
		space->runtime = runtime_open(build, space->pid, bias);
	if (!context->notifier)
		return;
	if (build->refusal)
		notify(context->notifier, "%s gets only native frames: %s", build->name,
		       build->refusal);
	else if (space_is_running(space))
		status = runtime_tell_bpf(space->runtime, context->runtimes_fd);
	if (status)
		notify(context->notifier,
		       "some processes of %s get only native frames: %s; narrow the target",
		       build->name, status == -E2BIG ? "there are too many" : strerror(-status));
}

struct runtime *space_runtime(struct address_space *space)
{
	if (space->runtime_version == space->version)
		return space->runtime;

	uint64_t bias = 0;
	struct runtime_build *build = find_runtime(space, &bias);

	if (space->runtime && (space->runtime->build != build || space->runtime->bias != bias)) {
		runtime_close(take(space->runtime));
		space->version = next_uid();
	}
	space->runtime_version = space->version;
	if (build && !space->runtime)
		open_runtime(space, build, bias);
	return space->runtime;
}

/* Scans for an address that no record explains. Most are debris from a broken chain. */
static const struct space_mapping *find_or_scan(struct address_space *space,
						const struct space_mappings *mappings,
						uint64_t address, uint64_t time,
						struct validity *validity)
{
	const uint64_t next_search = space->scanned_at + space->search_pause;
	const struct space_mapping *mapping =
		mappings_find(mappings, address, time, space->context->lost_at, validity);

	if (mapping || !space_is_running(space))
		return mapping;
	if (time <= next_search) {
		validity_narrow(validity, 0, next_search + 1);
		return NULL;
	}
	space_scan(space);
	mapping = mappings_find(mappings, address, time, space->context->lost_at, validity);
	if (mapping)
		space->search_pause = 0;
	else if (space->search_pause < LAST_SEARCH_PAUSE_NS)
		space->search_pause = 2 * space->search_pause + FIRST_SEARCH_PAUSE_NS;
	validity_narrow(validity, 0, space->scanned_at);
	return mapping;
}

struct resolved_site *space_site(struct address_space *space, uint64_t address, bool is_call,
				 uint64_t time, struct validity *validity, const char **name)
{
	const struct space_mapping *mapping =
		find_or_scan(space, &space->code, address, time, validity);

	*name = mapping ? mapping->name : NULL;
	if (!mapping || mapping->name)
		return NULL;
	if (mapping->content.image) {
		const struct mapped_content *content = &mapping->content;
		const struct mapped_at at = {space->pid, mapping->start, mapping->end, space->root};
		const struct code_place place = {address - mapping->start + mapping->offset,
						 is_call};
		const bool early = content->earlier && time < content->from;

		if (content->earlier)
			validity_narrow(validity, early ? 0 : content->from,
					early ? content->from : UINT64_MAX);
		return image_site(early ? content->earlier : content->image, place, &at);
	}

	const struct jit_process process = as_jit_process(space);

	if (!space->jit)
		space->jit = jit_new();
	return jit_site(space->jit, &process, address, time, validity);
}

static bool is_named(const struct space_mapping *mapping, const char *name)
{
	return mapping && !strcmp(mapping->name, name);
}

const char *space_data_name(struct address_space *space, uint64_t address, uint64_t time)
{
	struct sightings around = mappings_around(&space->data, address, time);
	struct validity validity = {0};

	/* The fault that grows a stack comes before the record of it. */
	if (!around.before && is_named(around.after, "[stack]"))
		return "[stack]";
	/* Newer kernels report a heap as anonymous until it first grows. */
	if (is_named(around.before, "[anon]") && !around.before->scanned) {
		if (!around.after && !space->heap_sought && space->scanned_at < time) {
			space->heap_sought = true;
			space_scan(space);
			around = mappings_around(&space->data, address, time);
		}
		if (is_named(around.after, "[heap]"))
			return "[heap]";
	}

	const struct space_mapping *mapping =
		find_or_scan(space, &space->data, address, time, &validity);

	return mapping ? mapping->name : "[unknown]";
}
