#include "gate/object.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>

#include "os/limits.h"
#include "attach/features.h"
#include "attach/kernel_types.h"
#include "attach/libbpf_log.h"
#include "attach/program_loader.h"
#include "arch/registers.h"

/* Short of them, libbpf takes the kernel to lack features. No rule runs with so few. */
#define LOADING_DESCRIPTORS 32
/* Programs that are ending a window at once, having interrupted or preempted each other. */
#define ENDINGS_PER_CPU 16
#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

static struct bpf_program *raw_program(const struct pg_bpf *bpf, int index)
{
	struct bpf_program *const programs[PG_RAW_PROGRAMS] = {
		bpf->progs.pg_raw_0, bpf->progs.pg_raw_1, bpf->progs.pg_raw_2, bpf->progs.pg_raw_3,
		bpf->progs.pg_raw_4, bpf->progs.pg_raw_5, bpf->progs.pg_raw_6, bpf->progs.pg_raw_7,
	};

	return programs[index];
}

static struct bpf_program *keyed_program(const struct pg_bpf *bpf, enum place_kind kind,
					 bool starts_timer)
{
	if (kind == PLACE_UPROBE)
		return starts_timer ? bpf->progs.pg_keyed_uprobe_timer : bpf->progs.pg_keyed_uprobe;
	return kind == PLACE_TRACEPOINT ? bpf->progs.pg_keyed_tracepoint
					: bpf->progs.pg_keyed_kprobe;
}

static struct bpf_program *trigger_program(const struct gate_object *object,
					   const struct gate_settings *settings,
					   enum place_kind kind)
{
	const struct pg_bpf *bpf = object->bpf;
	const bool starts_timer = settings->pacer == PACER_TIMER && kernel_features()->uprobe_timer;

	if (settings->by_goroutine)
		return starts_timer ? bpf->progs.pg_go_uprobe_timer : bpf->progs.pg_go_uprobe;
	if (settings->config.has_key)
		return keyed_program(bpf, kind, starts_timer);
	switch (kind) {
	case PLACE_TRACEPOINT:
		return bpf->progs.pg_tracepoint;
	case PLACE_KPROBE:
		return object->uses_trampolines ? bpf->progs.pg_fentry : bpf->progs.pg_kprobe;
	case PLACE_KRETPROBE:
		return object->uses_trampolines ? bpf->progs.pg_fexit : bpf->progs.pg_kprobe;
	default:
		return starts_timer ? bpf->progs.pg_uprobe_timer : bpf->progs.pg_uprobe;
	}
}

void object_attach_context(const struct gate_object *object, const struct gate_settings *settings,
			   struct attach_context *context)
{
	const struct pg_bpf *bpf = object->bpf;

	for (int kind = 0; kind < PLACE_KIND_COUNT; kind++)
		context->programs[kind] = bpf_program__fd(trigger_program(object, settings, kind));
	for (int i = 0; i < PG_RAW_PROGRAMS; i++)
		context->raw_programs[i] = (struct raw_program){
			settings->raw_tracepoints[i], bpf_program__fd(raw_program(bpf, i))};
	context->uses_trampolines = object->uses_trampolines;
	context->probes_user_code = settings->config.probes_user_code;
	context->follows_calls = settings->config.follows_calls;
	context->by_goroutine = settings->by_goroutine;
	context->variable_count = settings->config.has_variables ? &bpf->bss->variable_count : NULL;
	context->homes_fd = bpf_map__fd(bpf->maps.pg_homes);
	context->clauses_fd = bpf_map__fd(bpf->maps.pg_clauses);
	context->callers_fd = bpf_map__fd(bpf->maps.pg_callers);
	context->new_callers_fd = bpf_map__fd(bpf->maps.pg_new_callers);
	context->call_settings = &bpf->bss->call_settings;
	context->cpus = object->cpus;
	context->cpu_count = object->cpu_count;
}

