// The durations of all windows, with the kept ones marked. Choosing bars narrows the selection.

import {Axis, drawBottomAxis, drawLeftAxis} from "./axis.js";
import {Surface, themed} from "./canvas.js";
import {announce, onKeys, part, showTooltip} from "./dom.js";
import {clamp, counted, formatCount, formatDuration, formatTick} from "./format.js";

/** @typedef {{low: number, high: number, all: number, kept: number}} Bar */

const HISTOGRAM = {height: 138, left: 52, right: 8, top: 16, bottom: 20, bars: 64};

/**
 * The edges of the capture's bucket for a duration. There are 32 to each doubling.
 * @param {number} ns
 * @returns {Span}
 */
function bucketOf(ns) {
	const width = Math.max(1, 2 ** Math.floor(Math.log2(ns)) / 32);

	return [ns - ns % width, ns - ns % width + width];
}

/**
 * Joins whole buckets into bars of about equal width on a log scale.
 * @param {Data} data
 */
function makeBars({histogram, windows}) {
	const doublings = Math.log2(histogram[histogram.length - 1][1] / Math.max(1, histogram[0][0]));
	/** @type {(ns: number) => number} */
	const indexOf = ns => Math.floor(Math.log2(bucketOf(ns)[0]) * HISTOGRAM.bars / doublings);
	/** @type {(ns: number) => Span} */
	const edges = ns => {
		let [low, high] = bucketOf(ns);

		while (low > 0 && low < Number.MAX_SAFE_INTEGER && indexOf(low - 1) === indexOf(ns))
			low = bucketOf(low - 1)[0];
		while (indexOf(high) === indexOf(ns))
			high = bucketOf(high)[1];
		return [low, high];
	};
	/** @type {Map<number, Bar>} */
	const bars = new Map();
	/** @type {(ns: number) => Bar} */
	const barOf = ns => {
		if (!bars.has(indexOf(ns))) {
			const [low, high] = edges(ns);

			bars.set(indexOf(ns), {low, high, all: 0, kept: 0});
		}
		return /** @type {Bar} */ (bars.get(indexOf(ns)));
	};

	for (const [low, , count] of histogram)
		barOf(low).all += count;
	for (const kept of windows.filter(each => !each.leftOut)) {
		const bar = barOf(kept.duration);

		bar.all = Math.max(bar.all, ++bar.kept);
	}
	return [...bars.values()].sort((a, b) => a.low - b.low);
}

export class Histogram {
	/** @param {import("./selection.js").Selection} selection */
	constructor(selection) {
		this.selection = selection;
		this.bars = makeBars(selection.data);
		this.cursor = this.bars.length - 1;
		this.anchor = this.cursor;
		this.surface = new Surface(part("histogram"), () => this.draw());
		this.outline = this.surface.addOverlay("outline keyboard");
		this.surface.listen({
			hover: ({x}) => this.describe(this.barAt(x)),
			click: ({x}) => this.choose(this.barAt(x), this.barAt(x)),
			drag: (from, to) => this.choose(this.barAt(from.x), this.barAt(to.x)),
		});
		onKeys(this.surface.box, {
			ArrowLeft: event => this.move(this.cursor - 1, event.shiftKey),
			ArrowRight: event => this.move(this.cursor + 1, event.shiftKey),
			Home: event => this.move(0, event.shiftKey),
			End: event => this.move(this.bars.length, event.shiftKey),
			Enter: () => this.choose(this.anchor, this.cursor),
		});
		selection.follow(() => this.draw());
	}

	get across() {
		const {bars} = this;

		return new Axis("log", [Math.max(1, bars[0].low) / 1.1, bars[bars.length - 1].high * 1.1],
			[HISTOGRAM.left, this.surface.width - HISTOGRAM.right]);
	}

