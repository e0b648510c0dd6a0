#include "gate/requests.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/format.h"
#include "os/clock.h"
#include "os/limits.h"

#define SILENCE_NS (3 * NS_PER_S)
#define OTHER_RULES                                                                                \
	"use --during func:NAME for a function, or --during loop for an event loop ('perfgate "    \
	"list -p PID' shows the functions)"

static struct pg_requests_state *state_of(const struct request_hooks *hooks)
{
	return &hooks->object->bpf->bss->requests;
}

static int give_clause(const struct gate_object *object, const struct place *trigger,
		       struct error *error)
{
	const uint32_t key = PG_REQUEST_CLAUSE;
	struct pg_clause clause = {
		.action.opens = 1, .term_count = trigger->terms.count, .label = trigger->label};

	for (size_t i = 0; i < trigger->terms.count; i++)
		clause.terms[i] = trigger->terms.items[i];

	const int status = bpf_map_update_elem(bpf_map__fd(object->bpf->maps.pg_clauses), &key,
					       &clause, BPF_ANY);

	return status ? error_with_remedy(error, status, "cannot give the condition to BPF") : 0;
}

int request_hooks_open(struct request_hooks *hooks, const struct gate_object *object,
		       const struct place *trigger, struct notifier *notifier, struct error *error)
{
	*hooks = (struct request_hooks){
		.object = object, .notifier = notifier, .silent_since = PG_NEVER};
	return give_clause(object, trigger, error) ?: request_hooks_attach(hooks, error);
}

static int link_hook(struct links *links, const struct bpf_program *program, struct error *error)
{
	const char *section = bpf_program__section_name(program);

	if (strstr(section, "/kprobe/"))
		return link_kprobe(links, bpf_program__fd(program), basename(section), false, 0,
				   error);
	return link_raw(links, bpf_program__fd(program), NULL, error);
}

int request_hooks_attach(struct request_hooks *hooks, struct error *error)
{
	if (!hooks->object || hooks->is_attached)
		return 0;
	/* A program cannot be in one place twice. */
	links_wait_for(&hooks->links);
	state_of(hooks)->epoch++;
	hooks->is_attached = true;
	vec_for_each(program, &hooks->object->socket_hooks) {
		const int status = link_hook(&hooks->links, *program, error);

		if (status)
			return error_prefix(error, status, "%s",
					    bpf_program__section_name(*program));
	}
	return 0;
}

void request_hooks_detach(struct request_hooks *hooks)
{
	hooks->is_attached = false;
	links_discard(&hooks->links);
}

void request_hooks_arm(struct request_hooks *hooks, uint64_t now)
{
	if (!hooks->object)
		return;
	object_iterate(hooks->object->listener_scan);
	if (hooks->silent_since)
		hooks->silent_since = now;
}

static int compare_listeners(const void *a, const void *b)
{
	return strcmp(((const struct listener *)a)->address, ((const struct listener *)b)->address);
}

/* One address may be several listeners': over IPv4 and IPv6, or in several network namespaces. */
static void add_listener(struct traffic *traffic, const struct pg_listener *found)
{
	struct listener *listener = traffic->listeners;
	const struct listener *end = listener + traffic->listener_count;

	while (listener < end && strncmp(listener->address, found->text, PG_ADDRESS_SIZE - 1) != 0)
		listener++;
	if (listener == traffic->listeners + MAX_LISTED_LISTENERS)
		return;
	traffic->listener_count += listener == end;
	memcpy(listener->address, found->text, PG_ADDRESS_SIZE - 1);
	listener->inferred |= found->inferred;
}

/* Those that have had requests, or with IDLE_TOO all. */
static void list_listeners(const struct request_hooks *hooks, bool idle_too,
			   struct traffic *traffic)
{
	const int map = bpf_map__fd(hooks->object->bpf->maps.pg_listeners);
	struct pg_listener found;
	uint64_t key;

	for (int i = 0; i < PG_MAX_LISTENERS && !bpf_map_get_next_key(map, i ? &key : NULL, &key);
	     i++)
		if (!bpf_map_lookup_elem(map, &key, &found) && (idle_too || found.has_requests))
			add_listener(traffic, &found);
	qsort(traffic->listeners, traffic->listener_count, sizeof(struct listener),
	      compare_listeners);
}

static bool has_seen_requests(const struct request_hooks *hooks)
{
	struct traffic traffic = {0};

	list_listeners(hooks, false, &traffic);
	return traffic.listener_count;
}

static void tell_of_unpaired(struct request_hooks *hooks)
{
	for (int kind = 0; kind < UNPAIRED_COUNT; kind++) {
		if (!READ_ONCE(state_of(hooks)->unpaired[kind]) || hooks->told & 1U << kind)
			continue;
		hooks->told |= 1U << kind;
		notify(hooks->notifier, "%s", unpaired_info[kind].advice);
	}
}

/* PREFIX starts the notice, and WHEN is the time that it speaks of. */
static void tell_of_silence(const struct request_hooks *hooks, const char *prefix, const char *when)
{
	struct traffic traffic = {0};

	object_iterate(hooks->object->listener_scan);
	list_listeners(hooks, true, &traffic);
	if (!traffic.listener_count)
		notify(hooks->notifier,
		       "%sthe target served no requests%s, and listened on no TCP or unix stream "
		       "socket: " OTHER_RULES,
		       prefix, when);
	else
		notify(hooks->notifier,
		       "%sthe target served no requests%s%s, though it listens on %s%s: send it "
		       "some, or " OTHER_RULES,
		       prefix,
		       hooks->object->bpf->rodata->config.has_conditions
			       ? " that meet the condition"
			       : "",
		       when, traffic.listeners[0].address,
		       traffic.listener_count > 1 ? " and elsewhere" : "");
}

void request_hooks_tend(struct request_hooks *hooks, uint64_t now)
{
	if (!hooks->is_attached)
		return;
	tell_of_unpaired(hooks);
	if (!hooks->silent_since || now < hooks->silent_since ||
	    now - hooks->silent_since < SILENCE_NS)
		return;
	hooks->silent_since = 0;

	const struct pg_counts counts = object_counts(hooks->object);
	auto_free char *when = xasprintf(" in the first %s", format_duration(SILENCE_NS).text);

	if (!hooks->told && counts.opened == counts.ended && !has_seen_requests(hooks))
		tell_of_silence(hooks, "", when);
}

void request_hooks_conclude(struct request_hooks *hooks)
{
	if (!hooks->object)
		return;
	tell_of_unpaired(hooks);
	if (has_seen_requests(hooks))
		return;
	if (hooks->told)
		notify(hooks->notifier, NOTICE_CAUTION
		       "none of the target's traffic could be paired into requests: " OTHER_RULES);
	else
		tell_of_silence(hooks, NOTICE_CAUTION, "");
}

void request_hooks_count(const struct request_hooks *hooks, struct counters *counters,
			 struct traffic *traffic)
{
	if (!hooks->object)
		return;
	list_listeners(hooks, false, traffic);
	counters->value[COUNTER_TRIGGERS_MISSED] += READ_ONCE(state_of(hooks)->missed);
	for (int kind = 0; kind < UNPAIRED_COUNT; kind++) {
		traffic->unpaired[kind] = READ_ONCE(state_of(hooks)->unpaired[kind]);
		counters->value[COUNTER_UNPAIRED_CONNECTIONS] += traffic->unpaired[kind];
	}
}
