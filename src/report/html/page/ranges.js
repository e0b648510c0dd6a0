// The pairs of fields in which a range of durations or of time can be typed.

import {SECOND, roundOut} from "./clock.js";
import {find, part} from "./dom.js";
import {formatTick, parseDuration} from "./format.js";

/**
 * @typedef {object} RangeKind
 * @property {"durations" | "moments"} filter
 * @property {string[]} fields the ids of its two ends
 * @property {Span} open what empty fields mean
 * @property {(text: string) => number} read NaN if it cannot
 * @property {(value: number) => string} write
 * @property {string} ifUnreadable
 * @property {string} ifReversed
 */

/**
 * @param {import("./selection.js").Selection} selection
 * @param {RangeKind} kind
 */
function bindRange(selection, {filter, fields, open, read, write, ifUnreadable, ifReversed}) {
	const inputs = fields.map(id => find(id, HTMLInputElement));
	/** @type {(message: string, wrong: boolean[]) => void} */
	const complain = (message, wrong) => {
		inputs.forEach((input, end) => input.setCustomValidity(wrong[end] ? message : ""));
		part(`${filter}-fault`).textContent = message;
	};
	// A field rounds what it shows, which must not move an end that the reader left alone.
	/** @type {(input: HTMLInputElement, end: number) => number} */
	const valueOf = (input, end) => {
		const value = (selection.filter[filter] || open)[end];

		if (!input.value.trim())
			return open[end];
		return value !== open[end] && input.value === write(value) ? value : read(input.value);
	};

	function apply() {
		const [low, high] = inputs.map(valueOf);

		if (Number.isNaN(low) || Number.isNaN(high))
			complain(ifUnreadable, [low, high].map(Number.isNaN));
		else if (low > high)
			complain(ifReversed, [true, true]);
		else
			selection.narrow({[filter]: low === open[0] && high === open[1] ? null : [low, high]});
	}

	inputs.forEach(input => input.addEventListener("change", apply));
	selection.follow(filtered => {
		if (!filtered)
			return;
		complain("", []);
		inputs.forEach((input, end) => {
			const value = (selection.filter[filter] || open)[end];

			if (valueOf(input, end) !== value)
				input.value = value === open[end] ? "" : write(value);
		});
	});
}

/** @param {import("./selection.js").Selection} selection */
export function bindRanges(selection) {
	const {clock} = selection;
	const [first, last] = roundOut(clock.span, SECOND).map(moment => clock.brief(moment));

	bindRange(selection, {
		filter: "durations",
		fields: ["shortest", "longest"],
		open: [0, Infinity],
		read: parseDuration,
		write: ns => formatTick(ns, 3),
		ifUnreadable: "A duration needs a unit, as in 500us, 1.5ms or 2s.",
		ifReversed: "The range starts after its end: put the shorter duration first.",
	});
	bindRange(selection, {
		filter: "moments",
		fields: ["since", "until"],
		open: [-Infinity, Infinity],
		read: text => clock.parse(text),
		write: moment => clock.brief(moment),
		ifUnreadable: "A time is written 14:05, 14:05:09.5 or 2026-01-31 14:05.",
		ifReversed: "The range starts after its end: put the earlier time first.",
	});
	find("since", HTMLInputElement).placeholder = clock.spansDays ? first : `from ${first}`;
	find("until", HTMLInputElement).placeholder = clock.spansDays ? last : `to ${last}`;
	part("times").classList.toggle("dated", clock.spansDays);
}
