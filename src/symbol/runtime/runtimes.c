#include "symbol/runtime/runtimes.h"

#include <bpf/bpf.h>

#include "base/text.h"
#include "os/kernel_version.h"
#include "os/process.h"
#include "symbol/runtime/jvm/jvm.h"
#include "symbol/runtime/node/node.h"
#include "symbol/runtime/go/go.h"
#include "symbol/runtime/python/python.h"

static const struct runtime_ops *const RUNTIMES[] = {
	&go_runtime,
	&python_runtime,
	&jvm_runtime,
	&node_runtime,
};

static bool may_be_in(const struct runtime_ops *ops, const char *path)
{
	const char *name = basename(path);

	return !strstr(name, ".so") || (ops->library && starts_with(name, ops->library));
}

bool runtime_may_be_in(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(RUNTIMES); i++)
		if (may_be_in(RUNTIMES[i], path))
			return true;
	return false;
}

static void refuse_if_unsafe(struct runtime_build *build)
{
	struct utsname system;

	if (build->ops->plan_copy && !build->refusal && !uname(&system) &&
	    !kernel_reads_user_memory_safely(&system))
		build->refusal =
			xstrdup("reading its frames could freeze this kernel; that is mended "
				"from Linux " KERNELS_SAFE_FOR_USER_READS);
}

struct runtime_build *runtime_recognise(struct binary *binary)
{
	for (size_t i = 0; binary && i < ARRAY_SIZE(RUNTIMES); i++) {
		const struct runtime_ops *ops = RUNTIMES[i];
		struct runtime_build *build =
			may_be_in(ops, binary->path) ? ops->recognise(binary) : NULL;

		if (build) {
			build->ops = ops;
			build->references = 1;
			build->is_library = binary_is_library(binary);
			refuse_if_unsafe(build);
			return build;
		}
	}
	return NULL;
}

void runtime_build_release(struct runtime_build *build)
{
	if (!build || --build->references)
		return;
	if (build->ops->free_build)
		build->ops->free_build(build);
	free(build->name);
	free(build->refusal);
	free(build);
}

static bool is_own_file(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(RUNTIMES); i++)
		if (RUNTIMES[i]->own_files && matches_any(RUNTIMES[i]->own_files, path))
			return true;
	return false;
}

void runtime_mark_frames(const struct runtime_build *build, struct location *location)
{
	const char *path = location->module->path;

	/* Where native frames are all that there is, none is folded away. */
	if (build ? build->refusal != NULL : !is_own_file(path))
		return;
	for (struct frame *frame = location->frames;
	     frame < location->frames + location->frame_count; frame++)
		frame->role = build && build->ops->role_of ? build->ops->role_of(path, frame)
							   : FRAME_RUNTIME;
}

static bool read_process(const struct target_memory *memory, uint64_t address, void *out,
			 size_t size)
{
	return process_read((pid_t)memory->pid, address, out, size) == size;
}

struct runtime *runtime_open(struct runtime_build *build, uint32_t pid, uint64_t bias)
{
	build->references++;
	return build->ops->open(&(struct runtime){build, bias, {read_process, pid}, next_uid()});
}

int runtime_tell_bpf(struct runtime *runtime, int map_fd)
{
	const uint32_t pid = runtime->memory.pid;
	struct pg_runtime plan = {0};

	if (!runtime->build->ops->plan_copy)
		return 0;
	runtime->build->ops->plan_copy(runtime, &plan);
	plan.serial = runtime->uid;

	const int status = bpf_map_update_elem(map_fd, &pid, &plan, BPF_ANY);

	/* BPF removes it at the exit, unless that has been. */
	if (!process_is_alive((pid_t)pid))
		bpf_map_delete_elem(map_fd, &pid);
	return status;
}

void runtime_close(struct runtime *runtime)
{
	if (!runtime)
		return;
	if (runtime->build->ops->close)
		runtime->build->ops->close(runtime);
	runtime_build_release(runtime->build);
	free(runtime);
}
