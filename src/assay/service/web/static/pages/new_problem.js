// The form that adds a problem of one file.

import { to } from "../lib/addresses.js";
import { post } from "../lib/api.js";
import { checkbox, form, select, Status, submitButton } from "../lib/controls.js";
import { element, field, heading, row } from "../lib/dom.js";
import { Draft } from "../lib/drafts.js";
import { requireAdmin } from "../lib/roles.js";
import { navigate } from "../lib/router.js";
import { sourceField } from "../parts/source_field.js";

const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_.+\\-]{0,99}";
const FORMATS_HINT =
  "KernelBench's format, Tensara's, or a file that defines the functions inputs and reference.";

export default async function newProblemPage({ server, signal }) {
  requireAdmin(server);
  const draft = new Draft(server.client, "new-problem");
  const stored = draft.load() ?? { name: "", text: "", starter: "", statement: "" };
  const entered = () => ({
    name: name.value,
    text: text.editor.text,
    starter: starter.editor.text,
    statement: statement.value,
  });
  const onChange = () => draft.save(entered());

  const name = element("input", {
    value: stored.name,
    required: true,
    pattern: NAME_PATTERN,
    oninput: onChange,
  });
  const statement = element("textarea", { rows: 8, oninput: onChange }, stored.statement);
  const text = sourceField({
    title: "Problem",
    hint: FORMATS_HINT,
    text: stored.text,
    server,
    signal,
    onChange,
  });
  const starter = sourceField({
    title: "Starter",
    hint: "What a contestant's editor starts with. Optional.",
    text: stored.starter,
    server,
    signal,
    onChange,
  });
  const options = optionFields();
  const status = new Status();

  async function action() {
    status.show("busy", "Running the reference, to check the problem…");
    const added = await post("problems", { ...entered(), options: options.entered() });
    draft.discard();
    if (!signal.aborted) await navigate(to.settings(added.name));
  }

  return [
    heading("Add a problem"),
    form(
      { class: "card", action, status },
      element("div", { class: "fields" }, field("Name", name, "Letters, digits and _.+-"), options.fields),
      options.checkboxes,
      element("div", { class: "columns" }, text.element, starter.element),
      field(
        "Statement",
        statement,
        "Markdown, with formulas between dollar signs. If it is empty, the file's docstring is shown.",
      ),
      status.element,
      row(submitButton("Check and add")),
    ),
  ];
}

function optionFields() {
  const baseline = select([
    ["eager", "the reference"],
    ["compile", "the reference under torch.compile"],
  ]);
  const timeout = element("input", { type: "number", min: 1, step: "any", placeholder: "default" });
  const allowed = ["tf32", "fp16", "bf16", "overflow"].map((what) => ({
    what,
    ...checkbox(`Allow ${what}`),
  }));
  const ownKernels = checkbox("Require own kernels");
  return {
    fields: [
      field("Baseline", baseline, "What a speed-up is measured against."),
      field("Timeout", timeout, "In seconds, for each workload."),
    ],
    checkboxes: row([...allowed, ownKernels].map((each) => each.element)),
    entered: () => ({
      baseline: baseline.value,
      timeout: timeout.value ? timeout.valueAsNumber : null,
      allow: allowed.filter(({ input }) => input.checked).map(({ what }) => what),
      require_own_kernels: ownKernels.input.checked || null,
    }),
  };
}
