#include "symbol/runtime/jvm/jvm.h"

#include <ctype.h>

#include "base/text.h"
#include "os/clock.h"
#include "symbol/runtime/jvm/frames.h"

#define MAX_RELEASE_BYTES 32

static struct jvm *jvm_of(struct runtime *runtime)
{
	return container_of(runtime, struct jvm, common);
}

/* From "OpenJDK 64-Bit Server VM (17.0.15+6-Debian) for linux-amd64". */
static char *find_release(const struct binary *binary)
{
	static const char mark[] = "-Bit Server VM (";
	const Elf_Data *data = binary_data(binary, ".rodata");
	const char *found = data ? memmem(data->d_buf, data->d_size, mark, strlen(mark)) : NULL;

	if (!found)
		return xstrdup("");
	found += strlen(mark);

	const size_t left = (char *)data->d_buf + data->d_size - found;
	char *release = xstrndup(found, MIN(left, MAX_RELEASE_BYTES));

	release[strspn(release, "0123456789.")] = '\0';
	return release;
}

static struct runtime_build *recognise(struct binary *binary)
{
	struct jvm_build found = {0};

	if (!hotspot_find_exports(binary, found.exports))
		return NULL;

	auto_free char *release = find_release(binary);
	const unsigned int version = found.version = strtoul(release, NULL, 10);
	struct jvm_build *build = xmalloc(sizeof(*build));

	*build = found;
	/* Up to Java 8, the VM had a number of its own, which reached 25. */
	if (!version || (starts_with(release, "25.") && !starts_with(release, "25.0.")))
		build->common.name = xstrdup("Java of an old or unknown version");
	else
		build->common.name = xasprintf("Java %s", release);
	if (!isdigit(build->common.name[strlen("Java ")]) ||
	    (version != 17 && version != 21 && version != 25))
		build->common.refusal = xstrdup("perfgate knows Java 17, 21 and 25");
	return &build->common;
}

static struct runtime *open_jvm(const struct runtime *common)
{
	struct jvm *jvm = xcalloc(1, sizeof(*jvm));

	jvm->common = *common;
	jvm->version = container_of(common->build, struct jvm_build, common)->version;
	jvm->module = module_new(MODULE_JIT, "[java]", NULL);
	/* To tell later whether classes were unloaded after a sample. It may be too early. */
	if (!jvm_is_ready(jvm, 0))
		jvm->tried_at = 0;
	return &jvm->common;
}

static void close_jvm(struct runtime *runtime)
{
	struct jvm *jvm = jvm_of(runtime);

	objects_free(&jvm->objects);
	vec_free(&jvm->entries);
	module_release(jvm->module);
}

static bool unwind(struct runtime *runtime, struct generated_frame *frame)
{
	return jvm_unwind(jvm_of(runtime), frame);
}

static enum reason wait_reason(struct runtime *runtime, uint64_t futex, const struct stack *stack)
{
	bool is_in_vm = true;

	(void)runtime;
	(void)futex;
	for (size_t i = 0; stack && i < stack->count; i++) {
		const struct location *location = stack->locations[i];
		const char *function = location->frames[location->frame_count - 1].function;

		if (is_in_vm &&
		    starts_with(function, "SafepointSynchronize::block",
				"SafepointMechanism::process", "VMThread::execute",
				"VMThread::wait_until_executed", "VM_GC_Operation::doit_prologue",
				"GCLocker::", "MemAllocator::", "[SafepointBlob]"))
			return REASON_GC;
		is_in_vm &= location->module->kind != MODULE_JIT;
		/* Another thread reaps the child, and then signals a condition. */
		for (size_t j = 0; j < location->frame_count; j++)
			if (!strcmp(location->frames[j].function, "java.lang.ProcessImpl.waitFor"))
				return REASON_CHILD;
	}
	return REASON_OTHER;
}

static bool forget_before(struct runtime *runtime, uint64_t time)
{
	struct jvm *jvm = jvm_of(runtime);

	(void)time;
	jvm_watch_unloading(jvm);
	objects_trim(&jvm->objects, now_ns());
	return false;
}

/* Some builds have no USDT probes. The object that fires them holds a JvmtiGCMarker too. */
static const struct pause_probe PAUSES[] = {
	{"usdt", "hotspot:gc__begin", "hotspot:gc__end"},
	{"uprobe", "JvmtiGCMarker::JvmtiGCMarker", "JvmtiGCMarker::~JvmtiGCMarker"},
	{0},
};

const struct runtime_ops jvm_runtime = {
	.library = "libjvm.so",
	.own_files = (const char *const[]){"*/bin/java", "*/libjli.so", "*/libjava.so",
					   "*/libnio.so", "*/libnet.so", NULL},
	.gives = "interpreted, compiled and inlined methods, with files and lines; waits for the "
		 "collector",
	.pauses = PAUSES,
	/* The VM's own frames take up to 15 KiB, for the maps of registers that they hold. */
	.stack_bytes = 32768,
	.recognise = recognise,
	.open = open_jvm,
	.close = close_jvm,
	.unwind = unwind,
	.wait_reason = wait_reason,
	.forget_before = forget_before,
};
