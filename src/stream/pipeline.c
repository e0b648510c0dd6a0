#include "stream/pipeline.h"

#include <string.h>
#include <sys/uio.h>

#include "base/memory.h"
#include "arch/machine.h"

/* For a hung thread with --stacks fp, whose chain the kernel cannot walk. */
#define HUNG_STACK_BYTES 16384

static struct pipeline *pipeline_of(struct assembler *assembler)
{
	return container_of(assembler, struct pipeline, assembler);
}

static void name_waker(const struct pipeline *pipeline, const struct record *wake,
		       struct wait *wait)
{
	const char *interrupt = NULL;

	wait->waker = wake->waker;
	wait->waker_stack = symbolizer_waker(pipeline->symbolizer, wake->raw.kernel,
					     wake->raw.kernel_count, &interrupt);
	if (!interrupt)
		return;
	wait->waker = (struct thread){0};
	snprintf(wait->waker.comm, sizeof(wait->waker.comm), "%s", interrupt);
}

static void name(struct assembler *assembler, struct record *record)
{
	const struct pipeline *pipeline = pipeline_of(assembler);
	const struct raw_stack *raw = &record->raw;

	if (record->kind == RECORD_SAMPLE) {
		struct sample *sample = &record->sample;

		sample->stack = symbolizer_stack(pipeline->symbolizer, raw);
		if (pipeline->data && sample->data_address)
			sample->data_mapping = symbolizer_data_mapping(
				pipeline->symbolizer, raw->pid, raw->time, sample->data_address);
		return;
	}
	if (raw->kernel_count || raw->registers)
		record->wait.stack = symbolizer_stack(pipeline->symbolizer, raw);
	if (record->wake)
		name_waker(pipeline, record->wake, &record->wait);
}

static int64_t add_window(struct assembler *assembler, const struct window *window)
{
	return capture_add_window(pipeline_of(assembler)->writer, window);
}

static void update_window(struct assembler *assembler, int64_t id, const struct window *window)
{
	capture_update_window(pipeline_of(assembler)->writer, id, window);
}

static void add_record(struct assembler *assembler, int64_t id, const struct record *record)
{
	if (record->kind == RECORD_SAMPLE)
		capture_add_sample(pipeline_of(assembler)->writer, id, &record->sample);
	else
		capture_add_wait(pipeline_of(assembler)->writer, id, &record->wait);
}

void pipeline_init(struct pipeline *pipeline, uint32_t stack_bytes, bool data, size_t byte_limit)
{
	static const struct assembler_ops ops = {name, add_window, update_window, add_record};

	*pipeline = (struct pipeline){
		.assembler = {.ops = &ops, .byte_limit = byte_limit},
		/* Only the target's records come here, though perhaps not all of them. */
		.symbolizer = symbolizer_new(data),
		.stack_bytes = stack_bytes ? stack_bytes : HUNG_STACK_BYTES,
		.data = data,
	};
}

void pipeline_free(struct pipeline *pipeline)
{
	assembler_free(&pipeline->assembler);
	symbolizer_free(pipeline->symbolizer);
}

/* The kernel copies only the running thread's stack. A sleeping one's keeps until we read it. */
static void name_sleeper(struct pipeline *pipeline, struct record *record)
{
	auto_free uint8_t *memory = xmalloc(pipeline->stack_bytes);
	const struct iovec here = {memory, pipeline->stack_bytes};
	const struct iovec there = {(void *)record->raw.registers[REGISTER_SP],
				    pipeline->stack_bytes};
	const ssize_t size = process_vm_readv((pid_t)record->sleeper, &here, 1, &there, 1, 0);

	record->raw.memory = memory;
	record->raw.memory_size = size > 0 ? size : 0;
	record->wait.stack = symbolizer_stack(pipeline->symbolizer, &record->raw);
	record->raw = (struct raw_stack){0};
}

void pipeline_add(struct pipeline *pipeline, struct record *record)
{
	if (record->kind == RECORD_TRACKING) {
		symbolizer_track(pipeline->symbolizer, &record->tracking);
		record_free(record);
		return;
	}
	record->urgent = symbolizer_is_urgent(pipeline->symbolizer, &record->raw);
	if (record_is_of_following(record)) {
		record_free(record);
		return;
	}
	if (record->sleeper)
		name_sleeper(pipeline, record);
	assembler_add(&pipeline->assembler, record);
}

void pipeline_tidy(struct pipeline *pipeline, uint64_t now)
{
	symbolizer_forget_before(pipeline->symbolizer, assembler_tidy(&pipeline->assembler, now));
}
