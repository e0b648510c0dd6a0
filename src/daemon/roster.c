#include "daemon/roster.h"

#include <string.h>

#include "base/log.h"

static struct runner *find(const struct runners *runners, const char *name)
{
	vec_for_each(runner, &runners->list)
		if (!strcmp(runner_name(*runner), name))
			return *runner;
	return NULL;
}

struct roster_changes roster_apply(struct roster *roster, struct config *config)
{
	struct roster_changes changes = {};
	struct runners next = {};
	struct error error;

	vec_for_each(entry, &config->rules) {
		struct rule *rule = take(entry->rule);
		struct runner *runner = find(&roster->current, rule->name);

		if (runner && runner_update(runner, rule)) {
			changes.changed++;
		} else if (runner) {
			changes.unchanged++;
		} else if (!runner_start(&roster->context, rule, &runner, &error)) {
			changes.added++;
		} else {
			log_line(NULL, "%s", error.text);
			continue;
		}
		vec_push(&next.list, runner);
	}
	pthread_mutex_lock(&roster->lock);
	vec_for_each(runner, &roster->current.list) {
		if (find(&next, runner_name(*runner)))
			continue;
		runner_stop(*runner);
		vec_push(&roster->leaving.list, *runner);
		changes.removed++;
	}
	vec_free(&roster->current.list);
	roster->current = next;
	pthread_mutex_unlock(&roster->lock);
	return changes;
}

void roster_tend(struct roster *roster)
{
	size_t kept = 0;

	vec_for_each(runner, &roster->current.list)
		series_check_rotation(runner_series(*runner));
	pthread_mutex_lock(&roster->lock);
	vec_for_each(runner, &roster->leaving.list) {
		if (runner_has_stopped(*runner))
			runner_drop(*runner);
		else
			roster->leaving.list.items[kept++] = *runner;
	}
	roster->leaving.list.count = kept;
	pthread_mutex_unlock(&roster->lock);
}

void roster_stop(struct roster *roster)
{
	vec_for_each(runner, &roster->current.list)
		runner_stop(*runner);
}

void roster_free(struct roster *roster)
{
	runners_drop(&roster->current);
	runners_drop(&roster->leaving);
}

struct runner *roster_find(struct roster *roster, const char *name)
{
	pthread_mutex_lock(&roster->lock);

	struct runner *runner = find(&roster->current, name);

	if (runner)
		runner_hold(runner);
	pthread_mutex_unlock(&roster->lock);
	return runner;
}

struct runners roster_snapshot(struct roster *roster)
{
	struct runners runners = {};

	pthread_mutex_lock(&roster->lock);
	vec_for_each(runner, &roster->current.list)
		vec_push(&runners.list, runner_hold(*runner));
	pthread_mutex_unlock(&roster->lock);
	return runners;
}

void runners_drop(struct runners *runners)
{
	vec_for_each(runner, &runners->list)
		runner_drop(*runner);
	vec_free(&runners->list);
}

static char *find_stuck(const struct runners *runners, uint64_t limit_ns)
{
	vec_for_each(runner, &runners->list)
		if (runner_busy_ns(*runner) > limit_ns)
			return xstrdup(runner_name(*runner));
	return NULL;
}

char *roster_find_stuck(struct roster *roster, uint64_t limit_ns)
{
	pthread_mutex_lock(&roster->lock);

	char *name =
		find_stuck(&roster->current, limit_ns) ?: find_stuck(&roster->leaving, limit_ns);

	pthread_mutex_unlock(&roster->lock);
	return name;
}
