#include "model/label_text.h"

#include <stdio.h>

#define HEADER_SIZE offsetof(struct pg_labelled_window, text)

const char *label_text(struct pg_labelled_window *labelled, size_t size)
{
	if (size < HEADER_SIZE)
		return NULL;
	switch (labelled->label_kind) {
	case PG_LABEL_SIGNED:
		snprintf(labelled->text, sizeof(labelled->text), "%lld",
			 (long long)labelled->number);
		return labelled->text;
	case PG_LABEL_UNSIGNED:
		snprintf(labelled->text, sizeof(labelled->text), "%llu", labelled->number);
		return labelled->text;
	case PG_LABEL_TEXT:
		if (!labelled->text_size || labelled->text_size > PG_LABEL_SIZE + 1 ||
		    labelled->text_size > size - HEADER_SIZE)
			return NULL;
		labelled->text[labelled->text_size - 1] = 0;
		return labelled->text;
	default:
		return NULL;
	}
}
