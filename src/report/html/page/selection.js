// Which windows the reader is looking at, and in what event. Every view follows this one object.

import {Clock} from "./clock.js";
import {BEFORE, WALL_TIME, hasDuration, hasTimeClock, labelGroup, threadName} from "./data.js";
import {isIn, seenIn} from "./seen.js";

/**
 * @typedef {object} Filter
 * @property {Span | null} durations
 * @property {Span | null} moments of opening
 * @property {number | null} label one of `labelGroups`
 * @property {number | null} capture
 * @property {number | null} cause
 * @property {string} text
 */

/** @type {Filter} */
export const NO_FILTER = {
	durations: null, moments: null, label: null, capture: null, cause: null, text: "",
};

/**
 * Whether a window's thread, label or cgroup contains a text.
 * @param {Data} data
 * @param {string} text
 * @returns {(kept: Kept) => boolean}
 */
function mentioning(data, text) {
	if (!text)
		return () => true;

	const [threads, labels, cgroups] =
		[data.threads.map((_, thread) => threadName(data, thread)), data.labels, data.cgroups]
			.map(names => names.map(name => name.toLowerCase().includes(text.toLowerCase())));

	return kept => threads[kept.thread] || labels[kept.label] || cgroups[kept.cgroup];
}

/** @param {Data} data */
function firstEvent(data) {
	const {event, windows, request} = data;
	const hasTime = windows.some(kept => kept.scope === "thread" || hasTimeClock(data, kept));

	return request.withBefore ? BEFORE : event === WALL_TIME && !hasTime ? 0 : event;
}

export class Selection {
	/** @param {Data} data */
	constructor(data) {
		this.data = data;
		this.clock = new Clock(data);
		this.filter = NO_FILTER;
		this.seen = seenIn(data, null, null);
		this.matching = data.windows;
		/** Those that match but for the label, among which another label can be chosen. */
		this.anyLabel = data.windows;
		/** Likewise. */
		this.anyCause = data.windows;
		/** @type {Kept | null} */
		this.picked = data.request.oneWindow ? data.windows[0] : null;
		this.event = firstEvent(data);
		/** @type {((filtered: boolean) => void)[]} */
		this.listeners = [];
	}

	/**
	 * Whether no filter is set, but perhaps the one named.
	 * @param {keyof Filter} [but]
	 */
	isAll(but) {
		return Object.entries(this.filter)
			.every(([name, value]) => name === but || value === null || value === "");
	}

	/**
	 * Whether a sum over the windows that match, but for one filter, rests on a sample of them.
	 * @param {keyof Filter} [but]
	 */
	isEstimate(but) {
		const {data: {whole}, filter: {durations}} = this;

		return !!whole && !this.isAll(but) && !(durations && durations[0] >= whole.allOver);
	}

	/** The exact sums, where they stand in for a sample of the windows. */
	get whole() {
		return !this.picked && this.isAll() && this.data.whole || null;
	}

	/**
	 * The windows to profile. One that is abandoned or still open counts only alone.
	 * @returns {Chosen}
	 */
	get profiled() {
		const {picked, matching, data} = this;

		return picked ? {windows: [picked], isWeighted: false} :
			{windows: matching.filter(kept => !kept.leftOut), isWeighted: !!data.whole};
	}

	/**
	 * The baseline windows of the chosen capture and time, and of the label if it has any.
	 * @returns {Chosen}
	 */
	get typical() {
		const {data, filter: {capture, moments, label}} = this;
		const windows = data.baselines.filter(kept => isIn(kept, capture, moments));
		const alike = windows.filter(kept => labelGroup(data, kept) === label);

		return {windows: alike.length ? alike : windows, isWeighted: true};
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
		const filter = {...this.filter, ...change};
		const {durations, moments, label, capture, cause, text} = filter;
		const mentions = mentioning(data, text);
		/** @type {(kept: Kept) => boolean} */
		const lasts = kept => !durations ||
			(hasDuration(kept) && kept.duration >= durations[0] && kept.duration <= durations[1]);
		/** @type {(kept: Kept) => boolean} */
		const hasCause = kept => cause === null || kept.causes.some(([each]) => each === cause);
		/** @type {(kept: Kept) => boolean} */
		const hasLabel = kept => label === null || labelGroup(data, kept) === label;

		if (capture !== this.filter.capture || moments !== this.filter.moments)
			this.seen = seenIn(data, capture, moments);

		const others = this.seen.windows.filter(kept => lasts(kept) && mentions(kept));

		this.filter = filter;
		this.anyLabel = others.filter(hasCause);
		this.anyCause = others.filter(hasLabel);
		this.matching = this.anyLabel.filter(hasLabel);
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

	/** @param {number} event */
	measure(event) {
		this.event = event;
		this.listeners.forEach(listener => listener(false));
	}
}
