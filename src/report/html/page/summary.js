// The top of the page: what was recorded, the headline figures, and what is missing.

import {SECOND, roundOut} from "./clock.js";
import {countOf} from "./data.js";
import {definitions, element, part} from "./dom.js";
import {counted, formatCount, formatDuration, formatLength, formatPercent} from "./format.js";

const MOST_REMARKS = 3;

/** @param {string[]} texts */
function distinct(texts) {
	const all = [...new Set(texts)];
	const more = all.length > 3 ? ` and ${all.length - 3} more` : "";

	return all.slice(0, 3).join(", ") + more;
}

/** @param {import("./selection.js").Selection} selection */
function showHeading({data: {captures, isUnwritten, recorded, request}, clock}) {
	const target = distinct(captures.map(capture => capture.target));
	const facts = [
		distinct(captures.map(capture => capture.host)),
		`${clock.range(roundOut(clock.span, SECOND), true)} ${clock.zone(clock.span[1]).name}`,
		!isUnwritten && `${formatLength(recorded)} recorded`,
		captures.length > 1 && counted(captures.length, "capture"),
	];

	document.title = `perfgate: ${target}`;
	part("target").textContent = target;
	part("facts").textContent = facts.filter(Boolean).join(" · ");
	part("rule").textContent = distinct(captures.map(capture => capture.rule));
	part("request").textContent = request.words && `Only windows ${request.words}`;
}

/**
 * The headline figures, each with its name.
 * @param {Data} data
 * @param {import("./seen.js").Seen} seen
 */
export function figuresOf(data, {count, windows, percentiles, leftOut, span}) {
	const {isUnwritten, seenWhat, blind, recorded, whole} = data;
	const {p50, p99, p999, max} = percentiles;
	const durations = Object.entries({median: p50, p99, "p99.9": p999, max})
		.map(([name, value]) => [name, formatDuration(value)]);
	const kept = span ? (whole ? "≈" : "") + formatCount(countOf(windows)) : formatCount(data.kept);

	return isUnwritten ? [] : [
		[seenWhat, formatCount(count)],
		["kept", kept],
		...max ? durations : [],
		...max && leftOut ? [["not in those", leftOut]] : [],
		...blind ? [["blind, for --budget", formatPercent(blind, recorded)]] : [],
	];
}

/**
 * What the figures are of, where that is not everything. Windows are counted by periods.
 * @param {import("./selection.js").Selection} selection
 */
function scopeOf({seen: {span, count}, filter: {capture, moments}, clock}) {
	const parts = [
		capture !== null && `capture ${capture + 1}`,
		moments && span && clock.range(count ? roundOut(span, SECOND) : moments),
	];

	return span ? `Figures of ${parts.filter(Boolean).join(", ")}` : "";
}

/**
 * @param {Data} data
 * @param {string[]} missing what the address names, but the page lacks
 */
function showMessages({whyEmpty, notes}, missing) {
	const remarks = notes.filter(note => !note.isWarning).map(note => note.text);
	const shown = remarks.length > MOST_REMARKS ? MOST_REMARKS - 1 : remarks.length;
	const more = remarks.slice(shown).map(text => element("p", "", text));

	part("messages").append(
		...whyEmpty ? [element("li", "reason", `No window was kept. ${whyEmpty}`)] : [],
		...missing.map(what =>
			element("li", "warning", `The address names ${what}, which is not on this page.`)),
		...notes.filter(note => note.isWarning).map(({text}) => element("li", "warning", text)),
		...remarks.slice(0, shown).map(text => element("li", "", text)),
		...more.length ? [element("li", "", element("details", "",
			element("summary", "", counted(more.length, "more note")), ...more))] : []);
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {string[]} missing
 */
export function showSummary(selection, missing) {
	showHeading(selection);
	showMessages(selection.data, missing);
	selection.follow(() => {
		const {data, seen} = selection;

		part("figures").replaceChildren(...definitions(figuresOf(data, seen)));
		part("scope").textContent = scopeOf(selection);
	});
}
