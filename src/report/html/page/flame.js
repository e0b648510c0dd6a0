// The flame graph, root at the top: drawing, zoom, and moving about by pointer and keys.

import {Surface, themed} from "./canvas.js";
import {RUNNING, STATES} from "./data.js";
import {announce, hideTooltip, onKeys, part, showTooltip} from "./dom.js";
import {formatChange, formatPercent} from "./format.js";
import {EARLY, TYPICAL} from "./profile.js";
import {stateLegend} from "./states.js";

/** @typedef {import("./tree.js").Call} Call */
/** @typedef {{call: Call, x: number, width: number}} Box */

const FLAME = {row: 18, narrowest: 1, fewestRows: 8};

/**
 * A call's weight as typical, more than typical, and what no typical window showed at any age.
 * @param {Call} call
 */
function contrastOf({total, weights}) {
	const shared = Math.min(total, weights[TYPICAL]);

	return weights[TYPICAL] + weights[EARLY] ? [shared, total - shared, 0] : [0, 0, total];
}

export class Flame {
	/**
	 * @param {import("./tree.js").Tree} tree
	 * @param {() => void} onZoom must draw
	 */
	constructor(tree, onZoom) {
		this.tree = tree;
		this.onZoom = onZoom;
		this.zoomed = tree.root;
		/** @type {string[]} the way to the last zoom, which a narrower selection may lack */
		this.wanted = [];
		this.cursor = tree.root;
		/** @type {boolean[] | null} by frame */
		this.matches = null;
		/** @type {Box[][]} by depth, from the left */
		this.rows = [];
		/** @type {Box[]} drawn as a smudge, so that it is not taken for the caller's own time */
		this.dust = [];
		this.surface = new Surface(part("flame"), () => this.draw());
		this.hovered = this.surface.addOverlay("outline pointer");
		this.outline = this.surface.addOverlay("outline keyboard");
		this.listen();
	}

	listen() {
		const {box} = this.surface;

		box.addEventListener("pointermove", event => {
			const found = this.boxAt(event);

			this.hovered.hidden = !found;
			if (found) {
				this.surround(this.hovered, found);
				showTooltip(event, this.tree.name(found.call), this.describe(found.call));
			} else {
				hideTooltip();
			}
		});
		box.addEventListener("click", event => {
			const found = this.boxAt(event);

			if (found)
				this.zoom(found.call);
		});
		onKeys(box, {
			ArrowUp: () => this.moveTo(this.cursor.parent),
			ArrowDown: () => this.moveTo(this.heaviestChild()),
			ArrowLeft: () => this.moveTo(this.neighbour(-1)),
			ArrowRight: () => this.moveTo(this.neighbour(1)),
			Enter: () => this.zoom(this.cursor),
			Backspace: () => this.zoom(this.zoomed.parent || this.zoomed),
			Home: () => this.zoom(this.tree.root),
		});
	}

	/**
	 * Keeps the zoom, if the tree has it. The caller draws.
	 * @param {import("./tree.js").Tree} tree
	 */
	setTree(tree) {
		const same = tree.descend(tree.root, this.wanted);

		this.zoomed = this.cursor = same.depth === this.wanted.length ? same : tree.root;
		this.tree = tree;
	}

	/** @param {Call} call */
	zoom(call) {
		this.zoomed = this.cursor = call;
		this.wanted = call.ancestry.slice(1).map(each => this.tree.name(each));
		hideTooltip();
		this.onZoom();
	}

	/** @param {MouseEvent} event */
	boxAt(event) {
		const {x, y} = this.surface.locate(event);

		return (this.rows[Math.floor(y / FLAME.row)] || [])
			.find(box => x >= box.x && x < box.x + box.width);
	}

	/** @param {Call} call */
	boxOf(call) {
		return (this.rows[call.depth] || []).find(box => box.call === call);
	}

	heaviestChild() {
		return (this.rows[this.cursor.depth + 1] || []).map(box => box.call)
			.filter(call => call.parent === this.cursor).sort((a, b) => b.total - a.total)[0];
	}

	/** @param {number} direction */
	neighbour(direction) {
		const calls = (this.rows[this.cursor.depth] || []).map(box => box.call);

		return calls[calls.indexOf(this.cursor) + direction];
	}

	/** Moves to the next match in view, the widest first. */
	nextMatch() {
		const {matches} = this;
		const calls = this.rows.flat().map(box => box.call)
			.filter(call => matches && matches[call.frame]).sort((a, b) => b.total - a.total);

		if (calls.length) {
			this.surface.box.focus({preventScroll: true});
			this.moveTo(calls[(calls.indexOf(this.cursor) + 1) % calls.length]);
		}
	}

