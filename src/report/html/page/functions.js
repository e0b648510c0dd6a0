// The profile as a table of functions.

import {element, part} from "./dom.js";
import {formatChange, formatPercent} from "./format.js";
import {EARLY, TYPICAL} from "./profile.js";
import {stateBar} from "./states.js";
import {Table} from "./table.js";
import {numberColumn} from "./windows.js";

/** @typedef {{all: import("./tree.js").Tally, own: import("./tree.js").Tally}} FunctionRow */
/** @typedef {import("./table.js").Column<FunctionRow>} FunctionColumn */

/**
 * @param {import("./tree.js").Tree} tree
 * @param {number} whole
 * @returns {FunctionColumn[]}
 */
function weightColumns({profile: {format, unit, isDifference, hasStates}}, whole) {
	/** @type {(title: string) => string} */
	const of = title => `${title} ${unit}`.trim();
	/** @type {(weight: number) => string} */
	const percent = weight => weight ? formatPercent(weight, whole) : "";
	/** @type {(weight: number) => string} */
	const change = weight => formatChange(weight, format);

	if (isDifference) {
		return [
			numberColumn("Own change", ({own}) => own.total - own.weights[TYPICAL], change),
			numberColumn("Total change", ({all}) => all.total - all.weights[TYPICAL], change),
			numberColumn(of("Slow"), ({all}) => all.total, format),
			numberColumn(of("Typical"), ({all}) => all.weights[TYPICAL], format),
			numberColumn("Typical before --after", ({all}) => all.weights[EARLY], format),
		];
	}

	/** @type {FunctionColumn[]} */
	const columns = [
		numberColumn(of("Own"), ({own}) => own.total, weight => weight ? format(weight) : ""),
		numberColumn("Own %", ({own}) => own.total, percent),
		numberColumn(of("Total"), ({all}) => all.total, format),
		numberColumn("Total %", ({all}) => all.total, percent),
	];

	if (hasStates) {
		columns.push({
			title: "States",
			width: 120,
			key: ({all}) => all.total && 1 - all.times[0] / all.total,
			cell: ({all}) => stateBar(all.times),
		});
	}
	return columns;
}

/**
 * A frame's name, marked if it is the kernel's.
 * @param {Data} data
 * @param {number} frame
 */
export function frameName(data, frame) {
	const {name, kind} = data.frames[frame];

	return element("span", kind, name);
}

export class Functions {
	/**
	 * @param {Data} data
	 * @param {(name: string) => void} choose
	 */
	constructor(data, choose) {
		/** @type {FunctionColumn} */
		this.nameColumn = {
			title: "Function",
			style: "code",
			key: row => data.frames[row.all.frame].name,
			cell: row => frameName(data, row.all.frame),
		};
		this.table = new Table(part("functions"), {
			columns: [this.nameColumn],
			sortBy: "Own",
			choose: row => choose(data.frames[row.all.frame].name),
			isChosen: () => false,
		});
	}

	/**
	 * @param {import("./tree.js").Tree} tree
	 * @param {import("./tree.js").Call} zoomed
	 * @param {boolean[] | null} matches by frame
	 */
	show(tree, zoomed, matches) {
		this.table.setColumns([...weightColumns(tree, zoomed.total), this.nameColumn]);
		this.table.show(tree.functions(zoomed).filter(row => !matches || matches[row.all.frame]));
	}
}
