const report = pageData("report");
const RUN_COLOURS = ["one", "two"];
const STATUS_TONES = { accepted: "good", unjudgeable: "doubt", missing: "doubt" };
const CHANGE_TONES = { slower: "bad", lost: "bad", faster: "good", gained: "good", first_run_only: "doubt", second_run_only: "doubt" };
const MOST_DOTS = 2000;
const LONG_FOLDER = 24;

const toned = (tone, text) => element("span", { className: tone }, text);
const statusTone = (status) => STATUS_TONES[status] ?? "bad";
const range = ([, low, high]) => (low === high ? "" : `${figure(low)} to ${figure(high)}`);

/** Where a row has no interval, `otherwise` may give a status to show in its place. */
function intervalColumn(title, intervalOf, otherwise = () => "") {
  return {
    title,
    className: "number",
    number: (row) => intervalOf(row)?.[0],
    text: (row) => (intervalOf(row) ? `${times(intervalOf(row)[0])} ${range(intervalOf(row))}` : spaced(otherwise(row))),
    show(row) {
      const [found, status] = [intervalOf(row), otherwise(row)];
      return found ? [`${times(found[0])} `, element("small", {}, range(found))] : status && toned(statusTone(status), spaced(status));
    },
  };
}

function sharedFolder(names) {
  const shorten = (folder, name) => (name.startsWith(folder) ? folder : shorten(folderOf(folder), name));
  const folder = names.reduce(shorten, folderOf(names[0] ?? ""));
  return folder.length < LONG_FOLDER ? "" : folder;
}

/** A long folder that all of a run's problems or candidates share is stated once, and not in each row. */
const folders = report.runs.map((_, run) => {
  const shared = (key) => sharedFolder(report.verdicts.filter((row) => row.run === run && row[key]).map((row) => row[key]));
  return { problem: shared("problem"), candidate: shared("candidate") };
});
const shortName = (row, key) => row[key].slice(folders[row.run][key].length);

function stateFolders(section, keys) {
  const lines = folders.flatMap((own, run) => {
    const whose = folders.length > 1 ? ` of ${report.runs[run].name}` : "";
    return keys.filter((key) => own[key]).map((key) => element("div", {}, `The ${key}s${whose} are in `, pathName(own[key])));
  });
  section.append(element("small", {}, lines));
}

function drawCurves() {
  const values = report.runs.flatMap((run) => run.curve.map(([value]) => value));
  responsivePlot(byId("curve"), (width) => {
    const x = { ...speedupScale(values, width), label: "Speed-up p" };
    const lines = report.runs.map(({ name, curve }, index) => {
      const steps = [[x.domain[0], curve[0]?.[1] ?? 0], ...curve, [x.domain[1], 0]];
      const title = ([value, share]) => `${name}\n${figure(100 * share)}% reach ${times(value)}`;
      const stroke = colour(RUN_COLOURS[index]);
      return Plot.line(steps, { curve: "step-before", stroke, strokeWidth: 2, strokeDasharray: index ? "6 3" : null, title, tip: true });
    });
    return {
      ariaLabel: "fast_p",
      height: Math.min(340, 0.7 * width),
      marginBottom: 36,
      marginLeft: 46,
      x,
      y: { domain: [0, 1], ticks: 5, tickFormat: "%", grid: true },
      marks: [Plot.ruleX([1], { stroke: colour("dim") }), ...lines],
    };
  });
}

function drawScatter() {
  const size = (row) => Math.abs(Math.log(row.ratio[0]));
  const timed = report.changes.filter((row) => row.ratio).sort((a, b) => size(b) - size(a));
  if (!timed.length) return;
  if (timed.length > MOST_DOTS) byId("scatter-limit").append(`These are the ${whole(MOST_DOTS)} that changed most.`);
  const rows = timed.slice(0, MOST_DOTS);
  const [before, after] = [0, 1].map((side) => (row) => row.sides[side].speedup[0]);
  byId("scatter").parentElement.hidden = false;
  responsivePlot(byId("scatter"), (width) => {
    const scale = speedupScale([...rows.map(before), ...rows.map(after)], width);
    const dots = {
      x: before,
      y: after,
      r: 3.5,
      fill: (row) => colour(CHANGE_TONES[row.change] ?? "dim"),
      symbol: (row) => (row.change === "same" ? "circle" : "triangle"),
      rotate: (row) => (row.change === "slower" ? 180 : 0),
      title: (row) => `${row.sides[0].problem} ${row.group}\n${times(before(row))} to ${times(after(row))}`,
      tip: true,
    };
    return {
      ariaLabel: "Speed-ups in both runs",
      height: Math.min(380, 0.85 * width),
      marginTop: 30,
      marginBottom: 36,
      marginLeft: 46,
      x: { ...scale, label: "Speed-up in the first run" },
      y: { ...scale, label: "In the second" },
      marks: [Plot.line(scale.domain.map((end) => [end, end]), { stroke: colour("dim") }), Plot.dot(rows, dots)],
    };
  });
}

