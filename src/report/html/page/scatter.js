// The kept windows over time: one dot each, in the colour of the state that took the longest.

import {Axis, drawBottomAxis, drawLeftAxis} from "./axis.js";
import {Surface, themed} from "./canvas.js";
import {RUNNING, STATES, hasDuration, labelName, openedAt, threadName, windowName} from "./data.js";
import {announce, hideTooltip, onKeys, part, showTooltip} from "./dom.js";
import {clamp, formatDuration, formatTick} from "./format.js";
import {stateLegend} from "./states.js";

const SCATTER = {height: 138, left: 52, right: 8, top: 8, bottom: 20, reach: 12};

/** @param {Kept} kept */
function longestState({scope, times}) {
	return scope === "thread" ? times.indexOf(Math.max(...times)) : RUNNING;
}

export class Scatter {
	/** @param {import("./selection.js").Selection} selection */
	constructor(selection) {
		const {offsets, data: {windows}} = selection;

		this.selection = selection;
		/** @type {Span} */
		this.moments = [0, offsets[offsets.length - 1]];
		/** @type {Span} */
		this.durations = [Infinity, 0];
		for (const kept of windows.filter(hasDuration)) {
			this.moments[0] = Math.min(this.moments[0], selection.moment(kept));
			this.moments[1] = Math.max(this.moments[1], selection.moment(kept));
			this.durations[0] = Math.min(this.durations[0], Math.max(1, kept.duration) / 1.25);
			this.durations[1] = Math.max(this.durations[1], Math.max(1, kept.duration) * 1.25);
		}
		this.surface = new Surface(part("scatter"), () => this.draw());
		this.ring = this.surface.addOverlay("outline ring");
		this.listen();
		selection.follow(filtered => filtered ? this.draw() : this.markPicked());
	}

	listen() {
		const {selection} = this;

		this.surface.listen({
			isBox: true,
			hover: point => this.describe(this.nearest(point)),
			click: point => selection.pick(this.nearest(point)),
			drag: (from, to) => {
				const {across, up} = this;
				const isFlat = to.y - from.y < SCATTER.reach;

				selection.narrow({
					moments: [across.value(from.x), across.value(to.x)],
					...isFlat ? {} : {durations: [up.value(to.y), up.value(from.y)]},
				});
			},
		});
		onKeys(this.surface.box, {
			ArrowLeft: () => this.step(-1, kept => selection.moment(kept)),
			ArrowRight: () => this.step(1, kept => selection.moment(kept)),
			ArrowDown: () => this.step(-1, kept => kept.duration),
			ArrowUp: () => this.step(1, kept => kept.duration),
		});
	}

	get across() {
		return new Axis("linear", this.moments,
			[SCATTER.left, this.surface.width - SCATTER.right]);
	}

	get up() {
		return new Axis("log", this.durations, [SCATTER.height - SCATTER.bottom, SCATTER.top]);
	}

	/** @param {Kept} kept */
	place(kept) {
		return {x: this.across.pixel(this.selection.moment(kept)), y: this.up.pixel(kept.duration)};
	}

	/** @param {import("./canvas.js").Point} point */
	nearest({x, y}) {
		const {across, up, selection} = this;
		let least = SCATTER.reach ** 2;
		let found = null;

		for (const kept of selection.matching.filter(hasDuration)) {
			const distance = (across.pixel(selection.moment(kept)) - x) ** 2 +
				(up.pixel(kept.duration) - y) ** 2;

			if (distance < least) {
				least = distance;
				found = kept;
			}
		}
		return found;
	}

	/**
	 * Picks the next window in some order.
	 * @param {number} direction
	 * @param {(kept: Kept) => number} key
	 */
	step(direction, key) {
		const {matching, picked, data} = this.selection;
		const order = matching.filter(hasDuration).sort((a, b) => key(a) - key(b));
		const from = picked ? order.indexOf(picked) : direction > 0 ? -1 : order.length;
		const kept = order[clamp(from + direction, 0, order.length - 1)];

		if (!kept)
			return;
		this.selection.pick(kept);
		announce(`window ${windowName(data, kept)}, ${formatDuration(kept.duration)}`);
	}

	/** @param {Kept | null} kept */
	describe(kept) {
		const {data} = this.selection;

		if (!kept) {
			hideTooltip();
			return;
		}
		showTooltip(this.surface.onScreen(this.place(kept)),
			`Window ${windowName(data, kept)}: ${formatDuration(kept.duration)}`, [
				...kept.label < 0 ? [] : [labelName(data, kept.label)],
				`${threadName(data, kept.thread)}, ${openedAt(data, kept)} UTC`,
				...stateLegend(kept.times),
			]);
	}

	markPicked() {
		const {picked} = this.selection;

		this.ring.hidden = !picked || !hasDuration(picked);
		if (picked && hasDuration(picked)) {
			const {x, y} = this.place(picked);

			this.surface.cover(this.ring, {x: x - 6, y: y - 6}, {x: x + 6, y: y + 6});
		}
	}

	draw() {
		const pen = this.surface.begin(SCATTER.height);
		const {across, up, selection: {matching, offsets, data}} = this;

		drawLeftAxis(pen, up, across.pixels, formatTick);
		drawBottomAxis(pen, across, up.pixels, formatTick);
		pen.fillStyle = themed("muted");
		for (const offset of offsets.slice(1, -1))
			pen.fillRect(Math.round(across.pixel(offset)), SCATTER.top, 1,
				up.pixels[0] - SCATTER.top);
		if (matching.length < data.windows.length)
			this.drawDots(pen, data.windows, STATES.map(() => themed("line")));
		this.drawDots(pen, matching, STATES.map(name => themed(`${name}-strong`)));
		this.markPicked();
	}

	/**
	 * @param {CanvasRenderingContext2D} pen
	 * @param {Kept[]} windows
	 * @param {string[]} colours by state
	 */
	drawDots(pen, windows, colours) {
		const {across, up, selection} = this;
		const size = selection.data.windows.length > 1500 ? 2 : 5;
		// One dot to a pixel bounds the work by the size of the plot.
		const taken = new Uint8Array((this.surface.width + 1) * SCATTER.height);

		for (const kept of windows.filter(hasDuration)) {
			const x = Math.round(across.pixel(selection.moment(kept)));
			const y = Math.round(up.pixel(kept.duration));

			if (taken[x * SCATTER.height + y])
				continue;
			taken[x * SCATTER.height + y] = 1;
			pen.fillStyle = colours[longestState(kept)];
			if (size === 2) {
				pen.fillRect(x - 1, y - 1, size, size);
			} else {
				pen.beginPath();
				pen.arc(x, y, size / 2, 0, 2 * Math.PI);
				pen.fill();
			}
		}
	}
}
