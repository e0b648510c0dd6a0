/* perf.data: a header, the events, the records, and sections that describe the machine. */
#include <errno.h>
#include <string.h>

#include "report/format.h"
#include "report/load/reread.h"
#include "report/perf/records.h"

/* Old enough for any perf to read. */
#define ATTR_SIZE PERF_ATTR_SIZE_VER5
/* perf knows time off the CPU by this name. */
#define OFF_CPU_NAME "offcpu-time"
/* An event of its own keeps the history out of the windows' figures. */
#define BEFORE_NAME "before"
#define MISC_BUILD_ID_SIZE (1 << 15)

struct perf_section {
	uint64_t offset;
	uint64_t size;
};

struct perf_file_header {
	char magic[8];
	uint64_t size;
	uint64_t attr_size;
	struct perf_section attrs;
	struct perf_section data;
	struct perf_section unused;
	uint64_t features[4];
};

static void put_string(struct sink *sink, const char *text)
{
	sink_value(sink, (uint32_t){padded_size(text)});
	sink_text(sink, text);
}

struct perf_build_id {
	uint8_t bytes[20];
	uint8_t size; /* 0 if the module has none */
	uint8_t reserved[3];
};

static struct perf_build_id build_id_of(const struct report_module *module)
{
	struct perf_build_id id = {0};

	for (const char *hex = module->build_id ?: "";
	     id.size < sizeof(id.bytes) && hex[0] && hex[1]; hex += 2)
		id.bytes[id.size++] = strtoul((const char[]){hex[0], hex[1], '\0'}, NULL, 16);
	return id;
}

static void put_attr(const struct perf_export *export, uint32_t number, struct sink *sink)
{
	struct perf_event_attr attr = {
		.size = ATTR_SIZE,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_FIELDS,
		.sample_id_all = 1,
		.exclude_guest = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};

	if (number < export->selection->events.count) {
		const struct report_event *event = &export->selection->events.items[number];

		attr.type = event->type;
		attr.config = event->config;
		attr.freq = !event->period && event->frequency;
		attr.sample_period = event->period ?: event->frequency ?: 1;
		attr.sample_type |= export->data ? PERF_SAMPLE_ADDR : 0;
	} else if (number == before_event(export->selection)) {
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
	}
	sink_put(sink, &attr, ATTR_SIZE);
}

static void put_build_ids(const struct perf_export *export, struct sink *sink)
{
	vec_for_each(module, &export->selection->modules) {
		const struct perf_build_id id = build_id_of(module);
		const bool kernel = is_main_kernel(module);
		const char *name = kernel ? PERF_KERNEL_NAME : module->raw_path;
		const struct perf_event_header header = {
			.misc = MISC_BUILD_ID_SIZE |
				(kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER),
			.size = sizeof(header) + sizeof(int32_t) + sizeof(id) + padded_size(name),
		};

		if (!id.size || !(kernel || module->kind == MODULE_FILE))
			continue;
		sink_value(sink, header);
		sink_value(sink, (int32_t){-1}); /* the host, rather than a guest */
		sink_value(sink, id);
		sink_text(sink, name);
	}
}

static void put_host(const struct perf_export *export, struct sink *sink)
{
	put_string(sink, export->selection->captures.items[0].host);
}

static void put_release(const struct perf_export *export, struct sink *sink)
{
	put_string(sink, export->selection->captures.items[0].kernel);
}

static void put_architecture(const struct perf_export *export, struct sink *sink)
{
	put_string(sink, export->selection->captures.items[0].architecture);
}

static void put_cpus(const struct perf_export *export, struct sink *sink)
{
	uint32_t cpus = 1;

	vec_for_each(capture, &export->selection->captures)
		cpus = capture->cpus > cpus ? capture->cpus : cpus;
	sink_value(sink, (uint32_t[]){cpus, cpus});
}

static void put_command(const struct perf_export *export, struct sink *sink)
{
	sink_value(sink, (uint32_t){3});
	put_string(sink, "perfgate");
	put_string(sink, "record");
	put_string(sink, export->selection->captures.items[0].command);
}

static void put_event_names(const struct perf_export *export, struct sink *sink)
{
	const struct selection *selection = export->selection;

	sink_value(sink, (uint32_t[]){export->events.count, ATTR_SIZE});
	vec_for_each(number, &export->events) {
		put_attr(export, *number, sink);
		sink_value(sink, (uint32_t){1});
		if (*number < selection->events.count)
			put_string(sink, selection->events.items[*number].name);
		else
			put_string(sink,
				   *number == before_event(selection) ? BEFORE_NAME : OFF_CPU_NAME);
		sink_value(sink, (uint64_t){*number + 1});
	}
}

/* In the order of perf's numbers for them. */
static const struct {
	int bit;
	void (*put)(const struct perf_export *export, struct sink *sink);
} features[] = {
	{2, put_build_ids}, {3, put_host},     {4, put_release},      {6, put_architecture},
	{7, put_cpus},	    {11, put_command}, {12, put_event_names},
};

static uint64_t size_of(const struct perf_export *export,
			void (*put)(const struct perf_export *export, struct sink *sink))
{
	struct sink counter = {0};

	put(export, &counter);
	return counter.size;
}

