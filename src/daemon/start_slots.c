#include "daemon/start_slots.h"

#include "os/clock.h"

void start_slots_init(struct start_slots *slots, uint64_t patience_ns)
{
	*slots = (struct start_slots){.patience_ns = patience_ns,
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .freed = PTHREAD_COND_INITIALIZER};
}

static uint64_t *first_to_be_free(struct start_slots *slots)
{
	uint64_t *first = slots->held_until;

	for (uint64_t *place = first; place < slots->held_until + START_SLOTS; place++)
		if (*place < *first)
			first = place;
	return first;
}

struct start_slot start_slots_take(struct start_slots *slots)
{
	uint64_t *place;

	pthread_mutex_lock(&slots->lock);
	while (*(place = first_to_be_free(slots)) > now_ns()) {
		const struct timespec deadline = deadline_of(*place);

		pthread_cond_clockwait(&slots->freed, &slots->lock, CLOCK_MONOTONIC, &deadline);
	}
	*place = now_ns() + slots->patience_ns;

	const struct start_slot slot = {place, *place};

	pthread_mutex_unlock(&slots->lock);
	return slot;
}

void start_slots_give_back(struct start_slots *slots, struct start_slot slot)
{
	pthread_mutex_lock(&slots->lock);
	if (*slot.place == slot.held_until) {
		*slot.place = 0;
		pthread_cond_signal(&slots->freed);
	}
	pthread_mutex_unlock(&slots->lock);
}
