#include "capture/clock.h"

#include <jansson.h>
#include <sys/param.h>

#define LATEST_STEP_NS (1LL << 60)

uint64_t capture_time_of_day(uint64_t started, const struct clock_steps *steps, int64_t time)
{
	struct clock_step last = {0, started};

	vec_for_each(step, &steps->all) {
		if (step->time > time)
			break;
		last = *step;
	}
	return last.realtime + (uint64_t)time - (uint64_t)last.time;
}

struct realtime_span capture_times_of_day(uint64_t started, const struct clock_steps *steps,
					  struct capture_span span)
{
	struct realtime_span shown = {capture_time_of_day(started, steps, span.from),
				      capture_time_of_day(started, steps, span.to)};
	struct clock_step last = {0, started};

	vec_for_each(step, &steps->all) {
		if (step->time > span.from && step->time <= span.to) {
			shown.from = MIN(shown.from, step->realtime);
			shown.to = MAX(shown.to, last.realtime + (step->time - last.time));
		}
		last = *step;
	}
	return shown;
}

/* When a clock that runs on from STEP shows REALTIME. */
static int64_t time_showing(struct clock_step step, uint64_t realtime)
{
	return realtime >= step.realtime
		       ? step.time + (int64_t)MIN(realtime - step.realtime, CAPTURE_FAR_NS)
		       : step.time - (int64_t)MIN(step.realtime - realtime, CAPTURE_FAR_NS);
}

struct capture_span capture_span_showing(uint64_t started, const struct clock_steps *steps,
					 uint64_t duration_ns, struct realtime_span span)
{
	struct capture_span found = {CAPTURE_FAR_NS, CAPTURE_FAR_NS};
	struct capture_span outside = found;

	for (size_t i = 0; i <= steps->all.count; i++) {
		const struct clock_step step =
			i ? steps->all.items[i - 1] : (struct clock_step){0, started};
		const int64_t from =
			MAX(time_showing(step, span.from), i ? step.time : -CAPTURE_FAR_NS);
		const int64_t to =
			MIN(time_showing(step, span.to),
			    i < steps->all.count ? steps->all.items[i].time : CAPTURE_FAR_NS);

		if (from > to)
			continue;
		if (to < 0 || from > (int64_t)duration_ns)
			outside = (struct capture_span){from, to};
		else
			found = (struct capture_span){MIN(found.from, from), to};
	}
	return found.from < CAPTURE_FAR_NS ? found : outside;
}

char *clock_steps_format(const struct clock_steps *steps)
{
	json_auto_t *pairs = json_array();

	vec_for_each(step, &steps->all)
		json_array_append_new(pairs, json_pack("[II]", (json_int_t)step->time,
						       (json_int_t)step->realtime));
	return json_dumps(pairs, JSON_COMPACT);
}

bool clock_steps_parse(const char *text, struct clock_steps *steps)
{
	json_auto_t *pairs = json_loads(text ?: "[]", 0, NULL);
	json_int_t earliest = 0;

	for (size_t i = 0; i < json_array_size(pairs); i++) {
		json_int_t time, realtime;

		if (i == MAX_CLOCK_STEPS ||
		    json_unpack(json_array_get(pairs, i), "[II]", &time, &realtime) ||
		    time < earliest || time > LATEST_STEP_NS || realtime < 0)
			return false;
		vec_push(&steps->all, (struct clock_step){time, realtime});
		earliest = time;
	}
	return json_is_array(pairs);
}
