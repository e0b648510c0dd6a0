#include "report/perf/records.h"

#include <sys/mman.h>

#include "arch/machine.h"

#define FIRST_PLACE (1ULL << 44)
#define MAX_FILE_OFFSET ((1ULL << 36) - 1)
#define PLACE_ALIGNMENT (1ULL << 20)
#define RECORD_FINISHED_ROUND 68
#define ENTRIES_PER_ROUND 4096
/* Past this, what was announced is forgotten, and said again when it is next needed. */
#define MAX_ANNOUNCED 390000
#define ANY_PROCESS UINT32_MAX
/* Above any kernel's code. A file can carry names only for the kernel's addresses. */
#define TAG_ADDRESS(tag) (0xffffffffff100000ULL + (tag)*PAGE_BYTES)
#define BEFORE_ADDRESS TAG_ADDRESS(TAG_COUNT)

/* The part of a module that the capture refers to, and what to add to make an address of it. */
struct module_place {
	uint64_t low;
	uint64_t high;
	uint64_t shift;
};

struct record_writer {
	const struct perf_export *export;
	const struct selection *selection;
	struct sink *sink;
	struct module_place *places; /* by module */
	struct map comms;	     /* by thread id, as last announced */
	struct map announced;	     /* mappings and stacks, by process */
	VEC(uint64_t) chain;
	/* What ends every record but a sample. */
	struct {
		uint32_t pid;
		uint32_t tid;
		uint64_t time;
		uint64_t cpu;
		uint64_t id;
	} trailer;
};

static bool has_file(const struct report_module *module)
{
	return module->kind == MODULE_FILE || module->kind == MODULE_VDSO;
}

static uint64_t offset_of(const struct selection *selection, const struct report_location *location)
{
	return has_file(&selection->modules.items[location->module])
		       ? location->address & MAX_FILE_OFFSET
		       : location->address;
}

static void choose_places(struct record_writer *writer)
{
	const struct selection *selection = writer->selection;
	uint64_t kernel_base = 0;
	uint64_t next = FIRST_PLACE;

	writer->places = xcalloc(selection->modules.count + 1, sizeof(*writer->places));
	vec_for_each(location, &selection->locations) {
		struct module_place *place = &writer->places[location->module];
		const uint64_t offset = offset_of(selection, location);

		place->low = !place->high || offset < place->low ? offset : place->low;
		place->high = offset >= place->high ? offset + 1 : place->high;
	}
	for (size_t i = 0; i < selection->modules.count; i++) {
		const struct report_module *module = &selection->modules.items[i];
		struct module_place *place = &writer->places[i];

		if (has_file(module)) {
			/* perf takes the vdso to be mapped from its start. */
			if (module->kind == MODULE_VDSO)
				place->low = 0;
			/* samply looks a caller up one byte early. */
			if (place->low)
				place->low = (place->low - 1) / PAGE_BYTES * PAGE_BYTES;
			place->shift = next;
			next += (place->high / PLACE_ALIGNMENT + 2) * PLACE_ALIGNMENT;
		} else if (is_main_kernel(module) && module->base) {
			/* A file has one kernel, but each boot loads it elsewhere. */
			kernel_base = kernel_base ?: module->base;
			place->shift = kernel_base - module->base;
		}
	}
}

static void put_record(struct record_writer *writer, uint32_t type, uint16_t misc,
		       const void *fields, size_t size, const char *name)
{
	const size_t whole = sizeof(struct perf_event_header) + size + padded_size(name) +
			     sizeof(writer->trailer);

	sink_value(writer->sink, (struct perf_event_header){type, misc, whole});
	sink_put(writer->sink, fields, size);
	sink_text(writer->sink, name);
	sink_value(writer->sink, writer->trailer);
}

static void put_kernel_symbol(struct record_writer *writer, uint64_t address, const char *name)
{
	const struct {
		uint64_t address;
		uint32_t length;
		uint16_t type, flags;
	} symbol = {address, 1, PERF_RECORD_KSYMBOL_TYPE_OOL, 0};

	put_record(writer, PERF_RECORD_KSYMBOL, 0, &symbol, sizeof(symbol), name);
}

