// One problem: its statement, the editor, and the verdict on what was sent last.

import { to, withQuery } from "../lib/addresses.js";
import { find, get } from "../lib/api.js";
import { card, element, empty, facts, fill, label, link } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { navigate, noteAddress, openAt } from "../lib/router.js";
import { description } from "../parts/description.js";
import { problemHeading } from "../parts/problem_heading.js";
import { markError, result } from "../parts/result.js";
import { availability, deadline, quotaLeft, whyClosed } from "../parts/rules.js";
import { submissionTable } from "../parts/submission_table.js";
import { Workbench } from "../parts/workbench.js";

const RECENT = 5;

/** The query may name a `submission` whose verdict is shown, or one to `edit` again. */
export default async function problemPage({ server, parameter, query, signal }) {
  const page = new ProblemPage(await get(`problems/${parameter}`, signal), server, signal);
  await Promise.all([
    page.keepUpToDate(),
    page.reopen(query.get("edit") ?? query.get("submission"), query.has("edit")),
  ]);
  return page.content;
}

class ProblemPage {
  #name;
  #server;
  #signal;
  #workbench;
  #rules = element("div");
  #verdict = element("div", { class: "verdict" });
  #recent = element("div");
  #refreshers = [];
  #shown = null;

  constructor(problem, server, signal) {
    this.#name = problem.name;
    this.#server = server;
    this.#signal = signal;
    this.#workbench = new Workbench({ problem, server, signal, onJudge: () => this.#judge() });
    const reading = [this.#verdict, description(problem, signal)];
    const writing = [
      this.#workbench.element,
      element("div", { class: "recent" }, card("Latest submissions", this.#recent)),
    ];
    this.content = [
      problemHeading(problem.name, server, "Solve"),
      this.#rules,
      element("div", { class: "columns solve" }, element("div", {}, reading), element("div", {}, writing)),
    ];
  }

  async keepUpToDate() {
    const rules = () =>
      withQuery(`problems/${this.#name}`, { entrant: !this.#server.has_keys && this.#workbench.name });
    const recent = withQuery("submissions", {
      problem: this.#name,
      entrant: this.#server.client,
      limit: RECENT,
    });
    this.#refreshers = await Promise.all([
      poll(rules, this.#signal, (problem) => this.#showRules(problem), 15_000),
      poll(recent, this.#signal, (list) => this.#showRecent(list)),
    ]);
  }

  async reopen(id, isToEdit) {
    if (!id) return;
    const path = `submissions/${encodeURIComponent(id)}`;
    const submission = await find(path, this.#signal);
    if (submission?.problem !== this.#name) return; // such as the link of another user
    const source = await get(`${path}/source`, this.#signal);
    if (isToEdit) {
      const lost = Object.keys(source.files).length ? "Its other files are not sent from here." : "";
      const name = this.#server.has_keys ? source.name : source.file;
      this.#workbench.replace({ name, text: source.text }, `the source of ${submission.name}`, lost);
    }
    this.#show(submission, source);
    openAt(isToEdit ? this.#workbench.element : this.#verdict);
  }

  #refresh() {
    for (const refresh of this.#refreshers) refresh();
  }

  #showRules(problem) {
    const pairs = [
      ["Status", availability(problem)],
      ["Deadline", deadline(problem)],
      ["Quota", quotaLeft(problem)],
    ];
    fill(this.#rules, facts(pairs, "inline"));
    this.#workbench.notice = whyClosed(problem);
  }

  #showRecent({ submissions, next }) {
    fill(
      this.#recent,
      submissions.length
        ? submissionTable(submissions, { server: this.#server, onCancelled: () => this.#refresh() })
        : empty("There are none yet."),
      next &&
        element("p", {}, link(to.submissions({ problem: this.#name }), "All submissions to this problem")),
    );
  }

  async #judge() {
    const isBeingJudged = this.#shown?.isUnfinished && this.#workbench.holds(this.#shown.candidate);
    if (!isBeingJudged) {
      const { submission, candidate } = await this.#workbench.send().finally(() => this.#refresh());
      if (this.#signal.aborted) return;
      this.#show(submission, candidate);
    }
    this.#reveal();
  }

  #show(submission, candidate) {
    this.#shown?.stop.abort();
    const shown = (this.#shown = { candidate, isUnfinished: true, stop: new AbortController() });
    const { editor } = this.#workbench;
    const { element: panel, ended } = result(submission, {
      server: this.#server,
      signal: AbortSignal.any([this.#signal, shown.stop.signal]),
      title: element("h2", {}, link(to.submission(submission.id), label(submission.name))),
      // Its lines are those of the text that was sent, which its own page still has.
      goToLine: ({ id, error_line: line }) =>
        editor.holds(candidate.text) ? editor.goTo(line) : navigate(to.submission(id)),
    });
    noteAddress(to.problem(this.#name, { submission: submission.id }), { replace: true });
    fill(this.#verdict, panel);
    editor.unmark();
    ended.then((ended) => {
      shown.isUnfinished = false;
      if (editor.holds(candidate.text)) markError(editor, ended);
      if (shown.isRevealed && isInView(panel)) this.#reveal(); // it has grown
      this.#refresh();
    });
  }

  #reveal() {
    this.#shown.isRevealed = true;
    const { top, height } = this.#verdict.getBoundingClientRect();
    const showsEnough = top >= 0 && top + Math.min(height, innerHeight / 2) <= innerHeight;
    if (!showsEnough) this.#verdict.scrollIntoView({ block: height > innerHeight ? "start" : "nearest" });
  }
}

function isInView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}
