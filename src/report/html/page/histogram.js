// The durations of all windows, with the kept ones marked. Choosing bars narrows the selection.

import {Axis, drawBottomAxis, drawLeftAxis} from "./axis.js";
import {Surface, themed} from "./canvas.js";
import {announce, onKeys, part, showTooltip} from "./dom.js";
import {clamp, counted, formatCount, formatDuration, formatRound, formatTick} from "./format.js";
import {bucketOf, bucketStart} from "./seen.js";

/** @typedef {{low: number, high: number, all: number, kept: number}} Bar */

const HISTOGRAM = {height: 138, left: 52, right: 8, top: 16, bottom: 20, bars: 64};

/**
 * Joins whole buckets into bars of about equal width on a log scale. Returns each bucket's bar.
 * @param {Data} data
 */
function makeBars({histogram, windows}) {
	const used = [...new Set([...histogram.map(([bucket]) => bucket),
		...windows.filter(kept => !kept.leftOut).map(kept => bucketOf(kept.duration))])]
		.sort((a, b) => a - b);
	const doublings =
		Math.log2(bucketStart(used[used.length - 1] + 1) / Math.max(1, bucketStart(used[0])));
	/** @type {(bucket: number) => number} */
	const indexOf = bucket =>
		Math.floor(Math.log2(bucketStart(bucket)) * HISTOGRAM.bars / (doublings || 1));
	/** @type {Map<number, Bar>} */
	const bars = new Map();

	for (const bucket of used) {
		let [first, end] = [bucket, bucket + 1];

		if (bars.has(bucket))
			continue;
		while (first > 0 && indexOf(first - 1) === indexOf(bucket))
			first--;
		while (indexOf(end) === indexOf(bucket))
			end++;

		const bar = {low: bucketStart(first), high: bucketStart(end), all: 0, kept: 0};

		while (first < end)
			bars.set(first++, bar);
	}
	return bars;
}

export class Histogram {
	/** @param {import("./selection.js").Selection} selection */
	constructor(selection) {
		this.selection = selection;
		this.barOf = makeBars(selection.data);
		this.bars = [...new Set(this.barOf.values())];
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
		selection.follow(filtered => {
			if (filtered)
				this.count();
			this.draw();
		});
	}

	count() {
		const {seen: {buckets, windows, leftOut}, data: {whole}} = this.selection;

		for (const bar of this.bars)
			bar.all = bar.kept = 0;
		for (const [bucket, count] of buckets) {
			const bar = this.barOf.get(bucket);

			if (bar)
				bar.all += count;
		}
		for (const kept of windows) {
			const bar = this.barOf.get(bucketOf(kept.duration));

			if (bar && !kept.leftOut)
				bar.kept += kept.weight;
		}
		for (const bar of this.bars) {
			bar.kept = Math.round(whole && bar.all ? Math.min(bar.kept, bar.all) : bar.kept);
			bar.all = Math.max(bar.all, bar.kept);
		}
		part("counted").title = leftOut && `All but ${leftOut}`;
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
		const {whole} = this.selection.data;
		const about = whole && low < whole.allOver ? "≈" : "";
		const line = `${counted(all, "window")}, ${about}${formatCount(kept)} kept`;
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

		drawLeftAxis(pen, up, across.pixels, formatRound);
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
		const {picked, seen: {percentiles: {p50, p99, p999}}} = this.selection;
		let free = 0;

		pen.fillStyle = themed("muted");
		for (const [name, value] of Object.entries({median: p50, p99, "p99.9": p999})) {
			const x = Math.round(this.across.pixel(value));
			const {width} = pen.measureText(name);
			const left = Math.min(x - width / 2, this.surface.width - width);

			if (left < free || !value)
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
