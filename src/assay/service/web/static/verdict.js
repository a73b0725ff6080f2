import { dim, duration, element, figure, interval, outcome, table } from "./dom.js";

const CLOCKS = { device: "device time", call: "call time", source: "the source's clock", modelled: "modelled cycles" };
const MOST_PLOTS = 8;
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [600, 170, 66, 8, 8, 8];

export function describe(submission) {
  const heading = element("h2", {}, outcome(submission, "badge"), submission.name);
  const verdict = submission.verdict;
  if (!verdict) return [heading];
  const timed = verdict.workloads.filter((workload) => workload.timing);
  const checks = verdict.workloads.flatMap((workload) =>
    workload.checks.map((check) => [workload.id, check.id, check.result, check.note]),
  );
  const calls = verdict.workloads.reduce((sum, workload) => sum + workload.calls_checked, 0);
  const device = verdict.machine.device ?? verdict.target;
  return [
    heading,
    verdict.speedup && speedup(verdict.speedup),
    verdict.speedup?.clock === "device" &&
      verdict.speedup_end_to_end &&
      dim(`${figure(verdict.speedup_end_to_end.value)}x end to end, with the host's work.`),
    verdict.roof && dim(roof(verdict.roof)),
    verdict.peak_memory && dim(memory(verdict.peak_memory)),
    verdict.status === "accepted" &&
      verdict.own_kernels?.needed === false &&
      element("p", { class: "warning" }, "Its output needs no kernel of its own: library calls alone give the answer."),
    verdict.reason && element("p", {}, verdict.reason),
    verdict.evidence && evidence(verdict.evidence),
    verdict.status !== "accepted" &&
      verdict.passes_source_rules &&
      dim("It passes its source benchmark's checks, which do not see this."),
    timed.length > 1 && times(timed),
    ...timed.slice(0, MOST_PLOTS).map(plot),
    ...verdict.warnings.map((warning) => element("p", { class: "warning" }, warning.message)),
    dim(`${calls} calls checked on ${device}, in ${figure(verdict.seconds.total ?? 0)} s.`),
    verdict.detail && folded("Details", element("pre", {}, verdict.detail), { open: "" }),
    verdict.log && folded("Its output", element("pre", {}, verdict.log)),
    checks.length > 0 && folded("Checks", table(["Workload", "Check", "Result", "Note"], checks)),
  ].filter(Boolean);
}

const folded = (title, content, attributes = {}) =>
  element("details", attributes, element("summary", {}, title), content);

const speedup = (measured) =>
  element(
    "p",
    {},
    element("strong", { class: "speedup" }, `${figure(measured.value)}x`),
    " the baseline's speed ",
    element("span", { class: "dim" }, `(95% interval ${interval(measured)}, by ${CLOCKS[measured.clock]})`),
  );

function roof({ share, limit, arithmetic, uncounted }) {
  const peak = limit === "memory" ? "memory bandwidth" : `${arithmetic} arithmetic`;
  const missing = uncounted.length ? `, not counting operations in ${uncounted.join(", ")}` : "";
  return `It reaches ${figure(100 * share)}% of the device's ${peak}${missing}.`;
}

const memory = ({ candidate, baseline }) =>
  `It allocates ${figure(candidate / 1e6)} MB in a call, against the baseline's ${figure(baseline / 1e6)} MB.`;

function evidence(found) {
  const smaller = Object.entries(found.smaller_case ?? {}).map(([name, value]) => `${name} = ${value}`);
  const rows = [
    ["Kind", found.kind],
    ["Probe", `${found.probe}, call ${found.call}`],
    ["Element", found.index && `${found.output}[${found.index.join(", ")}]`],
    ["Expected", found.expected + (found.allowed_error && ` ± ${found.allowed_error}`)],
    ["Actual", found.actual],
    ["Wrong elements", found.elements && `${found.mismatched} of ${found.elements}`],
    ["Pattern", found.pattern],
    ["Also fails with", smaller.join(", ")],
  ];
  return table(["Evidence", ""], rows.filter(([, value]) => value));
}

const times = (workloads) =>
  table(
    ["Workload", "Candidate", "Baseline", "Speed-up"],
    workloads.map(({ id, timing, speedup }) => [
      id,
      duration(timing.candidate.scored_ns),
      duration(timing.baseline.scored_ns),
      `${figure(speedup.value)}x`,
    ]),
  );

// A logarithmic scale, since the two sides may lie far apart.
function plot({ id, timing }) {
  const onDevice = timing.candidate.device_samples_ns.length > 0;
  const sides = ["candidate", "baseline"].map((side) => ({
    side,
    samples: timing[side][onDevice ? "device_samples_ns" : "call_samples_ns"].map((each) => Math.max(each, 100)),
  }));
  const all = sides.flatMap(({ samples }) => samples);
  if (!all.length) return null;
  const least = all.reduce((a, b) => Math.min(a, b)) / 1.1;
  const most = all.reduce((a, b) => Math.max(a, b)) * 1.1;
  const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * Math.log(most / value)) / Math.log(most / least);
  const grid = [0, 1, 2, 3].flatMap((step) => {
    const value = least * (most / least) ** (step / 3);
    return [
      element("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
      element("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, duration(value)),
    ];
  });
  const dots = sides.flatMap(({ side, samples }) =>
    samples.map((value, index) => {
      const cx = LEFT + ((WIDTH - LEFT - RIGHT) * (index + 0.5)) / samples.length;
      return element("circle", { class: side, cx, cy: y(value), r: 3 });
    }),
  );
  const caption = `${id}: each sample of ${onDevice ? "device" : "call"} time, in order`;
  const legend = sides.map(({ side }) =>
    element("span", { class: side }, ` ● ${side} ${duration(timing[side].scored_ns)}`),
  );
  return element(
    "figure",
    {},
    element("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": caption }, grid, dots),
    element("figcaption", {}, element("div", {}, legend), caption),
  );
}
