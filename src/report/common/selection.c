#include "report/common/selection.h"

#include <string.h>
#include <sys/param.h>

struct trigger_side side_of(const struct selection *selection, uint32_t rule, bool opens)
{
	struct trigger_side side = {0};

	vec_for_each(capture, &selection->captures) {
		vec_for_each(trigger, &capture->triggers) {
			if (trigger->opens != opens || (rule != NO_INDEX && capture->rule != rule))
				continue;
			side.hits += trigger->hits;
			side.matches += trigger->matches;
			side.several |= side.text && strcmp(side.text, trigger->text);
			side.text = side.text ?: trigger->text;
		}
	}
	return side;
}

struct capture_span span_of_range(const struct report_capture *capture,
				  const struct report_range *range)
{
	const struct realtime_span asked = {range->from, range->to};

	if (!range->to)
		return (struct capture_span){-CAPTURE_FAR_NS, CAPTURE_FAR_NS};
	if (range->clock == CLOCK_REALTIME)
		return capture_span_showing(capture->started_realtime, &capture->clock_steps,
					    capture->duration_ns, asked);
	return capture_span_showing(capture->started_monotonic, &(struct clock_steps){0},
				    capture->duration_ns, asked);
}

struct report_range covered_range(const struct selection *selection)
{
	const struct report_range *asked = &selection->filter.range;
	struct report_range covered = {.clock = CLOCK_REALTIME};

	vec_for_each(capture, &selection->captures) {
		if (asked->to && !capture->covered_ns)
			continue;

		const int64_t from = MAX(span_of_range(capture, asked).from, 0);
		const struct realtime_span shown = capture_times_of_day(
			capture->started_realtime, &capture->clock_steps,
			(struct capture_span){from, from + (int64_t)capture->covered_ns});

		covered.from = covered.to ? MIN(covered.from, shown.from) : shown.from;
		covered.to = MAX(covered.to, shown.to);
	}
	return covered;
}

const struct report_capture *earliest_capture(const struct selection *selection)
{
	const struct report_capture *earliest = selection->captures.items;

	vec_for_each(capture, &selection->captures)
		if (capture->started_realtime < earliest->started_realtime)
			earliest = capture;
	return earliest;
}

struct kernel_frames kernel_frames_in(const struct selection *selection, uint32_t path,
				      const char *names[static MAX_KERNEL_FRAMES])
{
	uint32_t index = path == NO_INDEX ? 0 : path_depth(selection, path);
	size_t count = 0;

	while (index-- > 0 && count < MAX_KERNEL_FRAMES &&
	       function_at(selection, path, index)->kernel)
		names[count++] = function_at(selection, path, index)->name;
	return (struct kernel_frames){names, count};
}
