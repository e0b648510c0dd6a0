// The top causes of all kept windows, as the text report finds them.

import {BLOCKED, STATES} from "./data.js";
import {button, element, part} from "./dom.js";
import {formatPercent} from "./format.js";
import {swatch} from "./states.js";

/**
 * @param {Data} data
 * @param {(cause: Cause) => void} reveal
 */
export function showCauses({causes}, reveal) {
	for (const cause of causes.slice(0, 4)) {
		const {state, share, title, others, callers, cgroup} = cause;
		const who = others && `${state === BLOCKED ? "woken by" : "CPU held by"} ${others}`;
		const where = callers ? `< ${callers}` : cgroup;
		const percent = element("b", "", formatPercent(share, 1));
		const card = button(swatch(STATES[state], percent, ` ${title}`), () => reveal(cause));

		card.append(element("span", "code muted", where), element("span", "muted", who));
		card.title = [title, where, who].filter(Boolean).join("\n");
		part("causes").append(card);
	}
}
