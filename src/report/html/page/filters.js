// The bar that shows the selection, and lets the reader undo it.

import {captureNames} from "./captures.js";
import {selectionCommand} from "./command.js";
import {countOf, groupName, sumTimes, uidOf} from "./data.js";
import {button, element, find, part} from "./dom.js";
import {counted, formatCount, formatDuration} from "./format.js";
import {NO_FILTER} from "./selection.js";
import {stateLegend} from "./states.js";

/**
 * @param {string} text
 * @param {() => void} undo
 */
function chip(text, undo) {
	const made = button(element("span", "", text), () => {
		undo();
		part("filters").focus({preventScroll: true});
	});

	made.className = "chip";
	made.title = `Remove: ${text}`;
	return made;
}

/** @param {Span} span */
function describeDurations([low, high]) {
	return `${formatDuration(low)} ${high === Infinity ? "or more" : `to ${formatDuration(high)}`}`;
}

/** @param {import("./selection.js").Selection} selection */
function makeChips(selection) {
	const {data, picked, filter: {durations, moments, label, capture, cause, text}} = selection;
	/** @type {HTMLElement[]} */
	const chips = [];
	/** @type {(name: keyof typeof NO_FILTER, words: string) => void} */
	const add = (name, words) => {
		chips.push(chip(words, () => selection.narrow({[name]: NO_FILTER[name]})));
	};

	if (capture !== null)
		add("capture", `capture ${captureNames(selection)[capture]}`);
	if (durations)
		add("durations", describeDurations(durations));
	if (moments)
		add("moments", `opened ${selection.clock.range(moments, false)}`);
	if (text)
		add("text", `“${text}”`);
	if (cause !== null)
		add("cause", data.causes[cause].chain[0].sentence);
	if (label !== null)
		add("label", groupName(data, label));
	if (picked)
		chips.push(chip(`window ${uidOf(data, picked)}`, () => selection.pick(null)));
	return chips;
}

/** @param {import("./selection.js").Selection} selection */
function describeSelection(selection) {
	const {data, matching, picked, whole} = selection;
	const all = counted(data.kept, "kept window");
	const count = picked ? 1 : whole ? data.kept : countOf(matching);
	const about = !picked && selection.isEstimate() ? "≈" : "";
	const leftOut = ["abandoned", "still open"].flatMap((why, index) => {
		const some = whole ? [whole.abandoned, whole.stillOpen][index] :
			countOf(matching.filter(kept => kept.leftOut === why));

		return some && !picked ? [`${about}${formatCount(some)} ${why}`] : [];
	});

	return (count === data.kept && !about ? all : `${about}${formatCount(count)} of ${all}`) +
		(leftOut.length ? `, less ${leftOut.join(" and ")}` : "");
}

/** @param {import("./selection.js").Selection} selection */
function explainSample(selection) {
	const {whole, windows, kept} = selection.data;

	if (!whole)
		return;
	part("sampled").hidden = false;
	part("listed").textContent = `This page lists ${formatCount(windows.length)} of the ` +
		`${formatCount(kept)} kept windows: all over ${formatDuration(whole.allOver)}, and a ` +
		"sample of the rest. Figures marked ≈ are estimated from those; the others count every " +
		"window. To list more, report on less:";
	selection.follow(() => {
		part("narrower").textContent = selectionCommand(selection);
	});
}

/** What takes the keyboard's focus must not lie under the bar, which stays at the top. */
function keepFocusInView() {
	const bar = part("filters");

	// A browser scrolls only to what is out of its sight, and does so after this event.
	document.addEventListener("keydown", ({key}) => requestAnimationFrame(() => {
		const focused = document.querySelector("#filters ~ * :focus");

		if (!focused || !["Tab", "/"].includes(key))
			return;

		const {top} = focused.getBoundingClientRect();

		scrollBy(0, Math.min(0, top - bar.getBoundingClientRect().bottom - 8));
	}));
	new ResizeObserver(() => document.documentElement.style
		.setProperty("--bar", `${bar.offsetHeight + 8}px`)).observe(bar);
}

/** @param {import("./selection.js").Selection} selection */
export function showFilters(selection) {
	const text = find("mention", HTMLInputElement);

	keepFocusInView();
	explainSample(selection);
	if (selection.data.cgroups.length > 1)
		text.placeholder = "Label, thread or cgroup";
	text.addEventListener("input", () => selection.narrow({text: text.value}));
	part("clear").addEventListener("click", () => {
		selection.narrow(NO_FILTER);
		part("filters").focus({preventScroll: true});
	});
	selection.follow(() => {
		const {whole, profiled, picked} = selection;
		const chips = makeChips(selection);

		if (text.value !== selection.filter.text)
			text.value = selection.filter.text;
		part("chips").replaceChildren(...chips);
		part("clear").hidden = !chips.length;
		part("prompt").hidden = chips.length > 0;
		part("chosen").textContent = describeSelection(selection);
		part("split").replaceChildren(...stateLegend(whole ? whole.times : sumTimes(profiled),
			!picked && selection.isEstimate() ? "≈" : ""));
	});
}
