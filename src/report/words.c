#include "report/words.h"

struct formatted grouped(uint64_t number)
{
	struct formatted digits;
	struct formatted out = {0};
	const int count = snprintf(digits.text, sizeof(digits.text), "%lu", number);

	/* Beyond this, the commas would not fit. */
	if (count > 18)
		return digits;
	for (int i = 0, used = 0; i < count; i++) {
		if (i && (count - i) % 3 == 0)
			out.text[used++] = ',';
		out.text[used++] = digits.text[i];
	}
	return out;
}

struct formatted percentage(uint64_t part, uint64_t whole)
{
	const double percent = whole ? 100.0 * (double)part / (double)whole : 0;
	struct formatted out;

	snprintf(out.text, sizeof(out.text), "%.*f%%", percent >= 99.95 ? 0 : 1, percent);
	return out;
}

struct formatted weight_in_words(const struct model *model, uint64_t weight)
{
	return model->event == MODEL_NONE || model->events.items[model->event].is_time
		       ? format_duration(weight)
		       : grouped(weight);
}
