// The kept windows over time: one dot each, in the colour of the state that took the longest.

import {Axis, drawLeftAxis} from "./axis.js";
import {Surface, themed} from "./canvas.js";
import {MILLISECOND, MINUTE, SECOND, roundOut} from "./clock.js";
import {RUNNING, STATES, hasDuration, labelName, threadName, uidOf} from "./data.js";
import {announce, hideTooltip, onKeys, part, showTooltip} from "./dom.js";
import {clamp, formatDuration, formatTick} from "./format.js";
import {stateLegend} from "./states.js";
import {TimeAxis, unite} from "./timeaxis.js";

const SCATTER = {height: 138, left: 52, right: 8, top: 8, bottom: 20, reach: 12, sweeps: 20};

/** @param {Kept} kept */
function longestState({scope, times}) {
	return scope === "thread" ? times.indexOf(Math.max(...times)) : RUNNING;
}

export class Scatter {
	/** @param {import("./selection.js").Selection} selection */
	constructor(selection) {
		const {captures, windows} = selection.data;

		this.selection = selection;
		/** @type {Span[]} by capture; a window may open before a report's range begins */
		this.spans = captures.map(({span}) => [...span]);
		/** @type {Span} */
		this.durations = [Infinity, 0];
		for (const {capture, moment, duration} of windows.filter(hasDuration)) {
			this.spans[capture][0] = Math.min(this.spans[capture][0], moment);
			this.spans[capture][1] = Math.max(this.spans[capture][1], moment);
			this.durations[0] = Math.min(this.durations[0], Math.max(1, duration) / 1.25);
			this.durations[1] = Math.max(this.durations[1], Math.max(1, duration) * 1.25);
		}
		/** @type {Span | null} the pixels that the keys have swept over, from the first */
		this.swept = null;
		this.surface = new Surface(part("scatter"), () => this.draw());
		this.across = this.makeAcross();
		this.ring = this.surface.addOverlay("outline ring");
		this.sweeper = this.surface.addOverlay("brush keyboard");
		this.listen();
		selection.follow(filtered => filtered ? this.draw() : this.markPicked());
	}

	listen() {
		const {selection} = this;
		// A range of durations that is already set stays as it is.
		const isBox = () => !selection.filter.durations;
		/** @type {(direction: number) => (event: KeyboardEvent) => void} */
		const sideways = direction => event =>
			event.shiftKey ? this.sweep(direction) : this.step(direction, kept => kept.moment);

		this.surface.listen({
			isBox,
			hover: point => this.describe(this.nearest(point)),
			click: point => selection.pick(this.nearest(point)),
			drag: (from, to) => {
				const durations = roundOut([this.up.value(to.y), this.up.value(from.y)], 1);
				const isFlat = to.y - from.y < SCATTER.reach;

				selection.narrow({
					moments: this.momentsAt([from.x, to.x]),
					...isBox() && !isFlat ? {durations} : {},
				});
			},
		});
		onKeys(this.surface.box, {
			ArrowLeft: sideways(-1),
			ArrowRight: sideways(1),
			ArrowDown: () => this.step(-1, kept => kept.duration),
			ArrowUp: () => this.step(1, kept => kept.duration),
			Enter: () => this.swept && selection.narrow({moments: this.momentsAt(this.swept)}),
		});
	}

	/** It shows the chosen capture and time alone, so that a day can be taken down to seconds. */
	makeAcross() {
		const {capture, moments} = this.selection.filter;
		const spans = unite(capture === null ? this.spans : [this.spans[capture]]);
		/** @type {Span} */
		const all = [spans[0][0], spans[spans.length - 1][1]];
		const [from, to] = (moments || all).map(moment => clamp(moment, ...all));

		return new TimeAxis([from, Math.max(to, from + MILLISECOND)], spans,
			[SCATTER.left, this.surface.width - SCATTER.right]);
	}

	/**
	 * In whole minutes or seconds, where the hand cannot be more exact.
	 * @param {Span} pixels in either order
	 */
	momentsAt(pixels) {
		const {across} = this;

		return roundOut([across.value(Math.min(...pixels)), across.value(Math.max(...pixels))],
			[MINUTE, SECOND].find(unit => across.slope * unit < 2) || MILLISECOND);
	}

	/**
	 * Extends a stretch of time from the picked window, or else from the edge.
	 * @param {number} direction
	 */
	sweep(direction) {
		const {across: {pixels}, selection: {picked, clock}} = this;
		const start = picked ? this.place(picked).x : pixels[direction > 0 ? 0 : 1];
		const [from, to] = this.swept || [start, start];
		const stride = direction * (pixels[1] - pixels[0]) / SCATTER.sweeps;

		this.swept = [from, clamp(to + stride, ...pixels)];
		this.surface.cover(this.sweeper, {x: from, y: 0}, {x: this.swept[1], y: SCATTER.height});
		announce(clock.range(this.momentsAt(this.swept)));
	}

	get up() {
		return new Axis("log", this.durations, [SCATTER.height - SCATTER.bottom, SCATTER.top]);
	}

	/** @param {Kept} kept */
	place(kept) {
		return {x: this.across.pixel(kept.moment), y: this.up.pixel(kept.duration)};
	}

	/** @param {import("./canvas.js").Point} point */
	nearest({x, y}) {
		const {across, up, selection} = this;
		let least = SCATTER.reach ** 2;
		let found = null;

		for (const kept of selection.matching.filter(hasDuration)) {
			const distance = (across.pixel(kept.moment) - x) ** 2 +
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
		announce(`window ${uidOf(data, kept)}, ${formatDuration(kept.duration)}`);
	}

	/** @param {Kept | null} kept */
	describe(kept) {
		const {data, clock} = this.selection;

		if (!kept) {
			hideTooltip();
			return;
		}
		showTooltip(this.surface.onScreen(this.place(kept)),
			`Window ${uidOf(data, kept)}: ${formatDuration(kept.duration)}`, [
				...kept.label < 0 ? [] : [labelName(data, kept.label)],
				`${threadName(data, kept.thread)}, ${clock.full(kept.moment)}`,
				...data.cgroups.length > 1 && kept.cgroup >= 0 ? [data.cgroups[kept.cgroup]] : [],
				...stateLegend(kept.times),
			]);
	}

	markPicked() {
		const {picked} = this.selection;

		this.swept = null;
		this.sweeper.hidden = true;
		this.ring.hidden = !picked || !hasDuration(picked);
		if (picked && hasDuration(picked)) {
			const {x, y} = this.place(picked);

			this.surface.cover(this.ring, {x: x - 6, y: y - 6}, {x: x + 6, y: y + 6});
		}
	}

	draw() {
		const pen = this.surface.begin(SCATTER.height);
		const across = this.across = this.makeAcross();
		const {up, selection: {matching, seen, clock}} = this;

		across.draw(pen, clock, up.pixels);
		drawLeftAxis(pen, up, across.pixels, formatTick);
		if (matching.length < seen.windows.length)
			this.drawDots(pen, seen.windows, STATES.map(() => themed("line")));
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
		const size = selection.seen.windows.length > 1500 ? 2 : 5;
		// One dot to a pixel bounds the work by the size of the plot.
		const taken = new Uint8Array((this.surface.width + 1) * SCATTER.height);

		for (const kept of windows.filter(hasDuration)) {
			const x = Math.round(across.pixel(kept.moment));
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
