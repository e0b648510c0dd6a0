// The captures: their menu, and what each says of itself.

import {SECOND, roundOut} from "./clock.js";
import {definitions, element, find, part} from "./dom.js";
import {counted, formatCount, formatDuration} from "./format.js";

const NAME_LETTERS = 36;

/**
 * How many of their first words all the lists share, leaving each at least one.
 * @param {string[][]} lists
 */
function sharedWords(lists) {
	let count = 0;

	while (lists.every(words => count + 1 < words.length && words[count] === lists[0][count]))
		count++;
	return count;
}

/**
 * Each capture's number and time, and the part of its path that sets it apart.
 * @param {import("./selection.js").Selection} selection
 */
export function captureNames({data: {captures}, clock}) {
	const paths = captures.map(({path}) => path.split(/(?=[/_. -])/));
	const first = sharedWords(paths);
	const last = sharedWords(paths.map(words => words.slice(first).reverse()));

	return paths.map((words, index) => {
		const own = words.slice(first, words.length - last).join("").replace(/^[/_. -]/, "");
		const half = NAME_LETTERS / 2;
		const name = own.length > NAME_LETTERS ? `${own.slice(0, half)}…${own.slice(-half)}` : own;
		const [started] = roundOut(captures[index].span, SECOND);

		return `${index + 1}: ${name}, ${clock.brief(started)}`;
	});
}

/**
 * @param {import("./clock.js").Clock} clock
 * @param {Capture} capture
 */
function describeCapture(clock, capture) {
	const started = `${clock.full(capture.started).slice(0, 19)} ${capture.zone.name}`;

	return element("dl", "pairs", ...definitions([
		["file", capture.path],
		["rule", capture.rule],
		["target", capture.target],
		["started", `${started}, for ${formatDuration(capture.duration)}`],
		["machine", `${capture.host}, Linux ${capture.kernel}`],
		["recorder", `perfgate ${capture.version}, ${capture.pacer} pacer`],
		...capture.triggers.map(({text, opens, hits, matches}) => [
			opens ? "opens" : "closes",
			`${text}: ${counted(hits, "hit")}, ${formatCount(matches)} matched`,
		]),
	]));
}

/** @param {import("./selection.js").Selection} selection */
export function showCaptures(selection) {
	const {data: {captures, counters}, clock} = selection;
	const menu = find("capture", HTMLSelectElement);
	const about = find("about", HTMLDetailsElement);
	// There may be thousands, so only when they are looked at.
	const describe = () => part("captures").replaceChildren(...captures.flatMap((capture, index) =>
		about.open && [null, index].includes(selection.filter.capture) ?
			[element("h3", "", `Capture ${index + 1}`), describeCapture(clock, capture)] : []));

	part("counters").append(...definitions(counters.map(([name, description, value]) =>
		[name.endsWith("_ns") ? formatDuration(value) : formatCount(value), description])));
	menu.hidden = captures.length < 2;
	menu.append(...captureNames(selection).map((name, index) =>
		Object.assign(new Option(name), {title: captures[index].path})));
	menu.addEventListener("change", () =>
		selection.narrow({capture: menu.selectedIndex ? menu.selectedIndex - 1 : null}));
	about.addEventListener("toggle", describe);
	selection.follow(() => {
		const {capture} = selection.filter;

		menu.selectedIndex = capture === null ? 0 : capture + 1;
		menu.title = capture === null ? "" : captures[capture].path;
		describe();
	});
}
