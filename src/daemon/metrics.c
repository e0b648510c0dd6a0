#include "daemon/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "os/process.h"

static const uint64_t bounds_us[] = {
	10,    25,    50,     100,    250,    500,     1000,	2500,	 5000,	   10000,
	25000, 50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000,
};

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void end_with_seconds(FILE *out, uint64_t ns)
{
	fprintf(out, " %llu.%09llu\n", ns / NS_PER_S, ns % NS_PER_S);
}

static void write_number(FILE *out, const char *name, const char *type, const char *help,
			 uint64_t value)
{
	describe(out, name, type, help);
	fprintf(out, "%s %" PRIu64 "\n", name, value);
}

static void write_seconds(FILE *out, const char *name, const char *type, const char *help,
			  uint64_t ns)
{
	describe(out, name, type, help);
	fputs(name, out);
	end_with_seconds(out, ns);
}

/* A fine bucket that straddles a bound counts on the side of its middle. */
static void write_histogram(FILE *out, const char *name, const struct rule_metrics *rule)
{
	const struct histogram *histogram = &rule->status.series.histogram;
	uint64_t total = histogram_count(histogram);
	unsigned int bucket = 0;
	uint64_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(bounds_us); i++) {
		while (histogram_low(bucket) + histogram_low(bucket + 1) <=
		       2 * bounds_us[i] * NS_PER_US)
			count += histogram->buckets[bucket++];
		fprintf(out, "%s_bucket{rule=\"%s\",le=\"%g\"} %" PRIu64 "\n", name, rule->name,
			(double)bounds_us[i] / 1e6, count);
	}
	fprintf(out, "%s_bucket{rule=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", name, rule->name, total);
	fprintf(out, "%s_sum{rule=\"%s\"}", name, rule->name);
	end_with_seconds(out, histogram->sum_ns);
	fprintf(out, "%s_count{rule=\"%s\"} %" PRIu64 "\n", name, rule->name, total);
}

/* Prometheus counts time in seconds, so NAME_ns becomes NAME_seconds. */
static void write_counter(FILE *out, const struct metrics *metrics, enum counter counter)
{
	const struct counter_info *info = &counter_info[counter];
	const char *unit = strrchr(info->name, '_');
	bool is_time = unit && !strcmp(unit, "_ns");
	auto_free char *name = is_time ? xasprintf("perfgate_%.*s_seconds_total",
						   (int)(unit - info->name), info->name)
				       : xasprintf("perfgate_%s_total", info->name);

	describe(out, name, "counter", info->help);
	vec_for_each(rule, &metrics->rules) {
		uint64_t value = rule->status.series.counters.value[counter];

		fprintf(out, "%s{rule=\"%s\"}", name, rule->name);
		if (is_time)
			end_with_seconds(out, value);
		else
			fprintf(out, " %" PRIu64 "\n", value);
	}
}

/* The histogram has no window from that time. */
static void write_blind_time(FILE *out, const struct metrics *metrics)
{
	static const char ratio[] = "perfgate_blind_ratio";
	static const char recording[] = "perfgate_recording_seconds_total";

	describe(out, ratio, "gauge",
		 "share of the recording time in which the budget had the probes detached");
	vec_for_each(rule, &metrics->rules) {
		const struct series_status *series = &rule->status.series;

		fprintf(out, "%s{rule=\"%s\"} %g\n", ratio, rule->name,
			(double)series->counters.value[COUNTER_DETACHED_NS] /
				(double)(series->recording_ns ?: 1));
	}
	describe(out, recording, "counter", "time that the rule has been running or paused");
	vec_for_each(rule, &metrics->rules) {
		fprintf(out, "%s{rule=\"%s\"}", recording, rule->name);
		end_with_seconds(out, rule->status.series.recording_ns);
	}
}

static void write_causes(FILE *out, const struct metrics *metrics)
{
	static const char name[] = "perfgate_cause_seconds_total";

	describe(out, name, "counter", "time in kept windows, by what their own thread was doing");
	vec_for_each(rule, &metrics->rules) {
		for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
			fprintf(out, "%s{rule=\"%s\",reason=\"%s\"}", name, rule->name,
				reason_name(reason));
			end_with_seconds(out, rule->status.series.counters.cause_ns[reason]);
		}
	}
}

