// The top causes of all kept windows, as the text report finds them. Each chooses its windows.

import {STATES} from "./data.js";
import {button, element, part} from "./dom.js";
import {formatPercent} from "./format.js";
import {swatch} from "./states.js";

const CARDS = {most: 4, leastShare: 0.01};

/**
 * @param {Cause} cause
 * @param {() => void} action
 */
function causeCard({state, share, chain}, action) {
	const percent = element("b", "", formatPercent(share, 1));
	const card = button(swatch(STATES[state], percent, ` ${chain[0].sentence}`), action);

	chain.forEach(({sentence, where}, depth) => {
		if (depth)
			card.append(element("span", "link", sentence));
		if (where && (!depth || depth === chain.length - 1))
			card.append(element("span", "code muted", where));
	});
	card.title = chain.flatMap(({sentence, where}) => [sentence, where]).filter(Boolean).join("\n");
	return card;
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {(cause: Cause | null) => void} reveal
 */
export function showCauses(selection, reveal) {
	const {causes} = selection.data;
	const shown = causes.filter(({reason, share}) =>
		reason !== "unsampled" && share >= CARDS.leastShare);

	for (const cause of shown.slice(0, CARDS.most)) {
		const index = causes.indexOf(cause);
		const card = causeCard(cause, () => {
			const wasChosen = selection.filter.cause === index;

			selection.narrow({cause: wasChosen ? null : index});
			reveal(wasChosen ? null : cause);
		});

		selection.follow(() =>
			card.setAttribute("aria-pressed", `${selection.filter.cause === index}`));
		part("causes").append(card);
	}
}