static void select_socket_hooks(struct gate_object *object, const struct pg_config *config)
{
	const struct pg_bpf *bpf = object->bpf;
	const struct socket_features has =
		config->request_capacity ? *socket_features() : (struct socket_features){0};
	const bool stands_in = has.trampolines && !has.tracepoints;
	const bool by_address = config->knows_sockets_by_address;
	const struct {
		struct bpf_program *program;
		bool is_used;
	} hooks[] = {
		{bpf->progs.pg_uring_submit, has.tracepoints && has.io_uring},
		{bpf->progs.pg_uring_issue, has.tracepoints && has.io_uring},
		{bpf->progs.pg_uring_wait, has.tracepoints && has.io_uring},
		{bpf->progs.pg_tally_switch, config->request_capacity && config->count_count},
		{bpf->progs.pg_tcp_state, config->request_capacity},
		{bpf->progs.pg_unix_close, has.trampolines},
		{bpf->progs.pg_send, has.tracepoints},
		{bpf->progs.pg_read, has.tracepoints},
		{bpf->progs.pg_arrival, has.tracepoints},
		{bpf->progs.pg_tcp_send, stands_in},
		{bpf->progs.pg_unix_send, stands_in},
		{bpf->progs.pg_sendpage, stands_in},
		{bpf->progs.pg_tcp_read, stands_in},
		{bpf->progs.pg_unix_read, stands_in},
		{bpf->progs.pg_readable, stands_in},
		{bpf->progs.pg_probed_free, by_address},
		{bpf->progs.pg_probed_close, by_address},
		{bpf->progs.pg_uring_ended, by_address && has.io_uring_completions},
		{bpf->progs.pg_call_ended, by_address},
		{bpf->progs.pg_probed_ready, by_address},
	};

	object->socket_hooks.count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		bpf_program__set_autoload(hooks[i].program, hooks[i].is_used);
		if (hooks[i].is_used)
			vec_push(&object->socket_hooks, hooks[i].program);
	}
	bpf_program__set_autoload(bpf->progs.pg_listeners_of, config->request_capacity);
	bpf_program__set_autoload(bpf->progs.pg_sweep_requests, config->request_capacity);
}

static bool is_socket_hook(const struct gate_object *object, const struct bpf_program *program)
{
	vec_for_each(hook, &object->socket_hooks)
		if (*hook == program)
			return true;
	return false;
}

static int select_programs(struct gate_object *object, const struct gate_settings *settings,
			   const struct plan *plan)
{
	const struct pg_config *config = &settings->config;
	struct pg_bpf *bpf = object->bpf;
	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, bpf_program__expected_attach_type(program) ==
							   BPF_TRACE_RAW_TP);
	bpf_program__set_autoload(bpf->progs.pg_prepare, true);
	bpf_program__set_autoload(bpf->progs.pg_filter, true);
	bpf_program__set_autoload(bpf->progs.pg_sweep, true);
	bpf_program__set_autoload(bpf->progs.pg_sample_before, config->before_epoch_bits);
	bpf_program__set_autoload(bpf->progs.pg_softirq, config->has_timer);
	bpf_program__set_autoload(bpf->progs.pg_start_timer, config->has_timer);
	bpf_program__set_autoload(bpf->progs.pg_review, config->pacer == PG_PACER_IOCTL);
	bpf_program__set_autoload(bpf->progs.pg_read_counts, config->count_count);
	bpf_program__set_autoload(bpf->progs.pg_irq_work, config->may_wake);
	bpf_program__set_autoload(bpf->progs.pg_commands, config->has_user_object);
	bpf_program__set_autoload(bpf->progs.pg_keyed_exit,
				  config->has_key && !config->keys_span_processes);
	bpf_program__set_autoload(bpf->progs.pg_keyed_exec, config->has_key && config->user_probes);
	bpf_program__set_autoload(bpf->progs.pg_fork, true);
	bpf_program__set_autoload(bpf->progs.pg_moved, config->target == PG_TARGET_CGROUP);
	bpf_program__set_autoload(bpf->progs.pg_cgroup_made, config->cgroup_pattern_blocks);
	bpf_program__set_autoload(bpf->progs.pg_cgroup_gone, config->cgroup_pattern_blocks);
	select_socket_hooks(object, config);
	if (config->probes_user_code) {
		program = trigger_program(object, settings, PLACE_UPROBE);
		bpf_program__set_autoload(program, true);
		if (kernel_features()->uprobe_multi)
			bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
	}
	vec_for_each(place, &plan->places) {
		const int raw = settings_raw_program(settings, place);

		program = raw < 0 ? trigger_program(object, settings, place->kind)
				  : raw_program(bpf, raw);
		bpf_program__set_autoload(program, true);
		if (object->uses_trampolines &&
		    bpf_program__set_attach_target(program, 0, place->name))
			return -ESRCH;
	}
	return 0;
}