static void put_kernel(struct record_writer *writer)
{
	const struct selection *selection = writer->selection;
	struct {
		uint32_t pid, tid;
		uint64_t start, length, text;
	} map = {.pid = ANY_PROCESS};
	uint64_t end = 0;

	for (size_t i = 0; i < selection->modules.count; i++) {
		const struct module_place *place = &writer->places[i];

		if (!is_main_kernel(&selection->modules.items[i]))
			continue;
		map.text = map.text ?: selection->modules.items[i].base;
		map.start = map.text ?: place->low;
		end = place->high + place->shift > end ? place->high + place->shift : end;
	}
	map.length = end - map.start;
	if (end)
		put_record(writer, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, &map, sizeof(map),
			   PERF_KERNEL_NAME "_text");

	/* Modules and BPF programs may be long gone, so their names travel in the file. */
	vec_for_each(location, &selection->locations) {
		const struct report_module *module = &selection->modules.items[location->module];
		const struct report_frame *outer =
			&selection->frames
				 .items[location->frames.first + location->frames.count - 1];

		if (module->kind == MODULE_KERNEL && !is_main_kernel(module))
			put_kernel_symbol(writer, location->address,
					  selection->functions.items[outer->function].name);
	}
	for (enum share_tag tag = TAG_NONE + 1; tag < TAG_COUNT; tag++)
		if (writer->export->has_tag[tag])
			put_kernel_symbol(writer, TAG_ADDRESS(tag), tag_frame(tag));
	if (selection->before.samples)
		put_kernel_symbol(writer, BEFORE_ADDRESS, BEFORE_FRAME);
}

enum announcement {
	ANNOUNCED_STACK,
	ANNOUNCED_MODULE,
	ANNOUNCED_PAGE
};

/* True the first time for the current process. */
static bool is_unannounced(struct record_writer *writer, enum announcement kind, uint64_t what)
{
	const uint64_t key =
		hash_mix(hash_mix(0, (uint64_t)kind << 32 | writer->trailer.pid), what);
	uint64_t unused;

	if (numbers_get(&writer->announced, key, &unused))
		return false;
	if (writer->announced.count == MAX_ANNOUNCED)
		map_free(&writer->announced);
	numbers_put(&writer->announced, key, 0);
	return true;
}

static void announce_mapping(struct record_writer *writer, const struct report_location *location)
{
	const struct report_module *module = &writer->selection->modules.items[location->module];
	const struct module_place *place = &writer->places[location->module];
	struct {
		uint32_t pid, tid;
		uint64_t start, length, offset;
		uint64_t inode[3];
		uint32_t protection, flags;
	} map = {writer->trailer.pid, writer->trailer.tid, .protection = PROT_READ | PROT_EXEC,
		 .flags = MAP_PRIVATE};

	if (has_file(module) && is_unannounced(writer, ANNOUNCED_MODULE, location->module)) {
		map.start = place->shift + place->low;
		map.length = place->high - place->low;
		map.offset = place->low;
		put_record(writer, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &map, sizeof(map),
			   module->raw_path);
	}
	/* JIT code keeps its address, by which perf looks it up in the runtime's own map. */
	if (module->kind == MODULE_JIT &&
	    is_unannounced(writer, ANNOUNCED_PAGE, location->address / PAGE_BYTES)) {
		map.start = map.offset = location->address / PAGE_BYTES * PAGE_BYTES;
		map.length = PAGE_BYTES;
		put_record(writer, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &map, sizeof(map),
			   "//anon");
	}
}

static void announce_thread(struct record_writer *writer, const struct report_thread *thread)
{
	const uint32_t ids[] = {thread->pid, thread->tid};
	const uint64_t identity = (uint64_t)thread->comm << 32 | thread->pid;
	uint64_t announced;

	if (numbers_get(&writer->comms, thread->tid, &announced) && announced == identity)
		return;
	if (writer->comms.count == MAX_ANNOUNCED)
		map_free(&writer->comms);
	numbers_put(&writer->comms, thread->tid, identity);
	put_record(writer, PERF_RECORD_COMM, 0, ids, sizeof(ids),
		   writer->selection->comms.items[thread->comm].text);
}

