// The bar that shows the selection, and lets the reader type or undo it.

import {groupName, sumTimes, windowName} from "./data.js";
import {button, element, find, part} from "./dom.js";
import {counted, formatCount, formatDuration, formatTick, parseDuration} from "./format.js";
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
function describeSpan([low, high]) {
	if (high === Infinity)
		return `${formatDuration(low)} or more`;
	return `${formatDuration(Math.max(0, low))} to ${formatDuration(Math.max(0, high))}`;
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
		add("capture", `capture ${capture + 1}`);
	if (durations)
		add("durations", describeSpan(durations));
	if (moments)
		add("moments", `opened at ${describeSpan(moments)}`);
	if (text)
		add("text", `“${text}”`);
	if (cause !== null)
		add("cause", data.causes[cause].chain[0].sentence);
	if (label !== null)
		add("label", groupName(data, label));
	if (picked)
		chips.push(chip(`window ${windowName(data, picked)}`, () => selection.pick(null)));
	return chips;
}

/** @param {import("./selection.js").Selection} selection */
function bindDurations(selection) {
	const inputs = ["shortest", "longest"].map(id => find(id, HTMLInputElement));
	const open = [0, Infinity];

	function read() {
		const [low, high] = inputs.map((input, end) => {
			const value = input.value.trim() ? parseDuration(input.value) : open[end];

			input.setCustomValidity(Number.isNaN(value) ?
				"A duration needs a unit, as in 500us, 1.5ms or 2s." : "");
			return value;
		});

		if (inputs.every(input => input.reportValidity()))
			selection.narrow({durations: low || high < Infinity ? [low, high] : null});
	}

	inputs.forEach(input => input.addEventListener("change", read));
	selection.follow(() => inputs.forEach((input, end) => {
		const value = (selection.filter.durations || open)[end];

		input.setCustomValidity("");
		if (value === open[end])
			input.value = "";
		else if (parseDuration(input.value) !== value)
			input.value = formatTick(Number(value.toPrecision(3)));
	}));
}

/** @param {import("./selection.js").Selection} selection */
function bindCaptures(selection) {
	const {captures} = selection.data;
	const menu = find("capture", HTMLSelectElement);

	menu.hidden = captures.length < 2;
	menu.append(...captures.map(({path}, index) => new Option(`${index + 1}: ${path}`)));
	menu.addEventListener("change", () =>
		selection.narrow({capture: menu.selectedIndex ? menu.selectedIndex - 1 : null}));
	selection.follow(() => {
		const {capture} = selection.filter;

		menu.selectedIndex = capture === null ? 0 : capture + 1;
	});
}

/** @param {import("./selection.js").Selection} selection */
function describeSelection({data, matching, picked}) {
	const all = counted(data.windows.length, "kept window");
	const count = picked ? 1 : matching.length;
	const leftOut = ["abandoned", "still open"].flatMap(why => {
		const some = picked ? 0 : matching.filter(kept => kept.leftOut === why).length;

		return some ? [`${formatCount(some)} ${why}`] : [];
	});

	return (count === data.windows.length ? all : `${formatCount(count)} of ${all}`) +
		(leftOut.length ? `, less ${leftOut.join(" and ")}` : "");
}

/** @param {import("./selection.js").Selection} selection */
export function showFilters(selection) {
	const text = find("mention", HTMLInputElement);

	bindDurations(selection);
	bindCaptures(selection);
	text.addEventListener("input", () => selection.narrow({text: text.value}));
	part("clear").addEventListener("click", () => {
		selection.narrow(NO_FILTER);
		part("filters").focus({preventScroll: true});
	});
	selection.follow(() => {
		const chips = makeChips(selection);

		text.value = selection.filter.text;
		part("chips").replaceChildren(...chips);
		part("clear").hidden = !chips.length;
		part("prompt").hidden = chips.length > 0;
		part("chosen").textContent = describeSelection(selection);
		part("split").replaceChildren(...stateLegend(sumTimes(selection.profiled)));
	});
}