static void size_request_maps(struct pg_bpf *bpf, const struct pg_config *config)
{
	struct bpf_map *const maps[] = {
		bpf->maps.pg_requests,	  bpf->maps.pg_request_notes, bpf->maps.pg_request_values,
		bpf->maps.pg_listeners,	  bpf->maps.pg_port_cells,    bpf->maps.pg_stamps,
		bpf->maps.pg_connections, bpf->maps.pg_sockets,	      bpf->maps.pg_early_bytes,
		bpf->maps.pg_uring_notes, bpf->maps.pg_hook_scratch,  bpf->maps.pg_tallies,
		bpf->maps.pg_statements,  bpf->maps.pg_shapes,
	};

	for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
		bpf_map__set_autocreate(maps[i], config->request_capacity);
	bpf_map__set_autocreate(bpf->maps.pg_known_sockets, config->knows_sockets_by_address);
	bpf_map__set_autocreate(bpf->maps.pg_connections_at, config->knows_sockets_by_address);
	bpf_map__set_max_entries(bpf->maps.pg_requests, config->request_capacity);
}

static void size_maps(struct pg_bpf *bpf, const struct pg_config *config)
{
	struct bpf_map *const per_cpu[] = {
		bpf->maps.pg_cpus,  bpf->maps.pg_histograms, bpf->maps.pg_timers,
		bpf->maps.pg_notes, bpf->maps.pg_irq_works,  bpf->maps.pg_wakeups,
	};

	for (size_t i = 0; i < ARRAY_SIZE(per_cpu); i++)
		bpf_map__set_max_entries(per_cpu[i], config->cpu_count);
	bpf_map__set_max_entries(bpf->maps.pg_events,
				 pg_event_row(PG_TAKE_COUNT, false) * config->cpu_count);
	bpf_map__set_max_entries(bpf->maps.pg_tracker, 2 * config->cpu_count);
	bpf_map__set_max_entries(bpf->maps.pg_runtimes, config->thread_capacity);
	bpf_map__set_max_entries(bpf->maps.pg_windows, config->thread_capacity);
	bpf_map__set_max_entries(bpf->maps.pg_followed, config->thread_capacity);
	bpf_map__set_autocreate(bpf->maps.pg_cgroup, config->target == PG_TARGET_CGROUP);
	bpf_map__set_autocreate(bpf->maps.pg_before, config->before_epoch_bits);
	bpf_map__set_autocreate(bpf->maps.pg_cgroups, config->cgroup_pattern_blocks);
	bpf_map__set_autocreate(bpf->maps.pg_patterns,
				config->has_patterns || config->cgroup_pattern_blocks);
	bpf_map__set_autocreate(bpf->maps.pg_homes, config->has_variables);
	bpf_map__set_autocreate(bpf->maps.pg_locations, config->has_variables);
	bpf_map__set_autocreate(bpf->maps.pg_counters, config->count_count);
	if (config->count_count)
		bpf_map__set_max_entries(bpf->maps.pg_counters,
					 config->count_count * config->cpu_count);
	bpf_map__set_autocreate(bpf->maps.pg_mailbox_v1, config->has_user_object);
	bpf_map__set_autocreate(bpf->maps.pg_switches_v1, config->has_user_object);
	if (config->has_user_object) {
		bpf_map__set_max_entries(bpf->maps.pg_mailbox_v1, config->cpu_count);
		bpf_map__set_max_entries(bpf->maps.pg_switches_v1, config->cpu_count + 1);
	}
	bpf_map__set_autocreate(bpf->maps.pg_callers, config->follows_calls);
	bpf_map__set_autocreate(bpf->maps.pg_new_callers, config->follows_calls);
	bpf_map__set_autocreate(bpf->maps.pg_awaited,
				config->follows_calls && config->nesting != PG_NEST_USER_FRAME);
	bpf_map__set_autocreate(bpf->maps.pg_returns, config->nesting == PG_NEST_USER_FRAME);
	bpf_map__set_autocreate(bpf->maps.pg_goroutines, config->threadless);
	bpf_map__set_autocreate(bpf->maps.pg_keyed_records, config->has_key);
	bpf_map__set_max_entries(bpf->maps.pg_keyed_records, ENDINGS_PER_CPU * config->cpu_count);
	bpf_map__set_autocreate(bpf->maps.pg_labels, config->has_label);
	bpf_map__set_autocreate(bpf->maps.pg_label_index, config->has_label);
	bpf_map__set_autocreate(bpf->maps.pg_label_slots, config->has_label);
	bpf_map__set_autocreate(bpf->maps.pg_rare_labels, config->has_label);
	bpf_map__set_max_entries(bpf->maps.pg_labels, config->thread_capacity);
	if (config->target == PG_TARGET_PIDS)
		bpf_map__set_max_entries(bpf->maps.pg_targets, 2 * config->thread_capacity);
}

