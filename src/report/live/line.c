#include "report/live/line.h"

#include <sys/param.h>

#include "base/text.h"
#include "capture/schema.h"
#include "report/common/cause_words.h"
#include "report/common/words.h"
#include "report/json.h"
#include "report/load/rows.h"
#include "report/text/windows.h"

#define DURATION_COLUMNS 8
#define USUAL_UID_COLUMNS (CAPTURE_TAG_LENGTH + sizeof("-999") - 1)
/* Labels are padded to no more than this, so that one long one does not widen every line. */
#define LABEL_COLUMNS 24

struct line_printer {
	struct row_visitor visitor;
	const struct selection *selection;
	struct line_style *style;
	FILE *out;
	int64_t except;
	uint64_t count;

	/* Of the window being read. */
	struct causes causes;
	struct pg_times left;
	VEC(struct share) clock_samples;
	uint64_t throttled_ns;
	size_t column;
};

static struct line_printer *printer_of(struct row_visitor *visitor)
{
	return container_of(visitor, struct line_printer, visitor);
}

static void begin_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct line_printer *printer = printer_of(visitor);

	causes_free(&printer->causes);
	printer->causes = (struct causes){.selection = printer->selection};
	printer->left = window->times;
	printer->clock_samples.count = 0;
	printer->throttled_ns = 0;
}

static void add_shares(struct line_printer *printer, const struct division shares)
{
	vec_for_each(share, &shares)
		causes_add(&printer->causes, share);
}

static void add_part(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_part *part)
{
	struct line_printer *printer = printer_of(visitor);

	add_shares(printer, divide_part(printer->selection, window, part, &printer->left));
}

static void add_wait(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_wait *wait)
{
	struct line_printer *printer = printer_of(visitor);

	printer->throttled_ns =
		MIN(printer->throttled_ns + wait->throttled_ns, window->times.runnable);
	if (!window->has_parts)
		add_shares(printer, divide_wait(printer->selection, window, wait, &printer->left));
}

static void add_sample(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample)
{
	struct line_printer *printer = printer_of(visitor);
	const struct share share = share_of_sample(printer->selection, window, sample);

	if (share.measure == MEASURE_CLOCK && share.weight)
		vec_push(&printer->clock_samples, share);
}

/* The samples, if there are any, divide the running time exactly. */
static void settle_causes(struct line_printer *printer, const struct report_window *window)
{
	uint64_t weight = 0;

	vec_for_each(share, &printer->clock_samples)
		weight += share->weight;
	vec_for_each(share, &printer->clock_samples) {
		const uint64_t ns =
			(unsigned __int128)printer->left.running * share->weight / (weight ?: 1);

		weight -= share->weight;
		printer->left.running -= ns;
		share->weight = ns;
		if (ns)
			causes_add(&printer->causes, share);
	}
	add_shares(printer, divide_rest(printer->selection, window, printer->left, VIEW_PATH));
	causes_settle(&printer->causes);
}

static const char *rule_name_of(const struct selection *selection,
				const struct report_window *window)
{
	return selection->rules.items[selection->captures.items[window->capture].rule].name;
}

/* What the report gives as an index into its other arrays stands here in full. */
static void print_json(const struct line_printer *printer, const struct report_window *window)
{
	const struct selection *selection = printer->selection;
	const char *path = selection->captures.items[window->capture].raw_path;
	json_t *json = json_of_window(selection, window, printer->throttled_ns);

	json_object_set_new(json, "capture", json_string(path));
	json_object_set_new(json, "rule", json_pack("s?", rule_name_of(selection, window)));
	json_object_set_new(json, "cause",
			    printer->causes.list.count
				    ? json_of_cause(selection, printer->causes.list.items, 1)
				    : json_null());
	json_put(json, printer->out);
}

/* For people, the time before sampling began is a cause only if there is no other. */
static const struct cause *telling_cause(const struct causes *causes)
{
	vec_for_each(cause, &causes->list)
		if (cause->chain.items[0].link.reason != REASON_UNSAMPLED)
			return cause;
	return causes->list.count ? causes->list.items : NULL;
}

/* On a terminal, starts an indented row unless a space and TEXT fit in this one. */
static void make_room(struct line_printer *printer, const char *text)
{
	const size_t width = printer->style->width;

	if (!width || printer->column < LINE_INDENT ||
	    printer->column + 1 + text_width(text) < width)
		return;
	fprintf(printer->out, "\n%*s", LINE_INDENT - 1, "");
	printer->column = LINE_INDENT - 1;
}

