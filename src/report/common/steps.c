#include "report/common/steps.h"

struct step_maker {
	const struct selection *selection;
	const struct report_window *window;
	uint32_t event;
	struct window_steps steps;
	uint64_t reached;
	uint32_t next_sample;
};

static uint64_t age_of(const struct report_window *window, int64_t time)
{
	const uint64_t age = time < window->start ? 0 : (uint64_t)(time - window->start);

	return age < window->duration_ns ? age : window->duration_ns;
}

static void add_step(struct step_maker *maker, uint64_t to, struct share share)
{
	to = to < maker->window->duration_ns ? to : maker->window->duration_ns;
	if (to <= maker->reached)
		return;
	share.weight = to - maker->reached;
	vec_push(&maker->steps.list, (struct window_step){maker->reached, to, share});
	maker->reached = to;
}

/* What the window's thread is known to have done when only its state is. */
static struct share bare_share(const struct step_maker *maker, struct pg_times times)
{
	return divide_rest(maker->selection, maker->window, times, VIEW_PATH).items[0];
}

/* Each sample stands for the time since the one before, and the last for the rest too. */
static void run_until(struct step_maker *maker, uint64_t to)
{
	const struct index_span samples = maker->window->samples;
	struct share share = bare_share(maker, (struct pg_times){.running = 1});
	const uint64_t from = maker->reached;

	if (maker->window->scope != PG_SCOPE_THREAD) {
		maker->reached = to > from ? to : from;
		return;
	}
	for (; maker->next_sample < samples.count; maker->next_sample++) {
		const struct report_sample *sample =
			&maker->selection->samples.items[samples.first + maker->next_sample];
		const uint64_t age = age_of(maker->window, sample->time);

		if (age > to)
			break;
		if (sample->event != maker->event || age < from)
			continue;
		share = share_of_sample(maker->selection, maker->window, sample);
		add_step(maker, age, share);
	}
	add_step(maker, to, share);
}

static struct pg_times plenty(const struct report_window *window)
{
	return (struct pg_times){window->duration_ns, window->duration_ns, window->duration_ns,
				 window->duration_ns};
}

static void follow_parts(struct step_maker *maker)
{
	const struct report_window *window = maker->window;

	span_for_each(part, &maker->selection->parts, window->parts) {
		struct pg_times left = plenty(window);
		const struct division shares = divide_part(maker->selection, window, part, &left);
		const uint64_t to = age_of(window, part->start + (int64_t)part->duration_ns);

		if (part->state == STATE_RUNNING)
			run_until(maker, to);
		vec_for_each(share, &shares)
			add_step(maker, to, *share);
	}
}

static void follow_waits(struct step_maker *maker)
{
	const struct report_window *window = maker->window;
	uint64_t unsampled = window->times.unsampled;

	span_for_each(wait, &maker->selection->waits, window->waits) {
		struct pg_times left = plenty(window);
		const struct division shares = divide_wait(maker->selection, window, wait, &left);
		const uint64_t from = age_of(window, wait->start);

		if (wait->count > 1) {
			maker->steps.summed_waits += wait->count;
			maker->steps.summed_ns += wait->blocked_ns + wait->runnable_ns;
			continue;
		}
		add_step(maker, unsampled < from ? unsampled : from,
			 bare_share(maker, (struct pg_times){.unsampled = 1}));
		unsampled = 0;
		run_until(maker, from);
		vec_for_each(share, &shares)
			add_step(maker, maker->reached + share->weight, *share);
	}
	add_step(maker, unsampled, bare_share(maker, (struct pg_times){.unsampled = 1}));
	run_until(maker, window->duration_ns);
}

struct window_steps steps_of(const struct selection *selection, const struct report_window *window,
			     uint32_t event)
{
	struct step_maker maker = {.selection = selection, .window = window, .event = event};

	if (window->has_parts)
		follow_parts(&maker);
	else
		follow_waits(&maker);
	return maker.steps;
}

void steps_free(struct window_steps *steps)
{
	vec_free(&steps->list);
}
