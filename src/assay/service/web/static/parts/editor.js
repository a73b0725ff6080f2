// CodeMirror, as an editor and as a viewer of source. Its colours are in styles/editor.css.

import * as cm from "../../vendor/editor.min.js";
import { element } from "../lib/dom.js";
import { languageOf } from "./languages.js";

const STYLE_NONCE = document.querySelector("script[nonce]").nonce;
const LONG_LINE = /^.{400}/m; // such as a problem in JSON

/** Chrome would give the new text the old one's colour, in a style attribute that the policy forbids. */
function typeOverSelection({ inputType, data }, view) {
  if (inputType !== "insertText" || !data || view.state.selection.main.empty) return false;
  view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type", scrollIntoView: true });
  return true;
}

const editing = (onChange) => [
  cm.history(),
  cm.drawSelection(),
  cm.highlightActiveLine(),
  cm.bracketMatching(),
  cm.indentOnInput(),
  cm.indentUnit.of("    "),
  cm.keymap.of([
    { key: "Mod-Enter", run: () => true }, // it belongs to the form around the editor
    ...cm.defaultKeymap,
    ...cm.historyKeymap,
    cm.indentWithTab,
  ]),
  cm.EditorView.domEventHandlers({ beforeinput: typeOverSelection }),
  cm.EditorView.updateListener.of(({ docChanged }) => docChanged && onChange()),
];

export class Editor {
  #view;
  #name;
  #language = new cm.Compartment();

  /** Without `onChange` it is read-only. It lives until `signal` is aborted. */
  constructor({ title, name = "", text, onChange, signal }) {
    this.#name = name;
    this.element = element("div", { class: onChange ? "editor" : "editor viewer" });
    const extensions = [
      cm.EditorView.cspNonce.of(STYLE_NONCE),
      cm.EditorView.contentAttributes.of({ "aria-label": title, tabindex: 0 }),
      cm.lineNumbers(),
      !onChange && LONG_LINE.test(text) ? cm.EditorView.lineWrapping : [],
      cm.lintGutter(),
      cm.syntaxHighlighting(cm.classHighlighter),
      cm.keymap.of(cm.searchKeymap),
      this.#language.of(languageOf(name, text)),
      cm.EditorState.transactionExtender.of((transaction) => this.#followLanguage(transaction)),
      onChange ? editing(onChange) : [cm.EditorState.readOnly.of(true), cm.EditorView.editable.of(false)],
    ];
    this.#view = new cm.EditorView({ doc: text, extensions, parent: this.element });
    signal.addEventListener("abort", () => this.#view.destroy());
  }

  get text() {
    return this.#view.state.doc.toString();
  }

  /** Undo brings the old text back. */
  set text(insert) {
    const changes = { from: 0, to: this.#view.state.doc.length, insert };
    this.unmark();
    this.#view.dispatch({ changes, annotations: cm.isolateHistory.of("full") });
  }

  /** Whether it holds this text, whatever the line endings. */
  holds(text) {
    return this.#view.state.doc.eq(this.#view.state.toText(text));
  }

  /** Marks the line as an error, and scrolls to it inside the editor. The page stays where it is. */
  mark(line, message) {
    const { from, to, text } = this.#line(line);
    const error = { from: from + Math.max(text.search(/\S/), 0), to, message, severity: "error" };
    this.#view.dispatch(cm.setDiagnostics(this.#view.state, [error]));
    const whenLaidOut = new ResizeObserver(() => {
      const { scrollDOM: scroller, state } = this.#view;
      if (!scroller.clientHeight) return;
      scroller.scrollTop = (scroller.scrollHeight * line) / state.doc.lines - scroller.clientHeight / 2;
      whenLaidOut.disconnect();
    });
    whenLaidOut.observe(this.element);
  }

  unmark() {
    this.#view.dispatch(cm.setDiagnostics(this.#view.state, []));
  }

  goTo(line) {
    const anchor = this.#line(line).from;
    this.#view.dispatch({
      selection: { anchor },
      effects: cm.EditorView.scrollIntoView(anchor, { y: "center" }),
    });
    this.element.scrollIntoView({ block: "nearest" });
    this.#view.focus();
  }

  // An error at the end of the input is reported on the line after the last.
  #line(number) {
    const { doc } = this.#view.state;
    return doc.line(Math.min(Math.max(number, 1), doc.lines));
  }

  #followLanguage({ docChanged, newDoc, startState }) {
    const language = docChanged && languageOf(this.#name, newDoc.sliceString(0, 10_000));
    const hasChanged = language && language !== this.#language.get(startState);
    return hasChanged ? { effects: this.#language.reconfigure(language) } : null;
  }
}
