#include "report/trace/tracks.h"

#include <string.h>
#include <sys/param.h>

/* No kernel gives out an id from here up. */
#define FIRST_MADE_UP_ID (1U << 22)
#define BASE_PID_OFFSET (2 * FIRST_MADE_UP_ID)
#define WIDE_TID UINT32_MAX

/* A window that finds none of this many free gets a track that is not used again. */
#define MAX_LANES 1024
/* In busy stretches. A lane, with its part of the maps, takes as much as LANE_COST of them. */
#define MAX_REMEMBERED (1U << 17)
#define LANE_COST 24

struct lane {
	struct track track;
	uint64_t known_from;	/* what it held before is forgotten */
	VEC(struct ticks) busy; /* in order, and apart */
};

struct thread_lanes {
	struct report_thread thread;
	VEC(struct lane) lanes;
	bool is_recent;
};

static void free_lanes(struct thread_lanes *of)
{
	vec_for_each(lane, &of->lanes)
		vec_free(&lane->busy);
	vec_free(&of->lanes);
	free(of);
}

static void forget_older_half(struct lane *lane)
{
	const size_t count = lane->busy.count / 2;

	if (!count)
		return;
	lane->known_from = lane->busy.items[count - 1].end;
	lane->busy.capacity = lane->busy.count -= count;
	memmove(lane->busy.items, lane->busy.items + count,
		lane->busy.count * sizeof(struct ticks));
	lane->busy.items = xrealloc(lane->busy.items, lane->busy.count, sizeof(struct ticks));
}

static void forget_thread(struct tracks *tracks, struct thread_lanes *of)
{
	const struct lane *first = of->lanes.items;

	if (first->busy.count)
		tracks->forgotten_until =
			MAX(tracks->forgotten_until, first->busy.items[first->busy.count - 1].end);
	free_lanes(of);
}

/* Threads that were not seen since the last time go whole. */
static void forget(struct tracks *tracks)
{
	struct map survivors = {0};

	tracks->remembered = 0;
	map_for_each(entry, &tracks->threads) {
		struct thread_lanes *of = entry->value;

		if (!of->is_recent) {
			forget_thread(tracks, of);
			continue;
		}
		of->is_recent = false;
		vec_for_each(lane, &of->lanes) {
			forget_older_half(lane);
			tracks->remembered += LANE_COST + lane->busy.count;
		}
		map_put(&survivors, entry->key, of);
	}
	map_free(&tracks->threads);
	map_free(&tracks->processes);
	tracks->threads = survivors;
}

/* A process goes by its main thread, or until that shows up, by another. */
static void name_process(struct tracks *tracks, struct report_thread thread, struct track track)
{
	const char *comm = thread.pid ? comm_of(tracks->selection, thread) : "perfgate";
	auto_free char *name =
		tracks->of_base ? xasprintf("base: %s %u", comm, thread.pid) : xstrdup(comm);
	uint64_t unused;

	if (thread.tid == thread.pid || !numbers_get(&tracks->processes, thread.pid, &unused))
		put_process_name(tracks->writer, track, name);
	numbers_put(&tracks->processes, thread.pid, 0);
}

static char *name_of_lane(const struct tracks *tracks, struct report_thread thread, size_t index)
{
	const char *comm = comm_of(tracks->selection, thread);

	if (thread.tid == WIDE_TID)
		return xstrdup(index ? "windows, overlapping" : "windows");
	if (!index && !tracks->of_base)
		return xstrdup(comm);
	return xasprintf("%s %u%s", comm, thread.tid, index ? ", overlapping" : "");
}

/* Perfetto takes 0 for the idle task, and a tid for one thread in whichever process. */
static struct lane new_lane(struct tracks *tracks, struct report_thread thread, size_t index)
{
	const bool is_real = !index && !tracks->of_base && thread.tid && thread.tid != WIDE_TID;
	const struct lane lane = {
		.track.pid =
			(thread.pid ?: FIRST_MADE_UP_ID) + (tracks->of_base ? BASE_PID_OFFSET : 0),
		.track.tid = is_real ? thread.tid : FIRST_MADE_UP_ID + ++tracks->made_up,
		.known_from = is_real ? tracks->forgotten_until : 0,
	};
	auto_free char *name = name_of_lane(tracks, thread, index);

