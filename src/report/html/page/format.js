// Quantities as people read and type them.

const UNITS = ["ns", "µs", "ms", "s"];
const INTEGERS = new Intl.NumberFormat("en-US", {maximumFractionDigits: 0});

/**
 * Three significant digits, as in the text report.
 * @param {number} ns
 */
export function formatDuration(ns) {
	let value = ns;
	let unit = 0;

	for (; unit < UNITS.length - 1 && value >= 999.5; unit++)
		value /= 1000;

	const decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	return `${value.toFixed(decimals)} ${UNITS[unit]}`;
}

/**
 * A round value with only the digits that it needs.
 * @param {number} ns
 */
export function formatTick(ns) {
	const unit = clamp(Math.floor(Math.log10(ns) / 3), 0, UNITS.length - 1);

	return ns ? `${Number((ns / 1000 ** unit).toPrecision(9))} ${UNITS[unit]}` : "0";
}

/**
 * Returns nanoseconds, or NaN.
 * @param {string} text
 */
export function parseDuration(text) {
	const match = /^(\d+\.?\d*|\.\d+)\s*(ns|[uµμ]s|ms|s)$/.exec(text.trim().toLowerCase());

	if (!match)
		return text.trim() === "0" ? 0 : NaN;
	return Math.round(Number(match[1]) * 1000 ** UNITS.indexOf(match[2].replace(/[uμ]/, "µ")));
}

/** @param {number} count */
export function formatCount(count) {
	const isSmallMean = count < 10 && !Number.isInteger(count);

	return isSmallMean ? count.toFixed(2) : INTEGERS.format(count);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
	return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} share
 * @param {number} whole
 */
export function formatPercent(share, whole) {
	const percent = whole ? 100 * share / whole : 0;

	return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/**
 * @param {number} change
 * @param {(amount: number) => string} format
 */
export function formatChange(change, format) {
	return (change < 0 ? "−" : "+") + format(Math.abs(change));
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
	return Math.max(low, Math.min(high, value));
}
