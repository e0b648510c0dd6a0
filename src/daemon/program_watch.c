#include "daemon/program_watch.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "os/clock.h"
#include "rule/cgroup_name.h"
#include "target/target.h"

/* The pause between looks doubles from the first to the last, and starts anew at each find. */
#define FIRST_PAUSE_NS (10 * NS_PER_MS)
#define LAST_PAUSE_NS (160 * NS_PER_MS)
/* In a large cgroup the pause is longer: so many times the CPU time of a look. */
#define PAUSE_PER_COST 200
#define MAX_PROGRAMS 4096

static bool runs_new_program(struct program_watch *watch, pid_t pid)
{
	auto_free char *path = xasprintf("/proc/%d/exe", pid);
	struct stat file;

	if (stat(path, &file))
		return false;

	const uint64_t key = hash_mix(hash_mix(0, file.st_dev), file.st_ino);

	if (map_get(&watch->seen, key) || watch->seen.count == MAX_PROGRAMS)
		return false;
	map_put(&watch->seen, key, watch);
	return true;
}

bool program_watch_look(struct program_watch *watch, const struct rule *rule)
{
	const uint64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	auto_with(pid_list_free) struct pid_list members = {0};
	struct target target;
	struct error ignored;
	bool found = false;

	watch->next_look = PG_NEVER;
	watch->lacks_cgroup = false;
	if (rule->target != TARGET_CGROUP)
		return false;
	watch->lacks_cgroup = target_open(rule, 0, NULL, &target, &ignored) != 0;
	if (!watch->lacks_cgroup)
		target_list(&target, &members);
	target_close(&target);
	if (!members.pids.count)
		map_free(&watch->seen);
	vec_for_each(pid, &members.pids)
		found |= runs_new_program(watch, *pid);
	watch->pause_ns = found || !watch->pause_ns ? FIRST_PAUSE_NS
						    : MIN(2 * watch->pause_ns, LAST_PAUSE_NS);

	const uint64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;

	if (members.pids.count || cgroup_is_pattern(rule->cgroup))
		watch->next_look = now_ns() + MAX(watch->pause_ns, PAUSE_PER_COST * cost);
	return found;
}

void program_watch_clear(struct program_watch *watch)
{
	map_free(&watch->seen);
	*watch = (struct program_watch){0};
}
