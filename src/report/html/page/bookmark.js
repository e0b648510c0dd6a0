// The selection's part of the address. It goes by names, so that it fits a page that is made anew.

import {OPENED, remember} from "./address.js";
import {eventChoices, groupName, uidOf} from "./data.js";
import {formatOption, parseDuration} from "./format.js";
import {NO_FILTER} from "./selection.js";

/**
 * @param {import("./selection.js").Selection} selection
 * @param {number} firstEvent
 */
function rememberSelection({data, clock, filter, picked, event}, firstEvent) {
	const {durations, moments, label, capture, cause, text} = filter;
	/** @type {(value: number, write: (value: number) => string) => string | null} */
	const finite = (value, write) => Number.isFinite(value) ? write(value) : null;
	const [shortest, longest] = (durations || [0, Infinity])
		.map(ns => ns ? finite(ns, formatOption) : null);
	const [since, until] = (moments || [NaN, NaN])
		.map(moment => finite(moment, () => clock.universal(moment)));

	remember({
		shortest, longest, since, until,
		capture: capture === null ? null : data.captures[capture].tag,
		label: label === null ? null : groupName(data, label),
		cause: cause === null ? null : causeName(data.causes[cause]),
		text: text || null,
		window: picked ? uidOf(data, picked) : data.request.oneWindow ? "" : null,
		event: event === firstEvent ? null : eventChoices(data).get(event) || null,
	});
}

/** @param {Cause} cause */
function causeName({chain}) {
	return [...new Set([chain[0], chain[chain.length - 1]])]
		.map(({sentence, where}) => `${sentence} ${where}`.trim()).join("; ");
}

/**
 * Chooses what the address names, and keeps it up to date. Returns what the page does not have.
 * @param {import("./selection.js").Selection} selection
 */
export function bookmark(selection) {
	const {data, clock, event: firstEvent, picked: firstPicked} = selection;
	/** @type {string[]} */
	const missing = [];
	/** @type {(name: string, read: (text: string) => number) => number | null} */
	const take = (name, read) => {
		const text = OPENED.get(name);
		const value = text ? read(text) : null;

		if (Number.isNaN(value))
			missing.push(`${name} ${text}`);
		return Number.isNaN(value) ? null : value;
	};
	/** @type {(name: string, names: () => string[]) => number | null} */
	const index = (name, names) => take(name, text => (names().indexOf(text) + 1 || NaN) - 1);
	/** @type {(names: string[], read: (text: string) => number, least: number) => Span | null} */
	const span = (names, read, least) => {
		const [low, high] = names.map(name => take(name, read));

		return low === null && high === null ? null :
			[low === null ? least : low, high === null ? Infinity : high];
	};
	const label = index("label", () => [groupName(data, -1), ...data.labelGroups.map(g => g.name)]);
	const events = eventChoices(data);
	const event = index("event", () => [...events.values()]);
	const picked = index("window", () => data.windows.map(kept => uidOf(data, kept)));

	selection.narrow({
		...NO_FILTER,
		durations: span(["shortest", "longest"], parseDuration, 0),
		moments: span(["since", "until"], text => clock.parse(text), -Infinity),
		capture: index("capture", () => data.captures.map(({tag}) => tag)),
		label: label === null ? null : label - 1,
		cause: index("cause", () => data.causes.map(causeName)),
		text: OPENED.get("text") || "",
	});
	selection.measure(event === null ? firstEvent : [...events.keys()][event]);
	selection.pick(picked === null ? OPENED.has("window") ? null : firstPicked :
		data.windows[picked]);
	selection.follow(() => rememberSelection(selection, firstEvent));
	return missing;
}
