/* Why a report is empty, and what it is missing, as sentences for any format. */
#pragma once

#include "model/notice.h"
#include "report/common/selection.h"

enum gravity {
	NOTE_CAUTION, /* the rule may not measure what the user thinks: it goes in the headline */
	NOTE_WARNING, /* something is missing */
	NOTE_REMARK,
};

struct note {
	char *text;
	enum gravity gravity;
	bool record_says_it; /* by itself, so its summary must not again */
};

struct notes {
	VEC(struct note) list;
};

/* With those of the recorder's notices that are cautions. */
struct notes notes_of(const struct model *model);
void notes_free(struct notes *notes);
void note(struct notes *notes, enum gravity gravity, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* cautions.c */
void note_cautions(struct notes *notes, const struct model *model);

/* NULL if a window was kept, or if the captures are too incomplete to tell. */
char *why_empty(const struct model *model);
/* For a model whose merged windows have no sample. */
char *why_no_samples(const struct model *model);
/* Whether nothing can be said of the captures but that they are incomplete. */
bool is_unwritten(const struct model *model);

static inline const char *note_lead(enum gravity gravity)
{
	return gravity == NOTE_CAUTION	 ? "Caution:"
	       : gravity == NOTE_WARNING ? "Warning:"
					 : "Note:";
}