static void write_thresholds(FILE *out, const struct metrics *metrics)
{
	static const char name[] = "perfgate_slower_than_seconds";

	describe(out, name, "gauge", "the threshold in force; 0 if the rule is not recording");
	vec_for_each(rule, &metrics->rules) {
		fprintf(out, "%s{rule=\"%s\"}", name, rule->name);
		end_with_seconds(out, rule->status.series.slower_than_ns);
	}
}

static uint64_t windows_seen(const struct runner_status *status)
{
	return counters_windows_seen(&status->series.counters);
}

static uint64_t starts(const struct runner_status *status)
{
	return status->series.starts;
}

static uint64_t failures(const struct runner_status *status)
{
	return status->failures;
}

static uint64_t open_windows(const struct runner_status *status)
{
	return status->series.open_windows;
}

static uint64_t mapped_bytes(const struct runner_status *status)
{
	return status->series.mapped_bytes;
}

static const struct {
	const char *name;
	const char *type;
	const char *help;
	uint64_t (*read)(const struct runner_status *status);
} rule_numbers[] = {
	{"perfgate_windows_seen_total", "counter", "windows that ended", windows_seen},
	{"perfgate_rule_starts_total", "counter", "times that the rule began recording", starts},
	{"perfgate_rule_failures_total", "counter", "times that it failed to start", failures},
	{"perfgate_open_windows", "gauge", "windows that are open now", open_windows},
	{"perfgate_mapped_bytes", "gauge", "memory of the rule's rings", mapped_bytes},
};

static void write_rules(FILE *out, const struct metrics *metrics)
{
	static const char duration[] = "perfgate_window_duration_seconds";

	describe(out, duration, "histogram", "the length of every window, kept or not");
	vec_for_each(rule, &metrics->rules)
		write_histogram(out, duration, rule);
	write_blind_time(out, metrics);
	write_causes(out, metrics);
	write_thresholds(out, metrics);
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		write_counter(out, metrics, counter);
	for (size_t i = 0; i < ARRAY_SIZE(rule_numbers); i++) {
		describe(out, rule_numbers[i].name, rule_numbers[i].type, rule_numbers[i].help);
		vec_for_each(rule, &metrics->rules)
			fprintf(out, "%s{rule=\"%s\"} %" PRIu64 "\n", rule_numbers[i].name,
				rule->name, rule_numbers[i].read(&rule->status));
	}
	describe(out, "perfgate_rule_state", "gauge", "1 for the state that the rule is in");
	vec_for_each(rule, &metrics->rules)
		for (enum runner_state state = 0; state < RUNNER_STATE_COUNT; state++)
			fprintf(out, "perfgate_rule_state{rule=\"%s\",state=\"%s\"} %d\n",
				rule->name, runner_state_name(state), state == rule->status.state);
}

void metrics_write(const struct metrics *metrics, FILE *out)
{
	write_rules(out, metrics);
	write_number(out, "perfgate_disk_bytes", "gauge", "size of the daemon's captures",
		     metrics->disk.bytes);
	write_number(out, "perfgate_disk_limit_bytes", "gauge", "the disk-limit setting",
		     metrics->disk.limit);
	write_number(out, "perfgate_captures_deleted_total", "counter",
		     "captures deleted to stay within disk-limit", metrics->disk.captures_deleted);
	write_number(out, "perfgate_config_last_reload_successful", "gauge",
		     "0 if the last reload was refused", !metrics->last_reload_failed);
	describe(out, "perfgate_build_info", "gauge", "1, with the version as a label");
	fputs("perfgate_build_info{version=\"" PERFGATE_VERSION "\"} 1\n", out);
	write_seconds(out, "process_cpu_seconds_total", "counter", "CPU time of the daemon itself",
		      clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	write_seconds(out, "process_start_time_seconds", "gauge", "when it started, in Unix time",
		      metrics->started_unix_ns);
	write_number(out, "process_resident_memory_bytes", "gauge", "its resident memory",
		     own_resident_bytes());
	write_number(out, "process_open_fds", "gauge", "its open file descriptors",
		     own_descriptor_count());
}
