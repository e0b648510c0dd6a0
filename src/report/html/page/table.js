// A sortable table that builds only the rows in view, so its length costs nothing.

import {OPENED, remember} from "./address.js";
import {button, element, onKeys} from "./dom.js";
import {clamp} from "./format.js";

const TABLE_ROW = 24; // pixels, as in the style sheet
const SPARE_ROWS = 4;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {number} [width] in pixels; columns without one share the rest
 * @property {"number" | "code"} [style]
 * @property {(row: Row) => number | string} key what it sorts by
 * @property {(row: Row) => Node | string} [cell] what it shows, if not the key
 */

/** @template Row */
export class Table {
	/**
	 * @param {HTMLElement} box
	 * @param {object} options
	 * @param {Column<Row>[]} options.columns
	 * @param {string} options.sortBy a column's title; failing that, the first column sorts
	 * @param {boolean} [options.ascending]
	 * @param {(row: Row) => void} options.choose
	 * @param {(row: Row) => boolean} options.isChosen
	 */
	constructor(box, {columns, sortBy, ascending = false, choose, isChosen}) {
		const [, way, title] = /^(up|down) (.*)/.exec(OPENED.get(`sort-${box.id}`) || "") || [];

		this.box = box;
		/** @type {Column<Row>[]} */
		this.columns = [];
		this.sortBy = title || sortBy;
		this.ascending = title ? way === "up" : ascending;
		this.choose = choose;
		this.isChosen = isChosen;
		/** @type {Row[]} */
		this.rows = [];
		this.cursor = 0;
		this.head = this.makeLine("head", []);
		this.body = element("div", "rows");
		this.body.setAttribute("role", "rowgroup");
		box.replaceChildren(this.head, this.body);
		this.setColumns(columns);
		this.listen();
	}

	/** @param {Column<Row>[]} columns */
	setColumns(columns) {
		this.columns = columns;
		this.head.replaceChildren(...columns.map(column => this.makeHeading(column)));
		this.box.style.setProperty("--columns", columns
			.map(({width}) => width ? `${width}px` : "minmax(120px, 1fr)").join(" "));
		this.box.style.setProperty("--least",
			`${columns.reduce((sum, {width}) => sum + (width || 120), 0)}px`);
	}

	get sorted() {
		return this.columns.find(column => column.title === this.sortBy) || this.columns[0];
	}

	listen() {
		const page = () => Math.floor(this.box.clientHeight / TABLE_ROW) - 1;
		const choose = () => this.rows.length && this.choose(this.rows[this.cursor]);

		this.box.addEventListener("scroll", () => this.draw());
		new ResizeObserver(() => this.draw()).observe(this.box);
		this.body.addEventListener("click", event => {
			const y = event.clientY - this.body.getBoundingClientRect().top;

			this.moveTo(Math.floor(y / TABLE_ROW));
			choose();
		});
		onKeys(this.box, {
			ArrowDown: () => this.moveTo(this.cursor + 1),
			ArrowUp: () => this.moveTo(this.cursor - 1),
			PageDown: () => this.moveTo(this.cursor + page()),
			PageUp: () => this.moveTo(this.cursor - page()),
			Home: () => this.moveTo(0),
			End: () => this.moveTo(this.rows.length),
			Enter: choose,
			" ": choose,
		});
	}

	/** @param {Column<Row>} column */
	makeHeading(column) {
		const heading = element("div", column.style === "number" ? "number" : "",
			button(column.title, () => {
				const again = column === this.sorted;

				this.ascending = again ? !this.ascending : column.style === "code";
				this.sortBy = column.title;
				remember({
					[`sort-${this.box.id}`]: `${this.ascending ? "up" : "down"} ${column.title}`,
				});
				this.show(this.rows);
			}));

		heading.setAttribute("role", "columnheader");
		return heading;
	}

	/**
	 * @param {string} className
	 * @param {HTMLElement[]} cells
	 */
	makeLine(className, cells) {
		const line = element("div", className, ...cells);

		line.setAttribute("role", "row");
		return line;
	}

	/** @param {number} index */
	makeRow(index) {
		const row = this.rows[index];
		const cells = this.columns.map(column => {
			const content = column.cell ? column.cell(row) : `${column.key(row)}`;
			const cell = element("div", column.style || "", content);

			cell.setAttribute("role", "gridcell");
			if (column.style === "code")
				cell.title = cell.textContent || "";
			return cell;
		});
		const line = this.makeLine(index === this.cursor ? "row cursor" : "row", cells);

		line.id = `${this.box.id}-${index}`;
		line.style.top = `${index * TABLE_ROW}px`;
		line.setAttribute("aria-rowindex", `${index + 2}`);
		line.setAttribute("aria-selected", `${this.isChosen(row)}`);
		return line;
	}

	/** @param {Row[]} rows */
	show(rows) {
		const {sorted} = this;
		const sign = this.ascending ? 1 : -1;
		const order = this.ascending ? "ascending" : "descending";

		this.rows = rows.map(row => ({row, key: sorted.key(row)}))
			.sort((a, b) => a.key < b.key ? -sign : a.key > b.key ? sign : 0)
			.map(({row}) => row);
		this.columns.forEach((column, index) => this.head.children[index]
			.setAttribute("aria-sort", column === sorted ? order : "none"));
		this.box.setAttribute("aria-rowcount", `${rows.length + 1}`);
		this.body.style.height = `${rows.length * TABLE_ROW}px`;
		this.moveTo(0);
	}

	/** Redraws after a change of choice, with the chosen row in view. */
	reveal() {
		const chosen = this.rows.findIndex(this.isChosen);

		this.moveTo(chosen < 0 ? this.cursor : chosen);
	}

	/** @param {number} index */
	moveTo(index) {
		this.cursor = clamp(index, 0, this.rows.length - 1);

		const top = this.cursor * TABLE_ROW;
		const room = Math.max(0, this.box.clientHeight - 2 * TABLE_ROW);

		this.box.scrollTop = clamp(this.box.scrollTop, top - room, top);
		this.box.setAttribute("aria-activedescendant", `${this.box.id}-${this.cursor}`);
		this.draw();
	}

	draw() {
		const top = Math.floor(this.box.scrollTop / TABLE_ROW);
		const visible = Math.ceil(this.box.clientHeight / TABLE_ROW);
		const end = Math.min(this.rows.length, top + visible + SPARE_ROWS);
		const lines = [];

		for (let index = Math.max(0, top - SPARE_ROWS); index < end; index++)
			lines.push(this.makeRow(index));
		this.body.replaceChildren(...lines);
	}
}