static void put_file(const struct perf_export *export, struct sink *sink)
{
	const size_t events = export->events.count;
	struct perf_file_header header = {
		.magic = {'P', 'E', 'R', 'F', 'I', 'L', 'E', '2'},
		.size = sizeof(header),
		.attr_size = ATTR_SIZE + sizeof(struct perf_section),
		.attrs.offset = sizeof(header) + events * sizeof(uint64_t),
	};

	header.attrs.size = events * header.attr_size;
	header.data = (struct perf_section){header.attrs.offset + header.attrs.size,
					    size_of(export, perf_put_records)};
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		header.features[0] |= 1ULL << features[i].bit;
	sink_value(sink, header);
	vec_for_each(number, &export->events)
		sink_value(sink, (uint64_t){*number + 1});
	for (size_t i = 0; i < events; i++) {
		put_attr(export, export->events.items[i], sink);
		sink_value(sink, (struct perf_section){sizeof(header) + i * sizeof(uint64_t),
						       sizeof(uint64_t)});
	}
	perf_put_records(export, sink);

	struct perf_section section = {sink->size + ARRAY_SIZE(features) * sizeof(section), 0};

	for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
		section = (struct perf_section){section.offset + section.size,
						size_of(export, features[i].put)};
		sink_value(sink, section);
	}
	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		features[i].put(export, sink);
}

struct gatherer {
	struct share_reader reader;
	struct perf_export *export;
	const struct report_capture *earliest;
	bool has_waits;
	bool too_many;
};

/* On the earliest capture's CLOCK_MONOTONIC; the others may be from later boots. */
static uint64_t file_time(const struct gatherer *gatherer, const struct report_window *window,
			  int64_t time)
{
	const struct report_capture *capture =
		&gatherer->export->selection->captures.items[window->capture];

	return gatherer->earliest->started_monotonic +
	       (capture->started_realtime - gatherer->earliest->started_realtime) + (uint64_t)time;
}

static void add_entry(struct gatherer *gatherer, struct perf_entry entry)
{
	/* Sorting takes as much again. */
	gatherer->too_many |=
		!allowance_take(gatherer->export->selection->allowance, 2 * sizeof(entry));
	gatherer->export->has_tag[entry.tag] = true;
	if (!gatherer->too_many)
		vec_push(&gatherer->export->entries, entry);
}

static void gather_wait(struct share_reader *reader, const struct report_window *window,
			const struct share *share, int64_t start)
{
	struct gatherer *gatherer = container_of(reader, struct gatherer, reader);

	if (share->state != STATE_BLOCKED && share->state != STATE_RUNNABLE)
		return;
	gatherer->has_waits = true;
	add_entry(gatherer,
		  (struct perf_entry){file_time(gatherer, window, start), share->weight, 0,
				      share->thread, share->stack, window->cpu,
				      gatherer->export->selection->events.count, share->tag});
}

static void gather_sample(struct share_reader *reader, const struct report_window *window,
			  const struct report_sample *sample)
{
	struct gatherer *gatherer = container_of(reader, struct gatherer, reader);
	const struct share share = share_of_sample(gatherer->export->selection, window, sample);

	add_entry(gatherer,
		  (struct perf_entry){file_time(gatherer, window, sample->time), sample->weight,
				      sample->data_address, sample->thread, sample->stack,
				      sample->cpu, sample->event, share.tag});
}

static void gather_before(struct share_reader *reader, const struct report_window *window,
			  const struct report_sample *sample)
{
	struct gatherer *gatherer = container_of(reader, struct gatherer, reader);
	const struct selection *selection = gatherer->export->selection;

	add_entry(gatherer, (struct perf_entry){file_time(gatherer, window, sample->time),
						sample->weight, 0, sample->thread, sample->stack,
						sample->cpu, before_event(selection),
						share_before(selection, window, sample).tag});
}

static int compare_entries(const void *left, const void *right)
{
	return order(((const struct perf_entry *)left)->time,
		     ((const struct perf_entry *)right)->time);
}

static int gather(struct perf_export *export, struct error *error)
{
	const struct selection *selection = export->selection;
	struct gatherer gatherer = {.reader = {gather_wait, gather_sample, gather_before},
				    .export = export,
				    .earliest = earliest_capture(selection)};

	vec_for_each(capture, &selection->captures)
		export->data |= capture->data;

	const int status = shares_read(selection, &gatherer.reader, error);

	if (status)
		return status;
	if (gatherer.too_many)
		return allowance_refuse(selection->allowance, "the perf format", error);
	vec_sort(&export->entries, compare_entries);

	/* Viewers take the first event for the main one. */
	for (uint32_t number = 0; number < selection->events.count; number++)
		if (!selection->one_event || number == selection->event)
			vec_push(&export->events, number);
	if (gatherer.has_waits)
		vec_push(&export->events, selection->events.count);
	if (selection->before.samples)
		vec_push(&export->events, before_event(selection));
	return 0;
}

static int perf_write(const struct report *report, FILE *out, struct error *error)
{
	const struct selection *selection = report->selections;
	struct perf_export export = {.selection = selection, .request = report->request};

	if (!selection->events.count)
		return error_set(error, -EINVAL, "there is no event to export");

	const int status = gather(&export, error);

	if (!status)
		put_file(&export, &(struct sink){out, 0});
	vec_free(&export.events);
	vec_free(&export.entries);
	return status;
}

const struct report_format perf_format = {
	.name = "perf",
	.extensions = ".data .perf ",
	.help = "perf.data, for perf report, annotate and script, and samply",
	.binary = true,
	.only_stacks = true,
	.needs_addresses = true,
	.base_apart = true,
	.write = perf_write,
};
