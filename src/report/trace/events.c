#include "report/trace/events.h"

#include "os/clock.h"

#define MARK_START_NS (TICK_NS / 4)
#define MARK_NS (TICK_NS / 2)

static void put_microseconds(const char *member, uint64_t ns, FILE *out)
{
	fprintf(out, ",\"%s\":%lu", member, (uint64_t)(ns / NS_PER_US));
	if (ns % NS_PER_US)
		fprintf(out, ".%03lu", (uint64_t)(ns % NS_PER_US));
}

static void begin_event(struct event_writer *writer, char phase, struct track track, uint64_t ns)
{
	fprintf(writer->out, "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u",
		writer->events++ ? "," : "", phase, track.pid, track.tid);
	put_microseconds("ts", ns, writer->out);
}

static void put_json(const char *member, json_t *value, FILE *out)
{
	fprintf(out, ",\"%s\":", member);
	json_dumpf(value, out, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
	json_decref(value);
}

static void end_event(struct event_writer *writer, const char *category, const char *name,
		      json_t *args)
{
	fprintf(writer->out, ",\"cat\":\"%s\"", category);
	put_json("name", json_string(name), writer->out);
	if (args)
		put_json("args", args, writer->out);
	fputc('}', writer->out);
}

void put_slice(struct event_writer *writer, struct track track, struct ticks time,
	       const char *category, const char *name, json_t *args)
{
	begin_event(writer, 'X', track, time.start * TICK_NS);
	put_microseconds("dur", (time.end - time.start) * TICK_NS, writer->out);
	end_event(writer, category, name, args);
}

void put_mark(struct event_writer *writer, struct track track, uint64_t tick, const char *category,
	      const char *name, json_t *args)
{
	begin_event(writer, 'X', track, tick * TICK_NS + MARK_START_NS);
	put_microseconds("dur", MARK_NS, writer->out);
	end_event(writer, category, name, args);
}

/* Perfetto binds each end of an arrow to the innermost slice, and DevTools to one that starts
 * there. */
static void put_arrow_end(struct event_writer *writer, char phase, struct track track,
			  uint64_t tick)
{
	begin_event(writer, phase, track, tick * TICK_NS + MARK_START_NS);
	fprintf(writer->out, ",\"id\":%lu%s", writer->arrows, phase == 'f' ? ",\"bp\":\"e\"" : "");
	end_event(writer, "wake-up", "wake-up", NULL);
}

void put_wake_up(struct event_writer *writer, struct track waker, struct track woken, uint64_t tick,
		 json_t *args)
{
	writer->arrows++;
	put_mark(writer, waker, tick - 1, "wake-up", "[wakes]", args);
	put_arrow_end(writer, 's', waker, tick - 1);
	put_mark(writer, woken, tick, "wake-up", "[woken]", NULL);
	put_arrow_end(writer, 'f', woken, tick);
}

static void put_metadata(struct event_writer *writer, struct track track, const char *what,
			 const char *name)
{
	begin_event(writer, 'M', track, 0);
	end_event(writer, "__metadata", what, json_pack("{ss}", "name", name));
}

void put_thread_name(struct event_writer *writer, struct track track, const char *name)
{
	put_metadata(writer, track, "thread_name", name);
}

void put_process_name(struct event_writer *writer, struct track track, const char *name)
{
	put_metadata(writer, track, "process_name", name);
}
