// Strings become text nodes, so nothing that a user wrote is ever read as markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** A function among the attributes is a listener. What is false or null is left out. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.replace(/^on/, ""), value);
    else if (value === true) node.setAttribute(name, "");
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

/** Replaces the children. A link or button that had the focus passes it to its successor. */
export function fill(container, ...children) {
  const identity = (node) => node.getAttribute("href") ?? node.dataset.key;
  const focused = container.contains(document.activeElement) && identity(document.activeElement);
  container.replaceChildren(...present(children));
  if (!focused) return;
  const successor = [...container.querySelectorAll("a, button")].find((node) => identity(node) === focused);
  successor?.focus({ preventScroll: true });
}

export const link = (href, ...children) => element("a", { href }, children);

export const dim = (...children) => element("p", { class: "dim" }, children);

export const code = (text) => element("code", {}, text);

export const pre = (text) => element("pre", { tabindex: 0 }, text);

export const badge = (text, tone = "") => element("span", { class: `badge ${tone}` }, text);

export const note = (tone, ...children) => element("p", { class: `note ${tone}` }, children);

export const empty = (...children) => element("p", { class: "empty" }, children);

export const row = (...children) => element("div", { class: "row" }, children);

export const card = (title, ...children) =>
  element("section", { class: "card" }, title && element("h2", {}, title), children);

export const folded = (title, content, open = false) =>
  element("details", { open }, element("summary", {}, title), content);

/** A page's title, with the links or buttons that go beside it. */
export const heading = (title, ...beside) =>
  element("div", { class: "heading" }, element("h1", { tabindex: -1 }, title), beside);

/** A name that a user chose, which may be long: it is cut, and never broken. */
export const label = (text) => element("span", { class: "label", title: text }, text);

/** Pairs of a term and its value. Those without a value are left out. */
export const facts = (pairs, kind = "") =>
  element(
    "dl",
    { class: `facts ${kind}` },
    pairs
      .filter(([, value]) => value)
      .map(([term, value]) => element("div", {}, element("dt", {}, term), element("dd", {}, value))),
  );

export const field = (title, control, hint) =>
  element(
    "div",
    { class: "field" },
    element("label", {}, element("span", {}, title), control),
    hint && element("small", {}, hint),
  );

/** `columns` holds `{title, cell, kind}`, where `cell` makes an item's content and `kind` is a class. */
export function table(columns, items, { kind, rowKind } = {}) {
  const shown = columns.filter(Boolean);
  const head = shown.map(({ title, kind }) => element("th", { scope: "col", class: kind }, title));
  const cells = (item) => shown.map(({ cell, kind }) => element("td", { class: kind }, cell(item)));
  const rows = items.map((item) => element("tr", { class: rowKind?.(item) }, cells(item)));
  const parts = [element("thead", {}, element("tr", {}, head)), element("tbody", {}, rows)];
  return element("div", { class: "table" }, element("table", { class: kind }, parts));
}
