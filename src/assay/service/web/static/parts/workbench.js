// The form in which a contestant writes a kernel for one problem, and sends it.

import { NoAnswer, submit } from "../lib/api.js";
import { button, fileButton, form, Status, submitButton } from "../lib/controls.js";
import { element, fill, note, row } from "../lib/dom.js";
import { Draft } from "../lib/drafts.js";
import { readText } from "../lib/files.js";
import { Editor } from "./editor.js";
import { isPython } from "./languages.js";

const UNCONFIRMED =
  "The server did not answer, so this may or may not have been entered. " +
  "Press Judge again: it will not be entered twice.";

// crypto.randomUUID is missing from pages that come over plain HTTP.
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export class Workbench {
  #problem;
  #starter;
  #draft;
  #name;
  #status = new Status();
  #notice = element("div", { class: "status" });

  /** `onJudge` is called when the user asks for a verdict, and calls `send` if it wants a new submission. */
  constructor({ problem, server, signal, onJudge }) {
    this.#problem = problem;
    this.#starter = problem.starter || problem.signature;
    this.#draft = new Draft(server.client, `problem:${problem.name}`);
    const { name, text } = this.#stored();
    this.#name = element("input", {
      value: name,
      maxlength: 200,
      required: true,
      oninput: () => this.#save(),
    });
    this.editor = new Editor({
      title: "Kernel",
      name: problem.candidate_file,
      text,
      signal,
      onChange: () => this.#save(),
    });
    this.#draft.onChangeElsewhere(signal, () => this.#show(this.#stored()));
    this.element = form(
      {
        class: "card workbench",
        "aria-label": "Your kernel",
        action: onJudge,
        status: this.#status,
        onkeydown: judgeOnShortcut,
      },
      row(
        element("label", { class: "name" }, server.has_keys ? "Name" : "Entrant", this.#name),
        fileButton((file) => this.#open(file, server.limits.source_bytes), this.#status),
        button("Reset", () => this.replace({ name: this.name, text: this.#starter }, "the starter")),
      ),
      this.editor.element,
      this.#notice,
      this.#status.element,
      row(
        submitButton("Judge"),
        element("small", { class: "keys" }, "Ctrl+Enter judges. Esc, then Tab, leaves the editor."),
      ),
    );
  }

  get name() {
    return this.#name.value;
  }

  holds({ name, text }) {
    return this.name === name && this.editor.holds(text);
  }

  set notice(text) {
    fill(this.#notice, text && note("doubt", text));
  }

  /** Puts a candidate in the draft's place, and offers to bring the draft back. */
  replace(candidate, what, warning = "") {
    const before = { name: this.name, text: this.editor.text };
    const losesWork = !this.editor.holds(candidate.text) && !this.editor.holds(this.#starter);
    this.#show(candidate);
    this.#save();
    const undo = losesWork && button("Undo", () => this.replace(before, "your draft"), { class: "plain" });
    this.#status.show(warning ? "doubt" : "", `The editor holds ${what}. ${warning} `, undo);
  }

  /** Resolves to the submission, and to the candidate that it was made of. */
  async send() {
    this.#fitSuffix();
    const candidate = { name: this.name, text: this.editor.text };
    if (!candidate.text.trim()) throw new Error("The editor is empty.");
    // The key stays with the draft, also over a reload, until the draft changes or the server acknowledges it.
    const key = this.#stored().key ?? randomKey();
    this.#draft.save({ ...candidate, key });
    try {
      const submission = await submit(this.#problem.name, candidate, key);
      if (this.#stored().key === key) this.#draft.save(candidate);
      return { submission, candidate };
    } catch (error) {
      throw error instanceof NoAnswer ? new Error(UNCONFIRMED, { cause: error }) : error;
    }
  }

  /** The name that the page proposed, such as solution.cu, must not have Python compiled as CUDA. */
  #fitSuffix() {
    if (this.name !== this.#problem.candidate_file || !isPython(this.editor.text)) return;
    this.#name.value = this.name.replace(/\.\w+$/, ".py");
  }

  async #open(file, mostBytes) {
    const { text, warning } = await readText(file, mostBytes);
    this.replace({ name: file.name.slice(-200), text }, file.name, warning);
  }

  #stored() {
    return this.#draft.load() ?? { name: this.#problem.candidate_file, text: this.#starter };
  }

  #show({ name, text }) {
    this.#name.value = name;
    if (!this.editor.holds(text)) this.editor.text = text;
  }

  #save() {
    if (!this.holds(this.#stored())) this.#draft.save({ name: this.name, text: this.editor.text });
  }
}

function judgeOnShortcut(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (!event.repeat) event.currentTarget.requestSubmit();
}
