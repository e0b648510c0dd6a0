// Which windows the reader is looking at. Every view follows this one object.

import {hasDuration, labelGroup, labelName, threadName} from "./data.js";

/**
 * @typedef {object} Filter
 * @property {Span | null} durations
 * @property {Span | null} moments on the axis of Selection.moment()
 * @property {number | null} label one of `labelGroups`
 * @property {number | null} capture
 * @property {number | null} cause
 * @property {string} text
 */

/** @type {Filter} */
export const NO_FILTER = {
	durations: null, moments: null, label: null, capture: null, cause: null, text: "",
};

export class Selection {
	/** @param {Data} data */
	constructor(data) {
		this.data = data;
		this.filter = NO_FILTER;
		this.matching = data.windows;
		/** Those that match but for the label, among which another label can be chosen. */
		this.anyLabel = data.windows;
		/** @type {Kept | null} */
		this.picked = data.oneWindow ? data.windows[0] : null;
		/** @type {((filtered: boolean) => void)[]} */
		this.listeners = [];
		/** Where each capture starts when they lie end to end, and where the last ends. */
		this.offsets = [0];
		for (const {duration} of data.captures)
			this.offsets.push(this.offsets[this.offsets.length - 1] + duration);
	}

	/** @param {Kept} kept */
	moment(kept) {
		return this.offsets[kept.capture] + kept.start;
	}

	/** The windows to profile. One that is abandoned or still open counts only alone. */
	get profiled() {
		if (this.picked)
			return [this.picked];
		return this.matching.filter(kept => !kept.leftOut);
	}

	/**
	 * Calls a view now and after each change, saying whether the matching windows changed.
	 * @param {(filtered: boolean) => void} listener
	 */
	follow(listener) {
		this.listeners.push(listener);
		listener(true);
	}

	/** @param {Partial<Filter>} change */
	narrow(change) {
		const {data} = this;
		const {durations, moments, label, capture, cause, text} = {...this.filter, ...change};
		/** @type {(span: Span | null, value: number) => boolean} */
		const within = (span, value) => !span || (value >= span[0] && value <= span[1]);
		/** @type {(name: string) => boolean} */
		const mentions = name => name.toLowerCase().includes(text.toLowerCase());

		this.filter = {durations, moments, label, capture, cause, text};
		this.anyLabel = data.windows.filter(kept =>
			within(durations, hasDuration(kept) ? kept.duration : NaN) &&
			within(moments, this.moment(kept)) &&
			(capture === null || kept.capture === capture) &&
			(cause === null || kept.causes.includes(cause)) &&
			(!text || mentions(threadName(data, kept.thread)) ||
				(kept.label >= 0 && mentions(labelName(data, kept.label)))));
		this.matching = this.anyLabel.filter(kept =>
			label === null || labelGroup(data, kept) === label);
		this.picked = null;
		this.listeners.forEach(listener => listener(true));
	}

	/** @param {Kept | null} kept */
	pick(kept) {
		this.picked = kept;
		this.listeners.forEach(listener => listener(false));
	}

	/** @param {Kept} kept */
	toggle(kept) {
		this.pick(kept === this.picked ? null : kept);
	}
}
