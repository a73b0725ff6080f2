// The form for the deadline and the quota of one problem, or of all.

import { get, put } from "../lib/api.js";
import { serverTime } from "../lib/clock.js";
import { button, form, Status, submitButton } from "../lib/controls.js";
import { element, field, row } from "../lib/dom.js";

/** As a field of the type datetime-local takes it: in the browser's zone, which it does not name. */
function localTime(iso) {
  const date = new Date(iso);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

const numberIn = (input) => (input.value ? input.valueAsNumber : null);

/** Without a `problem`, it is for all problems. */
export function rulesForm({ problem, onSaved }) {
  const subject = problem?.name ?? "all problems";
  let saved = problem?.deadline;
  const deadline = element("input", { type: "datetime-local", value: saved && localTime(saved) });
  const quota = element("input", { type: "number", min: 1, value: problem?.quota, placeholder: "no limit" });
  const hours = element("input", {
    type: "number",
    min: 0,
    step: "any",
    value: problem?.quota_hours,
    placeholder: "in all",
  });
  const status = new Status();

  function enteredDeadline() {
    if (saved && deadline.value === localTime(saved)) return saved; // the field has dropped its seconds
    return deadline.value ? new Date(deadline.value).toISOString() : null;
  }

  async function change(rules, appliesTo = () => true) {
    const { problems } = problem
      ? { problems: [await get(`problems/${problem.name}`)] }
      : await get("problems");
    await changeEach(problems.filter(appliesTo), rules).finally(onSaved);
    saved = rules.deadline;
    deadline.value = saved ? localTime(saved) : "";
    status.show("good", "The rules are saved.");
  }

  async function save() {
    if (hours.value && !quota.value) throw new Error("A window of hours needs a quota.");
    if (!problem && !confirm("Replace the deadlines and the quotas of all problems?")) return;
    await change({ deadline: enteredDeadline(), quota: numberIn(quota), quota_hours: numberIn(hours) });
  }

  async function close() {
    if (!confirm(`Close ${subject} now?`)) return;
    await change({ deadline: serverTime().toISOString() }, (each) => problem || each.is_open);
  }

  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return form(
    { class: "flow", action: save, status },
    field("Deadline", deadline, `In your time zone, ${zone}. Empty for none.`),
    element(
      "div",
      { class: "fields" },
      field("Quota", quota, "Submissions of each entrant."),
      field("Within hours", hours, "The quota's sliding window."),
    ),
    row(submitButton("Save the rules"), button("Close now", close, { status })),
    status.element,
  );
}

/** The rules that `changes` leaves out stay as they are. */
async function changeEach(problems, changes) {
  for (const [done, { name, deadline, quota, quota_hours }] of problems.entries()) {
    await put(`problems/${name}/rules`, { deadline, quota, quota_hours, ...changes }).catch((error) => {
      if (done) error.message += ` The rules of ${done} of ${problems.length} problems were saved.`;
      throw error;
    });
  }
}
