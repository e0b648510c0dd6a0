#include "report/load/names.h"

#include <string.h>

#include "base/text.h"
#include "capture/schema.h"
#include "report/common/outline.h"
#include "report/common/probe_overhead.h"
#include "report/format.h"

static const struct {
	const char *noun;
	const char *sql;
} lookups[LOOKUP_COUNT] = {
	[LOOKUP_THREAD] = {"thread", "SELECT pid, tid, comm FROM threads WHERE id = ?"},
	[LOOKUP_STACK] = {"stack", "SELECT locations, cut, cut_by FROM stacks WHERE id = ?"},
	[LOOKUP_LOCATION] = {"location", "SELECT mapping, address, id FROM locations WHERE id = ?"},
	[LOOKUP_FRAMES] =
		{"the frame of location",
		 "SELECT symbol, source, line, role FROM frames WHERE location = ? ORDER BY depth"},
	[LOOKUP_SYMBOL] = {"symbol", "SELECT name FROM symbols WHERE id = ?"},
	[LOOKUP_SOURCE] = {"source", "SELECT name FROM sources WHERE id = ?"},
	[LOOKUP_MAPPING] = {"mapping",
			    "SELECT kind, path, build_id, base FROM mappings WHERE id = ?"},
	[LOOKUP_DATA_MAPPING] = {"data mapping", "SELECT name FROM data_mappings WHERE id = ?"},
	[LOOKUP_QUOTA] = {"quota", "SELECT cgroup, quota_ns, period_ns FROM quotas WHERE id = ?"},
	[LOOKUP_RESOURCE] = {"resource", "SELECT name FROM resources WHERE id = ?"},
	[LOOKUP_LINK] = {"link", "SELECT thread, reason, resource, stack, cgroup, quota, next "
				 "FROM links WHERE id = ?"},
	[LOOKUP_BEFORE_WINDOW] = {"window",
				  "SELECT sampled_ns, lost FROM before_windows WHERE window = ?"},
	[LOOKUP_BEFORE_SAMPLES] = {"sample",
				   "SELECT time_ns, cpu, thread, weight, stack "
				   "FROM before_samples WHERE time_ns >= ? AND time_ns < ?"},
};

sqlite3_stmt *load_query(struct loader *loader, enum row_lookup what)
{
	if (!loader->lookups[what])
		loader->lookups[what] = capture_query(&loader->reader, lookups[what].sql);
	return loader->lookups[what];
}

sqlite3_stmt *load_row(struct loader *loader, enum row_lookup what, int64_t id)
{
	if (capture_find(&loader->reader, load_query(loader, what), id))
		return loader->lookups[what];
	capture_damaged(&loader->reader, "%s %ld is missing", lookups[what].noun, id);
	return NULL;
}

/* After a failure the index is 0 and means nothing, and the selection is not used. */
static uint32_t resolve(struct loader *loader, enum row_lookup what, int64_t id,
			uint32_t (*read)(struct loader *loader, sqlite3_stmt *row))
{
	uint64_t index;

	if (numbers_get(&loader->known[what], id, &index))
		return index;

	sqlite3_stmt *row = load_row(loader, what, id);

	if (!row)
		return 0;
	index = read(loader, row);
	numbers_put(&loader->known[what], id, index);
	load_charge(loader, ENTRY_BYTES);
	loader->known_bytes += ENTRY_BYTES;
	return index;
}

static const char *text_of(sqlite3_stmt *row, int column)
{
	return capture_text(row, column) ?: "";
}

static struct report_text both_texts(struct loader *loader, const char *raw)
{
	auto_free char *valid = text_utf8(raw);

	return (struct report_text){load_string(loader, raw), load_label(loader, valid)};
}

/* A server that forks for each request has millions, so only their names are kept. */
struct report_thread load_thread(struct loader *loader, int64_t id)
{
	struct cached_thread *cached = &loader->threads[(uint64_t)id % ROW_CACHE];
	struct selection *selection = loader->selection;

	if (id && cached->id == id)
		return cached->thread;

	sqlite3_stmt *row = id ? load_row(loader, LOOKUP_THREAD, id) : NULL;

	if (!row)
		return NO_THREAD;

