import { follow, get, post, HttpError } from "./api.js";
import { dim, element, figure, interval, outcome, table } from "./dom.js";
import { describe } from "./verdict.js";

const $ = (id) => document.getElementById(id);
const drafts = new Map();
let shownProblem = null;
let watched = null;

// Every handler goes through this, so that no failure is silent.
const reporting = (handler) => async (event) => {
  event?.preventDefault();
  $("error").hidden = true;
  try {
    await handler(event);
  } catch (error) {
    if (error.name === "AbortError") return;
    $("error").textContent = error instanceof HttpError ? error.message : `That failed: ${error.message}`;
    $("error").hidden = error.status === 401 && !sessionStorage.getItem("key");
    if (error.status === 401) $("sign-in").hidden = false;
  }
};

async function start() {
  const [server, { problems }] = await Promise.all([get("server"), get("problems")]);
  const devices = server.devices.join(", ") || "the CPU";
  $("server").textContent = `judging on ${devices}${server.client && `, for ${server.client}`}`;
  $("sign-in").hidden = true;
  $("forget").hidden = !server.client;
  document.querySelector("main").hidden = false;
  $("problem").replaceChildren(...problems.map(({ name }) => element("option", {}, name)));
  const linked = location.hash.slice(1);
  if (problems.some(({ name }) => name === linked)) $("problem").value = linked;
  await Promise.all([problems.length && showProblem(), showSubmissions()]);
}

async function showProblem() {
  const name = $("problem").value;
  const problem = await get(`problems/${name}`);
  if (name !== $("problem").value) return;
  if (shownProblem) drafts.set(shownProblem, $("source").value);
  shownProblem = name;
  history.replaceState(null, "", `#${name}`);
  $("file-warning").hidden = true;
  $("reference").textContent = problem.text;
  $("source").value = drafts.get(name) ?? problem.starter;
  await showLeaderboard();
}

async function showLeaderboard() {
  const name = shownProblem;
  const { boards } = await get(`problems/${name}/leaderboard`);
  if (name !== shownProblem) return;
  const parts = boards.flatMap(({ device, standings }) => [
    element("h3", {}, `${name} on ${device}`),
    table(
      ["Rank", "Entrant", "Speed-up", "95% interval", "Own kernel"],
      standings.map(({ rank, entrant, speedup, needs_own_kernels: needed }) => [
        `${rank}${standings.filter((other) => other.rank === rank).length > 1 ? " (tie)" : ""}`,
        entrant,
        `${figure(speedup.value)}x`,
        interval(speedup),
        { true: "yes", false: "none" }[needed] ?? "unknown",
      ]),
    ),
  ]);
  const note = boards.length ? "Only a wholly higher interval outranks another." : "Nothing is accepted yet.";
  $("leaderboard").replaceChildren(...parts, dim(note));
}

async function showSubmissions() {
  const { submissions } = await get("submissions?limit=10");
  const rows = submissions.map((submission) => {
    const button = element("button", { class: "plain" }, submission.name);
    button.onclick = reporting(() => watch(submission));
    const time = new Date(submission.created).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    return [button, submission.problem ?? "its own", outcome(submission), time];
  });
  $("submissions").replaceChildren(
    rows.length ? table(["Name", "Problem", "Outcome", "Sent"], rows) : dim("There are none yet."),
  );
}

async function submit() {
  if ($("judge").disabled) return;
  $("judge").disabled = true;
  const body = { problem: shownProblem, candidates: [{ name: $("name").value, text: $("source").value }] };
  const { submissions } = await post("submissions", body).finally(() => ($("judge").disabled = false));
  await watch(submissions[0]);
}

async function watch(submission) {
  watched?.stop.abort();
  watched = { id: submission.id, stop: new AbortController() };
  $("verdict").replaceChildren(...describe(submission));
  $("stages").replaceChildren();
  $("progress").hidden = true;
  $("cancel").hidden = false;
  const ended = await follow(submission.id, watched.stop.signal, (stages) => {
    $("verdict").replaceChildren(...describe({ ...submission, state: "running" }));
    $("stages").replaceChildren(...stages.map((stage) => element("li", {}, stage)));
    $("progress").hidden = false;
    $("progress").open = true;
  });
  $("cancel").hidden = true;
  $("progress").open = false;
  $("verdict").replaceChildren(...describe(ended));
  await Promise.all([shownProblem && showLeaderboard(), showSubmissions()]);
}

async function openFile() {
  const [file] = $("file").files;
  if (!file) return;
  const text = await readText(file);
  $("source").value = text;
  $("name").value = file.name;
  const line = text.split("\n").findIndex((each) => each.includes("\ufffd")) + 1;
  $("file-warning").textContent = `${file.name} has bytes that are not UTF-8, first on line ${line}. They show as \ufffd.`;
  $("file-warning").hidden = !line;
}

// Unlike file.text(), FileReader follows a byte order mark, so it also reads UTF-16.
const readText = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });

$("submission").onsubmit = reporting(submit);
$("problem").onchange = reporting(showProblem);
$("file").onchange = reporting(openFile);
$("cancel").onclick = reporting(() => post(`submissions/${watched.id}/cancel`));
$("source").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("submission").requestSubmit();
};
$("sign-in").onsubmit = reporting(() => {
  sessionStorage.setItem("key", $("key").value.replace(/[^!-~]/g, ""));
  return start();
});
$("forget").onclick = () => {
  sessionStorage.removeItem("key");
  location.reload();
};
reporting(start)();
