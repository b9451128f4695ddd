// The dashboard polls /overview, and redraws only the parts whose data have changed.

import { $, Refusal, call, element } from "./common.js";
import { columns, decimal, percent, remark, styled, table, whole, words } from "./drawing.js";

const POLL = 5000; // ms
const KEPT_AS = `tempocat ${location.pathname}`;
const ACTIONS = {
  Approve: { path: "bank/approve", effect: "It will be scored in the sessions that start from now on." },
  Reject: { path: "bank/reject", effect: "Its pretest ends, and it will not be scored.", reasoned: true },
  Withdraw: {
    path: "bank/withdraw",
    effect: "It leaves the test at once, running sessions included. Finished sessions keep their scores.",
    reasoned: true,
  },
  Dismiss: { path: "alarms/dismiss", effect: "Its alarm is cleared, and it is watched afresh." },
};
const OFFERED = {
  calibrated: ["Approve", "Reject"],
  pretest: ["Reject", "Withdraw"],
  production: ["Withdraw"],
  retired: ["Withdraw"],
  rejected: [],
};

const drawn = new Map();
let timer;

const ask = (path, body) => call(sessionStorage.getItem(KEPT_AS), path, body, 60);

/** Leaving a part alone keeps the focus and the selection in it. */
function fill(id, data, draw) {
  if (drawn.get(id) === JSON.stringify(data)) return;
  drawn.set(id, JSON.stringify(data));
  const focused = $(id).contains(document.activeElement) && document.activeElement.ariaLabel;
  $(id).replaceChildren(...[draw(data)].flat());
  [...$(id).querySelectorAll("button")].find((button) => button.ariaLabel === focused)?.focus();
}

function buttons(item, verbs) {
  const button = (verb) => {
    const className = verb === "Approve" ? "primary" : "";
    return element("button", { type: "button", className, ariaLabel: `${verb} ${item}`, onclick: () => propose(verb, item) }, verb);
  };
  return styled("actions", {}, ...verbs.map(button));
}

const ID = ["Item", (item) => item.id];
const RESPONSES = ["Responses", (item) => whole(item.responses), "number"];
const EXPOSURE = ["Exposure", (item) => percent(item.exposure_rate), "number"];
const SLOPE = ["Discrimination", (item) => decimal(item.discrimination), "number minor"];
const DIFFICULTY = ["Difficulty", (item) => decimal(item.difficulty), "number minor"];
const BUTTONS = ["", (item) => buttons(item.id, OFFERED[item.status])];

function drawFigures({ started, finished, responses, items }) {
  const figures = {
    "Sessions open": started - finished,
    "Sessions finished": finished,
    Responses: responses,
    "Items in production": items.production,
    "In pretest": items.pretest,
    "Awaiting approval": items.calibrated,
  };
  fill("figures", Object.entries(figures), (pairs) =>
    pairs.map(([name, count]) => element("div", {}, element("dt", {}, name), element("dd", {}, whole(count)))),
  );
}

function drawAlarms({ alarms, watching }) {
  const card = ({ item, status, change, message }) => {
    const title = element("strong", {}, `${item}: ${change}`);
    const verbs = status === "production" ? buttons(item, ["Dismiss", "Withdraw"]) : remark(`It is ${status}.`);
    return styled("alarm", {}, title, element("p", { className: "small" }, message), verbs);
  };
  const calm = watching ? "No change has been found in any item's times or scores." : "The config turns monitoring off.";
  fill("alarms", [alarms, calm], () => (alarms.length ? alarms.map(card) : remark(calm)));
}

function drawAbilities({ edges, counts, mean, sd, validity }) {
  const scored = counts.reduce((sum, count) => sum + count);
  const flagged = Object.entries(validity).filter(([verdict]) => verdict !== "valid");
  $("ability-note").textContent =
    (scored ? `The latest ${whole(scored)} scored: mean ${decimal(mean)}, SD ${decimal(sd)}.` : "No scores yet.") +
    flagged.map(([verdict, count], at) => `${at ? "," : " Flagged:"} ${whole(count)} ${words(verdict)}`).join("");
  const labels = edges.filter((_, at) => at % 6 === 0).map((edge) => decimal(edge, edge % 1 ? 1 : 0));
  fill("abilities", [counts, labels], () => columns(counts, labels, { format: whole, unit: 1 }));
}

