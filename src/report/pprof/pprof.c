/*
 * pprof's gzipped profile, with the stacks and weights of the folded format.
 *
 * Protocol buffers merge when they follow each other, so each element leaves at once as a Profile
 * of its own, and the whole is never in memory.
 */
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "os/clock.h"
#include "pprof.pb-c.h"
#include "report/common/words.h"
#include "report/format.h"
#include "report/load/reread.h"

#define CHUNK_BYTES 65536
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MAX_LABELS 8
#define MAX_RECENT_LABELS 65536

/* A window's shares are summed, up to this many kinds at a time. */
#define MAX_PENDING_SHARES 65536

/*
 * Ids count from 1 in the order of their table, or Parca refuses the profile. The first locations
 * stand for no code: one for each state but running, whose number is its id, then these.
 * With --follow, one for each thread name comes after those of the code.
 */
#define MARK_UNATTRIBUTED STATE_COUNT
#define MARK_OF_TAG(tag) (MARK_UNATTRIBUTED + (tag))
#define FIRST_CODE_LOCATION MARK_OF_TAG(TAG_COUNT)

struct pprof_exporter {
	struct share_reader reader;
	const struct selection *selection;
	const struct report_request *request;
	FILE *out;
	z_stream gzip;
	uint8_t *pending;
	size_t pending_size;
	struct map strings; /* by a hash */
	uint64_t string_count;
	struct map labels; /* likewise, but only recent ones: each window may have its own */
	struct map functions;
	uint32_t program; /* the module that is the first mapping */

	/* The window whose shares are being summed. */
	int64_t window;
	uint32_t capture;
	int64_t label; /* a string, or -1 */
	VEC(struct share) shares;
	struct map share_indexes;
};

static void compress_pending(struct pprof_exporter *exporter, int flush)
{
	z_stream *gzip = &exporter->gzip;
	uint8_t chunk[CHUNK_BYTES / 4];

	gzip->next_in = exporter->pending;
	gzip->avail_in = exporter->pending_size;
	do {
		gzip->next_out = chunk;
		gzip->avail_out = sizeof(chunk);
		deflate(gzip, flush);
		fwrite(chunk, 1, sizeof(chunk) - gzip->avail_out, exporter->out);
	} while (!gzip->avail_out);
	exporter->pending_size = 0;
}

static void put(struct pprof_exporter *exporter, const Pprof__Profile *part)
{
	const size_t size = exporter->pending_size + pprof__profile__get_packed_size(part);

	exporter->pending = xrealloc(exporter->pending, size > CHUNK_BYTES ? size : CHUNK_BYTES, 1);
	pprof__profile__pack(part, exporter->pending + exporter->pending_size);
	exporter->pending_size = size;
	if (size > CHUNK_BYTES / 2)
		compress_pending(exporter, Z_NO_FLUSH);
}

#define put_element(exporter, field, element)                                                      \
	do {                                                                                       \
		Pprof__Profile part_ = PPROF__PROFILE__INIT;                                       \
		__typeof__(*part_.field) element_ = (element);                                     \
		part_.n_##field = 1;                                                               \
		part_.field = &element_;                                                           \
		put(exporter, &part_);                                                             \
	} while (0)

static int64_t index_in(struct pprof_exporter *exporter, struct map *known, const char *text)
{
	const uint64_t key = hash_text(0, text);
	uint64_t index;

	if (!numbers_get(known, key, &index)) {
		index = exporter->string_count++;
		numbers_put(known, key, index);
		put_element(exporter, string_table, (char *)text);
	}
	return (int64_t)index;
}

static int64_t string_index(struct pprof_exporter *exporter, const char *text)
{
	return index_in(exporter, &exporter->strings, text ?: "");
}

static int64_t label_index(struct pprof_exporter *exporter, const char *raw)
{
	auto_free char *text = text_escape(raw, NULL);

	if (exporter->labels.count == MAX_RECENT_LABELS)
		map_free(&exporter->labels);
	return *text ? index_in(exporter, &exporter->labels, text) : 0;
}