	struct report_thread thread = {sqlite3_column_int(row, 0), sqlite3_column_int(row, 1), 0};
	const char *comm = *text_of(row, 2) ? text_of(row, 2) : "[unknown]";

	if (load_is_new(loader, SHARED_COMM, hash_text(0, comm), selection->comms.count,
			&thread.comm))
		vec_push(&selection->comms, both_texts(loader, comm));
	*cached = (struct cached_thread){id, thread};
	return thread;
}

uint32_t load_resource_named(struct loader *loader, const char *name)
{
	struct selection *selection = loader->selection;
	uint32_t index = NO_INDEX;

	if (name && load_is_new(loader, SHARED_RESOURCE, hash_text(0, name),
				selection->resources.count, &index))
		vec_push(&selection->resources, both_texts(loader, name));
	return index;
}

static uint32_t read_resource(struct loader *loader, sqlite3_stmt *row)
{
	return load_resource_named(loader, text_of(row, 0));
}

uint32_t load_resource(struct loader *loader, int64_t id)
{
	return id ? resolve(loader, LOOKUP_RESOURCE, id, read_resource) : NO_INDEX;
}

static uint32_t add_quota(struct loader *loader, struct report_quota quota)
{
	struct selection *selection = loader->selection;
	const uint64_t hash = hash_mix(hash_mix(0, quota.quota_ns), quota.period_ns);
	uint32_t index;

	if (load_is_new(loader, SHARED_QUOTA, hash_text(hash, quota.cgroup),
			selection->quotas.count, &index))
		vec_push(&selection->quotas, quota);
	return index;
}

static uint32_t read_quota(struct loader *loader, sqlite3_stmt *row)
{
	return add_quota(loader,
			 (struct report_quota){load_string(loader, capture_text(row, 0)),
					       load_resource_named(loader, capture_text(row, 0)),
					       capture_amount(&loader->reader, row, 1),
					       capture_amount(&loader->reader, row, 2)});
}

uint32_t load_quota(struct loader *loader, int64_t id)
{
	return id ? resolve(loader, LOOKUP_QUOTA, id, read_quota)
		  : add_quota(loader, (struct report_quota){.resource = NO_INDEX});
}

static uint32_t read_data_mapping(struct loader *loader, sqlite3_stmt *row)
{
	struct selection *selection = loader->selection;
	const char *name = load_string(loader, text_of(row, 0));
	uint32_t index;

	if (load_is_new(loader, SHARED_DATA_MAPPING, hash_text(0, name),
			selection->data_mappings.count, &index))
		vec_push(&selection->data_mappings, name);
	return index;
}

uint32_t load_data_mapping(struct loader *loader, int64_t id)
{
	return id ? resolve(loader, LOOKUP_DATA_MAPPING, id, read_data_mapping) : NO_INDEX;
}

static uint32_t read_mapping(struct loader *loader, sqlite3_stmt *row)
{
	struct selection *selection = loader->selection;
	const int kind = capture_module_kind_named(capture_text(row, 0));
	const struct report_text path = both_texts(loader, text_of(row, 1));
	const struct report_module module = {
		.kind = kind < 0 ? MODULE_UNKNOWN : kind,
		.path = path.text,
		.raw_path = path.raw,
		.build_id = load_string(loader, capture_text(row, 2)),
		.base = sqlite3_column_int64(row, 3),
	};
	uint64_t hash = hash_mix(hash_mix(0, module.kind), module.base);
	uint32_t index;

	hash = hash_text(hash_text(hash, module.path), module.build_id);
	if (load_is_new(loader, SHARED_MODULE, hash, selection->modules.count, &index))
		vec_push(&selection->modules, module);
	return index;
}

static uint32_t read_name(struct loader *loader, sqlite3_stmt *row)
{
	return load_string_index(loader, *text_of(row, 0) ? text_of(row, 0) : "[unknown]");
}

static bool read_frame(struct loader *loader, sqlite3_stmt *row, const struct report_module *module,
		       struct report_frame *frame)
{
	const bool kernel = module->kind == MODULE_KERNEL;
	struct selection *selection = loader->selection;
	const int64_t source_id = sqlite3_column_int64(row, 1);
	const enum frame_role role = capture_role_named(capture_text(row, 3));
	const uint32_t name =
		resolve(loader, LOOKUP_SYMBOL, sqlite3_column_int64(row, 0), read_name);
	const uint32_t source =
		source_id ? resolve(loader, LOOKUP_SOURCE, source_id, read_name) : 0;

