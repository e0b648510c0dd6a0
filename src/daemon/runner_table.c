#include "daemon/runner_table.h"

#include <string.h>

#include "base/log.h"

static struct runner *find(const struct runners *runners, const char *name)
{
	vec_for_each(runner, &runners->list)
		if (!strcmp(runner_name(*runner), name))
			return *runner;
	return NULL;
}

struct rule_changes runner_table_apply(struct runner_table *table, struct config *config)
{
	struct rule_changes changes = {};
	struct runners next = {};
	struct error error;

	vec_for_each(entry, &config->rules) {
		struct rule *rule = take(entry->rule);
		struct runner *runner = find(&table->current, rule->name);

		if (runner && runner_update(runner, rule)) {
			changes.changed++;
		} else if (runner) {
			changes.unchanged++;
		} else if (!runner_start(&table->context, rule, &runner, &error)) {
			changes.added++;
		} else {
			log_line(NULL, "%s", error.text);
			continue;
		}
		vec_push(&next.list, runner);
	}
	pthread_mutex_lock(&table->lock);
	vec_for_each(runner, &table->current.list) {
		if (find(&next, runner_name(*runner)))
			continue;
		runner_stop(*runner);
		vec_push(&table->leaving.list, *runner);
		changes.removed++;
	}
	vec_free(&table->current.list);
	table->current = next;
	pthread_mutex_unlock(&table->lock);
	return changes;
}

void runner_table_tend(struct runner_table *table)
{
	size_t kept = 0;

	vec_for_each(runner, &table->current.list)
		series_check_rotation(runner_series(*runner));
	pthread_mutex_lock(&table->lock);
	vec_for_each(runner, &table->leaving.list) {
		if (runner_has_stopped(*runner))
			runner_drop(*runner);
		else
			table->leaving.list.items[kept++] = *runner;
	}
	table->leaving.list.count = kept;
	pthread_mutex_unlock(&table->lock);
}

void runner_table_stop(struct runner_table *table)
{
	vec_for_each(runner, &table->current.list)
		runner_stop(*runner);
}

void runner_table_free(struct runner_table *table)
{
	runners_drop(&table->current);
	runners_drop(&table->leaving);
}

struct runner *runner_table_find(struct runner_table *table, const char *name)
{
	pthread_mutex_lock(&table->lock);

	struct runner *runner = find(&table->current, name);

	if (runner)
		runner_hold(runner);
	pthread_mutex_unlock(&table->lock);
	return runner;
}

struct runners runner_table_snapshot(struct runner_table *table)
{
	struct runners runners = {};

	pthread_mutex_lock(&table->lock);
	vec_for_each(runner, &table->current.list)
		vec_push(&runners.list, runner_hold(*runner));
	pthread_mutex_unlock(&table->lock);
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

char *runner_table_find_stuck(struct runner_table *table, uint64_t limit_ns)
{
	pthread_mutex_lock(&table->lock);

	char *name = find_stuck(&table->current, limit_ns) ?: find_stuck(&table->leaving, limit_ns);

	pthread_mutex_unlock(&table->lock);
	return name;
}