function drawExposure({ cap, curve, unused, highest }, items) {
  $("exposure-note").textContent = `The share of sessions that each item is in. Unused: ${whole(unused)} of ${whole(items)}.`;
  fill("exposure", [curve, cap], () => columns(curve, ["most used", "least used"], { format: percent, unit: 0.01, cap }));
  fill("highest", highest, () => table(highest, [ID, DIFFICULTY, EXPOSURE, BUTTONS], "No item is in production yet."));
}

function drawPretests({ pretests, cutoff, items }) {
  const waiting = items.pretest + items.calibrated - pretests.length;
  $("pretest-note").textContent =
    `An item is calibrated once its criterion falls to ${cutoff}.` + (waiting ? ` ${whole(waiting)} more are not shown.` : "");
  const progress = ({ status, criterion }) => {
    const done = status === "calibrated";
    const share = done ? 1 : criterion ? Math.min(cutoff / criterion, 0.99) : 0;
    const bar = styled("bar", {}, styled("", { width: percent(share) }));
    return styled(done ? "progress done" : "progress", {}, bar, percent(share));
  };
  const criterion = ["Criterion", (item) => decimal(item.criterion, 3), "number minor"];
  const layout = [ID, RESPONSES, SLOPE, DIFFICULTY, criterion, ["Progress", progress], BUTTONS];
  fill("pretests", [pretests, cutoff], () => table(pretests, layout, "No item is being pretested."));
}

function drawLatest(latest) {
  const verdict = ({ validity }) => element("span", { className: validity === "valid" ? "" : "flag" }, words(validity));
  const layout = [
    ["Person", (result) => result.person],
    ["Ability", (result) => `${decimal(result.ability)} ± ${decimal(result.standard_error)}`, "number minor"],
    ["Score", (result) => decimal(result.score, result.score % 1 ? 2 : 0), "number"],
    ["Validity", verdict],
  ];
  fill("latest", latest, () => table(latest, layout, "No session has finished yet."));
}

function draw(overview) {
  document.title = `${overview.test} · tempocat`;
  $("name").textContent = overview.test;
  $("updated").textContent = `Bank version ${overview.version} · ${new Date().toLocaleTimeString()}`;
  drawFigures(overview);
  drawAlarms(overview);
  drawAbilities(overview.abilities);
  drawExposure(overview.exposure, overview.items.production);
  drawPretests(overview);
  drawLatest(overview.latest);
  enter(true);
}

function enter(inside, trouble = "") {
  if (!inside) sessionStorage.removeItem(KEPT_AS);
  $("door").hidden = inside;
  $("board").hidden = $("standing").hidden = !inside;
  $("trouble").textContent = trouble;
}

async function refresh() {
  if (!sessionStorage.getItem(KEPT_AS)) return enter(false);
  try {
    const overview = document.hidden ? null : await ask("overview");
    if (overview && sessionStorage.getItem(KEPT_AS)) draw(overview);
  } catch (error) {
    if (error instanceof Refusal) return enter(false, "That is not this test's admin token.");
    $("trouble").textContent = `These figures are out of date: ${error.message}`;
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, POLL);
}

function propose(verb, item) {
  const { path, effect, reasoned } = ACTIONS[verb];
  $("question").textContent = `${verb} ${item}?`;
  $("effect").textContent = effect;
  $("confirm").textContent = verb;
  $("reason").hidden = !reasoned;
  $("reason").value = $("refused").textContent = "";
  $("decision").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await ask(path, { items: [item], reason: $("reason").value || undefined });
    } catch (error) {
      $("refused").textContent = error.message;
      return;
    }
    $("asking").close();
    await Promise.all([refresh(), $("wanted").value === item && find()]);
  };
  $("asking").showModal();
}

async function find() {
  const status = ["Status", (item) => item.status + (item.note && ` (${item.note})`)];
  try {
    const item = await ask(`bank/items/${encodeURIComponent($("wanted").value)}`);
    $("found").replaceChildren(table([item], [ID, status, RESPONSES, EXPOSURE, SLOPE, DIFFICULTY, BUTTONS]));
  } catch (error) {
    $("found").replaceChildren(element("p", { className: "notice" }, error.message));
  }
}

function signIn(token) {
  if (token) sessionStorage.setItem(KEPT_AS, token);
  history.replaceState(null, "", location.pathname); // a token that came in the link leaves the address bar
  $("token").value = "";
  refresh();
}

addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", () => signIn(location.hash.slice(1)));
document.addEventListener("visibilitychange", refresh);
$("door").onsubmit = () => signIn($("token").value.trim());
$("finder").onsubmit = find;
$("cancel").onclick = () => $("asking").close();
$("leave").onclick = () => enter(false);
signIn(location.hash.slice(1));