	if (loader->reader.failure)
		return false;
	frame->file = source_id ? selection->strings.items[source] : NULL;
	frame->line = sqlite3_column_int(row, 2);
	if (load_is_new(loader, SHARED_FUNCTION, (uint64_t)name << 32 | role << 1 | kernel,
			selection->functions.count, &frame->function))
		vec_push(&selection->functions,
			 (struct report_function){
				 selection->strings.items[name], kernel,
				 function_kind_of(selection->strings.items[name], frame->file,
						  module, role),
				 probe_role_of(selection->strings.items[name], kernel),
				 role == FRAME_COLLECTOR});
	return true;
}

/* Each capture samples new instructions and compiles new code, but a program has only so many
 * lines. */
static bool merges_by_line(const struct loader *loader, const struct report_frame *frame)
{
	const struct report_request *request = &loader->request;

	return request->from_user && request->path_count > 1 && !request->format->needs_addresses &&
	       loader->selection->functions.items[frame->function].kind != FUNCTION_UNNAMED;
}

static uint32_t read_location(struct loader *loader, sqlite3_stmt *row)
{
	struct selection *selection = loader->selection;
	struct report_location location = {
		.module =
			resolve(loader, LOOKUP_MAPPING, sqlite3_column_int64(row, 0), read_mapping),
		.address = sqlite3_column_int64(row, 1),
		.frames.first = selection->frames.count,
	};
	sqlite3_stmt *frames = load_row(loader, LOOKUP_FRAMES, sqlite3_column_int64(row, 2));
	uint64_t hash = hash_mix(0, location.module);
	struct report_frame frame;
	uint32_t index;

	if (!frames)
		return 0;
	do {
		if (!read_frame(loader, frames, &selection->modules.items[location.module], &frame))
			return 0;
		vec_push(&selection->frames, frame);
		hash = hash_mix(hash, frame.function);
		hash = merges_by_line(loader, &frame)
			       ? hash_text(hash_mix(hash, frame.line), frame.file)
			       : hash_mix(hash, location.address);
	} while (++location.frames.count < MAX_STACK_FRAMES &&
		 capture_next(&loader->reader, frames));
	if (load_is_new(loader, SHARED_LOCATION, hash, selection->locations.count, &index)) {
		load_charge(loader, location.frames.count * sizeof(frame));
		vec_push(&selection->locations, location);
	} else {
		selection->frames.count = location.frames.first;
	}
	return index;
}

static void examine_path(struct selection *selection, uint32_t index)
{
	struct report_path *path = &selection->paths.items[index];
	const char *names[MAX_KERNEL_FRAMES];

	path->probe = probe_frames_of(selection, index);
	if (!selection->with_causes)
		return;
	path->running_reason = reason_of_running(kernel_frames_in(selection, index, names));
	for (uint32_t i = 0; i < path_depth(selection, index); i++)
		if (function_at(selection, index, i)->collects_garbage)
			path->running_reason = REASON_GC;
	path->outline = outline_make(selection, index);
}

static uint32_t path_of(struct loader *loader, struct index_span locations)
{
	struct selection *selection = loader->selection;
	struct report_path path = {.functions.first = selection->path_functions.count};
	uint64_t hash = 0;
	uint32_t index;

	for (uint32_t i = locations.count; i-- > 0;) {
		const uint32_t location = selection->stack_locations.items[locations.first + i];
		const struct index_span frames = selection->locations.items[location].frames;

		for (uint32_t j = frames.count; j-- > 0; path.functions.count++) {
			const uint32_t function =
				selection->frames.items[frames.first + j].function;

			vec_push(&selection->path_functions, function);
			hash = hash_mix(hash, function);
		}
	}
	if (load_is_new(loader, SHARED_PATH, hash, selection->paths.count, &index)) {
		vec_push(&selection->paths, path);
		examine_path(selection, index);
		load_charge(loader, (selection->path_functions.count - path.functions.first) *
					    sizeof(*selection->path_functions.items));
	} else {
		selection->path_functions.count = path.functions.first;
	}
	return index;
}