static uint64_t function_id(struct pprof_exporter *exporter, const char *name, const char *file)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.name = string_index(exporter, name);
	function.filename = string_index(exporter, file);

	const uint64_t key = (uint64_t)function.name << 32 | (uint64_t)function.filename;

	if (!numbers_get(&exporter->functions, key, &function.id)) {
		function.id = exporter->functions.count + 1;
		numbers_put(&exporter->functions, key, function.id);
		put_element(exporter, function, &function);
	}
	return function.id;
}

static int rank_as_program(const struct report_module *module)
{
	const char *name = strrchr(module->path, '/') ?: module->path;

	if (module->kind != MODULE_FILE)
		return module->kind != MODULE_KERNEL;
	return strstr(name, ".so.") || !fnmatch("*.so", name, 0) ? 2 : 3;
}

/* Readers take the first mapping for the program: here, the executable under the most time. */
static uint32_t find_program(const struct selection *selection)
{
	auto_free double *weights = xcalloc(selection->modules.count, sizeof(*weights));
	const struct report_module *modules = selection->modules.items;
	uint32_t best = 0;

	vec_for_each(sum, &selection->sums) {
		uint32_t outermost = NO_INDEX;

		if (sum->share.stack == NO_INDEX)
			continue;
		span_for_each(location, &selection->stack_locations,
			      selection->stacks.items[sum->share.stack].locations) {
			const uint32_t module = selection->locations.items[*location].module;

			if (outermost == NO_INDEX || rank_as_program(&modules[module]) >=
							     rank_as_program(&modules[outermost]))
				outermost = module;
		}
		weights[outermost] += (double)(sum->wall_ns + sum->share.count);
	}
	for (uint32_t i = 1; i < selection->modules.count; i++)
		if ((order(rank_as_program(&modules[i]), rank_as_program(&modules[best]))
			     ?: order(weights[i], weights[best])) > 0)
			best = i;
	return best;
}

/* The program and the first module change places. */
static uint32_t swap_program(const struct pprof_exporter *exporter, uint32_t index)
{
	return index == exporter->program ? 0 : index ?: exporter->program;
}

/* A file's addresses are offsets in it, so its mapping starts at 0. */
static void put_mappings(struct pprof_exporter *exporter)
{
	for (uint32_t i = 0; i < exporter->selection->modules.count; i++) {
		const struct report_module *module =
			&exporter->selection->modules.items[swap_program(exporter, i)];
		Pprof__Mapping mapping = PPROF__MAPPING__INIT;

		mapping.id = i + 1;
		mapping.memory_start = module->base;
		mapping.memory_limit = UINT64_MAX;
		mapping.filename = string_index(exporter, module->path);
		mapping.build_id = string_index(exporter, module->build_id);
		/* All that can be named is, so no reader need look for the files. */
		mapping.has_functions = mapping.has_filenames = true;
		mapping.has_line_numbers = mapping.has_inline_frames = true;
		put_element(exporter, mapping, &mapping);
	}
}

static void put_location(struct pprof_exporter *exporter, const struct report_location *from)
{
	const struct selection *selection = exporter->selection;
	auto_free Pprof__Line *lines = xcalloc(from->frames.count, sizeof(*lines));
	auto_free Pprof__Line **pointers = xcalloc(from->frames.count, sizeof(*pointers));
	Pprof__Location location = PPROF__LOCATION__INIT;

	location.id = from - selection->locations.items + FIRST_CODE_LOCATION;
	location.mapping_id = swap_program(exporter, from->module) + 1;
	location.address = from->address;
	location.line = pointers;
	span_for_each(frame, &selection->frames, from->frames) {
		Pprof__Line *line = &lines[location.n_line];

		pprof__line__init(line);
		line->function_id = function_id(
			exporter, selection->functions.items[frame->function].name, frame->file);
		line->line = frame->line;
		pointers[location.n_line++] = line;
	}
	put_element(exporter, location, &location);
}

static void put_mark(struct pprof_exporter *exporter, uint64_t id, const char *name)
{
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT;

	line.function_id = function_id(exporter, name, NULL);
	location.id = id;
	location.n_line = 1;
	location.line = &(Pprof__Line *){&line};
	put_element(exporter, location, &location);
}

