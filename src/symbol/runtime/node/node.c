#include "symbol/runtime/node/node.h"

#include "base/text.h"
#include "os/clock.h"
#include "symbol/runtime/node/frames.h"
#include "symbol/runtime/node/isolate.h"

#define COLLECTION "v8::internal::Heap::PerformGarbageCollection"

static struct node *node_of(struct runtime *runtime)
{
	return container_of(runtime, struct node, common);
}

static struct runtime_build *recognise(struct binary *binary)
{
	struct node_build *build = node_build_read(binary);

	return build ? &build->common : NULL;
}

static enum frame_role role_of(const char *path, const struct frame *frame)
{
	(void)path;
	return starts_with(frame->function, COLLECTION, "v8::internal::Heap::CollectGarbage",
			   "v8::internal::IncrementalMarking::Step",
			   "v8::internal::IncrementalMarking::Advance")
		       ? FRAME_COLLECTOR
		       : FRAME_RUNTIME;
}

static struct runtime *open_node(const struct runtime *common)
{
	struct node *node = xcalloc(1, sizeof(*node));

	node->common = *common;
	node->build = container_of(common->build, struct node_build, common);
	node->layout = &node->build->layout;
	node->module = module_new(MODULE_JIT, "[javascript]", NULL);
	node->unnamed = site_named(node->module, 0, xstrdup("[jit]"));
	return &node->common;
}

static void close_node(struct runtime *runtime)
{
	struct node *node = node_of(runtime);

	objects_free(&node->objects);
	map_free(&node->owners);
	site_free(node->unnamed);
	module_release(node->module);
}

static bool unwind(struct runtime *runtime, struct generated_frame *frame)
{
	return node_unwind(node_of(runtime), frame);
}

static enum reason wait_reason(struct runtime *runtime, uint64_t futex, const struct stack *stack)
{
	(void)runtime;
	(void)futex;
	if (stack_is_collecting(stack))
		return REASON_GC;
	/* It polls the child's output, which ends when the child does. */
	for (size_t i = 0; stack && i < stack->count; i++) {
		const struct location *location = stack->locations[i];

		if (starts_with(location->frames[location->frame_count - 1].function,
				"node::SyncProcessRunner::"))
			return REASON_CHILD;
	}
	return REASON_OTHER;
}

static bool forget_before(struct runtime *runtime, uint64_t time)
{
	struct node *node = node_of(runtime);

	(void)time;
	for (int i = 0; i < MAX_ISOLATES; i++)
		node_watch_unloading(node, &node->isolates[i]);
	objects_trim(&node->objects, now_ns());
	return false;
}

const struct runtime_ops node_runtime = {
	.library = "libnode.so",
	.own_files = (const char *const[]){"*/bin/node", "*/libuv.so*", NULL},
	.gives = "interpreted, baseline, optimised and inlined functions, with files and lines; "
		 "time "
		 "in the collector",
	.pauses = (const struct pause_probe[]){{"func", COLLECTION, NULL}, {0}},
	.stack_bytes = 24576, /* libuv's poll alone has a frame of 15 KiB */
	.recognise = recognise,
	.role_of = role_of,
	.open = open_node,
	.close = close_node,
	.unwind = unwind,
	.wait_reason = wait_reason,
	.forget_before = forget_before,
};
