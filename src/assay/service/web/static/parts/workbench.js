// The form in which a contestant writes a kernel for one problem, and sends it.

import { find, NoAnswer, submit } from "../lib/api.js";
import { button, fileButton, form, Status, submitButton } from "../lib/controls.js";
import { element, fill, note, row } from "../lib/dom.js";
import { Draft } from "../lib/drafts.js";
import { readText } from "../lib/files.js";
import { Editor } from "./editor.js";
import { fittingFile, withSuffix } from "./languages.js";
import { isUnfinished } from "./submission_table.js";

const UNCONFIRMED =
  "The server did not answer, so this may or may not have been entered. " +
  "Press Judge again: it will not be entered twice.";

const SUFFIX = /\.(py|cu|c|cc|cpp|cxx|json|s|S)$/;

// crypto.randomUUID is missing from pages that come over plain HTTP.
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export class Workbench {
  #problem;
  #starter;
  #draft;
  #name;
  #entrant;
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
    this.#entrant = server.has_keys ? null : entrantInput();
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
        this.#entrant && element("label", { class: "name" }, "Entrant", this.#entrant),
        element("label", { class: "name" }, this.#entrant ? "File" : "Name", this.#name),
        fileButton((file) => this.#open(file, server.limits.source_bytes), this.#status),
        button("Reset", () => this.replace({ name: this.#name.value, text: this.#starter }, "the starter")),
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

  /** Of the submission. On a server without keys, that is its entrant. */
  get name() {
    return (this.#entrant ?? this.#name).value;
  }

  holds({ name, text }) {
    return this.name === name && this.editor.holds(text);
  }

  set notice(text) {
    fill(this.#notice, text && note("doubt", text));
  }

  /** Puts a candidate in the draft's place, and offers to bring the draft back. */
  replace(candidate, what, warning = "") {
    const before = { name: this.#name.value, text: this.editor.text };
    const losesWork = !this.editor.holds(candidate.text) && !this.editor.holds(this.#starter);
    this.#show(candidate);
    this.#save();
    const undo = losesWork && button("Undo", () => this.replace(before, "your draft"), { class: "plain" });
    this.#status.show(warning ? "doubt" : "", `The editor holds ${what}. ${warning} `, undo);
  }

  /** Resolves to the submission, and to the candidate that it was made of. */
  async send() {
    const file = this.#fitFile();
    const candidate = { name: this.name, file, text: this.editor.text };
    if (!candidate.text.trim()) throw new Error("The editor is empty.");
    // What was sent stays with the draft, also over a reload, until the draft changes.
    const draft = { name: this.#name.value, text: candidate.text, sentAs: candidate.name };
    const sent = this.#stored().sentAs === candidate.name ? this.#stored() : {};
    const earlier = sent.id && (await find(`submissions/${sent.id}`));
    if (earlier && isUnfinished(earlier)) return { submission: earlier, candidate };
    const key = sent.key ?? randomKey();
    if (this.editor.holds(candidate.text)) this.#draft.save({ ...draft, key });
    try {
      const submission = await submit(this.#problem.name, candidate, key);
      if (this.#stored().key === key) this.#draft.save({ ...draft, id: submission.id });
      return { submission, candidate };
    } catch (error) {
      throw error instanceof NoAnswer ? new Error(UNCONFIRMED, { cause: error }) : error;
    }
  }

  /** The suffix tells the language. It follows the text, unless the user has chosen one. */
  #fitFile() {
    const proposed = this.#problem.candidate_file;
    const fitting = fittingFile(proposed, this.editor.text);
    const proposals = [proposed, withSuffix(proposed, ".py"), withSuffix(proposed, ".s")];
    if (proposals.includes(this.#name.value)) this.#name.value = fitting;
    return SUFFIX.test(this.#name.value) ? this.#name.value : fitting;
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
    const { name, text } = this.#stored();
    if (name === this.#name.value && this.editor.holds(text)) return;
    this.#draft.save({ name: this.#name.value, text: this.editor.text });
  }
}

/** One name for all problems, so that the standings add up. */
function entrantInput() {
  const kept = new Draft("", "entrant");
  const oninput = ({ target }) => kept.save(target.value);
  return element("input", { value: kept.load() ?? "anonymous", maxlength: 200, required: true, oninput });
}

function judgeOnShortcut(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (!event.repeat) event.currentTarget.requestSubmit();
}
