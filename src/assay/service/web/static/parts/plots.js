// The site's plots, drawn by Observable Plot as wide as their place is.

import { element } from "../lib/dom.js";
import { duration, figure, interval, isTooNoisy } from "../lib/wording.js";

const SIDES = ["candidate", "baseline"];
const SHORTEST_NS = 100; // a logarithmic scale has no room for what the overhead takes to zero
const LONGEST_LABEL = 14;

function responsive(options) {
  const holder = element("div", { class: "plot" });
  let drawnAt = 0;
  const draw = (width) => {
    if (!width || width === drawnAt) return;
    drawnAt = width;
    const svg = Plot.plot({ ...options, width });
    svg.querySelector("style").remove(); // the Content-Security-Policy forbids it
    for (const part of svg.querySelectorAll("g")) part.ariaHidden = true;
    svg.setAttribute("role", "img");
    holder.replaceChildren(svg);
  };
  holder.style.height = `${options.height}px`;
  new ResizeObserver(([{ contentRect }]) => draw(Math.floor(contentRect.width))).observe(holder);
  return holder;
}

/** `ticksIn` gets the ends of the axis. The scale's own ticks would leave a narrow range without labels. */
function logarithmic(values, ticksIn, tickFormat) {
  const domain = [
    values.reduce((a, b) => Math.min(a, b)) / 1.1,
    values.reduce((a, b) => Math.max(a, b)) * 1.1,
  ];
  return { type: "log", domain, ticks: ticksIn(...domain), tickFormat, tickSize: 0, grid: true, label: null };
}

function evenTicks(least, most) {
  const digits = most / least > 2 ? 2 : 3;
  return [0.05, 0.35, 0.65, 0.95].map((share) =>
    Number((least * (most / least) ** share).toPrecision(digits)),
  );
}

/** The powers of a round factor, so that 1 is among them. */
function ticksThroughOne(least, most) {
  const factor = [1.1, 1.25, 1.5, 2, 4, 10].find((each) => each ** 5 > most / least) ?? 100;
  const powers = Array.from({ length: 11 }, (_, index) => Number((factor ** (index - 5)).toPrecision(2)));
  return powers.filter((each) => least <= each && each <= most);
}

/** The samples as they are scored: those of call time are stored with a round's overhead still in them. */
function scoredSamples(timing, side, onDevice) {
  const { device_samples_ns: device, call_samples_ns: call } = timing[side];
  const samples = onDevice ? device : call.map((each) => each - timing.round_overhead_ns);
  return samples.map((ns, index) => ({ round: index + 1, ns: Math.max(ns, SHORTEST_NS) }));
}

export function samplesPlot({ id, timing }) {
  const onDevice = timing.candidate.device_samples_ns.length > 0;
  const sides = SIDES.map((side) => ({
    side,
    samples: scoredSamples(timing, side, onDevice),
    // Not `scored_ns`, which may also hold a charge for the host's time.
    mean: (onDevice ? timing[side].device_ns : timing[side].call_ns) ?? timing[side].scored_ns,
  }));
  const all = sides.flatMap(({ samples }) => samples.map(({ ns }) => ns));
  if (!all.length) return null;
  const less =
    !onDevice && timing.round_overhead_ns ? `, less ${duration(timing.round_overhead_ns)} of overhead` : "";
  const caption = `${id}: each sample of ${onDevice ? "device" : "call"} time, in order${less}`;
  const plot = responsive({
    ariaLabel: caption,
    height: 150,
    margin: 8,
    marginLeft: 64,
    x: { axis: null, inset: 8 },
    y: logarithmic([...all, ...sides.map(({ mean }) => mean)], evenTicks, duration),
    marks: sides.flatMap(({ side, samples, mean }) => [
      Plot.ruleY([mean], { className: side, strokeDasharray: "4 3" }),
      Plot.dot(samples, {
        className: side,
        x: "round",
        y: "ns",
        fill: "currentColor",
        title: ({ ns }) => duration(ns),
      }),
    ]),
  });
  const legend = sides.map(({ side, mean }) =>
    element("span", { class: side }, `● ${side} ${duration(mean)}`),
  );
  return element(
    "figure",
    {},
    element("div", { class: "legend" }, legend),
    plot,
    element("figcaption", {}, caption),
  );
}

export function intervalsPlot(standings) {
  const rows = standings.map(({ entrant, speedup }, place) => ({ place, entrant, ...speedup }));
  const short = (name) => (name.length > LONGEST_LABEL ? `${name.slice(0, LONGEST_LABEL - 1)}…` : name);
  const caption = "Speed-ups with their 95% intervals. The dashed line is the baseline.";
  const common = {
    className: "candidate",
    y: "place",
    title: (each) => `${each.entrant}: ${interval(each)}`,
  };
  const plot = responsive({
    ariaLabel: caption,
    height: 24 * rows.length + 36,
    marginTop: 4,
    marginLeft: 16 + 7 * Math.max(...rows.map(({ entrant }) => short(entrant).length)),
    x: logarithmic(
      [1, ...rows.flatMap(({ low, high }) => [low, high])],
      ticksThroughOne,
      (value) => `${figure(value)}x`,
    ),
    y: { type: "point", tickFormat: (place) => short(rows[place].entrant), tickSize: 0, label: null },
    marks: [
      Plot.ruleX([1], { className: "baseline", strokeDasharray: "4 3" }),
      Plot.ruleY(rows, { ...common, x1: "low", x2: "high", strokeWidth: 6, strokeOpacity: 0.45 }),
      Plot.dot(
        rows.filter((each) => !isTooNoisy(each)),
        { ...common, x: "value", fill: "currentColor", r: 4 },
      ),
    ],
  });
  return element("figure", {}, plot, element("figcaption", {}, caption));
}