/* It breaks between its words only if it is longer than a row. */
static void print_clause(struct line_printer *printer, const char *text)
{
	auto_free char *words = xstrdup(text);

	make_room(printer, text);
	for (char *rest = words, *word; (word = strsep(&rest, " "));) {
		make_room(printer, word);
		fprintf(printer->out, " %s", word);
		printer->column += 1 + text_width(word);
	}
}

static void print_cause(struct line_printer *printer, const struct cause *cause)
{
	auto_free char *share = xasprintf("%3.0f%% ", 100.0 * (double)cause->weight /
							      (double)printer->causes.total);

	for (size_t depth = 0; depth < cause->chain.count; depth++) {
		auto_free char *sentence = cause_sentence(&printer->causes, cause, depth);
		auto_free char *clause = xasprintf("%s%s%s", depth ? "" : share, sentence,
						   depth + 1 < cause->chain.count ? ";" : "");

		print_clause(printer, clause);
	}
}

static void print_explanation(struct line_printer *printer, const struct report_window *window)
{
	const struct cause *cause = telling_cause(&printer->causes);
	auto_free char *scope =
		xasprintf("scope %s: see its report", capture_scope_name(window->scope));
	auto_free char *remarks = remarks_on(printer->selection, window);
	auto_free char *bracketed = xasprintf("[%s]", remarks);

	if (cause)
		print_cause(printer, cause);
	else if (window->end == PG_END_ABANDONED)
		print_clause(printer, "abandoned: no close was seen");
	else
		print_clause(printer, scope);
	if (*remarks)
		print_clause(printer, bracketed);
}

static void print_cell(struct line_printer *printer, const char *text, size_t *columns,
		       size_t widest)
{
	const size_t width = text_width(text);

	*columns = MAX(*columns, MIN(width, widest));
	fprintf(printer->out, "  %s%*s", text, (int)(*columns - MIN(width, *columns)), "");
	printer->column += 2 + MAX(width, *columns);
}

static void print_text(struct line_printer *printer, const struct report_window *window)
{
	const struct selection *selection = printer->selection;
	struct line_style *style = printer->style;
	const struct screen screen = {selection, printer->out, style->colour};

	fprintf(printer->out, "%s ", format_time_ms(opened_at(selection, window)).text);
	screen_style(&screen, STYLE_STRONG);
	fprintf(printer->out, "%*s", DURATION_COLUMNS,
		window->end == PG_END_ABANDONED ? "unknown"
						: format_duration(window->duration_ns).text);
	screen_style(&screen, STYLE_PLAIN);
	printer->column = LINE_INDENT + DURATION_COLUMNS;
	if (style->rule_columns)
		print_cell(printer, rule_name_of(selection, window) ?: "-", &style->rule_columns,
			   SIZE_MAX);
	style->uid_columns = MAX(style->uid_columns, USUAL_UID_COLUMNS);
	print_cell(printer, uid_of(selection, window).text, &style->uid_columns, SIZE_MAX);
	if (window->raw_label) {
		const size_t room = style->width - MIN(style->width, printer->column + 3);
		auto_free char *whole = label_in_words(window->raw_label);
		auto_free char *cut =
			style->width ? text_fit(whole, MAX(room, LABEL_COLUMNS)) : NULL;

		print_cell(printer, cut ?: whole, &style->label_columns, LABEL_COLUMNS);
	}
	print_explanation(printer, window);
}

static void print_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct line_printer *printer = printer_of(visitor);

	if (window->baseline || window->id == printer->except)
		return;
	if (window->scope == PG_SCOPE_THREAD && window->end != PG_END_ABANDONED)
		settle_causes(printer, window);
	if (printer->style->json)
		print_json(printer, window);
	else
		print_text(printer, window);
	fputc('\n', printer->out);
	printer->count++;
}

int lines_print(const struct selection *selection, int64_t except, struct line_style *style,
		FILE *out, uint64_t *count, struct error *error)
{
	struct line_printer printer = {
		.visitor = {begin_window, add_part, add_wait, print_window, add_sample,
			    .samples_by_window = true},
		.selection = selection,
		.style = style,
		.out = out,
		.except = except,
	};
	const int status = selection_scan(selection, &printer.visitor, error);

	causes_free(&printer.causes);
	vec_free(&printer.clock_samples);
	*count += printer.count;
	return status;
}
