#include "rule/events.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>

#include "os/clock.h"
#include "base/memory.h"
#include "base/nearest.h"
#include "rule/quantity.h"

/* The kernel silently raises a shorter one. */
#define MIN_CLOCK_PERIOD (10 * NS_PER_US)

#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define CACHE(cache, operation, result)                                                            \
	PERF_TYPE_HW_CACHE,                                                                        \
		(PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |           \
		 PERF_COUNT_HW_CACHE_RESULT_##result << 16)

static const struct event_name names[] = {
	{"cpu-clock", NULL, SOFTWARE(CPU_CLOCK)},
	{"task-clock", NULL, SOFTWARE(TASK_CLOCK)},
	{"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
	{"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN)},
	{"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ)},
	{"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
	{"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
	{"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES)},
	{"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS)},
	{"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS)},
	{"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
	{"instructions", NULL, HARDWARE(INSTRUCTIONS)},
	{"cache-references", NULL, HARDWARE(CACHE_REFERENCES)},
	{"cache-misses", NULL, HARDWARE(CACHE_MISSES)},
	{"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
	{"branch-misses", NULL, HARDWARE(BRANCH_MISSES)},
	{"bus-cycles", NULL, HARDWARE(BUS_CYCLES)},
	{"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
	{"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
	{"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES)},
	{"L1-dcache-loads", NULL, CACHE(L1D, READ, ACCESS)},
	{"L1-dcache-load-misses", NULL, CACHE(L1D, READ, MISS)},
	{"L1-dcache-stores", NULL, CACHE(L1D, WRITE, ACCESS)},
	{"L1-dcache-store-misses", NULL, CACHE(L1D, WRITE, MISS)},
	{"L1-icache-loads", NULL, CACHE(L1I, READ, ACCESS)},
	{"L1-icache-load-misses", NULL, CACHE(L1I, READ, MISS)},
	{"LLC-loads", NULL, CACHE(LL, READ, ACCESS)},
	{"LLC-load-misses", NULL, CACHE(LL, READ, MISS)},
	{"LLC-stores", NULL, CACHE(LL, WRITE, ACCESS)},
	{"LLC-store-misses", NULL, CACHE(LL, WRITE, MISS)},
	{"dTLB-loads", NULL, CACHE(DTLB, READ, ACCESS)},
	{"dTLB-load-misses", NULL, CACHE(DTLB, READ, MISS)},
	{"dTLB-stores", NULL, CACHE(DTLB, WRITE, ACCESS)},
	{"dTLB-store-misses", NULL, CACHE(DTLB, WRITE, MISS)},
	{"iTLB-loads", NULL, CACHE(ITLB, READ, ACCESS)},
	{"iTLB-load-misses", NULL, CACHE(ITLB, READ, MISS)},
	{"branch-loads", NULL, CACHE(BPU, READ, ACCESS)},
	{"branch-load-misses", NULL, CACHE(BPU, READ, MISS)},
	{"node-loads", NULL, CACHE(NODE, READ, ACCESS)},
	{"node-load-misses", NULL, CACHE(NODE, READ, MISS)},
};

const struct event_name *event_name_at(size_t index)
{
	return index < ARRAY_SIZE(names) ? &names[index] : NULL;
}

size_t event_text_length(const char *list)
{
	bool in_terms = false;
	size_t length = 0;

	for (; list[length] && (in_terms || list[length] != ','); length++)
		in_terms ^= list[length] == '/';
	return length;
}

static int parse_name(const char *name, struct event *event, struct error *error)
{
	struct nearest nearest = {.wanted = name};
	size_t digits = *name == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;

	if (digits && digits <= 16 && !name[digits + 1]) {
		*event = (struct event){.type = PERF_TYPE_RAW,
					.config = strtoull(name + 1, NULL, 16)};
		snprintf(event->name, sizeof(event->name), "%s", name);
		return 0;
	}
	for (const struct event_name *known = names; known < names + ARRAY_SIZE(names); known++) {
		if (!strcasecmp(name, known->name) ||
		    (known->alias && !strcasecmp(name, known->alias))) {
			*event = (struct event){.type = known->type, .config = known->config};
			event->is_time = known->type == PERF_TYPE_SOFTWARE &&
					 known->config <= PERF_COUNT_SW_TASK_CLOCK;
			snprintf(event->name, sizeof(event->name), "%s", known->name);
			return 0;
		}
		nearest_offer(&nearest, known->name);
		if (known->alias)
			nearest_offer(&nearest, known->alias);
	}
	if (strchr(name, ':'))
		return error_set(error, -EINVAL,
				 "'%s': an event takes no modifier and cannot be a tracepoint; "
				 "use the plain name, or give the tracepoint to --on",
				 name);
	return error_set(error, -EINVAL, "unknown event '%s'%s", name,
			 nearest.count ? nearest_hint(&nearest) : "; see 'perfgate list events'");
}

int event_parse(const char *text, struct event *event, struct error *error)
{
	const char *slash = strchrnul(text, '/');
	auto_free char *name = xstrndup(text, slash - text);
	int err = parse_name(name, event, error);

	if (err || !*slash)
		return err;

	const char *end = strchrnul(slash + 1, '/');
	auto_free char *term = xstrndup(slash + 1, end - slash - 1);
	bool is_closed = !strcmp(end, "/");

	if (is_closed && !strncmp(term, "period=", 7))
		return parse_count(term + 7, 1, MAX_PERIOD, &event->period, error);
	if (is_closed && !strncmp(term, "freq=", 5))
		return parse_count(term + 5, 1, MAX_FREQUENCY, &event->frequency, error);
	return error_set(error, -EINVAL, "'%s' is not a rate; write %s/period=1000/", slash, name);
}

int event_settle_rate(struct event *event, uint64_t frequency, uint64_t period, struct error *error)
{
	if (!event->period && !event->frequency) {
		event->frequency = frequency;
		event->period = period;
	}
	if (!event->period && !event->frequency) {
		/* Faults and switches come in bursts, which an adapting period weighs badly. */
		if (event->type == PERF_TYPE_SOFTWARE && !event->is_time)
			event->period = 1;
		else
			event->frequency = DEFAULT_FREQUENCY;
	}
	if (!event->is_time)
		return 0;
	if (event->frequency)
		event->period = NS_PER_S / event->frequency;
	event->frequency = 0;
	if (event->period < MIN_CLOCK_PERIOD)
		return error_set(error, -EINVAL,
				 "%s cannot tick every %" PRIu64 " ns: the kernel's limit is "
				 "-F 100000, which is -c 10000",
				 event->name, event->period);
	return 0;
}
