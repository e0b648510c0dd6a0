// The top causes of the windows that match. Each narrows them to its own.

import {STATES} from "./data.js";
import {button, element, part} from "./dom.js";
import {formatPercent} from "./format.js";
import {swatch} from "./states.js";

const CARDS = {most: 4, leastShare: 0.01, leastHeight: 72};

/**
 * @param {Cause} cause
 * @param {string} share
 * @param {() => void} action
 */
function causeCard({state, chain}, share, action) {
	const percent = element("b", "", share);
	const card = button(swatch(STATES[state], percent, ` ${chain[0].sentence}`), action);

	chain.forEach(({sentence, where}, depth) => {
		const isEnd = !depth || depth === chain.length - 1;

		if (depth)
			card.append(element("span", isEnd ? "link" : "link between", sentence));
		if (where && isEnd)
			card.append(element("span", "code muted", where));
	});
	card.title = chain.flatMap(({sentence, where}) => [sentence, where]).filter(Boolean).join("\n");
	return card;
}

/**
 * Each cause's share of the windows that match but for their cause.
 * @param {import("./selection.js").Selection} selection
 */
function causeShares(selection) {
	const {data: {causes}, anyCause} = selection;
	const weights = causes.map(() => 0);
	let total = 0;

	if (selection.isAll("cause"))
		return causes.map(({share}) => share);
	for (const kept of anyCause) {
		for (const [cause, weight] of kept.causes) {
			if (cause < weights.length)
				weights[cause] += kept.weight * weight;
			total += kept.weight * weight;
		}
	}
	return weights.map(weight => total && weight / total);
}

/**
 * The heaviest, and the chosen one however light.
 * @param {Cause[]} causes
 * @param {number[]} shares
 * @param {number | null} chosen
 */
function shownCauses(causes, shares, chosen) {
	const top = causes.map((_, index) => index)
		.filter(index => causes[index].reason !== "unsampled" && shares[index] >= CARDS.leastShare)
		.sort((a, b) => shares[b] - shares[a]).slice(0, CARDS.most);

	return chosen === null || top.includes(chosen) ? top :
		[...top.slice(0, CARDS.most - 1), chosen];
}

/**
 * Gives the cards' box the size that those of all the windows need, so that what is under it stays
 * still while the reader chooses.
 * @param {Cause[]} causes
 */
function fixCardsSize(causes) {
	const box = part("causes");
	const cards = [...box.children];
	const top = shownCauses(causes, causes.map(({share}) => share), null);
	const focused = document.activeElement;

	box.style.height = "";
	box.replaceChildren(...top.map(index => causeCard(causes[index], "100.0%", () => {})));
	box.style.height = `${Math.max(box.offsetHeight + 1, CARDS.leastHeight)}px`;
	box.replaceChildren(...cards);
	if (focused instanceof HTMLElement && cards.includes(focused))
		focused.focus({preventScroll: true});
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {(cause: number) => void} toggle
 */
export function showCauses(selection, toggle) {
	const {causes} = selection.data;
	const box = part("causes");

	box.hidden = causes.every(({reason}) => reason === "unsampled");
	fixCardsSize(causes);
	addEventListener("resize", () => fixCardsSize(causes));
	selection.follow(filtered => {
		if (!filtered)
			return;

		const shares = causeShares(selection);
		const about = selection.isEstimate("cause") ? "≈" : "";
		const focused = box.querySelector(":focus");

		box.replaceChildren(...shownCauses(causes, shares, selection.filter.cause).map(index => {
			const card = causeCard(causes[index], about + formatPercent(shares[index], 1),
				() => toggle(index));

			card.id = `cause-${index}`;
			card.setAttribute("aria-pressed", `${selection.filter.cause === index}`);
			return card;
		}));
		if (focused)
			(document.getElementById(focused.id) || part("filters")).focus({preventScroll: true});
	});
}
