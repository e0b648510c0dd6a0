// Keeps the view in the page's address, so that a reload or a link shows the same.

/** What the address said when the page was opened. Each view takes its own part. */
export const OPENED = new URLSearchParams(location.hash.slice(1));

// Browsers refuse to change an address very often; Safari, over 100 times in 30 s.
const WRITES = {burst: 40, within: 30000, pause: 600};

const address = {
	parts: new URLSearchParams(OPENED),
	isDue: false,
	/** @type {number[]} when it was last written */
	times: [],
};

function writeAddress() {
	const text = `${address.parts}`.replace(/%3A/g, ":").replace(/%2F/g, "/");

	address.isDue = false;
	if (text === location.hash.slice(1))
		return;
	address.times = [...address.times, performance.now()].slice(-WRITES.burst);
	history.replaceState(null, "", location.href.split("#")[0] + (text && `#${text}`));
}

/** @param {Record<string, string | string[] | null>} values null leaves a part out */
export function remember(values) {
	const {parts, times} = address;

	for (const [name, value] of Object.entries(values)) {
		parts.delete(name);
		for (const each of value === null ? [] : [value].flat())
			parts.append(name, each);
	}
	parts.sort();
	if (address.isDue)
		return;
	address.isDue = true;
	if (times.length === WRITES.burst && performance.now() - times[0] < WRITES.within)
		setTimeout(writeAddress, WRITES.pause);
	else
		queueMicrotask(writeAddress);
}