	/** @param {number} x */
	barAt(x) {
		const {across} = this;
		const distances = this.bars.map(bar =>
			Math.max(across.pixel(bar.low) - x, x - across.pixel(bar.high)));

		return distances.indexOf(Math.min(...distances));
	}

	/** @param {number} index */
	describe(index) {
		const {low, high, all, kept} = this.bars[index];
		const title = `${formatDuration(low)} to ${formatDuration(high)}`;
		const line = `${counted(all, "window")}, ${formatCount(kept)} kept`;
		const place = {x: this.across.pixel(high), y: HISTOGRAM.top};

		showTooltip(this.surface.onScreen(place), title, [line]);
		return `${title}: ${line}`;
	}

	/**
	 * @param {number} index
	 * @param {boolean} extend
	 */
	move(index, extend) {
		this.cursor = clamp(index, 0, this.bars.length - 1);
		if (!extend)
			this.anchor = this.cursor;
		announce(this.describe(this.cursor));
		this.draw();
	}

	/**
	 * @param {number} one
	 * @param {number} other
	 * @returns {Span}
	 */
	span(one, other) {
		return [this.bars[Math.min(one, other)].low, this.bars[Math.max(one, other)].high - 1];
	}

	/**
	 * @param {number} one
	 * @param {number} other
	 */
	choose(one, other) {
		const span = this.span(one, other);
		const again = `${span}` === `${this.selection.filter.durations}`;

		this.selection.narrow({durations: again ? null : span});
	}

	draw() {
		const {surface, bars} = this;
		const pen = surface.begin(HISTOGRAM.height);
		const {across} = this;
		const bottom = HISTOGRAM.height - HISTOGRAM.bottom;
		const tallest = Math.max(10, ...bars.map(bar => bar.all));
		// The tail is what matters, and a linear scale would hide it.
		const up = new Axis("log", [0.5, tallest], [bottom, HISTOGRAM.top]);
		const [from, to] = this.selection.filter.durations || [0, Infinity];
		const colours = [themed("fast"), themed("accent")];

		drawLeftAxis(pen, up, across.pixels, formatCount);
		drawBottomAxis(pen, across, up.pixels, formatTick);
		for (const bar of bars) {
			const left = Math.round(across.pixel(Math.max(bar.low, across.values[0])));
			const width = Math.max(1, Math.round(across.pixel(bar.high)) - left - 1);

			pen.globalAlpha = bar.high > from && bar.low <= to ? 1 : 0.3;
			[bar.all, bar.kept].forEach((count, layer) => {
				pen.fillStyle = colours[layer];
				if (count)
					pen.fillRect(left, up.pixel(count), width, bottom - up.pixel(count));
			});
		}
		pen.globalAlpha = 1;
		this.drawMarks(pen, bottom);

		const [low, high] = this.span(this.anchor, this.cursor);

		surface.cover(this.outline, {x: across.pixel(low), y: HISTOGRAM.top},
			{x: across.pixel(high), y: bottom});
	}

	/**
	 * @param {CanvasRenderingContext2D} pen
	 * @param {number} bottom
	 */
	drawMarks(pen, bottom) {
		const {picked, data: {percentiles: {p50, p99, p999}}} = this.selection;
		let free = 0;

		pen.fillStyle = themed("muted");
		for (const [name, value] of Object.entries({median: p50, p99, "p99.9": p999})) {
			const x = Math.round(this.across.pixel(value));
			const {width} = pen.measureText(name);
			const left = Math.min(x - width / 2, this.surface.width - width);

			if (left < free)
				continue;
			pen.fillRect(x, HISTOGRAM.top - 3, 1, bottom - HISTOGRAM.top + 3);
			pen.fillText(name, left, 6);
			free = left + width + 6;
		}
		if (picked) {
			pen.fillStyle = themed("text");
			pen.fillRect(this.across.pixel(picked.duration) - 1, HISTOGRAM.top, 2,
				bottom - HISTOGRAM.top);
		}
	}
}
