// A problem's statement: Markdown with formulas in TeX. HTML in it stays text.

import { MarkdownIt, temml, tex } from "../../vendor/markdown.min.js";
import { element } from "../lib/dom.js";

const markdown = new MarkdownIt({ html: false }).disable("image").use(tex, {
  allowInlineWithSpace: false,
  render: (formula, isBlock) => element(isBlock ? "div" : "span", { class: "formula" }, formula).outerHTML,
});

markdown.core.ruler.push("fit-the-page", ({ tokens }) => {
  for (const token of tokens) {
    if (token.type.startsWith("heading_")) token.tag = token.tag <= "h2" ? "h3" : "h4";
    // The Content-Security-Policy allows no style attribute, by which a table's columns are aligned.
    const alignment = token.attrGet("style")?.replace("text-align:", "");
    if (alignment) token.attrs = [["class", alignment]];
  }
});

export function statement(text) {
  const node = element("div", { class: "statement" });
  node.innerHTML = markdown.render(text);
  for (const formula of node.querySelectorAll(".formula")) {
    temml.render(formula.textContent, formula, {
      displayMode: formula.tagName === "DIV",
      throwOnError: false,
    });
  }
  return node;
}
