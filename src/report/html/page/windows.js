// The tables of kept windows, one by one and by label.

import {OPENED, remember} from "./address.js";
import {
	BLOCKED, countOf, durationName, groupName, hasDuration, labelGroup, labelName, sumOf, sumTimes,
	threadName, uidOf,
} from "./data.js";
import {choices, element, part} from "./dom.js";
import {formatCount, formatDuration} from "./format.js";
import {stateBar} from "./states.js";
import {Table} from "./table.js";

/** @typedef {LabelSum & {label: number, max: number, about: string}} Group */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} key
 * @param {(value: number) => string} format
 * @returns {import("./table.js").Column<Row>}
 */
export function numberColumn(title, key, format) {
	const width = Math.max(84, 7 * title.length + 32);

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
		width: 76,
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
 * @param {Data} data
 * @returns {import("./table.js").Column<Kept>[]}
 */
function countColumns(data) {
	return data.countNames.map((title, name) => numberColumn(title, kept => {
		const [, count] = kept.counts.find(([each]) => each === name) || [name, null];

		return count === null ? -1 : count;
	}, count => count < 0 ? "unknown" : formatCount(count)));
}

/**
 * The containers of a service differ at the end of their paths.
 * @param {Data} data
 * @returns {import("./table.js").Column<Kept>}
 */
function cgroupColumn({cgroups}) {
	const names = cgroups.map(path => path.replace(/.*\/(?=.)/, ""));
	const areDistinct = new Set(names).size === names.length;

	return {
		title: "Cgroup",
		style: "code",
		key: kept => (areDistinct ? names : cgroups)[kept.cgroup] || "",
	};
}

/**
 * @param {import("./selection.js").Selection} selection
 * @returns {import("./table.js").Column<Kept>[]}
 */
function windowColumns({data, clock}) {
	const lastId = data.windows.reduce((last, kept) => Math.max(last, kept.id), 0);
	/** @type {(import("./table.js").Column<Kept> | false)[]} */
	const columns = [
		{
			...numberColumn("Duration", (/** @type {Kept} */ kept) =>
				hasDuration(kept) ? kept.duration : -1, formatDuration),
			cell: durationName,
		},
		...statesColumn(data),
		{
			title: `Opened, ${clock.zone(clock.span[1]).name}`,
			width: clock.spansDays ? 156 : 112,
			style: "number",
			key: kept => kept.moment,
			cell: kept => clock.full(kept.moment).slice(clock.spansDays ? 5 : 11),
		},
		data.labels.length > 0 &&
			{title: "Label", style: "code", key: kept => labelName(data, kept.label)},
		...countColumns(data),
		data.cgroups.length > 1 && cgroupColumn(data),
		{
			title: "Thread",
			width: data.labels.length ? 124 : undefined,
			style: "code",
			key: kept => threadName(data, kept.thread),
		},
		data.windows.some(windowRemarks) && {
			title: "Note",
			width: 92,
			key: windowRemarks,
			cell: kept => element("span", "remark", windowRemarks(kept)),
		},
		{
			title: "Uid",
			width: 78 + 7.5 * `${lastId}`.length,
			style: "code",
			key: kept => kept.capture * 2 ** 32 + kept.id,
			cell: kept => uidOf(data, kept),
		},
	];

	return columns.flatMap(column => column || []);
}

/**
 * Where the page lists only a sample, the heaviest labels still have exact sums over all.
 * @param {import("./selection.js").Selection} selection
 * @returns {Group[]}
 */
function groupByLabel(selection) {
	const {data, anyLabel} = selection;
	const isWhole = !!data.whole && selection.isAll("label");
	const about = isWhole || selection.isEstimate("label") ? "≈" : "";
	/** @type {Map<number, Kept[]>} */
	const groups = new Map(data.labelGroups.flatMap(({kept}, label) =>
		isWhole && kept && kept.count ? [[label, []]] : []));

	for (const kept of anyLabel.filter(each => !each.leftOut)) {
		const group = groups.get(labelGroup(data, kept)) || [];

		group.push(kept);
		groups.set(labelGroup(data, kept), group);
	}
	return Array.from(groups, ([label, windows]) => {
		const exact = isWhole && label >= 0 && data.labelGroups[label].kept;
		const max = windows.reduce((most, kept) => Math.max(most, kept.duration), 0);

		return exact ? {label, max, about: "", ...exact} : {
			label, max, about,
			count: countOf(windows),
			total: windows.reduce((sum, kept) => sum + kept.weight * kept.duration, 0),
			times: sumTimes({windows, isWeighted: true}),
		};
	});
}

/**
 * What was seen of a label is known only for all the captures and all the time.
 * @param {import("./selection.js").Selection} selection
 * @returns {import("./table.js").Column<Group>[]}
 */
function labelColumns({data, seen: {span}}) {
	const allOver = data.whole ? data.whole.allOver : 0;
	/** @type {typeof numberColumn<Group>} */
	const sumColumn = (title, key, format) =>
		({...numberColumn(title, key, format), cell: group => group.about + format(key(group))});
	/** @type {(title: string, field: keyof LabelSeen) => import("./table.js").Column<Group>} */
	const seenColumn = (title, field) => numberColumn(title, ({label}) => {
		const seen = label >= 0 && data.labelGroups[label].seen;

		return seen ? seen[field] : 0;
	}, value => value ? (field === "count" ? formatCount : formatDuration)(value) : "");

	return [
		sumColumn("Total", group => group.total, formatDuration),
		sumColumn("Windows", group => group.count, formatCount),
		sumColumn("Mean", group => group.total / group.count, formatDuration),
		numberColumn("Max", group => group.max,
			ns => ns < allOver ? `<${formatDuration(allOver)}` : formatDuration(ns)),
		...statesColumn(data),
		{title: "Label", style: "code", key: group => groupName(data, group.label)},
		...!span && data.labelGroups.some(group => group.seen) ?
			[seenColumn("All seen", "count"), seenColumn("Their p99", "p99")] : [],
	];
}

/** @param {import("./selection.js").Selection} selection */
function showLabels(selection) {
	/** @type {(group: Group) => boolean} */
	const isChosen = group => group.label === selection.filter.label;
	/** @type {Table<Group>} */
	const table = new Table(part("labels"), {
		columns: labelColumns(selection),
		sortBy: "Total",
		choose: group => selection.narrow({label: isChosen(group) ? null : group.label}),
		isChosen,
	});
	const first = OPENED.has("labels") ? 1 : 0;
	/** @type {(index: number) => void} */
	const show = index => {
		part("windows").hidden = index !== 0;
		part("labels").hidden = index !== 1;
		remember({labels: index ? "on" : null});
	};

	choices("tables", ["One by one", "By label"], first, show);
	show(first);
	selection.follow(filtered => {
		if (filtered) {
			table.setColumns(labelColumns(selection));
			table.show(groupByLabel(selection));
			table.reveal();
		}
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
