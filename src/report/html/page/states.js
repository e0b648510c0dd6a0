// Time divided among the states, as a bar and in words.

import {STATES, sumOf} from "./data.js";
import {element} from "./dom.js";
import {formatDuration, formatPercent} from "./format.js";

/** @param {number[]} times by state */
export function stateBar(times) {
	const bar = element("div", "bar");
	const total = sumOf(times);

	STATES.forEach((name, state) => {
		if (times[state] > 0)
			bar.appendChild(element("i", name)).style.flexGrow = `${100 * times[state] / total}`;
	});
	bar.title = STATES
		.map((name, state) => `${name} ${formatPercent(times[state], total)}`).join(", ");
	bar.setAttribute("role", "img");
	return bar;
}

/**
 * @param {string} colour
 * @param {(Node | string)[]} words
 */
export function swatch(colour, ...words) {
	return element("span", "swatch", element("i", colour), ...words);
}

/**
 * One entry for each state that has any time.
 * @param {number[]} times by state
 */
export function stateLegend(times, about = "") {
	const total = sumOf(times);

	return STATES.flatMap((name, state) => times[state] > 0 ?
		[swatch(name, `${name} `, element("b", "", formatPercent(times[state], total)),
			` ${about}${formatDuration(times[state])}`)] :
		[]);
}