static void put_marks(struct pprof_exporter *exporter)
{
	for (enum thread_state state = STATE_RUNNABLE; state < STATE_COUNT; state++) {
		auto_free char *name = xasprintf("[%s]", state_name(state));

		put_mark(exporter, state, name);
	}
	put_mark(exporter, MARK_UNATTRIBUTED, "[unattributed]");
	for (enum share_tag tag = TAG_NONE + 1; tag < TAG_COUNT; tag++)
		put_mark(exporter, MARK_OF_TAG(tag), tag_frame(tag));
}

struct sample_labels {
	Pprof__Label items[MAX_LABELS];
	Pprof__Label *pointers[MAX_LABELS];
	size_t count;
};

/* With TEXT, or if that is NULL with NUMBER. */
static void add_label(struct pprof_exporter *exporter, struct sample_labels *labels,
		      const char *key, const char *text, int64_t number)
{
	Pprof__Label *label = &labels->items[labels->count];

	pprof__label__init(label);
	label->key = string_index(exporter, key);
	label->str = string_index(exporter, text);
	label->num = number;
	labels->pointers[labels->count++] = label;
}

/* Innermost first. */
struct location_ids {
	VEC(uint64_t) list;
};

static uint64_t mark_of_comm(const struct selection *selection, uint32_t comm)
{
	return FIRST_CODE_LOCATION + selection->locations.count + comm;
}

static void add_stack(const struct selection *selection, uint32_t stack, struct location_ids *ids)
{
	if (stack == NO_INDEX)
		return;
	span_for_each(location, &selection->stack_locations,
		      selection->stacks.items[stack].locations)
		vec_push(&ids->list, *location + FIRST_CODE_LOCATION);
}

static void add_chain(const struct selection *selection, uint32_t next, struct location_ids *ids)
{
	if (next == NO_INDEX)
		return;

	const struct report_link *link = &selection->links.items[next];

	add_chain(selection, link->next, ids);
	add_stack(selection, link->stack, ids);
	vec_push(&ids->list, mark_of_comm(selection, link->thread.comm));
}

static void put_sample(struct pprof_exporter *exporter, const struct share *share)
{
	const struct selection *selection = exporter->selection;
	struct location_ids ids = {0};
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	struct sample_labels labels = {0};
	int64_t weight = (int64_t)share->weight;

	add_chain(selection, share->next, &ids);
	if (share->state != STATE_RUNNING)
		vec_push(&ids.list, share->state);
	if (share->tag != TAG_NONE)
		vec_push(&ids.list, MARK_OF_TAG(share->tag));
	if (share->stack == NO_INDEX && share->state != STATE_UNSAMPLED)
		vec_push(&ids.list, MARK_UNATTRIBUTED);
	add_stack(selection, share->stack, &ids);

	add_label(exporter, &labels, "window", NULL, exporter->window);
	add_label(exporter, &labels, "state", state_name(share->state), 0);
	add_label(exporter, &labels, "comm", comm_of(selection, share->thread), 0);
	add_label(exporter, &labels, "pid", NULL, share->thread.pid);
	add_label(exporter, &labels, "tid", NULL, share->thread.tid);
	if (exporter->label >= 0) {
		add_label(exporter, &labels, "label", NULL, 0);
		labels.items[labels.count - 1].str = exporter->label;
	}
	if (share->tag == TAG_THROTTLED) {
		auto_free char *quota = quota_in_words(&selection->quotas.items[share->quota]);

		add_label(exporter, &labels, "quota", quota, 0);
	}
	if (selection->captures.count > 1 && !exporter->request->filter.range.to)
		add_label(exporter, &labels, "capture",
			  selection->captures.items[exporter->capture].path, 0);

	sample.n_location_id = ids.list.count;
	sample.location_id = ids.list.items;
	sample.n_value = 1;
	sample.value = &weight;
	sample.n_label = labels.count;
	sample.label = labels.pointers;
	put_element(exporter, sample, &sample);
	vec_free(&ids.list);
}

static void put_shares(struct pprof_exporter *exporter)
{
	vec_for_each(share, &exporter->shares)
		put_sample(exporter, share);
	exporter->shares.count = 0;
	map_free(&exporter->share_indexes);
}