static void build_chain(struct record_writer *writer, uint32_t stack, enum share_tag tag)
{
	const struct selection *selection = writer->selection;
	uint64_t context = 0;

	writer->chain.count = 0;
	if (tag != TAG_NONE) {
		context = PERF_CONTEXT_KERNEL;
		vec_push(&writer->chain, context);
		vec_push(&writer->chain, TAG_ADDRESS(tag));
	}
	if (stack == NO_INDEX)
		return;

	const bool is_new = is_unannounced(writer, ANNOUNCED_STACK, stack);

	span_for_each(index, &selection->stack_locations,
		      selection->stacks.items[stack].locations) {
		const struct report_location *location = &selection->locations.items[*index];
		const bool kernel =
			selection->modules.items[location->module].kind == MODULE_KERNEL;

		if (is_new)
			announce_mapping(writer, location);
		/* The kernel's frames come first, which also keeps a record within its 64 KiB. */
		if (!context || (!kernel && context == PERF_CONTEXT_KERNEL)) {
			context = kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
			vec_push(&writer->chain, context);
		}
		vec_push(&writer->chain,
			 offset_of(selection, location) + writer->places[location->module].shift);
	}
}

static void put_entry(struct record_writer *writer, const struct perf_entry *entry)
{
	const struct report_thread *thread = &entry->thread;
	uint64_t fields[8];
	size_t count = 0;

	writer->trailer.pid = thread->pid;
	writer->trailer.tid = thread->tid;
	writer->trailer.time = entry->time;
	writer->trailer.cpu = entry->cpu;
	announce_thread(writer, thread);
	build_chain(writer, entry->stack, entry->tag);
	/* Its outermost frame stands for no code, so it needs an address that the file names. */
	if (entry->event == before_event(writer->selection)) {
		writer->chain.items[writer->chain.count - 1] = PERF_CONTEXT_KERNEL;
		vec_push(&writer->chain, BEFORE_ADDRESS);
	}

	const uint64_t *chain = writer->chain.items;
	const size_t chain_size = writer->chain.count * sizeof(*chain);
	const bool kernel = chain_size && chain[0] == PERF_CONTEXT_KERNEL;

	fields[count++] = entry->event + 1;
	fields[count++] = chain_size ? chain[1] : 0;
	fields[count++] = (uint64_t)thread->tid << 32 | thread->pid;
	fields[count++] = entry->time;
	if (writer->export->data && entry->event < writer->selection->events.count)
		fields[count++] = entry->data_address;
	fields[count++] = entry->cpu;
	fields[count++] = entry->weight;
	fields[count++] = writer->chain.count;
	sink_value(writer->sink, (struct perf_event_header){
					 PERF_RECORD_SAMPLE,
					 kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
					 sizeof(struct perf_event_header) +
						 count * sizeof(*fields) + chain_size});
	sink_put(writer->sink, fields, count * sizeof(*fields));
	sink_put(writer->sink, chain, chain_size);
}

void perf_put_records(const struct perf_export *export, struct sink *sink)
{
	const struct perf_event_header round = {RECORD_FINISHED_ROUND, 0, sizeof(round)};
	struct record_writer writer = {
		.export = export, .selection = export->selection, .sink = sink};

	writer.trailer.id = export->events.items[0] + 1;
	choose_places(&writer);
	put_kernel(&writer);
	for (size_t i = 0; i < export->entries.count; i++) {
		put_entry(&writer, &export->entries.items[i]);
		if ((i + 1) % ENTRIES_PER_ROUND)
			continue;
		sink_value(sink, round);
		if (sink->out)
			report_progress(export->request, "writing", i, export->entries.count);
	}
	sink_value(sink, round);
	free(writer.places);
	map_free(&writer.comms);
	map_free(&writer.announced);
	vec_free(&writer.chain);
}