function listChanges() {
  const names = (row) => [...new Set(row.sides.map((side, run) => side && shortName({ ...side, run }, "problem")).filter(Boolean))];
  const title = (row) => report.changeTitles[row.change];
  const side = (heading, index) => intervalColumn(heading, (row) => row.sides[index]?.speedup, (row) => row.sides[index]?.status ?? "");
  const filters = Object.entries(report.changeTitles).map(([kind, text]) => [text, (row) => row.change === kind]);
  stateFolders(byId("changes"), ["problem"]);
  new DataTable(byId("changes"), {
    name: "problems",
    rows: report.changes,
    filters: { Changed: (row) => row.change in CHANGE_TONES, ...Object.fromEntries(filters) },
    firstFilter: "Changed",
    columns: [
      {
        title: "Problem",
        className: "name",
        text: (row) => [...names(row), row.group].join("\n"),
        show: (row) => [...names(row).map((name, index) => element(index ? "div" : "span", {}, index ? "= " : "", pathName(name))), element("div", {}, row.group)],
      },
      { title: "Change", className: "short", text: title, show: (row) => toned(CHANGE_TONES[row.change] ?? "dim", title(row)) },
      side("First", 0),
      side("Second", 1),
      intervalColumn("Second over first", (row) => row.ratio),
    ],
  });
}

function listGroups() {
  const [titles, ...rows] = report.groups;
  const firstFigure = titles.lastIndexOf("problems");
  const numberIn = (text) => (text === "-" ? null : parseFloat(text.replaceAll(",", "")));
  const columns = titles.map((title, index) =>
    index < firstFigure
      ? { title, className: "name", text: (row) => row[index] }
      : { title, className: "number", text: (row) => row[index], number: (row) => numberIn(row[index]) },
  );
  new DataTable(byId("groups"), { name: "groups", rows, columns });
}

function evidenceOf({ position }) {
  const { facts, warnings, texts } = pageData(`evidence-${Math.floor(position / report.block)}`)[position % report.block];
  const items = [...facts.map((text) => element("li", {}, text)), ...warnings.map((text) => element("li", { className: "doubt" }, text))];
  const sections = Object.entries(texts).flatMap(([title, text]) => [element("h4", {}, title), element("pre", {}, text)]);
  return items.length + sections.length ? [element("ul", {}, items), ...sections] : "The verdict holds nothing more.";
}

function listVerdicts() {
  const result = (row) => spaced(row.status) + (["fragile", "imprecise"].includes(row.kind) ? `, ${row.kind}` : "");
  const has = (status) => (row) => row.status === status;
  const isRefused = (row) => !(row.status in STATUS_TONES);
  const runName = (row) => report.runs[row.run].name;
  const name = (title, key) => ({ title, className: "name", text: (row) => shortName(row, key), show: (row) => row[key] && pathName(shortName(row, key)) });
  const run = { title: "Run", className: "run", text: runName, show: (row) => toned(RUN_COLOURS[row.run], runName(row)) };
  stateFolders(byId("verdicts"), ["problem", "candidate"]);
  new DataTable(byId("verdicts"), {
    name: "verdicts",
    rows: report.verdicts.map((row, position) => Object.assign(row, { position })),
    filters: {
      Accepted: has("accepted"),
      "Accepted, with no kernel of their own": (row) => row.lacksKernel,
      Refused: isRefused,
      "Refused, but pass the source's rules": (row) => isRefused(row) && row.passesSource,
      Unjudgeable: has("unjudgeable"),
      Missing: has("missing"),
    },
    columns: [
      ...(report.runs.length > 1 ? [run] : []),
      name("Problem", "problem"),
      name("Candidate", "candidate"),
      { title: "Result", className: "short", text: result, show: (row) => toned(statusTone(row.status), result(row)) },
      intervalColumn("Speed-up", (row) => row.speedup),
      {
        title: "Evidence",
        className: "prose",
        text: (row) => row.reason,
        show: (row) => (row.status === "missing" ? row.reason : disclosure(row.reason, () => evidenceOf(row))),
      },
    ],
  });
}

drawCurves();
drawScatter();
if (byId("changes")) listChanges();
if (byId("groups")) listGroups();
listVerdicts();
