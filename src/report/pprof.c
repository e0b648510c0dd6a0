/*
 * pprof's gzipped profile, with the stacks and weights of the folded format.
 *
 * Protocol buffers merge when they follow each other, so each element leaves at once as a Profile
 * of its own, and the whole is never in memory.
 */
#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "pprof.pb-c.h"
#include "report/formats.h"
#include "report/shares.h"
#include "report/tally.h"

#define CHUNK_BYTES 65536
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define MAX_LABELS 7

/* Locations that stand for no code follow the model's own: one for each state, then this. */
#define MARK_UNATTRIBUTED STATE_COUNT

struct exporter {
	struct share_visitor visitor;
	const struct model *model;
	const struct report_request *request;
	FILE *out;
	z_stream gzip;
	uint8_t *pending;
	size_t pending_size;
	struct map strings;
	struct map functions;
	const struct model_window *window; /* whose shares are being summed */
	struct tally shares;
};

static void compress_pending(struct exporter *exporter, int flush)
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

static void put(struct exporter *exporter, const Pprof__Profile *part)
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

static int64_t string_index(struct exporter *exporter, const char *text)
{
	const char *known = text ?: "";
	const uint64_t key = hash_text(0, known);
	uint64_t index;

	if (!numbers_get(&exporter->strings, key, &index)) {
		index = exporter->strings.count;
		numbers_put(&exporter->strings, key, index);
		put_element(exporter, string_table, (char *)known);
	}
	return (int64_t)index;
}

static uint64_t function_id(struct exporter *exporter, const char *name, const char *file)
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

