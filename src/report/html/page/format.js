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
 * The length of a recording, which may be days.
 * @param {number} ns
 */
export function formatLength(ns) {
	const minutes = Math.round(ns / 60e9);

	if (minutes < 5)
		return formatDuration(ns);
	return [[Math.floor(minutes / 60), "h"], [minutes % 60, "min"]]
		.filter(([count]) => count).map(words => words.join(" ")).join(" ");
}

/**
 * A round value with only the digits that it needs, up to so many.
 * @param {number} ns
 * @returns {string}
 */
export function formatTick(ns, digits = 9) {
	const unit = clamp(Math.floor(Math.log10(ns) / 3), 0, UNITS.length - 1);

	if (ns <= 0)
		return ns ? `−${formatTick(-ns, digits)}` : "0";
	return `${Number((ns / 1000 ** unit).toPrecision(digits))} ${UNITS[unit]}`;
}

/**
 * Exactly, as one word of a command.
 * @param {number} ns
 */
export function formatOption(ns) {
	return formatTick(ns, 15).replace(" ", "").replace("µ", "u");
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
 * A round count, in the few letters that an axis has room for.
 * @param {number} count
 */
export function formatRound(count) {
	return count < 1e4 ? formatCount(count) : count < 1e6 ? `${count / 1e3}k` : `${count / 1e6}M`;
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
