// The top of the page: what was recorded, the headline figures, and what is missing.

import {element, part} from "./dom.js";
import {counted, formatCount, formatDuration, formatPercent} from "./format.js";

/** @param {string[]} texts */
function distinct(texts) {
	const all = [...new Set(texts)];
	const more = all.length > 3 ? ` and ${all.length - 3} more` : "";

	return all.slice(0, 3).join(", ") + more;
}

/** @param {string} started */
function formatStarted(started) {
	return `${started.slice(0, 19).replace("T", " ")} UTC`;
}

/** @param {string[][]} pairs */
function definitions(pairs) {
	return pairs.map(([term, value]) =>
		element("div", "", element("dt", "", term), element("dd", "", value)));
}

/** @param {Capture[]} captures */
function lengthOf(captures) {
	return captures.reduce((sum, capture) => sum + capture.duration, 0);
}

/** @param {Data} data */
function showHeading({captures, isUnwritten}) {
	const target = distinct(captures.map(capture => capture.target));
	const facts = [
		distinct(captures.map(capture => capture.host)),
		...captures.map(capture => formatStarted(capture.started)).sort().slice(0, 1),
		...isUnwritten ? [] : [`${formatDuration(lengthOf(captures))} recorded`],
	];

	if (captures.length > 1)
		facts.push(counted(captures.length, "capture"));
	document.title = `perfgate: ${target}`;
	part("target").textContent = target;
	part("facts").textContent = facts.join(" · ");
	part("rule").textContent = distinct(captures.map(capture => capture.rule));
}

/**
 * The headline figures, each with its name.
 * @param {Data} data
 */
export function figuresOf(data) {
	const {isUnwritten, seen, seenWhat, windows, percentiles, leftOut, blind, captures} = data;
	const {p50, p99, p999, max} = percentiles;
	const durations = Object.entries({median: p50, p99, "p99.9": p999, max})
		.map(([name, value]) => [name, formatDuration(value)]);

	return isUnwritten ? [] : [
		[seenWhat, formatCount(seen)],
		["kept", formatCount(windows.length)],
		...max ? durations : [],
		...max && leftOut ? [["not in those", leftOut]] : [],
		...blind ? [["blind, for --budget", formatPercent(blind, lengthOf(captures))]] : [],
	];
}

/** @param {Data} data */
function showMessages({whyEmpty, notes}) {
	if (whyEmpty)
		part("messages").append(element("li", "reason", `No window was kept. ${whyEmpty}`));
	for (const {isWarning, text} of notes)
		part("messages").append(element("li", isWarning ? "warning" : "", text));
}

/** @param {Capture} capture */
function describeCapture(capture) {
	return element("dl", "pairs", ...definitions([
		["file", capture.path],
		["rule", capture.rule],
		["target", capture.target],
		["started", `${formatStarted(capture.started)}, for ${formatDuration(capture.duration)}`],
		["machine", `${capture.host}, Linux ${capture.kernel}`],
		["recorder", `perfgate ${capture.version}, ${capture.pacer} pacer`],
		...capture.triggers.map(({text, opens, hits, matches}) => [
			opens ? "opens" : "closes",
			`${text}: ${counted(hits, "hit")}, ${formatCount(matches)} matched`,
		]),
	]));
}

/** @param {Data} data */
export function showSummary(data) {
	showHeading(data);
	part("figures").append(...definitions(figuresOf(data)));
	if (data.leftOut)
		part("counted").textContent = `Duration of all but ${data.leftOut}`;
	showMessages(data);
	part("counters").append(...definitions(data.counters.map(([name, description, value]) =>
		[name.endsWith("_ns") ? formatDuration(value) : formatCount(value), description])));
	data.captures.forEach((capture, index) => part("captures")
		.append(element("h3", "", `Capture ${index + 1}`), describeCapture(capture)));
}
