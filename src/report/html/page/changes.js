// What --compare found to be slower. A row narrows the selection to its label or cause.

import {button, element, part} from "./dom.js";
import {formatChange, formatDuration} from "./format.js";

/**
 * The time before, and what was added to it.
 * @param {Change} change
 * @param {number} longest
 */
function changeBar({before, after}, longest) {
	const bar = element("span", "bar");

	for (const [colour, ns] of Object.entries({shared: before, novel: after - before}))
		bar.appendChild(element("i", colour)).style.width = `${100 * ns / longest}%`;
	return bar;
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {Change} change
 * @param {number} longest
 * @param {(cause: number) => void} toggleCause
 */
function changeRow(selection, change, longest, toggleCause) {
	const {isOfLabel, cause, title, root, evidence, before, after} = change;
	const label = isOfLabel ? selection.data.labelGroups.findIndex(({name}) => name === title) : -1;
	const isChosen = () => isOfLabel ? label >= 0 && selection.filter.label === label :
		selection.filter.cause === cause;
	const row = button(element("b", "number", formatChange(after - before, formatDuration)), () =>
		isOfLabel ? selection.narrow({label: isChosen() ? null : label}) : toggleCause(cause));

	row.append(
		changeBar(change, longest),
		element("span", "muted", `${formatDuration(before)} → ${formatDuration(after)}`),
		element("span", "what", element("span", isOfLabel ? "code" : "", title),
			...root ? [element("span", "link", root)] : [], element("span", "muted", evidence)));
	row.disabled = (isOfLabel ? label : cause) < 0;
	selection.follow(() => row.setAttribute("aria-pressed", `${isChosen()}`));
	return row;
}

/**
 * @param {Percentiles} before
 * @param {Percentiles} after
 */
function comparePercentiles(before, after) {
	return [["median", before.p50, after.p50], ["p99", before.p99, after.p99],
		["max", before.max, after.max]]
		.map(([name, ...pair]) => `${name} ${pair.map(Number).map(formatDuration).join(" → ")}`)
		.join(" · ");
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {(cause: number) => void} toggleCause
 */
export function showChanges(selection, toggleCause) {
	const {comparison, percentiles} = selection.data;

	if (!comparison)
		return;

	const {against, changes, notes} = comparison;
	/** @type {[string, Change[]][]} */
	const groups = [
		["By label: its mean duration", changes.filter(change => change.isOfLabel)],
		["By cause: its mean time in a window", changes.filter(change => !change.isOfLabel)],
	];

	part("comparison").hidden = false;
	part("against").textContent = `Compared with ${against}`;
	if (comparison.percentiles && comparison.percentiles.max && percentiles.max)
		part("shift").textContent = comparePercentiles(comparison.percentiles, percentiles);
	for (const [title, group] of groups.filter(([, some]) => some.length)) {
		const longest = Math.max(...group.map(change => change.after));

		part("changes").append(element("div", "", element("h3", "", title),
			...group.map(change => changeRow(selection, change, longest, toggleCause))));
	}
	if (comparison.percentiles && !changes.length)
		part("comparison").append(element("p", "", "Nothing is slower beyond the noise."));
	part("comparison").append(...notes.map(text => element("p", "remark", text)));
}
