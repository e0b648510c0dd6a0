/*
 * Protocol buffers merge when they follow each other, so each element leaves at once as a Profile
 * of its own, and the whole is never in memory.
 */
#include "report/pprof/encoder.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "os/clock.h"
#include "report/common/words.h"

#define CHUNK_BYTES 65536
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MAX_RECENT_LABELS 65536

/*
 * Ids count from 1 in the order of their table, or Parca refuses the profile. The first locations
 * stand for no code: one for each state but running, whose number is its id, then these.
 * With --follow, one for each thread name comes after those of the code.
 */
#define MARK_UNATTRIBUTED STATE_COUNT
#define MARK_OF_TAG(tag) (MARK_UNATTRIBUTED + (tag))
#define FIRST_CODE_LOCATION MARK_OF_TAG(TAG_COUNT)

static void compress_pending(struct pprof_encoder *encoder, int flush)
{
	z_stream *gzip = &encoder->gzip;
	uint8_t chunk[CHUNK_BYTES / 4];

	gzip->next_in = encoder->pending;
	gzip->avail_in = encoder->pending_size;
	do {
		gzip->next_out = chunk;
		gzip->avail_out = sizeof(chunk);
		deflate(gzip, flush);
		fwrite(chunk, 1, sizeof(chunk) - gzip->avail_out, encoder->out);
	} while (!gzip->avail_out);
	encoder->pending_size = 0;
}

static void put(struct pprof_encoder *encoder, const Pprof__Profile *part)
{
	const size_t size = encoder->pending_size + pprof__profile__get_packed_size(part);

	encoder->pending = xrealloc(encoder->pending, size > CHUNK_BYTES ? size : CHUNK_BYTES, 1);
	pprof__profile__pack(part, encoder->pending + encoder->pending_size);
	encoder->pending_size = size;
	if (size > CHUNK_BYTES / 2)
		compress_pending(encoder, Z_NO_FLUSH);
}

#define put_element(encoder, field, element)                                                       \
	do {                                                                                       \
		Pprof__Profile part_ = PPROF__PROFILE__INIT;                                       \
		__typeof__(*part_.field) element_ = (element);                                     \
		part_.n_##field = 1;                                                               \
		part_.field = &element_;                                                           \
		put(encoder, &part_);                                                              \
	} while (0)

static int64_t index_in(struct pprof_encoder *encoder, struct map *known, const char *text)
{
	const uint64_t key = hash_text(0, text);
	uint64_t index;

	if (!numbers_get(known, key, &index)) {
		index = encoder->string_count++;
		numbers_put(known, key, index);
		put_element(encoder, string_table, (char *)text);
	}
	return (int64_t)index;
}

static int64_t string_index(struct pprof_encoder *encoder, const char *text)
{
	return index_in(encoder, &encoder->strings, text ?: "");
}

int64_t pprof_window_label(struct pprof_encoder *encoder, const char *raw)
{
	auto_free char *text = text_escape(raw, NULL);

	if (encoder->labels.count == MAX_RECENT_LABELS)
		map_free(&encoder->labels);
	return *text ? index_in(encoder, &encoder->labels, text) : 0;
}

