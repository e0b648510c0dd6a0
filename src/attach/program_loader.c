#include "attach/program_loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "attach/kernel_types.h"
#include "attach/libbpf_log.h"
#include "base/vec.h"
#include "os/cpus.h"

#define SECTION_PREFIX "pg/"
#define LICENSE "Dual BSD/GPL"
/* The largest program is about a quarter of the work. */
#define MOST_THREADS 4
#define LOG_BYTES (16 << 20)

/* A program as libbpf has linked and relocated it. */
struct linked_program {
	const struct bpf_program *program;
	enum bpf_prog_type type;
	struct bpf_insn *instructions;
	size_t count;
	struct bpf_prog_load_opts *options; /* owned */
	int status;
};

struct program_batch {
	VEC(struct linked_program) programs;
	atomic_size_t taken;
};

/* libbpf passes its callback nothing of the caller's. */
static __thread struct program_batch *collecting;

static const char *usual_section(const struct bpf_program *program)
{
	return bpf_program__section_name(program) + strlen(SECTION_PREFIX);
}

static int find_attach_target(struct linked_program *linked)
{
	struct bpf_prog_load_opts *options = linked->options;
	const char *place = strchr(usual_section(linked->program), '/');
	int id;

	/* A module's BTF, which libbpf is about to close. */
	if (options->attach_btf_obj_fd) {
		id = fcntl((int)options->attach_btf_obj_fd, F_DUPFD_CLOEXEC, 1);
		options->attach_btf_obj_fd = MAX(id, 0);
		return id < 0 ? -errno : 0;
	}
	if (linked->type != BPF_PROG_TYPE_TRACING || !place)
		return 0;
	if (options->expected_attach_type == BPF_TRACE_RAW_TP)
		id = kernel_type_id("btf_trace_", place + 1, BTF_KIND_TYPEDEF);
	else if (options->expected_attach_type == BPF_TRACE_ITER)
		id = kernel_type_id("bpf_iter_", place + 1, BTF_KIND_FUNC);
	else
		id = kernel_type_id("", place + 1, BTF_KIND_FUNC);
	if (id < 0)
		libbpf_log_add("the kernel has no %s\n", usual_section(linked->program));
	options->attach_btf_id = id;
	return MIN(id, 0);
}

static int collect(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
	struct bpf_insn placeholder[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
					 {.code = BPF_JMP | BPF_EXIT}};
	struct linked_program linked = {
		.program = program, .count = bpf_program__insn_cnt(program), .options = options};
	const size_t size = linked.count * sizeof(struct bpf_insn);
	const size_t options_size = options->sz;
	enum bpf_attach_type unused;

	(void)cookie;
	if (!collecting)
		return -EINVAL;

	const int status = libbpf_prog_type_by_name(usual_section(program), &linked.type, &unused)
				   ?: find_attach_target(&linked);

	if (status)
		return status;
	if (linked.type == BPF_PROG_TYPE_SYSCALL)
		options->prog_flags |= BPF_F_SLEEPABLE;
	/* As bytes: their size is that of the libbpf in use, which wants their padding zero too. */
	linked.options = memcpy(xmalloc(options_size), options, options_size);
	linked.instructions = memcpy(xmalloc(size), bpf_program__insns(program), size);
	vec_push(&collecting->programs, linked);
	memset(options, 0, options_size);
	options->sz = options_size;
	return bpf_program__set_insns(program, placeholder, ARRAY_SIZE(placeholder));
}

static void register_handler(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = collect);

	libbpf_register_prog_handler(SECTION_PREFIX, BPF_PROG_TYPE_RAW_TRACEPOINT, 0, &options);
}

void program_loader_register(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_handler);
}

void program_loader_prepare(const struct bpf_object *object)
{
	struct bpf_program *program;
	enum bpf_attach_type attach_type;
	enum bpf_prog_type type;

	bpf_object__for_each_program(program, object)
		if (!libbpf_prog_type_by_name(usual_section(program), &type, &attach_type))
			bpf_program__set_expected_attach_type(program, attach_type);
}

static int load(struct linked_program *linked)
{
	auto_close int fd = bpf_prog_load(linked->type, bpf_program__name(linked->program), LICENSE,
					  linked->instructions, linked->count, linked->options);

	if (fd < 0)
		return fd;
	return dup3(fd, bpf_program__fd(linked->program), O_CLOEXEC) < 0 ? -errno : 0;
}

static void *load_some(void *argument)
{
	struct program_batch *batch = argument;

	for (size_t next; (next = batch->taken++) < batch->programs.count;) {
		struct linked_program *linked = &batch->programs.items[next];

		linked->status = load(linked);
		if (linked->status)
			batch->taken = batch->programs.count;
	}
	return NULL;
}

/* A log slows the verifier, so it is asked for only now. */
static void log_refusal(struct linked_program *linked)
{
	auto_free char *log = xcalloc(1, LOG_BYTES);

	linked->options->log_level = 1;
	linked->options->log_buf = log;
	linked->options->log_size = LOG_BYTES;
	load(linked);
	libbpf_log_add("%s: %s\n", bpf_program__name(linked->program), strerror(-linked->status));
	libbpf_log_add("%s", log);
}

static int compare_largest_first(const void *a, const void *b)
{
	return order(((const struct linked_program *)b)->count,
		     ((const struct linked_program *)a)->count);
}

static int load_all(struct program_batch *batch)
{
	const int wanted = MIN(cpus_allowed(), MOST_THREADS) - 1;
	pthread_t threads[MOST_THREADS];
	int started = 0;

	vec_sort(&batch->programs, compare_largest_first);
	while (started < wanted && !pthread_create(&threads[started], NULL, load_some, batch))
		started++;
	load_some(batch);
	while (started)
		pthread_join(threads[--started], NULL);
	vec_for_each(linked, &batch->programs) {
		if (linked->status) {
			log_refusal(linked);
			return linked->status;
		}
	}
	return 0;
}

int program_loader_load(struct bpf_object_skeleton *skeleton)
{
	struct program_batch batch = {0};

	collecting = &batch;

	int status = bpf_object__load_skeleton(skeleton);

	collecting = NULL;
	kernel_types_trim();
	status = status ?: load_all(&batch);
	vec_for_each(linked, &batch.programs) {
		free(linked->instructions);
		if (linked->options->attach_btf_obj_fd)
			close((int)linked->options->attach_btf_obj_fd);
		free(linked->options);
	}
	vec_free(&batch.programs);
	return status;
}
