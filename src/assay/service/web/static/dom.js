// Strings become text nodes, so nothing that a user wrote is ever read as markup.

const SVG = new Set(["svg", "line", "circle", "text"]);

export function element(tag, attributes = {}, ...children) {
  const node = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element(
    "table",
    {},
    element("thead", {}, row("th", headings)),
    element("tbody", {}, rows.map((cells) => row("td", cells))),
  );
}

export const dim = (text) => element("p", { class: "dim" }, text);

export const figure = (number) => Number(number.toPrecision(3)).toString();

export const interval = ({ low, high }) => `${figure(low)} to ${figure(high)}`;

export function duration(nanoseconds) {
  const [size, unit] = nanoseconds >= 1e9 ? [1e9, "s"] : nanoseconds >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  return `${figure(nanoseconds / size)} ${unit}`;
}

export function outcome({ state, status }, extraClass = "") {
  const kind = !status ? "dim" : ["accepted", "unjudgeable"].includes(status) ? status : "refused";
  return element("span", { class: `${kind} ${extraClass}` }, (status ?? state).replaceAll("_", " "));
}