static int load(struct gate_object *object, const struct gate_settings *settings,
		const struct plan *plan)
{
	auto_close int types = memfd_create("kernel types", MFD_CLOEXEC);

	if (types < 0)
		return -errno;

	/* CO-RE would search all the kernel's types for each of ours. */
	auto_free char *types_path = xasprintf("/proc/self/fd/%d", types);
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types_path);

	pg_bpf__destroy(object->bpf);
	libbpf_log_begin();
	object->bpf = pg_bpf__open_opts(&options);
	if (!object->bpf)
		return -errno;
	program_loader_prepare(object->bpf->obj);
	object->bpf->rodata->config = settings->config;
	size_maps(object->bpf, &settings->config);
	size_request_maps(object->bpf, &settings->config);

	const int status =
		select_programs(object, settings, plan)
			?: kernel_types_write_subset(bpf_object__btf(object->bpf->obj), types);

	return status ?: program_loader_load(object->bpf->skeleton);
}

static int explain_load(int status, struct error *error)
{
	if (access(KERNEL_BTF, F_OK))
		return error_set(error, -EOPNOTSUPP,
				 "this kernel has no BTF (" KERNEL_BTF
				 "); it needs CONFIG_DEBUG_INFO_BTF");

	if (status == -EPERM || status == -EMFILE)
		return error_with_remedy(error, status, "cannot load the BPF programs");
	return error_set(error, -EOPNOTSUPP,
			 "the kernel refused the BPF programs; perfgate needs Linux 6.1 or later "
			 "on " ARCH_NAME ", and 'perfgate check' tells more\n%s",
			 libbpf_log());
}

static size_t mapped_size(const struct bpf_map *map)
{
	return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

static void *map_values(const struct bpf_map *map)
{
	void *values = mmap(NULL, mapped_size(map), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(map), 0);

	return values == MAP_FAILED ? NULL : values;
}

static void unmap_values(const struct bpf_map *map, void *values)
{
	if (values)
		munmap(values, mapped_size(map));
}

static int map_state(struct gate_object *object, struct error *error)
{
	struct pg_bpf *bpf = object->bpf;

	/* libbpf does without the mapping if its own trial of one fails. */
	if (!bpf->bss)
		return error_set(error, -ENOMEM, "cannot map the BPF state: memory is short");
	object->shared = &bpf->bss->shared;
	object->cpus = map_values(bpf->maps.pg_cpus);
	object->histograms = map_values(bpf->maps.pg_histograms);
	object->slots = map_values(bpf->maps.pg_slots);
	object->enabler = map_values(bpf->maps.pg_enabler);
	object->stats = map_values(bpf->maps.pg_stats);
	if (!object->cpus || !object->histograms || !object->slots || !object->enabler ||
	    !object->stats)
		return error_errno(error, "cannot map the BPF state");
	for (struct pg_cpu *cpu = object->cpus; cpu < object->cpus + object->cpu_count; cpu++)
		cpu->want_from = cpu->wide_from = cpu->timer_due = cpu->timer_owed_from = PG_NEVER;
	object->shared->following.review_at = PG_NEVER;
	object->shared->following.stride = object->shared->following.budget_stride = 1;
	object->shared->seed = arc4random();
	return 0;
}

static int prepare(struct gate_object *object, int cgroup_fd, struct error *error)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	const uint32_t key = 0;
	int status = bpf_prog_test_run_opts(bpf_program__fd(object->bpf->progs.pg_prepare), &run);

	bpf_program__unload(object->bpf->progs.pg_prepare);
	if (status || run.retval)
		return error_with_remedy(error, status ?: -ENOMEM, "cannot set up the BPF timers");
	if (cgroup_fd >= 0)
		status = bpf_map_update_elem(bpf_map__fd(object->bpf->maps.pg_cgroup), &key,
					     &cgroup_fd, BPF_ANY);
	return status ? error_with_remedy(error, status, "cannot give the cgroup to BPF") : 0;
}