static void add_share(struct share_reader *reader, const struct report_window *window,
		      const struct share *share, int64_t start)
{
	struct pprof_exporter *exporter = container_of(reader, struct pprof_exporter, reader);
	const uint64_t key =
		hash_mix(hash_bytes((uint64_t)share->next << 32 | share->quota, &share->thread,
				    sizeof(share->thread)),
			 (uint64_t)(share->tag * STATE_COUNT + share->state) << 32 | share->stack);
	uint64_t index;

	(void)start;
	if (window->id != exporter->window || window->capture != exporter->capture ||
	    exporter->shares.count == MAX_PENDING_SHARES) {
		put_shares(exporter);
		exporter->window = window->id;
		exporter->capture = window->capture;
		exporter->label = window->raw_label ? label_index(exporter, window->raw_label) : -1;
	}
	if (numbers_get(&exporter->share_indexes, key, &index)) {
		exporter->shares.items[index].weight += share->weight;
		return;
	}
	numbers_put(&exporter->share_indexes, key, exporter->shares.count);
	vec_push(&exporter->shares, *share);
}

static void set_times(const struct pprof_exporter *exporter, Pprof__Profile *header)
{
	const struct report_range *range = &exporter->request->filter.range;

	if (range->to) {
		const uint64_t shift =
			range->clock == CLOCK_REALTIME ? 0 : clock_ns(CLOCK_REALTIME) - now_ns();

		header->time_nanos = (int64_t)(range->from + shift);
		header->duration_nanos = (int64_t)(range->to - range->from);
		return;
	}
	vec_for_each(capture, &exporter->selection->captures) {
		if (!header->time_nanos || (int64_t)capture->started_realtime < header->time_nanos)
			header->time_nanos = (int64_t)capture->started_realtime;
		header->duration_nanos += (int64_t)capture->duration_ns;
	}
}

static void put_header(struct pprof_exporter *exporter)
{
	const struct selection *selection = exporter->selection;
	const struct report_event *event =
		selection->event == NO_INDEX ? NULL : &selection->events.items[selection->event];
	const struct report_event *pacing = event ?: selection->events.items;
	Pprof__Profile header = PPROF__PROFILE__INIT;
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	string_index(exporter, "");
	type.type = string_index(exporter, event ? event->name : "wall");
	type.unit = string_index(exporter, !event || event->is_time ? "nanoseconds" : "count");
	header.n_sample_type = 1;
	header.sample_type = &(Pprof__ValueType *){&type};
	header.period_type = &type;
	header.period = pacing && (event || pacing->is_time) && pacing->period
				? (int64_t)pacing->period
				: 1;
	set_times(exporter, &header);
	put(exporter, &header);
	for (int i = 0; i < COUNTER_COUNT; i++) {
		auto_free char *loss =
			xasprintf("%s: %lu", counter_info[i].help, selection->counters.value[i]);

		if (counter_info[i].is_loss && selection->counters.value[i])
			put_element(exporter, comment, string_index(exporter, loss));
	}
}

static int pprof_write(const struct report *report, FILE *out, struct error *error)
{
	const struct selection *selection = report->selections;
	struct pprof_exporter exporter = {.reader.visit = add_share,
					  .selection = selection,
					  .request = report->request,
					  .out = out,
					  .capture = NO_INDEX};

	if (deflateInit2(&exporter.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY))
		return error_set(error, -ENOMEM, "cannot start to compress the profile");
	put_header(&exporter);

	const int status = shares_read(selection, &exporter.reader, error);

	put_shares(&exporter);
	exporter.program = find_program(selection);
	put_mappings(&exporter);
	put_marks(&exporter);
	vec_for_each(location, &selection->locations)
		put_location(&exporter, location);
	for (uint32_t comm = 0; report->request->follow && comm < selection->comms.count; comm++) {
		auto_free char *frame = waits_for_frame(selection->comms.items[comm].text);

		put_mark(&exporter, mark_of_comm(selection, comm), frame);
	}
	compress_pending(&exporter, Z_FINISH);
	deflateEnd(&exporter.gzip);
	free(exporter.pending);
	map_free(&exporter.strings);
	map_free(&exporter.labels);
	map_free(&exporter.functions);
	vec_free(&exporter.shares);
	return status;
}

const struct report_format pprof_format = {
	.name = "pprof",
	.extensions = ".pb.gz .pprof .pprof.gz .pb ",
	.help = "for pprof, Parca and Pyroscope",
	.binary = true,
	.only_stacks = true,
	.can_follow = true,
	.write = pprof_write,
};