/* A file's addresses are offsets in it, so its mapping starts at 0. */
static void put_mappings(struct exporter *exporter)
{
	vec_for_each(module, &exporter->model->modules) {
		Pprof__Mapping mapping = PPROF__MAPPING__INIT;

		mapping.id = module - exporter->model->modules.items + 1;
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

static void put_location(struct exporter *exporter, const struct model_location *from)
{
	const struct model *model = exporter->model;
	auto_free Pprof__Line *lines = xcalloc(from->frames.count, sizeof(*lines));
	auto_free Pprof__Line **pointers = xcalloc(from->frames.count, sizeof(*pointers));
	Pprof__Location location = PPROF__LOCATION__INIT;

	location.id = from - model->locations.items + 1;
	location.mapping_id = from->module + 1;
	location.address = from->address;
	location.line = pointers;
	span_for_each(frame, &model->frames, from->frames) {
		Pprof__Line *line = &lines[location.n_line];

		pprof__line__init(line);
		line->function_id = function_id(
			exporter, model->functions.items[frame->function].name, frame->file);
		line->line = frame->line;
		pointers[location.n_line++] = line;
	}
	put_element(exporter, location, &location);
}

static uint64_t mark_id(const struct model *model, unsigned int mark)
{
	return model->locations.count + 1 + mark;
}

static void put_marks(struct exporter *exporter)
{
	for (unsigned int mark = STATE_RUNNABLE; mark <= MARK_UNATTRIBUTED; mark++) {
		auto_free char *name = xasprintf(
			"[%s]", mark == MARK_UNATTRIBUTED ? "unattributed" : state_name(mark));
		Pprof__Location location = PPROF__LOCATION__INIT;
		Pprof__Line line = PPROF__LINE__INIT;

		line.function_id = function_id(exporter, name, NULL);
		location.id = mark_id(exporter->model, mark);
		location.n_line = 1;
		location.line = &(Pprof__Line *){&line};
		put_element(exporter, location, &location);
	}
}

struct labels {
	Pprof__Label items[MAX_LABELS];
	Pprof__Label *pointers[MAX_LABELS];
	size_t count;
};

/* With TEXT, or if that is NULL with NUMBER. */
static void add_label(struct exporter *exporter, struct labels *labels, const char *key,
		      const char *text, int64_t number)
{
	Pprof__Label *label = &labels->items[labels->count];

	pprof__label__init(label);
	label->key = string_index(exporter, key);
	label->str = string_index(exporter, text);
	label->num = number;
	labels->pointers[labels->count++] = label;
}

static void put_sample(struct exporter *exporter, uint32_t thread, uint32_t stack, enum state state,
		       int64_t weight)
{
	const struct model *model = exporter->model;
	const struct model_window *window = exporter->window;
	const struct model_span locations =
		stack == MODEL_NONE ? (struct model_span){0} : model->stacks.items[stack].locations;
	auto_free uint64_t *ids = xcalloc(locations.count + 2, sizeof(*ids));
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	struct labels labels = {0};

	if (state != STATE_RUNNING)
		ids[sample.n_location_id++] = mark_id(model, state);
	if (stack == MODEL_NONE && state != STATE_UNSAMPLED)
		ids[sample.n_location_id++] = mark_id(model, MARK_UNATTRIBUTED);
	span_for_each(location, &model->stack_locations, locations)
		ids[sample.n_location_id++] = *location + 1;

	add_label(exporter, &labels, "window", NULL, window->id);
	add_label(exporter, &labels, "state", state_name(state), 0);
	add_label(exporter, &labels, "comm", model_comm(model, thread), 0);
	add_label(exporter, &labels, "pid", NULL, model->threads.items[thread].pid);
	add_label(exporter, &labels, "tid", NULL, model->threads.items[thread].tid);
	if (window->label != MODEL_NONE)
		add_label(exporter, &labels, "label", model->labels.items[window->label].text, 0);
	if (model->captures.count > 1 && !exporter->request->range.to)
		add_label(exporter, &labels, "capture", model->captures.items[window->capture].path,
			  0);

	sample.location_id = ids;
	sample.n_value = 1;
	sample.value = &weight;
	sample.n_label = labels.count;
	sample.label = labels.pointers;
	put_element(exporter, sample, &sample);
}

static void put_window(struct exporter *exporter)
{
	vec_for_each(entry, &exporter->shares.entries)
		put_sample(exporter, (entry->key >> 32) / STATE_COUNT, (uint32_t)entry->key,
			   (entry->key >> 32) % STATE_COUNT, (int64_t)entry->weight);
	tally_free(&exporter->shares);
}

static void add_share(struct share_visitor *visitor, const struct share *share)
{
	struct exporter *exporter = container_of(visitor, struct exporter, visitor);
	const struct model *model = exporter->model;

	if (share->window != exporter->window) {
		put_window(exporter);
		report_progress(exporter->request, "writing", share->window - model->windows.items,
				model->windows.count);
	}
	exporter->window = share->window;
	tally_add(&exporter->shares,
		  ((uint64_t)share->thread * STATE_COUNT + share->state) << 32 | share->stack,
		  share->weight);
}

static void set_times(const struct exporter *exporter, Pprof__Profile *header)
{
	const struct report_range *range = &exporter->request->range;

	if (range->to) {
		const uint64_t shift =
			range->clock == CLOCK_REALTIME ? 0 : clock_ns(CLOCK_REALTIME) - now_ns();

		header->time_nanos = (int64_t)(range->from + shift);
		header->duration_nanos = (int64_t)(range->to - range->from);
		return;
	}
	vec_for_each(capture, &exporter->model->captures) {
		if (!header->time_nanos || (int64_t)capture->started_realtime < header->time_nanos)
			header->time_nanos = (int64_t)capture->started_realtime;
		header->duration_nanos += (int64_t)capture->duration_ns;
	}
}

static void put_header(struct exporter *exporter)
{
	const struct model *model = exporter->model;
	const struct model_event *event =
		model->event == MODEL_NONE ? NULL : &model->events.items[model->event];
	const struct model_event *pacing = event ?: model->events.items;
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
			xasprintf("%s: %lu", counter_info[i].help, model->counters.value[i]);

		if (counter_info[i].is_loss && model->counters.value[i])
			put_element(exporter, comment, string_index(exporter, loss));
	}
}

int pprof_write(const struct model *model, const struct report_request *request, FILE *out,
		struct error *error)
{
	struct exporter exporter = {
		.visitor.visit = add_share, .model = model, .request = request, .out = out};

	if (deflateInit2(&exporter.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY))
		return error_set(error, -ENOMEM, "cannot start to compress the profile");
	put_header(&exporter);
	put_mappings(&exporter);
	vec_for_each(location, &model->locations)
		put_location(&exporter, location);
	put_marks(&exporter);
	shares_walk(model, POPULATION_MERGED, &exporter.visitor);
	put_window(&exporter);
	compress_pending(&exporter, Z_FINISH);
	deflateEnd(&exporter.gzip);
	free(exporter.pending);
	map_free(&exporter.strings);
	map_free(&exporter.functions);
	return 0;
}
