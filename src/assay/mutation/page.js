const MARKS = {
  wrong: { sign: "●", tone: "good", meaning: "killed by a wrong answer" },
  crash: { sign: "✕", tone: "good", meaning: "killed by a crash, a memory fault or a hang" },
  credited: { sign: "○", tone: "good", meaning: "not tried, and counted as killed" },
  passes: { sign: "·", tone: "", meaning: "passes" },
  untried: { sign: "–", tone: "doubt", meaning: "not tried" },
  refuses: { sign: "!", tone: "bad", meaning: "refuses the unmutated kernel" },
};
const FATE_TONES = { killed: "good", killed_at_other_sizes: "doubt", survived: "bad" };
const NOT_COUNTED = { not_built: "It does not build.", equivalent: "It compiles to the same machine code as the kernel." };

function drawKills() {
  const suites = Object.entries(pageData("suites")).filter(([, score]) => score.killable);
  const share = ([, score]) => score.killed / score.killable;
  const fill = ([name]) => colour(name === "original" ? "two" : name === "strict" ? "one" : "dim");
  responsivePlot(byId("kills"), () => ({
    ariaLabel: "Kills of each suite",
    height: 40 + 24 * suites.length,
    marginLeft: 100,
    x: { domain: [0, 1], ticks: 5, tickFormat: "%", grid: true, axis: "top" },
    marks: [
      Plot.axisY({ tickSize: 0, lineWidth: 8, textOverflow: "ellipsis", label: null }),
      Plot.barX(suites, { x: share, y: ([name]) => name, fill, insetTop: 3, insetBottom: 3, sort: { y: "-x" } }),
    ],
  }));
}

/** A mark and its reason. */
function outcomeOfKernel(problem, suite) {
  if (Object.hasOwn(problem.refused_by, suite)) return [MARKS.refuses, problem.refused_by[suite]];
  if (Object.hasOwn(problem.skipped, suite)) return [MARKS.untried, `It was left out, since ${problem.skipped[suite]}.`];
  return [MARKS.passes, ""];
}

function outcomeOfMutant(problem, mutant, suite) {
  const [ofKernel, why] = outcomeOfKernel(problem, suite);
  if (ofKernel === MARKS.refuses) return [MARKS.untried, "The suite refuses the unmutated kernel."];
  if (ofKernel === MARKS.untried) return [MARKS.untried, why];
  if (mutant.fate === "not_built") return [MARKS.untried, NOT_COUNTED.not_built];
  const isKilled = Object.hasOwn(mutant.killed_by, suite);
  if (Object.hasOwn(mutant.untried, suite)) return [isKilled ? MARKS.credited : MARKS.untried, mutant.untried[suite]];
  if (!isKilled) return [MARKS.passes, ""];
  const kill = mutant.kills.find((each) => each.suites.includes(suite));
  const evidence = kill ? (kill.case === suite ? "" : `On the case ${kill.case}. `) + kill.reason : "";
  return [mutant.killed_by[suite] === "wrong_answer" ? MARKS.wrong : MARKS.crash, evidence];
}

/** Its description has code in backticks. */
function titleOf(mutant) {
  const parts = mutant.description.split(/`([^`]*)`/).map((text, index) => (index % 2 ? element("code", {}, text) : text));
  return [element("span", { className: "dim" }, `Line ${mutant.line}: `), ...parts];
}

function diffOf(mutant) {
  const tones = { "+": "good", "-": "bad" };
  const lines = mutant.diff.trimEnd().split("\n").slice(2);
  return element("pre", {}, lines.map((line) => element("span", { className: tones[line[0]] ?? "dim" }, `${line}\n`)));
}

function detailsOf(mutant) {
  const item = (title, text, className = "") => element("li", { className }, element("b", {}, title), `: ${text}`);
  const kills = mutant.kills.map((kill) => item(kill.suites.join(", ") || `The search (${kill.case})`, kill.reason || spaced(kill.status)));
  const untried = [...new Set(Object.values(mutant.untried))].map((reason) => {
    const suites = Object.keys(mutant.untried).filter((suite) => mutant.untried[suite] === reason);
    return item(`Not tried on ${suites.join(", ")}`, reason, "doubt");
  });
  const remarks = [NOT_COUNTED[mutant.fate], kills.length + untried.length ? "" : mutant.reason];
  return [
    element("p", {}, element("small", {}, `${mutant.id}, in ${mutant.file}. `), remarks.filter(Boolean).join(" ")),
    diffOf(mutant),
    element("ul", {}, kills, untried),
  ];
}

function cell(suite, [mark, reason], diff = () => null) {
  const ariaLabel = `${suite}: ${mark.meaning}`;
  const explain = () => [element("p", {}, element("b", {}, `${ariaLabel}. `), reason), diff()];
  const properties = { className: mark.tone, ariaLabel, title: `${ariaLabel}. ${reason}` };
  return element("td", {}, disclosure(mark.sign, explain, properties));
}

function matrixOf(problem) {
  const suites = [problem.suites, problem.refused_by, problem.skipped].flatMap(Object.keys);
  const row = (title, cells, last) => element("tr", {}, element("th", { scope: "row" }, title), cells, last);
  const kernel = row("The unmutated kernel", suites.map((suite) => cell(suite, outcomeOfKernel(problem, suite))), element("td"));
  const mutants = problem.mutants.map((mutant) =>
    row(
      disclosure(titleOf(mutant), () => detailsOf(mutant)),
      suites.map((suite) => cell(suite, outcomeOfMutant(problem, mutant, suite), () => diffOf(mutant))),
      element("td", { className: `short ${FATE_TONES[mutant.fate] ?? "dim"}` }, spaced(mutant.fate)),
    ),
  );
  const title = (content, className = "") => element("th", { scope: "col", className }, content);
  const titles = [title("Mutant"), ...suites.map((suite) => title(element("span", {}, suite), "suite")), title("Fate", "short")];
  kernel.className = "main";
  return element("table", { className: "matrix" }, element("thead", {}, element("tr", {}, titles)), element("tbody", {}, kernel, mutants));
}

function survivorsOf(problem) {
  const survives = (mutant) => !(mutant.fate in NOT_COUNTED || Object.hasOwn(mutant.killed_by, problem.base));
  return problem.mutants.filter(survives).map((mutant) => {
    const killers = [Object.keys(mutant.killed_by), mutant.found_by_search, ["nothing"]].find((names) => names.length);
    const note = element("small", {}, `Killed by: ${killers.join("; ")}. ${mutant.reason}`);
    return element("div", { className: "survivor" }, element("div", {}, titleOf(mutant)), note, diffOf(mutant));
  });
}

/** An audit may have a million cells, so a problem's are made when it is first opened. */
function fill(section) {
  const frame = section.querySelector(".matrix-frame");
  if (!section.open || !frame || frame.firstChild) return;
  const problem = pageData(section.id);
  const key = ({ sign, tone, meaning }) => element("span", {}, element("b", { className: tone }, sign), ` ${meaning}`);
  section.querySelector(".legend").append(...Object.values(MARKS).map(key), element("span", { className: "dim" }, "Choose a mark for its evidence."));
  frame.append(matrixOf(problem));
  section.querySelector(".survivors").append(...survivorsOf(problem));
}

if (byId("kills")) drawKills();
loaded.then(() => {
  for (const section of document.querySelectorAll(".problem")) {
    section.addEventListener("toggle", () => fill(section));
    fill(section);
  }
});
