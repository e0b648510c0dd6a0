// The tables of kept windows, one by one and by label.

import {
	BLOCKED, durationName, groupName, hasDuration, labelGroup, labelName, openedAt, sumOf,
	sumTimes, threadName, windowName,
} from "./data.js";
import {choices, element, part} from "./dom.js";
import {formatCount, formatDuration} from "./format.js";
import {stateBar} from "./states.js";
import {Table} from "./table.js";

/** @typedef {{label: number, count: number, total: number, max: number, times: number[]}} Group */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} key
 * @param {(value: number) => string} format
 * @returns {import("./table.js").Column<Row>}
 */
export function numberColumn(title, key, format) {
	const width = Math.max(78, 7 * title.length + 32);

	return {title, width, style: "number", key, cell: row => format(key(row))};
}

/**
 * @template {{times: number[]}} Row
 * @param {Data} data
 * @returns {import("./table.js").Column<Row>[]}
 */
function statesColumn(data) {
	return data.windows.some(kept => kept.scope === "thread") ? [{
		title: "States",
		width: 96,
		key: ({times}) => times[BLOCKED] / (sumOf(times) || 1),
		cell: ({times}) => stateBar(times),
	}] : [];
}

/**
 * How a window ended and what it lost, when that is worth a word.
 * @param {Kept} kept
 */
export function windowRemarks(kept) {
	const ending = kept.leftOut || (kept.end === "close" ? "" : kept.end);

	return [ending, kept.lostSamples ? "lost samples" : ""].filter(Boolean).join(", ");
}

/**
 * @param {import("./selection.js").Selection} selection
 * @returns {import("./table.js").Column<Kept>[]}
 */
function windowColumns(selection) {
	const {data} = selection;
	/** @type {(kept: Kept, name: number) => number} */
	const countOf = (kept, name) => {
		const [, count] = kept.counts.find(([each]) => each === name) || [name, null];

		return count === null ? -1 : count;
	};
	/** @type {(count: number) => string} */
	const countName = count => count < 0 ? "unknown" : formatCount(count);
	/** @type {(import("./table.js").Column<Kept> | false)[]} */
	const columns = [
		{
			title: "Id",
			width: 32 + 9 * windowName(data, data.windows[data.windows.length - 1]).length,
			style: "number",
			key: kept => kept.capture * 2 ** 32 + kept.id,
			cell: kept => windowName(data, kept),
		},
		{
			...numberColumn("Duration", (/** @type {Kept} */ kept) =>
				hasDuration(kept) ? kept.duration : -1, formatDuration),
			cell: durationName,
		},
		...statesColumn(data),
		data.labels.length > 0 &&
			{title: "Label", style: "code", key: kept => labelName(data, kept.label)},
		...data.countNames.map((title, name) =>
			numberColumn(title, (/** @type {Kept} */ kept) => countOf(kept, name), countName)),
		{
			title: "Thread",
			width: data.labels.length ? 124 : undefined,
			style: "code",
			key: kept => threadName(data, kept.thread),
		},
		{
			title: "Opened, UTC",
			width: 106,
			style: "number",
			key: kept => selection.moment(kept),
			cell: kept => openedAt(data, kept).slice(11),
		},
		data.windows.some(windowRemarks) && {
			title: "Note",
			width: 92,
			key: windowRemarks,
			cell: kept => element("span", "remark", windowRemarks(kept)),
		},
	];

	return columns.flatMap(column => column || []);
}

/**
 * @param {Data} data
 * @param {Kept[]} windows
 * @returns {Group[]}
 */
function groupByLabel(data, windows) {
	/** @type {Map<number, Kept[]>} */
	const groups = new Map();

	for (const kept of windows.filter(each => !each.leftOut)) {
		const group = groups.get(labelGroup(data, kept)) || [];

		group.push(kept);
		groups.set(labelGroup(data, kept), group);
	}
	return Array.from(groups, ([label, group]) => ({
		label,
		count: group.length,
		total: group.reduce((sum, kept) => sum + kept.duration, 0),
		max: group.reduce((max, kept) => Math.max(max, kept.duration), 0),
		times: sumTimes(group),
	}));
}

/** @param {import("./selection.js").Selection} selection */
function showLabels(selection) {
	const {data} = selection;
	/** @type {(group: Group) => boolean} */
	const isChosen = group => group.label === selection.filter.label;
	/** @type {(group: Group) => number} */
	const seen = group => group.label < 0 ? 0 : data.labelGroups[group.label].seen || 0;
	/** @type {Table<Group>} */
	const table = new Table(part("labels"), {
		columns: [
			numberColumn("Total", group => group.total, formatDuration),
			numberColumn("Windows", group => group.count, formatCount),
			...data.labelGroups.some(group => group.seen) ?
				[numberColumn("All seen", seen, count => count ? formatCount(count) : "")] : [],
			numberColumn("Mean", group => group.total / group.count, formatDuration),
			numberColumn("Max", group => group.max, formatDuration),
			...statesColumn(data),
			{title: "Label", style: "code", key: group => groupName(data, group.label)},
		],
		sortBy: "Total",
		choose: group => selection.narrow({label: isChosen(group) ? null : group.label}),
		isChosen,
	});

	selection.follow(filtered => {
		if (filtered) {
			table.show(groupByLabel(data, selection.anyLabel));
			table.reveal();
		}
	});
	choices("tables", ["One by one", "By label"], index => {
		part("windows").hidden = index !== 0;
		part("labels").hidden = index !== 1;
	});
}

/** @param {import("./selection.js").Selection} selection */
export function showWindows(selection) {
	const table = new Table(part("windows"), {
		columns: windowColumns(selection),
		sortBy: "Duration",
		choose: kept => selection.toggle(kept),
		isChosen: kept => kept === selection.picked,
	});

	selection.follow(filtered => {
		if (filtered)
			table.show(selection.matching);
		table.reveal();
	});
	if (selection.data.labels.length)
		showLabels(selection);
}