static int attach_iterator(struct bpf_program *program, struct bpf_link **link, struct error *error)
{
	if (!bpf_program__autoload(program))
		return 0;
	*link = bpf_program__attach_iter(program, NULL);
	if (!*link)
		return error_with_remedy(error, -errno, "cannot attach the task iterator");
	bpf_program__unload(program);
	return 0;
}

static int attach_hooks(struct gate_object *object, struct error *error)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object->bpf->obj) {
		if (!bpf_program__autoload(program) || is_socket_hook(object, program) ||
		    bpf_program__expected_attach_type(program) != BPF_TRACE_RAW_TP)
			continue;

		const int status = link_raw(&object->hooks, bpf_program__fd(program), NULL, error);

		if (status)
			return error_prefix(error, status, "%s",
					    bpf_program__section_name(program));
		/* A link keeps its program, and descriptors may be scarce. */
		bpf_program__unload(program);
	}
	return attach_iterator(object->bpf->progs.pg_sweep, &object->sweep, error)
		       ?: attach_iterator(object->bpf->progs.pg_listeners_of,
					  &object->listener_scan, error);
}

int object_open(struct gate_object *object, const struct gate_settings *settings,
		const struct plan *plan, int cgroup_fd, struct error *error)
{
	object->cpu_count = settings->config.cpu_count;
	object->uses_trampolines = settings->may_use_trampolines;
	kernel_features();

	int status = require_descriptors(LOADING_DESCRIPTORS, error);

	if (status)
		return status;
	status = load(object, settings, plan);
	if (status && object->uses_trampolines) {
		object->uses_trampolines = false;
		status = load(object, settings, plan);
	}
	if (status)
		return explain_load(status, error);
	/* The programs and maps keep their types. */
	close(btf__fd(bpf_object__btf(object->bpf->obj)));
	btf__set_fd(bpf_object__btf(object->bpf->obj), -1);
	status = map_state(object, error);
	if (!status)
		status = prepare(object, cgroup_fd, error);
	return status ? status : attach_hooks(object, error);
}

void object_close(struct gate_object *object)
{
	struct pg_bpf *bpf = object->bpf;

	if (!bpf)
		return;
	links_close(&object->hooks);
	bpf_link__destroy(object->sweep);
	bpf_link__destroy(object->listener_scan);
	vec_free(&object->socket_hooks);
	unmap_values(bpf->maps.pg_cpus, object->cpus);
	unmap_values(bpf->maps.pg_histograms, object->histograms);
	unmap_values(bpf->maps.pg_slots, object->slots);
	unmap_values(bpf->maps.pg_enabler, object->enabler);
	unmap_values(bpf->maps.pg_stats, object->stats);
	pg_bpf__destroy(bpf);
}

int object_give_event(const struct gate_object *object, const struct bpf_map *map, unsigned int row,
		      int cpu, int fd, struct error *error)
{
	const uint32_t key = row * object->cpu_count + cpu;
	const int status = bpf_map_update_elem(bpf_map__fd(map), &key, &fd, BPF_ANY);

	return status ? error_with_remedy(error, status, "cannot give an event to BPF") : 0;
}

void object_forget_events(const struct gate_object *object, const struct bpf_map *map, int cpu)
{
	for (uint32_t key = cpu; key < bpf_map__max_entries(map); key += object->cpu_count)
		bpf_map_delete_elem(bpf_map__fd(map), &key);
}

