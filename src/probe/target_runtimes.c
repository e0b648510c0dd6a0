#include "probe/target_runtimes.h"

#include <string.h>

#include "probe/holders.h"
#include "probe/search.h"
#include "symbol/runtime/runtimes.h"

struct runtime_search {
	struct runtime_query query;
	struct target_runtimes *found;
};

/* Leaves RUNTIME without triggers unless BINARY has both of PAUSE's. */
static void try_pause(struct target_runtime *runtime, struct binary *binary,
		      const struct pause_probe *pause, const char *condition)
{
	auto_free char *opens = xasprintf("%s:%s%s", pause->kind, pause->opens, condition);
	auto_free char *closes = xasprintf("%s:%s", pause->kind, pause->closes ?: "");
	struct trigger_list *triggers = &runtime->pause;
	struct error ignored;
	bool nest = false;
	int status;

	runtime->shape = SHAPE_PAIR;
	if (pause->closes)
		status = triggers_add_probe(triggers, TRIGGER_OPEN, opens, &ignored)
				 ?: triggers_add_probe(triggers, TRIGGER_CLOSE, closes, &ignored);
	else
		status = triggers_add_span(triggers, opens, &runtime->shape, &nest, &ignored);
	if (status || !binary_holds_probe(binary, triggers->items[0].probe) ||
	    !binary_holds_probe(binary, triggers->items[1].probe))
		triggers_free(triggers);
}

static bool add_runtime(struct binary *binary, void *context)
{
	const struct runtime_search *search = context;
	struct target_runtime runtime = {.build = runtime_recognise(binary)};

	if (!runtime.build)
		return false;
	runtime.path = xstrdup(binary->path);
	for (const struct pause_probe *pause = runtime.build->ops->pauses;
	     search->query.seeks_pauses && pause && pause->kind && !runtime.pause.count; pause++)
		try_pause(&runtime, binary, pause, search->query.condition);
	vec_push(&search->found->all, runtime);
	return true;
}

int target_runtimes_find(const struct probe_target *target, struct runtime_query query,
			 struct target_runtimes *found, struct error *error)
{
	auto_with(search_free) struct file_search files = {.target = target};
	auto_with(binaries_free) struct binaries binaries = {};
	struct runtime_search search = {query, found};

	return search_find(&files, &(struct file_query){.fits = add_runtime, .context = &search},
			   &binaries, error);
}

void target_runtimes_free(struct target_runtimes *runtimes)
{
	vec_for_each(runtime, &runtimes->all) {
		runtime_build_release(runtime->build);
		triggers_free(&runtime->pause);
		free(runtime->path);
	}
	vec_free(&runtimes->all);
}

char *target_runtime_lack(const struct target_runtime *runtime)
{
	const struct pause_probe *pause = runtime->build->ops->pauses;

	if (!pause)
		return xasprintf("%s has no place that marks its collector's pauses; give --during "
				 "another span",
				 runtime->build->name);
	while (!strcmp(pause->kind, "usdt") && pause[1].kind)
		pause++;
	return xasprintf(
		"%s in %s has neither a static probe nor a symbol (such as %s) for its "
		"collector; install its debug package, or use a build that is not stripped",
		runtime->build->name, runtime->path, pause->opens);
}