/* STACK's locations are the last of the selection's. */
static uint32_t add_stack(struct loader *loader, struct report_stack stack)
{
	struct selection *selection = loader->selection;
	uint64_t hash = hash_mix(0, stack.cut_cause << 1 | stack.cut);
	uint32_t index;

	span_for_each(location, &selection->stack_locations, stack.locations)
		hash = hash_mix(hash, *location);
	if (load_is_new(loader, SHARED_STACK, hash, selection->stacks.count, &index)) {
		load_charge(loader,
			    stack.locations.count * sizeof(*selection->stack_locations.items));
		stack.path = path_of(loader, stack.locations);
		vec_push(&selection->stacks, stack);
	} else {
		selection->stack_locations.count = stack.locations.first;
	}
	return index;
}

static uint32_t read_stack(struct loader *loader, sqlite3_stmt *row)
{
	static const char punctuation[] = "[, ]";
	struct selection *selection = loader->selection;
	struct report_stack stack = {
		.locations.first = selection->stack_locations.count,
		.cut = sqlite3_column_int(row, 1),
		.cut_cause = capture_cut_named(capture_text(row, 2)),
	};
	const char *list = text_of(row, 0);
	size_t frames = 0;

	while (*(list += strspn(list, punctuation))) {
		char *end;
		const int64_t location_id = strtoll(list, &end, 10);

		if (end == list)
			capture_damaged(&loader->reader, "a stack is not a list of locations");
		list = end;

		const uint32_t location =
			resolve(loader, LOOKUP_LOCATION, location_id, read_location);

		if (loader->reader.failure)
			return 0;
		frames += selection->locations.items[location].frames.count;
		if (frames > MAX_STACK_FRAMES) {
			stack.cut = true;
			stack.cut_cause = CUT_DEPTH;
			break;
		}
		vec_push(&selection->stack_locations, location);
		stack.locations.count++;
	}
	return add_stack(loader, stack);
}

uint32_t load_stack(struct loader *loader, int64_t id)
{
	return id ? resolve(loader, LOOKUP_STACK, id, read_stack) : NO_INDEX;
}

uint32_t load_empty_stack(struct loader *loader)
{
	return add_stack(
		loader,
		(struct report_stack){.locations.first = loader->selection->stack_locations.count});
}

static uint32_t location_of_mark(struct loader *loader, const char *mark)
{
	struct selection *selection = loader->selection;
	const char *name = load_string(loader, mark);
	uint32_t index;

	if (!load_is_new(loader, SHARED_LOCATION, hash_text(0, mark), selection->locations.count,
			 &index))
		return index;
	vec_push(&selection->locations,
		 (struct report_location){.module = selection->modules.count,
					  .frames = {selection->frames.count, 1}});
	vec_push(&selection->frames, (struct report_frame){.function = selection->functions.count});
	vec_push(&selection->functions,
		 (struct report_function){.name = name, .kind = FUNCTION_PLUMBING});
	vec_push(&selection->modules,
		 (struct report_module){.kind = MODULE_UNKNOWN, .path = name, .raw_path = name});
	return index;
}

uint32_t load_stack_under(struct loader *loader, int64_t id, const char *mark)
{
	struct selection *selection = loader->selection;
	const uint32_t inner = id ? load_stack(loader, id) : load_empty_stack(loader);
	const uint64_t key = hash_mix(location_of_mark(loader, mark), inner);
	uint64_t index = 0;

	if (loader->reader.failure || numbers_get(&loader->shared[SHARED_STACK_UNDER], key, &index))
		return index;

	struct report_stack stack = selection->stacks.items[inner];
	const uint32_t first = stack.locations.first;

	stack.locations.first = selection->stack_locations.count;
	for (uint32_t i = 0; i < stack.locations.count; i++)
		vec_push(&selection->stack_locations, selection->stack_locations.items[first + i]);
	vec_push(&selection->stack_locations, location_of_mark(loader, mark));
	stack.locations.count++;
	index = add_stack(loader, stack);
	numbers_put(&loader->shared[SHARED_STACK_UNDER], key, index);
	load_charge(loader, ENTRY_BYTES);
	return index;
}