/* In an interrupt, if it is another CPU. One that is offline is passed over. */
static void run_on_cpu(const struct bpf_program *program, unsigned int cpu)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

	bpf_prog_test_run_opts(bpf_program__fd(program), &run);
}

bool object_iterate(const struct bpf_link *iterator)
{
	auto_close int pass = bpf_iter_create(bpf_link__fd(iterator));
	char nothing;

	while (pass >= 0 && read(pass, &nothing, sizeof(nothing)) < 0 &&
	       (errno == EAGAIN || errno == EINTR))
		continue;
	return pass >= 0;
}

struct pg_sweep object_sweep(const struct gate_object *object, struct pg_sweep sweep)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);
	const struct pg_bpf *bpf = object->bpf;

	if (bpf_program__autoload(bpf->progs.pg_read_counts) && !sweep.requests_only)
		for (unsigned int cpu = 0; cpu < object->cpu_count; cpu++)
			run_on_cpu(bpf->progs.pg_read_counts, cpu);
	sweep.next_deadline = PG_NEVER;
	object->shared->sweep = sweep;
	if (bpf_program__autoload(bpf->progs.pg_sweep_requests) && !sweep.describes_sleepers)
		bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.pg_sweep_requests), &run);
	if ((!sweep.requests_only || sweep.describes_sleepers) && !object_iterate(object->sweep))
		object->shared->sweep.next_deadline = sweep.time;
	return object->shared->sweep;
}

void object_start_timer(const struct gate_object *object, int cpu)
{
	run_on_cpu(object->bpf->progs.pg_start_timer, cpu);
}

void object_review_lateness(const struct gate_object *object)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);

	bpf_prog_test_run_opts(bpf_program__fd(object->bpf->progs.pg_review), &run);
}

static void add_words(uint64_t *sums, __u64 *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		sums[i] += READ_ONCE(words[i]);
}

struct pg_counts object_counts(const struct gate_object *object)
{
	uint64_t sums[sizeof(struct pg_counts) / sizeof(uint64_t)] = {0};
	struct pg_counts counts;

	for (unsigned int cpu = 0; cpu < object->cpu_count; cpu++)
		add_words(sums, (__u64 *)&object->cpus[cpu].counts, ARRAY_SIZE(sums));
	memcpy(&counts, sums, sizeof(counts));
	return counts;
}

void object_count_triggers(const struct gate_object *object, uint64_t *hits, uint64_t *matches)
{
	for (struct pg_cpu *cpu = object->cpus; cpu < object->cpus + object->cpu_count; cpu++) {
		add_words(hits, cpu->rejects, PG_MAX_TRIGGERS);
		add_words(hits, cpu->matches, PG_MAX_TRIGGERS);
		add_words(matches, cpu->matches, PG_MAX_TRIGGERS);
	}
}

void object_read_histogram(const struct gate_object *object, struct histogram *sum)
{
	for (unsigned int cpu = 0; cpu < object->cpu_count; cpu++) {
		struct pg_histogram *own = &object->histograms[cpu];
		const uint64_t max_ns = __atomic_exchange_n(&own->max_ns, 0, __ATOMIC_RELAXED);

		add_words(sum->buckets, own->buckets, PG_BUCKETS);
		sum->sum_ns += READ_ONCE(own->sum_ns);
		sum->max_ns = MAX(sum->max_ns, max_ns);
	}
}

uint64_t object_missed(const struct gate_object *object)
{
	struct bpf_program *program;
	uint64_t missed = 0;

	bpf_object__for_each_program(program, object->bpf->obj) {
		struct bpf_prog_info info = {0};
		uint32_t size = sizeof(info);

		/* The filters and the hooks are not triggers. */
		if (!bpf_program__autoload(program) ||
		    bpf_program__type(program) == BPF_PROG_TYPE_PERF_EVENT ||
		    (bpf_program__expected_attach_type(program) == BPF_TRACE_RAW_TP &&
		     !is_socket_hook(object, program)))
			continue;
		if (!bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			missed += info.recursion_misses;
	}
	return missed;
}
