// The commands that report on what the reader has chosen.

import {SECOND, roundOut} from "./clock.js";
import {groupName, uidOf} from "./data.js";
import {formatOption} from "./format.js";

/** @param {string[]} words */
function reportCommand(words) {
	const quoted = words.map(word =>
		/^[\w./:=+@,-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`);

	return `perfgate report ${quoted.join(" ")}`;
}

/**
 * @param {Data} data
 * @param {Kept} kept
 */
export function windowCommand(data, kept) {
	return reportCommand([data.captures[kept.capture].path, "--window", uidOf(data, kept)]);
}

/**
 * For a page of the chosen capture, time, label and least duration.
 * @param {import("./selection.js").Selection} selection
 */
export function selectionCommand({data, clock, filter: {capture, moments, label, durations}}) {
	const {request} = data;
	const [from, to] = moments || clock.span;
	const span = roundOut([Math.max(from, clock.span[0]), Math.min(to, clock.span[1])], SECOND);
	const slowerThan = Math.max(request.slowerThan, durations ? durations[0] : 0);
	const options = {
		"--rule": capture === null && request.rule,
		"--since": clock.universal(span[0]),
		"--until": clock.universal(span[1]),
		"--label": label === null || label < 0 ? request.label :
			groupName(data, label).replace(/[*?[\\]/g, "\\$&"),
		"--slower-than": slowerThan && formatOption(slowerThan),
		"--event": request.oneEvent && data.events[data.event].name,
	};

	return reportCommand([
		...capture === null ? request.paths : [data.captures[capture].path],
		...Object.entries(options).flatMap(([name, value]) => value ? [name, value] : []),
		...request.withBefore ? ["--before"] : [],
		"-o", "part.html",
	]);
}
