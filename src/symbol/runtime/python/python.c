#include "symbol/runtime/python/python.h"

#include "base/text.h"
#include "os/process.h"
#include "symbol/runtime/python/build.h"
#include "symbol/runtime/python/interleave.h"
#include "symbol/runtime/python/walk.h"

/* Each takes several system calls, and is rarely needed. */
#define MAX_LATE_READS 128

struct python_process {
	struct runtime runtime;
	struct pg_python python;
	struct python_codes *codes;
};

/* The naming of one stack. */
struct python_naming {
	const struct python_process *process;
	uint64_t time;
	struct python_reader *reader; /* of code objects; or NULL */
	unsigned int late_reads;
};

static struct python_build *build_of(struct runtime_build *build)
{
	return container_of(build, struct python_build, build);
}

static struct python_process *process_of(struct runtime *runtime)
{
	return container_of(runtime, struct python_process, runtime);
}

static void free_build(struct runtime_build *build)
{
	python_codes_free(&build_of(build)->codes);
}

static enum frame_role role_of(const char *path, const struct frame *frame)
{
	/* The collector is a cause in its own right. */
	if (starts_with(frame->function, "gc_collect_main"))
		return FRAME_NATIVE;
	/* Any other file is a program that has the interpreter linked in. */
	return starts_with(basename(path), "python", "libpython") ||
			       starts_with(frame->function, "Py", "_Py")
		       ? FRAME_RUNTIME
		       : FRAME_NATIVE;
}

static struct runtime *open_process(const struct runtime *common)
{
	struct python_build *build = build_of(common->build);
	struct python_process *process = xmalloc(sizeof(*process));

	*process = (struct python_process){*common, build->python, &build->codes};
	process->python.code_type += common->bias;
	process->python.file_start += common->bias;
	process->python.file_end += common->bias;
	return &process->runtime;
}

static void plan_copy(struct runtime *runtime, struct pg_runtime *plan)
{
	plan->kind = PG_RUNTIME_PYTHON;
	plan->python = process_of(runtime)->python;
}

static void learn(const struct python_process *process, struct python_copy copy, uint64_t time)
{
	for (struct python_item item; python_copy_next(&copy, &item);)
		if (item.entry.kind == PG_PYTHON_CODE)
			python_codes_learn(process->codes, &process->runtime, &item, time);
}

static void note(struct runtime *runtime, const struct raw_stack *raw)
{
	const struct python_process *process = process_of(runtime);

	learn(process, (struct python_copy){raw->runtime_copy, raw->runtime_size}, raw->time);
	python_codes_trim(process->codes, 0);
}

/*
 * A description may have been lost, or have had no room, or have been in a page that was not in
 * memory. What is at the address now is learnt under its own stamp, so it names no other's frame.
 */
static const struct resolved_site *site_of(struct python_naming *naming,
					   const struct pg_python_entry *entry)
{
	const struct python_process *process = naming->process;
	const struct runtime *runtime = &process->runtime;
	const struct resolved_site *site =
		python_codes_site(process->codes, runtime, entry, naming->time);

	if (!site && naming->late_reads++ < MAX_LATE_READS) {
		if (!naming->reader)
			naming->reader = python_reader_new(runtime, &process->python);
		learn(process, python_read_code(naming->reader, entry->address), naming->time);
		site = python_codes_site(process->codes, runtime, entry, naming->time);
	}
	return site ?: process->codes->unnamed;
}

static void name_frames(struct python_naming *naming, struct python_copy copy,
			struct python_stack *stack)
{
	struct python_item item;

	stack->ending = PYTHON_BROKEN;
	stack->site_count = stack->group_count = 0;
	while (stack->ending == PYTHON_BROKEN && python_copy_next(&copy, &item)) {
		const enum pg_python_entry_kind kind = item.entry.kind;

		if (kind == PG_PYTHON_FULL || stack->site_count == MAX_STACK_DEPTH ||
		    stack->group_count == MAX_STACK_DEPTH - 1)
			stack->ending = PYTHON_TOO_DEEP;
		else if (kind == PG_PYTHON_ROOT)
			stack->ending = PYTHON_WHOLE;
		else if (kind == PG_PYTHON_FRAME)
			stack->sites[stack->site_count++] = site_of(naming, &item.entry);
		else if (kind == PG_PYTHON_EVALUATOR)
			stack->groups[stack->group_count++] =
				(struct python_group){stack->site_count, item.entry.address};
	}

	const size_t grouped = stack->group_count ? stack->groups[stack->group_count - 1].end : 0;

	/* Frames are believed once the walk has come to their evaluator. */
	if (stack->ending == PYTHON_TOO_DEEP)
		stack->groups[stack->group_count++] = (struct python_group){stack->site_count, 0};
	else if (grouped < stack->site_count)
		stack->ending = PYTHON_BROKEN;
}

static void add_frames(struct runtime *runtime, const struct raw_stack *raw,
		       struct unwound_stack *trace)
{
	const struct python_process *process = process_of(runtime);
	struct python_naming naming = {process, raw->time, NULL, 0};
	struct python_copy copy = {raw->runtime_copy, raw->runtime_size};
	auto_free struct python_reader *reader = NULL;
	struct python_stack stack;

	python_codes_trim(process->codes, 0);
	if (raw->sleep.tid) {
		reader = python_reader_new(runtime, &process->python);
		copy = python_read_thread(reader, raw->thread_pointer);
		if (!thread_has_slept_since((pid_t)raw->sleep.tid, raw->sleep.switches))
			copy.size = 0;
	}
	name_frames(&naming, copy, &stack);
	free(naming.reader);
	python_interleave(&stack, process->codes, trace);
}

/* The main interpreter's GIL is the only futex in _PyRuntime. Others' are known by name. */
static enum reason wait_reason(struct runtime *runtime, uint64_t futex, const struct stack *stack)
{
	if (futex && range_holds(build_of(runtime->build)->state, futex - runtime->bias))
		return REASON_GIL;
	for (size_t i = 0; stack && i < stack->count; i++) {
		const struct location *location = stack->locations[i];
		const struct frame *frame = &location->frames[location->frame_count - 1];

		if (frame->role == FRAME_RUNTIME && starts_with(frame->function, "take_gil"))
			return REASON_GIL;
		if (frame->role != FRAME_NATIVE)
			break;
	}
	return REASON_OTHER;
}

static bool forget_before(struct runtime *runtime, uint64_t time)
{
	python_codes_trim(process_of(runtime)->codes, time);
	/* The resolver's cache never has these sites. */
	return false;
}

const struct runtime_ops python_runtime = {
	.library = "libpython",
	.own_files = (const char *const[]){"*/lib-dynload/*.cpython-*.so", NULL},
	.gives = "functions, files and lines; waits for the GIL",
	.pauses = (const struct pause_probe[]){{"usdt", "python:gc__start", "python:gc__done"},
					       {"func", "gc_collect_main", NULL},
					       {"func", "_PyGC_Collect", NULL},
					       {0}},
	.recognise = python_recognise,
	.free_build = free_build,
	.role_of = role_of,
	.open = open_process,
	.plan_copy = plan_copy,
	.note = note,
	.add_frames = add_frames,
	.wait_reason = wait_reason,
	.forget_before = forget_before,
};