	if (!index)
		name_process(tracks, thread, lane.track);
	put_thread_name(tracks->writer, lane.track, name);
	tracks->remembered += index < MAX_LANES ? LANE_COST : 0;
	return lane;
}

static struct thread_lanes *lanes_of(struct tracks *tracks, struct report_thread thread)
{
	const uint64_t key = (uint64_t)thread.pid << 32 | thread.tid;

	if (tracks->remembered > MAX_REMEMBERED)
		forget(tracks);

	struct thread_lanes *of = map_get(&tracks->threads, key);

	if (!of) {
		of = xcalloc(1, sizeof(*of));
		of->thread = thread;
		vec_push(&of->lanes, new_lane(tracks, thread, 0));
		map_put(&tracks->threads, key, of);
	}
	of->is_recent = true;
	return of;
}

struct track track_of(struct tracks *tracks, struct report_thread thread)
{
	return lanes_of(tracks, thread)->lanes.items[0].track;
}

/* The first stretch of TIME that LANE has free. It is empty if there is none. */
static struct ticks first_free(const struct lane *lane, struct ticks time)
{
	const size_t next = count_starting_by(&lane->busy, time.start);

	if (next)
		time.start = MAX(time.start, lane->busy.items[next - 1].end);
	if (next < lane->busy.count)
		time.end = MIN(time.end, lane->busy.items[next].start);
	return time;
}

static void occupy(struct tracks *tracks, struct lane *lane, struct ticks time)
{
	const size_t next = count_starting_by(&lane->busy, time.start);
	struct ticks *busy = lane->busy.items;
	const bool joins_last = next && busy[next - 1].end == time.start;
	const bool joins_next = next < lane->busy.count && busy[next].start == time.end;

	if (joins_last && joins_next) {
		busy[next - 1].end = busy[next].end;
		memmove(busy + next, busy + next + 1, (--lane->busy.count - next) * sizeof(time));
	} else if (joins_last) {
		busy[next - 1].end = time.end;
	} else if (joins_next) {
		busy[next].start = time.start;
	} else {
		vec_push(&lane->busy, time);
		busy = lane->busy.items;
		memmove(busy + next + 1, busy + next, (lane->busy.count - 1 - next) * sizeof(time));
		busy[next] = time;
		tracks->remembered++;
	}
}

static struct track take_new_lane(struct tracks *tracks, struct thread_lanes *of, struct ticks time)
{
	struct lane lane = new_lane(tracks, of->thread, of->lanes.count);

	if (of->lanes.count < MAX_LANES) {
		occupy(tracks, &lane, time);
		vec_push(&of->lanes, lane);
	}
	return lane.track;
}

struct track track_take(struct tracks *tracks, struct report_thread thread, struct ticks time)
{
	struct thread_lanes *of = lanes_of(tracks, thread);

	vec_for_each(lane, &of->lanes) {
		const struct ticks gap = first_free(lane, time);

		if (lane->known_from <= time.start && gap.start == time.start &&
		    gap.end == time.end) {
			occupy(tracks, lane, time);
			return lane->track;
		}
	}
	return take_new_lane(tracks, of, time);
}

struct track track_take_wide(struct tracks *tracks, struct report_thread thread, struct ticks time)
{
	thread.tid = WIDE_TID;
	return track_take(tracks, thread, time);
}

bool track_fill(struct tracks *tracks, struct report_thread thread, struct ticks *time,
		struct track *track)
{
	struct thread_lanes *of = lanes_of(tracks, thread);

	if (time->start >= time->end)
		return false;
	vec_for_each(lane, &of->lanes) {
		if (lane->known_from > time->start)
			continue;
		*time = first_free(lane, *time);
		*track = lane->track;
		if (time->start >= time->end)
			return false;
		occupy(tracks, lane, *time);
		return true;
	}
	*track = take_new_lane(tracks, of, *time);
	return true;
}

void tracks_free(struct tracks *tracks)
{
	map_for_each(entry, &tracks->threads)
		free_lanes(entry->value);
	map_free(&tracks->threads);
	map_free(&tracks->processes);
}
