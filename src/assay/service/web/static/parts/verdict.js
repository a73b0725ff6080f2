// A verdict for people, in the order and the words of the terminal's.

import { dim, element, facts, folded, label, note, pre, table } from "../lib/dom.js";
import { CLOCKS, counted, duration, figure, interval, isTooNoisy, spaced, speed } from "../lib/wording.js";
import { samplesPlot } from "./plots.js";

const MOST_OPEN_PLOTS = 2;

export function describeVerdict(verdict) {
  const isAccepted = verdict.status === "accepted";
  const timed = verdict.workloads.filter((workload) => workload.timing);
  const plots = timed.map(samplesPlot);
  const log = verdict.log && folded("Its output", pre(verdict.log), !isAccepted);
  return [
    verdict.speedup && headline(verdict.speedup),
    verdict.speedup?.clock === "device" && verdict.speedup_end_to_end && endToEnd(verdict.speedup_end_to_end),
    isAccepted &&
      verdict.own_kernels?.needed === false &&
      note("doubt", "Its output needs no kernel of its own: library calls alone give the answer."),
    verdict.reason && element("p", { class: "reason" }, verdict.reason),
    !isAccepted &&
      verdict.passes_source_rules &&
      dim("It passes its source benchmark's checks, which do not see this."),
    verdict.evidence && evidence(verdict.evidence),
    verdict.detail && folded("Details", pre(verdict.detail), true),
    !isAccepted && log, // after a timeout or a crash, it ends with the stack
    timed.length > 1 && workloadTable(verdict.workloads),
    plots.slice(0, MOST_OPEN_PLOTS),
    plots.length > MOST_OPEN_PLOTS && folded("The other workloads' samples", plots.slice(MOST_OPEN_PLOTS)),
    verdict.warnings.map(({ message }) => note("doubt", message)),
    measurements(verdict),
    isAccepted && log,
    checks(verdict.workloads),
  ];
}

function headline(speedup) {
  const range = speedup.low === speedup.high ? "" : `95% interval ${interval(speedup)}, `;
  const [figure, rest] = isTooNoisy(speedup) ? ["Too noisy to tell", " from"] : [speed(speedup), ""];
  return element(
    "p",
    { class: "headline" },
    element("strong", {}, figure),
    `${rest} the baseline's speed `,
    element("small", {}, `${range}by ${CLOCKS[speedup.clock]}`),
  );
}

function endToEnd(speedup) {
  const shown = isTooNoisy(speedup) ? `${figure(speedup.low)}x to ${figure(speedup.high)}x` : speed(speedup);
  return element("p", {}, `${shown} end to end, with the host's work.`);
}

function evidence(found) {
  const smaller = Object.entries(found.smaller_case ?? {}).map(([name, value]) => `${name} = ${value}`);
  return facts([
    ["Probe", `${found.probe}, call ${found.call} (${found.kind})`],
    ["Element", found.index && `${found.output}[${found.index.join(", ")}]`],
    ["Expected", found.expected + (found.allowed_error && ` ± ${found.allowed_error}`)],
    ["Actual", found.actual],
    ["Pattern", found.pattern || (found.elements && `${found.mismatched} of ${found.elements} differ.`)],
    ["Also fails with", smaller.join(", ")],
  ]);
}

function workloadTable(workloads) {
  const time = (side) => (each) => each.timing && duration(each.timing[side].scored_ns);
  const result = (each) => (each.speedup ? speed(each.speedup) : spaced(each.status ?? ""));
  const columns = [
    { title: "Workload", cell: (each) => label(each.id) },
    { title: "Candidate", kind: "number", cell: time("candidate") },
    { title: "Baseline", kind: "number wide", cell: time("baseline") },
    { title: "Speed-up", kind: "number", cell: result },
  ];
  return table(columns, workloads);
}

function measurements({
  figures,
  roof,
  peak_memory: memory,
  accuracy,
  workloads,
  machine,
  target,
  rules,
  seconds,
}) {
  const calls = workloads.reduce((sum, workload) => sum + workload.calls_checked, 0);
  const score = Object.entries(figures).map(([name, value]) => `${name} ${figure(value)}`);
  const megabytes = (bytes) => `${figure(bytes / 1e6)} MB`;
  const took = seconds.total ? `, in ${figure(seconds.total)} s` : "";
  return facts([
    ["Score", score.join(", ")],
    ["Roof", roof && shareOfRoof(roof)],
    [
      "Memory",
      memory &&
        `${megabytes(memory.candidate)} in a call, against the baseline's ${megabytes(memory.baseline)}`,
    ],
    [
      "Accuracy",
      accuracy &&
        `${accuracy.precision}, with a worst error of ${percent(accuracy.error_share)} of its tolerance`,
    ],
    ["Checked", calls && `${counted(calls, "call")} on ${counted(workloads.length, "workload")}`],
    ["Judged", `on ${machine.device ?? target}, by the ${rules} rules${took}`],
  ]);
}

const percent = (share) => (share > 0 && share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);

function shareOfRoof({ share, limit, arithmetic, uncounted }) {
  const peak = limit === "memory" ? "memory bandwidth" : `${arithmetic} arithmetic`;
  const missing = uncounted.length ? `, not counting operations in ${uncounted.join(", ")}` : "";
  return `${percent(share)} of the device's ${peak}${missing}`;
}

function checks(workloads) {
  const all = workloads.flatMap(({ id, checks }) => checks.map((check) => ({ workload: id, ...check })));
  const columns = [
    workloads.length > 1 && { title: "Workload", cell: (each) => label(each.workload) },
    { title: "Check", cell: (each) => each.id },
    { title: "Result", cell: (each) => each.result },
    { title: "Note", kind: "prose", cell: (each) => each.note },
  ];
  return all.length > 0 && folded("Checks", table(columns, all));
}
