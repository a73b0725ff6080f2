// What a problem asks for: its statement, what to define, its options and its files.

import { card, element, facts, folded } from "../lib/dom.js";
import { Editor } from "./editor.js";
import { statement } from "./statement.js";

export function description(problem, signal) {
  const source = (title, name, text) => new Editor({ title, name, text, signal }).element;
  const file = ([name, text]) => folded(name, source(name, name, text));
  return [
    problem.statement && card("Statement", statement(problem.statement)),
    card(
      "What to define",
      statement(problem.to_define),
      problem.signature && element("pre", { class: "signature", tabindex: 0 }, problem.signature),
      conditions(problem),
    ),
    card(
      "The reference and its inputs",
      source("The problem's file", "", problem.text),
      Object.entries(problem.files).map(file),
    ),
  ];
}

function conditions({ options, workloads, has_hidden: hasHidden }) {
  const constants = Object.entries(options.constants).map(([name, value]) => `${name} = ${value}`);
  return facts([
    ["Workloads", (workloads.length > 1 || hasHidden) && workloads.join("; ")],
    ["Final judging", hasHidden && "on hidden workloads"],
    ["Constants", constants.join(", ")],
    ["Rules", options.rules + (options.backward ? ", with the backward pass" : "")],
    ["Precision", options.precision],
    ["Also allowed", options.allow.join(", ")],
    ["Own kernels", options.require_own_kernels && "required"],
    ["Timeout", options.timeout && `${options.timeout} s`],
  ]);
}
