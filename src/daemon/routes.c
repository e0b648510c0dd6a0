#include "daemon/routes.h"

#include <malloc.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/metrics.h"
#include "report/pprof/scraped.h"
#include "report/report.h"

#define PROFILE_ROUTE "/debug/pprof/profile"
#define DEFAULT_SECONDS 30
#define MAX_SECONDS 300
#define MAX_PROFILES (HTTP_MAX_CONNECTIONS / 2)

static void refuse(struct http_reply *reply, unsigned int status, const char *text)
{
	reply->status = status;
	rewind(reply->body);
	fprintf(reply->body, "%s\n", text);
}

static void serve_metrics(struct routes *routes, struct http_reply *reply)
{
	struct runners runners = runner_table_snapshot(routes->runners);
	struct metrics metrics = {
		.disk = output_usage(routes->runners->context.output),
		.last_reload_failed = routes->last_reload_failed,
		.started_unix_ns = routes->started_unix_ns,
	};

	vec_for_each(runner, &runners.list) {
		struct rule_metrics rule = {.name = runner_name(*runner)};

		runner_status(*runner, &rule.status);
		vec_push(&metrics.rules, rule);
	}
	reply->content_type = METRICS_CONTENT_TYPE;
	metrics_write(&metrics, reply->body);
	vec_free(&metrics.rules);
	runners_drop(&runners);
}

/* A rule that waits or fails leaves the daemon healthy: a restart would not help it. */
static void serve_health(struct routes *routes, struct http_reply *reply)
{
	auto_free char *stuck = runner_table_find_stuck(routes->runners, routes->stuck_after_ns);

	if (stuck) {
		reply->status = MHD_HTTP_SERVICE_UNAVAILABLE;
		fprintf(reply->body, "rule %s is stuck\n", stuck);
	} else {
		fputs("ok\n", reply->body);
	}
}

static void render(const struct routes *routes, const struct string_list *captures,
		   struct report_range range, struct http_reply *reply)
{
	const struct report_request request = {
		.paths = (const char *const *)captures->all.items,
		.path_count = captures->all.count,
		.format = &scraped_pprof_format,
		.filter.range = range,
		.without_labels = !routes->serves_labels,
	};
	struct error error;

	vec_for_each(path, &captures->all) {
		if (access(*path, F_OK)) {
			refuse(reply, MHD_HTTP_INSUFFICIENT_STORAGE,
			       "another program has moved or deleted a capture of this profile");
			return;
		}
	}
	if (report_write(&request, reply->body, &error))
		refuse(reply, MHD_HTTP_INTERNAL_SERVER_ERROR, error.text);
	else
		reply->content_type = "application/octet-stream";
}

/* The rule records anyway. A profile is the windows that end while the client waits. */
static void profile(struct routes *routes, struct runner *runner, uint64_t seconds,
		    struct MHD_Connection *connection, struct http_reply *reply)
{
	struct output_folder *output = routes->runners->context.output;
	struct output_hold *hold = output_hold(output, runner_name(runner));
	uint64_t now = now_ns();
	const struct report_range range = {CLOCK_MONOTONIC, now, now + seconds * NS_PER_S};
	struct string_list captures = {};

	if (http_wait(connection, range.to))
		series_captures_since(runner_series(runner), range.from, &captures);
	pthread_mutex_lock(&routes->rendering);
	if (http_wait(connection, 0))
		render(routes, &captures, range, reply);
	else
		refuse(reply, MHD_HTTP_SERVICE_UNAVAILABLE, "the profile was cut short");
	pthread_mutex_unlock(&routes->rendering);
	output_let_go(output, hold);
	malloc_trim(0);
	string_list_free(&captures);
}

/* A scraper adds its own to any that it was given, and times out by that. So the least counts. */
static enum MHD_Result note_seconds(void *context, enum MHD_ValueKind kind, const char *key,
				    const char *text)
{
	uint64_t *least = context;

	(void)kind;
	if (strcmp(key, "seconds") != 0)
		return MHD_YES;

	const bool is_number = text && !text[strspn(text, "0123456789")];
	const uint64_t seconds = is_number ? strtoull(text, NULL, 10) : 0;

	*least = MIN(*least, MIN(seconds, MAX_SECONDS + 1));
	return MHD_YES;
}

/* 0 if it is out of range or no number. */
static uint64_t seconds_asked(struct MHD_Connection *connection)
{
	uint64_t least = UINT64_MAX;

	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, note_seconds, &least);
	if (least == UINT64_MAX)
		return DEFAULT_SECONDS;
	return least <= MAX_SECONDS ? least : 0;
}

/* NAME may be NULL. */
static void serve_profile(struct routes *routes, const char *name,
			  struct MHD_Connection *connection, struct http_reply *reply)
{
	const uint64_t seconds = seconds_asked(connection);

	if (!name || !*name || !seconds) {
		reply->status = MHD_HTTP_BAD_REQUEST;
		fprintf(reply->body,
			"ask for " PROFILE_ROUTE "/RULE?seconds=N, where N is 1 to %d\n",
			MAX_SECONDS);
		return;
	}

	struct runner *runner = runner_table_find(routes->runners, name);

	if (!runner) {
		refuse(reply, MHD_HTTP_NOT_FOUND, "there is no such rule; /metrics lists them");
		return;
	}
	if (++routes->profiles <= MAX_PROFILES)
		profile(routes, runner, seconds, connection, reply);
	else
		refuse(reply, MHD_HTTP_TOO_MANY_REQUESTS, "too many profiles are in progress");
	routes->profiles--;
	runner_drop(runner);
}

static void serve(struct http_handler *handler, struct MHD_Connection *connection, const char *path,
		  struct http_reply *reply)
{
	struct routes *routes = container_of(handler, struct routes, handler);

	if (!strcmp(path, "/metrics"))
		serve_metrics(routes, reply);
	else if (!strcmp(path, "/healthz"))
		serve_health(routes, reply);
	else if (starts_with(path, PROFILE_ROUTE "/"))
		serve_profile(routes, path + strlen(PROFILE_ROUTE "/"), connection, reply);
	else if (!strcmp(path, PROFILE_ROUTE))
		serve_profile(
			routes,
			MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "rule"),
			connection, reply);
	else
		refuse(reply, MHD_HTTP_NOT_FOUND,
		       "the routes are /metrics, /healthz and " PROFILE_ROUTE "/RULE?seconds=N");
}

void routes_init(struct routes *routes, struct runner_table *runners, uint64_t stuck_after_ns)
{
	*routes = (struct routes){
		.handler = {serve},
		.runners = runners,
		.stuck_after_ns = stuck_after_ns,
		.started_unix_ns = clock_ns(CLOCK_REALTIME),
		.rendering = PTHREAD_MUTEX_INITIALIZER,
	};
}
