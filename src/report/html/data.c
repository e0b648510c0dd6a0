#include "report/html/data.h"

#include "report/html/changes.h"
#include "report/html/periods.h"
#include "report/html/summary.h"
#include "report/html/whole.h"
#include "report/html/windows.h"

static void put_small_parts(const struct report *report, size_t index, const struct causes *causes,
			    FILE *out)
{
	json_auto_t *summary = html_summary(report->request, causes);

	if (report->comparisons)
		json_object_set_new(summary, "comparison",
				    html_comparison(&report->comparisons[index], causes));
	json_dumpf(summary, out, JSON_COMPACT | JSON_EMBED);
}

/* These are millions of numbers, too many to build as objects first. */
static int put_large_parts(struct page_tables *tables, const struct causes *causes, FILE *out,
			   struct error *error)
{
	const struct selection *selection = tables->selection;
	struct page_listing listing;
	int status = listing_choose(selection, &listing, error);

	fputs("\"windows\":[", out);
	status = status ?: page_windows_write(tables, causes, &listing, out, error);
	fputs("],\"periods\":[", out);
	status = status ?: page_periods_write(selection, out, error);
	fputs("]", out);
	if (!listing_has_all(&listing)) {
		fputs(",\"whole\":", out);
		page_whole_write(tables, &listing, out);
	}
	return status;
}

int html_data_write(const struct report *report, size_t index, FILE *out, struct error *error)
{
	const struct selection *selection = &report->selections[index];
	auto_with(causes_free) struct causes causes = causes_of_profile(selection);
	auto_with(page_tables_free) struct page_tables tables = {.selection = selection};
	auto_with(label_rows_free) struct label_rows labels = {0};
	int status = label_rows_of(selection, &labels, error);

	if (status)
		return status;
	fputs("{", out);
	status = put_large_parts(&tables, &causes, out, error);
	page_tables_write(&tables, &labels, out);
	/* Last, since its notes tell of captures that were deleted meanwhile. */
	fputs(",", out);
	put_small_parts(report, index, &causes, out);
	fputs("}", out);
	return status;
}