static uint64_t function_id(struct pprof_encoder *encoder, const char *name, const char *file)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.name = string_index(encoder, name);
	function.filename = string_index(encoder, file);

	const uint64_t key = (uint64_t)function.name << 32 | (uint64_t)function.filename;

	if (!numbers_get(&encoder->functions, key, &function.id)) {
		function.id = encoder->functions.count + 1;
		numbers_put(&encoder->functions, key, function.id);
		put_element(encoder, function, &function);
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
static uint32_t swap_program(const struct pprof_encoder *encoder, uint32_t index)
{
	return index == encoder->program ? 0 : index ?: encoder->program;
}

/* A file's addresses are offsets in it, so its mapping starts at 0. */
static void put_mappings(struct pprof_encoder *encoder)
{
	for (uint32_t i = 0; i < encoder->selection->modules.count; i++) {
		const struct report_module *module =
			&encoder->selection->modules.items[swap_program(encoder, i)];
		Pprof__Mapping mapping = PPROF__MAPPING__INIT;

		mapping.id = encoder->earlier_mappings + i + 1;
		mapping.memory_start = module->base;
		mapping.memory_limit = UINT64_MAX;
		mapping.filename = string_index(encoder, module->path);
		mapping.build_id = string_index(encoder, module->build_id);
		/* All that can be named is, so no reader need look for the files. */
		mapping.has_functions = mapping.has_filenames = true;
		mapping.has_line_numbers = mapping.has_inline_frames = true;
		put_element(encoder, mapping, &mapping);
	}
}

static void put_location(struct pprof_encoder *encoder, const struct report_location *from)
{
	const struct selection *selection = encoder->selection;
	auto_free Pprof__Line *lines = xcalloc(from->frames.count, sizeof(*lines));
	auto_free Pprof__Line **pointers = xcalloc(from->frames.count, sizeof(*pointers));
	Pprof__Location location = PPROF__LOCATION__INIT;

	location.id = encoder->earlier_locations + (from - selection->locations.items) +
		      FIRST_CODE_LOCATION;
	location.mapping_id = encoder->earlier_mappings + swap_program(encoder, from->module) + 1;
	location.address = from->address;
	location.line = pointers;
	span_for_each(frame, &selection->frames, from->frames) {
		Pprof__Line *line = &lines[location.n_line];

		pprof__line__init(line);
		line->function_id = function_id(
			encoder, selection->functions.items[frame->function].name, frame->file);
		line->line = frame->line;
		pointers[location.n_line++] = line;
	}
	put_element(encoder, location, &location);
}

static void put_mark(struct pprof_encoder *encoder, uint64_t id, const char *name)
{
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT;

	line.function_id = function_id(encoder, name, NULL);
	location.id = encoder->earlier_locations + id;
	location.n_line = 1;
	location.line = &(Pprof__Line *){&line};
	put_element(encoder, location, &location);
}

static void put_marks(struct pprof_encoder *encoder)
{
	for (enum thread_state state = STATE_RUNNABLE; state < STATE_COUNT; state++) {
		auto_free char *name = xasprintf("[%s]", state_name(state));

		put_mark(encoder, state, name);
	}
	put_mark(encoder, MARK_UNATTRIBUTED, "[unattributed]");
	for (enum share_tag tag = TAG_NONE + 1; tag < TAG_COUNT; tag++)
		put_mark(encoder, MARK_OF_TAG(tag), tag_frame(tag));
}

static uint64_t mark_of_comm(const struct selection *selection, uint32_t comm)
{
	return FIRST_CODE_LOCATION + selection->locations.count + comm;
}

void pprof_put_locations(struct pprof_encoder *encoder)
{
	const struct selection *selection = encoder->selection;

	put_marks(encoder);
	vec_for_each(location, &selection->locations)
		put_location(encoder, location);
	for (uint32_t comm = 0; encoder->request->follow && comm < selection->comms.count; comm++) {
		auto_free char *frame = waits_for_frame(selection->comms.items[comm].text);

		put_mark(encoder, mark_of_comm(selection, comm), frame);
	}
}

void pprof_turn_to(struct pprof_encoder *encoder, const struct selection *selection)
{
	const struct selection *last = encoder->selection;

	encoder->earlier_mappings += last->modules.count;
	encoder->earlier_locations +=
		mark_of_comm(last, encoder->request->follow ? last->comms.count : 0) - 1;
	encoder->selection = selection;
	encoder->program = find_program(selection);
	put_mappings(encoder);
}

uint64_t pprof_frame(struct pprof_encoder *encoder, const char *name)
{
	const uint64_t key = hash_text(0, name);
	uint64_t id;

	if (!numbers_get(&encoder->frames, key, &id)) {
		id = encoder->frames.count + 1;
		numbers_put(&encoder->frames, key, id);
		put_mark(encoder, id, name);
	}
	return id;
}

static void add_stack(const struct selection *selection, uint32_t stack,
		      struct pprof_sample *sample)
{
	if (stack == NO_INDEX)
		return;
	span_for_each(location, &selection->stack_locations,
		      selection->stacks.items[stack].locations)
		vec_push(&sample->locations, *location + FIRST_CODE_LOCATION);
}

static void add_chain(const struct selection *selection, uint32_t next, struct pprof_sample *sample)
{
	if (next == NO_INDEX)
		return;

	const struct report_link *link = &selection->links.items[next];

	add_chain(selection, link->next, sample);
	add_stack(selection, link->stack, sample);
	vec_push(&sample->locations, mark_of_comm(selection, link->thread.comm));
}

void pprof_add_stack(const struct selection *selection, const struct share *share,
		     struct pprof_sample *sample)
{
	add_chain(selection, share->next, sample);
	if (share->state != STATE_RUNNING)
		vec_push(&sample->locations, share->state);
	if (share->tag != TAG_NONE)
		vec_push(&sample->locations, MARK_OF_TAG(share->tag));
	if (share->stack == NO_INDEX && share->state != STATE_UNSAMPLED)
		vec_push(&sample->locations, MARK_UNATTRIBUTED);
	add_stack(selection, share->stack, sample);
}

Pprof__Label *pprof_add_label(struct pprof_encoder *encoder, struct pprof_sample *sample,
			      const char *key, const char *text, int64_t number)
{
	Pprof__Label *label = &sample->labels[sample->label_count++];

	pprof__label__init(label);
	label->key = string_index(encoder, key);
	label->str = string_index(encoder, text);
	label->num = number;
	return label;
}

void pprof_add_state_labels(struct pprof_encoder *encoder, const struct share *share,
			    struct pprof_sample *sample)
{
	pprof_add_label(encoder, sample, "state", state_name(share->state), 0);
	if (share->tag == TAG_THROTTLED) {
		auto_free char *quota =
			quota_in_words(&encoder->selection->quotas.items[share->quota]);

		pprof_add_label(encoder, sample, "quota", quota, 0);
	}
}

void pprof_put_sample(struct pprof_encoder *encoder, struct pprof_sample *sample, uint64_t weight)
{
	Pprof__Sample element = PPROF__SAMPLE__INIT;
	Pprof__Label *labels[PPROF_MAX_LABELS];
	int64_t value = (int64_t)weight;

	for (size_t i = 0; i < sample->label_count; i++)
		labels[i] = &sample->labels[i];
	vec_for_each(id, &sample->locations)
		*id += encoder->earlier_locations;
	element.n_location_id = sample->locations.count;
	element.location_id = sample->locations.items;
	element.n_value = 1;
	element.value = &value;
	element.n_label = sample->label_count;
	element.label = labels;
	put_element(encoder, sample, &element);
	vec_free(&sample->locations);
}

void pprof_put_comment(struct pprof_encoder *encoder, const char *text)
{
	put_element(encoder, comment, string_index(encoder, text));
}

/* A range with both ends is the profile's time. Otherwise that is what was recorded within it. */
static void set_times(const struct pprof_encoder *encoder, Pprof__Profile *header)
{
	const struct report_range *range = &encoder->request->filter.range;
	const uint64_t shift = range->to && range->clock != CLOCK_REALTIME
				       ? clock_ns(CLOCK_REALTIME) - now_ns()
				       : 0;
	const uint64_t from = range->from + shift;
	const uint64_t to = range->to ? range->to + shift : RANGE_NO_END;

	if (range->from && range->to != RANGE_NO_END) {
		header->time_nanos = (int64_t)from;
		header->duration_nanos = (int64_t)(to - from);
		return;
	}
	vec_for_each(capture, &encoder->selection->captures) {
		const uint64_t start = MAX(times_of_day_in(capture).from, from);
		const uint64_t end = MIN(times_of_day_in(capture).to, to);

		if (end < start)
			continue;
		if (!header->time_nanos || (int64_t)start < header->time_nanos)
			header->time_nanos = (int64_t)start;
		header->duration_nanos += (int64_t)(end - start);
	}
}

static void put_header(struct pprof_encoder *encoder, const char *sample_type)
{
	const struct selection *selection = encoder->selection;
	const struct report_event *event =
		selection->event == NO_INDEX ? NULL : &selection->events.items[selection->event];
	const struct report_event *pacing = event ?: selection->events.items;
	Pprof__Profile header = PPROF__PROFILE__INIT;
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	string_index(encoder, "");
	type.type = string_index(encoder, sample_type);
	type.unit = string_index(encoder, !event || event->is_time ? "nanoseconds" : "count");
	header.n_sample_type = 1;
	header.sample_type = &(Pprof__ValueType *){&type};
	header.period_type = &type;
	header.period = pacing && (event || pacing->is_time) && pacing->period
				? (int64_t)pacing->period
				: 1;
	set_times(encoder, &header);
	put(encoder, &header);
	for (int i = 0; i < COUNTER_COUNT; i++) {
		auto_free char *loss =
			xasprintf("%s: %lu", counter_info[i].help, selection->counters.value[i]);

		if (counter_info[i].is_loss && selection->counters.value[i])
			pprof_put_comment(encoder, loss);
	}
}

const char *pprof_sample_type(const struct selection *selection)
{
	return selection->event == NO_INDEX ? "wall"
					    : selection->events.items[selection->event].name;
}

int pprof_begin(struct pprof_encoder *encoder, const struct report *report, const char *sample_type,
		FILE *out, struct error *error)
{
	*encoder = (struct pprof_encoder){.selection = report->selections,
					  .request = report->request,
					  .out = out,
					  .program = find_program(report->selections)};
	if (deflateInit2(&encoder->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY))
		return error_set(error, -ENOMEM, "cannot start to compress the profile");
	put_header(encoder, sample_type);
	put_mappings(encoder);
	return 0;
}

uint64_t pprof_end(struct pprof_encoder *encoder)
{
	compress_pending(encoder, Z_FINISH);

	const uint64_t size = encoder->gzip.total_in;

	deflateEnd(&encoder->gzip);
	free(encoder->pending);
	map_free(&encoder->strings);
	map_free(&encoder->labels);
	map_free(&encoder->functions);
	map_free(&encoder->frames);
	return size;
}
