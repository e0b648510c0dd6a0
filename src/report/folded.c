/* One line for each stack: "comm;root;...;leaf WEIGHT". */
#include "base/text.h"
#include "report/format.h"
#include "report/common/baseline.h"

/* The model's text is safe but for the separator. */
static void put_name(const char *name, FILE *out)
{
	auto_free char *safe = text_escape(name, ";");

	fputs(safe, out);
}

static void put_slice(const struct model *model, const struct slice *slice, FILE *out)
{
	put_name(model->comms.items[slice->comm].text, out);
	if (slice->path != MODEL_NONE) {
		span_for_each(index, &model->path_functions,
			      model->paths.items[slice->path].functions) {
			const struct model_function *function = &model->functions.items[*index];

			fputc(';', out);
			put_name(function->name, out);
			if (function->kernel)
				fputs("_[k]", out);
		}
	} else if (slice->state != STATE_UNSAMPLED) {
		fputs(";[unattributed]", out);
	}
	if (slice->reason != REASON_STACK)
		fprintf(out, ";%s", reason_frame(slice->reason));
	if (slice->state != STATE_RUNNING)
		fprintf(out, ";[%s]", state_name(slice->state));
	fprintf(out, " %lu\n", slice->weight);
}

int folded_write(const struct model *model, const struct report_request *request, FILE *out,
		 struct error *error)
{
	auto_with(profile_free) struct profile profile = profile_merged(model);

	(void)request;
	(void)error;
	for (size_t i = 0; i < profile.slices.count && !ferror(out); i++)
		put_slice(model, &profile.slices.items[i], out);
	return 0;
}