	/** @param {Call | null | undefined} call */
	moveTo(call) {
		const box = call && this.boxOf(call);

		if (!box)
			return;

		const name = this.tree.name(box.call);
		const lines = this.describe(box.call);
		const corner = {x: box.x, y: (box.call.depth + 0.5) * FLAME.row};

		this.cursor = box.call;
		this.surround(this.outline, box);
		this.outline.scrollIntoView({block: "nearest"});
		showTooltip(this.surface.onScreen(corner), name, lines);
		announce(`${name}: ${lines[0]}`);
	}

	/**
	 * @param {HTMLElement} overlay
	 * @param {Box} box
	 */
	surround(overlay, {call, x, width}) {
		const y = call.depth * FLAME.row;

		this.surface.cover(overlay, {x, y}, {x: x + width, y: y + FLAME.row - 1});
	}

	/** @param {Call} call */
	describe({total, times, weights, frame}) {
		const {root, data, profile: {amount, hasStates, isDifference}} = this.tree;
		const place = frame >= 0 && data.frames[frame].kind === "kernel" ? ", in the kernel" : "";

		if (isDifference) {
			return [
				`${formatChange(total - weights[TYPICAL], amount)} a window${place}`,
				`slow ${amount(total)}, typical ${amount(weights[TYPICAL])}`,
				...weights[EARLY] ? [`typical, before --after: ${amount(weights[EARLY])}`] : [],
			];
		}
		return [
			`${amount(total)}, ${formatPercent(total, root.total)} of all${place}`,
			...hasStates ? stateLegend(times) : [],
		];
	}

	/**
	 * Adds the boxes of a call's children to a row, or to the dust if they are too narrow.
	 * @param {Box} parent
	 * @param {Box[]} row
	 */
	placeChildren({call, x, width}, row) {
		const children = this.tree.children(call);
		const scale = width / call.total;
		// The call's own running time lies with that of its children, before the first that waits.
		let ownRunning = children
			.reduce((left, child) => left - child.weights[RUNNING], call.weights[RUNNING]);
		let left = x;

		for (const child of children) {
			if (child.lateness > 0.5) {
				left += ownRunning * scale;
				ownRunning = 0;
			}

			const box = {call: child, x: left, width: child.total * scale};

			(box.width >= FLAME.narrowest ? row : this.dust).push(box);
			left += box.width;
		}
	}

	/** @param {number} fullWidth */
	layOut(fullWidth) {
		const rows = this.zoomed.ancestry.map(call => [{call, x: 0, width: fullWidth}]);

		for (;;) {
			/** @type {Box[]} */
			const row = [];

			for (const parent of rows[rows.length - 1])
				this.placeChildren(parent, row);
			if (!row.length)
				return rows;
			rows.push(row);
		}
	}

	draw() {
		const {surface, tree: {root, profile}} = this;
		const colours = (profile.isDifference ? ["shared", "excess", "novel"] : STATES).map(themed);
		const ink = themed("flame-text");

		this.dust = [];
		this.rows = root.total ? this.layOut(surface.box.clientWidth) : [];

		const pen = surface.begin(Math.max(this.rows.length + 1, FLAME.fewestRows) * FLAME.row);
		const cursor = this.boxOf(this.cursor);

		pen.fillStyle = themed("fast");
		for (const {call, x, width} of this.dust)
			pen.fillRect(x, call.depth * FLAME.row, width, FLAME.row - 1);
		for (const row of this.rows)
			row.forEach(box => this.drawBox(pen, box, colours, ink));
		this.hovered.hidden = this.outline.hidden = true;
		if (cursor)
			this.surround(this.outline, cursor);
	}

	/**
	 * @param {CanvasRenderingContext2D} pen
	 * @param {Box} box
	 * @param {string[]} colours
	 * @param {string} ink
	 */
	drawBox(pen, {call, x, width}, colours, ink) {
		const {tree, matches} = this;
		const y = call.depth * FLAME.row;
		const left = Math.round(x);
		const inner = Math.max(1, Math.round(x + width) - left - (width > 3 ? 1 : 0));
		const shares = tree.profile.isDifference ? contrastOf(call) : call.times;
		const isKernel = call.frame >= 0 && tree.data.frames[call.frame].kind === "kernel";
		const isFaded = matches ? !matches[call.frame] : call.depth < this.zoomed.depth;
		let before = 0;

		pen.globalAlpha = isFaded ? 0.22 : isKernel && !matches ? 0.62 : 1;
		shares.forEach((share, index) => {
			const from = Math.round(inner * before / call.total);
			const to = Math.round(inner * (before += share) / call.total);

			if (to > from) {
				pen.fillStyle = colours[index];
				pen.fillRect(left + from, y, to - from, FLAME.row - 1);
			}
		});
		if (inner > 20) {
			pen.globalAlpha = isFaded ? 0.65 : 1;
			pen.fillStyle = ink;
			this.surface.write(tree.name(call), left + 3, y + FLAME.row / 2, inner - 5);
		}
	}
}
