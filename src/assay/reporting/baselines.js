const { compilers, levels, kinds, variants } = pageData("baselines");
const STRIP_WIDTH = 320;
const BINS_AN_OCTAVE = 3;

const tone = (compiler) => (compiler === compilers[0] ? "one" : "two");
const samples = variants.flatMap((variant) => variant.samples);
const speedups = samples.map((sample) => sample.speedup);
const stripScale = speedupScale(speedups, STRIP_WIDTH);

function groupsOf(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return [...groups.values()];
}

function drawHistograms() {
  const binOf = (sample) => Math.floor(Math.log2(sample.speedup) * BINS_AN_OCTAVE);
  const bins = groupsOf(samples, (sample) => `${sample.level} ${sample.compiler} ${binOf(sample)}`);
  const edge = ([first], share) => 2 ** ((binOf(first) + share) / BINS_AN_OCTAVE);
  const half = ([first]) => compilers.indexOf(first.compiler) / 2; // the compilers share each bin's width
  const bars = {
    fy: ([first]) => first.level,
    x1: (bin) => edge(bin, half(bin)),
    x2: (bin) => edge(bin, half(bin) + 0.5),
    y: (bin) => bin.length,
    fill: ([first]) => colour(tone(first.compiler)),
    title: (bin) => `${bin[0].compiler} ${bin[0].level}: ${bin.length} from ${times(edge(bin, 0))} to ${times(edge(bin, 1))}`,
  };
  responsivePlot(byId("histograms"), (width) => ({
    ariaLabel: "Histograms of the speed-ups",
    height: 330,
    marginBottom: 36,
    x: { ...speedupScale(speedups, width), label: "Speed-up over -O0" },
    y: { ticks: 2, interval: 1, grid: true },
    fy: { domain: levels, padding: 0.2 },
    marks: [Plot.rectY(bins, bars), Plot.ruleY([0], { stroke: colour("dim") })],
  }));
}

/** A dot grows with the number of its samples. */
function strip(own) {
  const groups = groupsOf(own, (sample) => `${sample.compiler} ${sample.speedup}`);
  const describe = (sample) => `${sample.variant}, ${sample.compiler} ${sample.level}: ${times(sample.speedup)}`;
  const dots = {
    x: ([first]) => first.speedup,
    y: ([first]) => first.compiler,
    r: (group) => Math.min(2.5 * Math.sqrt(group.length), 8),
    fill: ([first]) => colour(tone(first.compiler)),
    fillOpacity: 0.55,
    title: (group) => group.map(describe).join("\n"),
  };
  return plot({
    ariaLabel: "Each sample",
    width: STRIP_WIDTH,
    height: 48,
    marginTop: 0,
    marginBottom: 18,
    marginLeft: 16,
    marginRight: 16,
    style: { color: colour("dim"), fontSize: "10px" },
    x: { ...stripScale, tickSize: 0 },
    y: { domain: compilers, axis: null },
    r: { type: "identity" },
    marks: [Plot.ruleX([1]), Plot.dot(groups, dots)],
  });
}

function numberColumn(title, number, format = whole) {
  return { title, className: "number", number, text: (row) => (number(row) == null ? "" : format(number(row))) };
}

const stripColumn = (samplesOf) => ({ title: "Samples", className: "strip", show: (row) => strip(samplesOf(row)) });

function listKinds() {
  const [one, two] = compilers;
  new DataTable(byId("kinds"), {
    name: "kinds",
    rows: kinds,
    columns: [
      { title: "Kind", className: "name", text: (row) => row.kind },
      numberColumn("Variants", (row) => row.variants),
      ...compilers.map((name) => numberColumn(`${name} median`, (row) => row.compilers[name]?.median, times)),
      numberColumn(`${one} ahead`, (row) => row.ahead[one]),
      numberColumn("Tied", (row) => row.ties),
      numberColumn(`${two} ahead`, (row) => row.ahead[two]),
      stripColumn((row) => variants.filter((variant) => variant.kind === row.kind).flatMap((variant) => variant.samples)),
    ],
  });
}

/** A table of cycles and speed-ups for the variant, and one for each other loop bound. */
function buildsOf(row) {
  const sampleOf = (build) => row.samples.find((each) => ["variant", "compiler", "level"].every((key) => each[key] === build[key]));
  const cell = (build) => element("td", { className: "number" }, whole(build.cycles), element("small", {}, times(sampleOf(build)?.speedup ?? 1)));
  const title = (text, className = "") => element("th", { scope: "col", className }, text);
  const line = (builds) => element("tr", {}, element("th", { scope: "row", className: tone(builds[0].compiler) }, builds[0].compiler), builds.map(cell));
  return groupsOf(row.builds, (build) => build.variant).map((builds) => {
    const lines = groupsOf(builds, (build) => build.compiler);
    const head = element("tr", {}, title(`Cycles of ${builds[0].variant}`), lines[0].map((build) => title(build.level, "number")));
    return element("table", { className: "builds" }, element("thead", {}, head), element("tbody", {}, lines.map(line)));
  });
}

function listVariants() {
  const winners = (row) => groupsOf(row.best, (build) => build.compiler);
  const best = (row) => winners(row).map((builds) => `${builds[0].compiler} ${builds.map((build) => build.level).join(", ")}`).join(" = ");
  const own = (row, name) => row.builds.filter((build) => build.variant === row.variant && build.compiler === name);
  const leastCycles = (name) => (row) => Math.min(...own(row, name).map((build) => build.cycles));
  const isAhead = (name) => (row) => row.best.every((build) => build.compiler === name);
  new DataTable(byId("variants"), {
    name: "variants",
    rows: variants,
    filters: { ...Object.fromEntries(compilers.map((name) => [`${name} ahead`, isAhead(name)])), Tied: (row) => winners(row).length > 1 },
    columns: [
      { title: "Variant", className: "name", text: (row) => row.variant, show: (row) => disclosure(row.variant, () => buildsOf(row)) },
      { title: "Mean ± std", className: "number", number: (row) => row.mean, text: (row) => `${times(row.mean)} ± ${row.std.toFixed(2)}` },
      numberColumn("n", (row) => row.n),
      ...compilers.map((name) => numberColumn(`${name} cycles`, leastCycles(name))),
      { title: "Best build", className: "short", text: (row) => (winners(row).length > 1 ? "tie: " : "") + best(row) },
      stripColumn((row) => row.samples),
    ],
  });
}

drawHistograms();
listKinds();
listVariants();
