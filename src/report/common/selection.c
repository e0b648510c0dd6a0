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

struct report_range covered_range(const struct selection *selection)
{
	const struct report_range *asked = &selection->filter.range;
	struct report_range covered = {.clock = CLOCK_REALTIME};

	vec_for_each(capture, &selection->captures) {
		const uint64_t origin = asked->clock == CLOCK_REALTIME ? capture->started_realtime
								       : capture->started_monotonic;
		const uint64_t from = capture->started_realtime + MAX(asked->from, origin) - origin;

		if (asked->to && !capture->covered_ns)
			continue;
		covered.from = covered.to ? MIN(covered.from, from) : from;
		covered.to = MAX(covered.to, from + capture->covered_ns);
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
