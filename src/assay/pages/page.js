// What the offline pages share. Users' text only ever becomes text nodes.
"use strict";

const ROWS_A_PAGE = 25;
const byId = (id) => document.getElementById(id);
const pageData = (name) => JSON.parse(byId(`data-${name}`).textContent);
const loaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
const colour = (name) => `var(--${name})`;
const whole = (number) => number.toLocaleString("en", { maximumFractionDigits: 0 });
const figure = (number) => String(Number(number.toPrecision(3)));
const times = (number) => `${figure(number)}x`;
const folderOf = (path) => path.slice(0, path.slice(0, -1).lastIndexOf("/") + 1);
const spaced = (name) => name.replaceAll("_", " ");

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** A name that breaks after its slashes and underscores, with its folder dimmed. */
function pathName(text) {
  const breakable = (part) => part.split(/(?<=[/_])/).flatMap((piece) => [piece, element("wbr")]);
  const end = folderOf(text).length;
  return [element("span", { className: "dim" }, breakable(text.slice(0, end))), ...breakable(text.slice(end))];
}

// Plots

function plot(options) {
  const svg = Plot.plot({ className: "plot", ...options });
  svg.querySelector("style").remove(); // the page's policy forbids it, so page.css has its rules
  return svg;
}

/** Draws again whenever the width changes, so that text keeps its size. */
function responsivePlot(container, optionsFor) {
  let drawnAt = 0;
  const draw = () => {
    const width = container.clientWidth;
    if (width && width !== drawnAt) container.replaceChildren(plot({ width, ...optionsFor(width) }));
    drawnAt = width;
  };
  draw();
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(container);
}

/** A logarithmic scale that holds 1x and every value, with ticks at powers of two. */
function speedupScale(values, width) {
  const octaves = values.map(Math.log2).filter(Number.isFinite);
  const low = Math.floor(octaves.reduce((a, b) => Math.min(a, b), -1));
  const high = Math.ceil(octaves.reduce((a, b) => Math.max(a, b), 1));
  const step = Math.ceil((high - low) / Math.max(2, width / 48));
  const all = Array.from({ length: high - low + 1 }, (_, index) => low + index);
  const ticks = all.filter((octave) => octave % step === 0).map((octave) => 2 ** octave);
  const tickFormat = (tick) => (tick < 1 ? `1/${Math.round(1 / tick)}` : `${tick}x`);
  return { type: "log", base: 2, domain: [2 ** low, 2 ** high], ticks, tickFormat, grid: true, labelArrow: false };
}

// Tables

/** Opens a row of the table's whole width below the button's own. */
function disclosure(label, content, properties = {}) {
  const button = element("button", { type: "button", className: "disclosure", ariaExpanded: "false", ...properties }, label);
  button.addEventListener("click", async () => {
    await loaded;
    const row = button.closest("tr");
    const open = row.querySelector('[aria-expanded="true"]');
    if (open) {
      open.ariaExpanded = "false";
      row.nextElementSibling.remove();
    }
    if (open === button) return;
    button.ariaExpanded = "true";
    const cell = element("td", { colSpan: row.cells.length }, element("div", {}, content()));
    row.after(element("tr", { className: "opened" }, cell));
  });
  return button;
}

/** Each word, and each phrase in quotes. An underscore stands for a space, as in wrong_answer. */
function searchTerms(query) {
  const straight = query.replace(/[“”„]/g, '"'); // as a phone types them
  return (straight.match(/"[^"]*"?|[^\s"]+/g) ?? []).map((term) => searchable(term.replaceAll('"', "")));
}

const searchable = (text) => spaced(text).toLowerCase();
const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** Rows without a value come last in both directions. */
function sortedBy(rows, column, sign) {
  const compare = column.number ? (a, b) => a - b : naturally;
  const keyed = rows.map((row) => [(column.number ?? column.text)(row), row]);
  keyed.sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : sign * compare(a, b)));
  return keyed.map(([, row]) => row);
}

