#include "gate/costs.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>

#include "os/clock.h"
#include "attach/features.h"
#include "attach/links.h"
#include "perf/open.h"
#include "arch/machine.h"

#define ROUNDS 21
#define CALLS_PER_ROUND 4
#define TRIAL_PERIOD_NS (100 * NS_PER_US)
#define SHORTEST_INTERRUPT_NS 500
/* For what cannot be measured, such as a probe on a kernel without uprobes. */
#define ASSUMED_TICK_NS 5000
#define ASSUMED_TRAP_NS 500

void pg_emulated_trial(void);
void pg_stepped_trial(void);
__asm__(".pushsection .text\n"
	"pg_emulated_trial: " EMULATED_FUNCTION "\n"
	"pg_stepped_trial: " STEPPED_FUNCTION "\n"
	".popsection");

static int compare(const void *a, const void *b)
{
	return order(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint64_t median(uint64_t *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare);
	return values[count / 2];
}

/* Spins under a clock event; each interrupt is a gap between two readings of the time. */
static uint64_t measure_tick(void)
{
	const struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_CPU_CLOCK,
					      .sample_period = TRIAL_PERIOD_NS};
	struct error ignored;
	auto_close int event =
		perf_open(clock, (struct perf_site){-1, 0, -1, -1}, "a trial clock", &ignored);
	uint64_t before = now_ns();
	uint64_t give_up = before + 50 * NS_PER_MS;
	uint64_t gaps[ROUNDS];
	size_t count = 0;

	while (event >= 0 && count < ROUNDS && before < give_up) {
		const uint64_t now = now_ns();

		if (now - before > SHORTEST_INTERRUPT_NS) {
			gaps[count++] = now - before;
			/* Or one long wait for the CPU would end the trial, and be its median. */
			give_up += now - before;
		}
		before = now;
	}
	return count ? median(gaps, count) : ASSUMED_TICK_NS;
}

static int subtract_load_address(struct dl_phdr_info *program, size_t size, void *data)
{
	uint64_t *address = data;

	(void)size;
	for (const ElfW(Phdr) *segment = program->dlpi_phdr;
	     segment < program->dlpi_phdr + program->dlpi_phnum; segment++) {
		const uint64_t within = *address - program->dlpi_addr - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && within < segment->p_filesz) {
			*address = within + segment->p_offset;
			break;
		}
	}
	return 1;
}

static struct uprobe uprobe_at(void (*function)(void))
{
	uint64_t offset = (uintptr_t)function + TRIAL_OFFSET;

	dl_iterate_phdr(subtract_load_address, &offset);
	return (struct uprobe){.offset = offset};
}

static uint64_t time_call(void (*function)(void))
{
	uint64_t times[ROUNDS];

	for (size_t round = 0; round < ROUNDS; round++) {
		const uint64_t start = now_ns();

		for (int call = 0; call < CALLS_PER_ROUND; call++)
			function();
		times[round] = (now_ns() - start) / CALLS_PER_ROUND;
	}
	return median(times, ROUNDS);
}

static struct costs measured;
static bool is_measured;

static void measure(void)
{
	struct uprobe uprobes[] = {uprobe_at(pg_emulated_trial), uprobe_at(pg_stepped_trial)};
	auto_close int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	auto_close int program =
		load_empty_program(BPF_PROG_TYPE_KPROBE, kernel_features()->uprobe_multi);
	const struct uprobe_batch batch = {self, getpid(), {uprobes, ARRAY_SIZE(uprobes), 0}};
	struct links links = {0};
	struct error ignored;

	measured = (struct costs){.tick_ns = measure_tick(), .trap_ns = ASSUMED_TRAP_NS};
	if (!link_uprobes(&links, program, &batch, &ignored)) {
		const uint64_t stepped = time_call(pg_stepped_trial);

		measured.trap_ns = time_call(pg_emulated_trial);
		measured.step_ns = stepped > measured.trap_ns ? stepped - measured.trap_ns : 0;
	}
	links_discard(&links);
	__atomic_store_n(&is_measured, true, __ATOMIC_RELEASE);
}

struct costs costs_measure(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, measure);
	return measured;
}

struct costs costs_known(void)
{
	return __atomic_load_n(&is_measured, __ATOMIC_ACQUIRE) ? measured : (struct costs){0};
}
