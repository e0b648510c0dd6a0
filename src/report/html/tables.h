/* What the page's windows refer to by number: traces, threads, labels, cgroups and links. */
#pragma once

#include <stdio.h>

#include "report/common/shares.h"
#include "report/load/label_rows.h"

/* A zeroed one with a selection is empty. */
struct page_tables {
	const struct selection *selection;
	VEC(struct page_trace) traces;
	VEC(struct page_link) links;
	VEC(struct report_thread) threads;
	VEC(char *) labels;
	VEC(uint32_t) cgroups; /* in the selection's resources */
	/* From a hash of each, to its place in those. */
	struct map trace_numbers;
	struct map link_numbers;
	struct map thread_numbers;
	struct map label_numbers;
	struct map cgroup_numbers;
};

/* Each of these gives a number from 0 up, or -1 for none. STACK may be NO_INDEX. */
int64_t page_trace_number(struct page_tables *tables, struct report_thread thread, uint32_t stack,
			  bool in_probe);
int64_t page_trace_of_share(struct page_tables *tables, const struct share *share);
int64_t page_thread_number(struct page_tables *tables, struct report_thread thread);
int64_t page_label_number(struct page_tables *tables, const char *raw);
int64_t page_cgroup_number(struct page_tables *tables, uint32_t resource);
int64_t page_link_number(struct page_tables *tables, const struct report_link *link);

/* As further members of a JSON object, after all that refers to them. */
void page_tables_write(const struct page_tables *tables, const struct label_rows *rows, FILE *out);
void page_tables_free(struct page_tables *tables);

/* Precedes the element at INDEX of a JSON array. */
static inline void put_separator(FILE *out, size_t index)
{
	if (index)
		putc_unlocked(',', out);
}