/**
 * A table to search, filter and sort, of which only one page is in the document.
 * A column has a `title` and the `text` that it shows, which is all that is searched. It may have a `number`
 * to sort by, a `className`, and `show` to lay its text out. `filters` maps a title to a test of a row.
 * A search lifts `firstFilter`, which the reader has not chosen.
 */
class DataTable {
  constructor(root, { name, columns, rows, filters = {}, firstFilter = "All" }) {
    Object.assign(this, { columns, rows, filters: { All: () => true, ...filters }, texts: new Map() });
    let isFilterChosen = false;
    const onSearch = () => {
      if (!isFilterChosen) this.filter.value = "All";
      this.select();
    };
    const onFilter = () => {
      isFilterChosen = true;
      this.select();
    };
    const counts = Object.entries(this.filters).map(([title, test]) => [title, rows.filter(test).length]);
    const options = counts.filter(([, count]) => count).map(([value, count]) => new Option(`${value} (${whole(count)})`, value, false, value === firstFilter));
    this.search = element("input", { type: "search", placeholder: "Search", ariaLabel: `Search the ${name}`, oninput: onSearch });
    this.filter = element("select", { ariaLabel: `Filter the ${name}`, hidden: options.length < 2, oninput: onFilter }, options);
    this.count = element("output");
    this.body = element("tbody");
    this.previous = element("button", { type: "button", onclick: () => this.turn(-1) }, "Previous");
    this.next = element("button", { type: "button", onclick: () => this.turn(1) }, "Next");
    this.controls = element("p", { className: "controls" }, this.search, this.filter, this.count);
    this.pager = element("p", { className: "controls" }, this.previous, this.next);
    const head = element("thead", {}, element("tr", {}, columns.map((column) => this.header(column))));
    const table = element("table", { className: "data" }, head, this.body);
    root.append(this.controls, element("div", { className: "wide" }, table), this.pager);
    this.select();
  }

  header(column) {
    const cell = element("th", { scope: "col", className: column.className ?? "" });
    const onclick = () => {
      const sign = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of cell.parentElement.cells) other.ariaSort = null;
      cell.ariaSort = sign > 0 ? "ascending" : "descending";
      this.rows = sortedBy(this.rows, column, sign);
      this.select();
    };
    cell.append(column.text ? element("button", { type: "button", onclick }, column.title) : column.title);
    return cell;
  }

  textOf(row) {
    if (!this.texts.has(row)) this.texts.set(row, searchable(this.columns.map((each) => each.text?.(row)).join("\n")));
    return this.texts.get(row);
  }

  select() {
    const [terms, test] = [searchTerms(this.search.value), this.filters[this.filter.value || "All"]];
    this.found = this.rows.filter((row) => test(row) && terms.every((term) => this.textOf(row).includes(term)));
    this.show(0);
  }

  turn(pages) {
    this.show(this.first + pages * ROWS_A_PAGE);
    this.controls.scrollIntoView();
  }

  show(first) {
    const [total, end] = [this.found.length, Math.min(first + ROWS_A_PAGE, this.found.length)];
    this.first = first;
    this.body.replaceChildren(...this.found.slice(first, end).map((row) => this.line(row)));
    this.pager.hidden = total <= ROWS_A_PAGE;
    this.previous.disabled = first === 0;
    this.next.disabled = end === total;
    this.count.value = this.pager.hidden
      ? `${whole(total)} of ${whole(this.rows.length)}`
      : `${whole(first + 1)} to ${whole(end)} of ${whole(total)}`;
  }

  line(row) {
    const cells = this.columns.map((column) => {
      const cell = element("td", { className: column.className ?? "" }, (column.show ?? column.text)(row));
      cell.dataset.title = column.text ? column.title : "";
      return cell;
    });
    return element("tr", {}, cells);
  }
}

