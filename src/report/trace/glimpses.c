#include "report/trace/glimpses.h"

#include <string.h>

#define MAX_WAITING 16384

static int compare_glimpses(const void *left, const void *right)
{
	const struct glimpse *a = left;
	const struct glimpse *b = right;

	return order(a->link.thread.tid, b->link.thread.tid)
		       ?: order(a->time.start, b->time.start)
			  ?: order(a->order, b->order);
}

static void draw(struct glimpses *glimpses, const struct glimpse *glimpse)
{
	const struct report_thread thread = glimpse->link.thread;
	const uint64_t end = glimpse->time.end;
	struct chart *chart = glimpses->chart;
	struct ticks time = glimpse->time;
	struct track track;

	for (; track_fill(glimpses->tracks, thread, &time, &track);
	     time = (struct ticks){time.end, end}) {
		chart_begin(chart, track, time.start);
		chart_reason(chart, &glimpse->link);
		chart_stack(chart, glimpse->link.stack);
		chart_end(chart, time.end);
		if (time.end == end && glimpse->waker.comm != NO_INDEX)
			put_wake_up(chart->writer, track_of(glimpses->tracks, glimpse->waker),
				    track, end, NULL);
	}
}

/* A timer fires a little late now and then, which must not break up a busy thread's slices. */
static void close_gap(const struct glimpse *last, struct glimpse *next)
{
	if (last->is_sample && next->is_sample && last->link.thread.tid == next->link.thread.tid &&
	    last->time.end < next->time.start &&
	    next->time.start - last->time.end <= (next->time.end - next->time.start) / 2)
		next->time.start = last->time.end;
}

static void draw_oldest(struct glimpses *glimpses, size_t count)
{
	struct glimpse *all = glimpses->waiting.items;

	if (!count)
		return;
	qsort(all, count, sizeof(*all), compare_glimpses);
	for (size_t i = 0; i < count; i++) {
		if (i)
			close_gap(&all[i - 1], &all[i]);
		draw(glimpses, &all[i]);
	}
	chart_flush(glimpses->chart);
	glimpses->waiting.count -= count;
	memmove(all, all + count, glimpses->waiting.count * sizeof(*all));
}

void glimpses_add(struct glimpses *glimpses, struct glimpse glimpse)
{
	if (glimpses->waiting.count == MAX_WAITING)
		draw_oldest(glimpses, MAX_WAITING / 2);
	glimpse.order = glimpses->added++;
	vec_push(&glimpses->waiting, glimpse);
}

void glimpses_finish(struct glimpses *glimpses)
{
	draw_oldest(glimpses, glimpses->waiting.count);
	vec_free(&glimpses->waiting);
}
