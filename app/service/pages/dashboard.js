// The dashboard polls /overview, and redraws only the parts whose data have changed.

import { OFFERED, propose } from "./actions.js";
import { $, Refusal, call, element } from "./common.js";
import { columns, decimal, percent, remark, styled, table, whole, words } from "./drawing.js";

const POLL = 3000; // ms
const PATIENCE = 2000; // ms without a reply before the figures are marked as old
const KEPT_AS = `tempocat ${location.pathname}`;

const drawn = new Map();
let timer;
let asking = false;
let cannotReturn = new Map(); // by id, why an item cannot be put back
let askAgain = false;
let updatedAt = null;
let found = null; // the id in the finder's table

const ask = (path, body, seconds = 20) => call(sessionStorage.getItem(KEPT_AS), path, body, seconds);

/** Leaving a part alone keeps the focus and the selection in it. */
function fill(id, data, draw) {
  if (drawn.get(id) === JSON.stringify(data)) return;
  drawn.set(id, JSON.stringify(data));
  const focused = $(id).contains(document.activeElement) && document.activeElement.ariaLabel;
  $(id).replaceChildren(...[draw(data)].flat());
  [...$(id).querySelectorAll("button")].find((button) => button.ariaLabel === focused)?.focus();
}

function buttons({ id, status }, verbs = OFFERED[status]) {
  const button = (verb) => {
    if (verb === "Put back" && cannotReturn.has(id)) return remark(`It ${cannotReturn.get(id)}.`);
    const className = verb === "Approve" ? "primary" : "";
    const onclick = () => propose(verb, id, status, ask, refresh);
    return element("button", { type: "button", className, ariaLabel: `${verb} ${id}`, onclick }, verb);
  };
  return styled("actions", {}, ...verbs.map(button));
}

function progressBar(share) {
  const bar = styled("bar", {}, styled("", { width: percent(share) }));
  return styled(share === 1 ? "progress done" : "progress", {}, bar, percent(share));
}

const ID = ["Item", (item) => item.id];
const RESPONSES = ["Responses", (item) => whole(item.responses), "number"];
const EXPOSURE = ["Exposure", (item) => percent(item.exposure_rate), "number"];
const SLOPE = ["Discrimination", (item) => decimal(item.discrimination), "number minor"];
const DIFFICULTY = ["Difficulty", (item) => decimal(item.difficulty), "number minor"];
const STATUS = ["Status", (item) => item.status + (item.note && item.note !== item.status ? ` (${item.note})` : "")];
const BUTTONS = ["", (item) => buttons(item)];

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
    const verbs = status === "production" ? buttons({ id: item, status }, ["Dismiss", "Withdraw"]) : remark(`It is ${status}.`);
    return styled("alarm", {}, title, element("p", { className: "small" }, message), verbs);
  };
  const live = alarms.filter(({ status }) => status === "production");
  const past = alarms.filter(({ status }) => status !== "production");
  const calm = watching ? "No item in production has an alarm." : "The config turns monitoring off.";
  $("alarm-count").textContent = live.length ? `Alarms: ${whole(live.length)} live` : "Alarms";
  fill("alarms", [live, calm], () => (live.length ? live.map(card) : remark(calm)));
  $("past").hidden = !past.length;
  $("past-count").textContent = `${whole(past.length)} on items that have left the test`;
  fill("past-alarms", past, () => past.map(card));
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

function drawScales(scales) {
  const layout = [
    ["Scale", (scale) => scale.name],
    ["Items", (scale) => whole(scale.items), "number"],
    ["Mean", (scale) => decimal(scale.mean), "number"],
    ["SD", (scale) => decimal(scale.sd), "number"],
    ["Mean standard error", (scale) => decimal(scale.standard_error), "number minor"],
  ];
  $("several").hidden = !scales.length;
  fill("scales", scales, () => table(scales, layout, ""));
}

function drawExposure({ cap, curve, unused, highest }, items) {
  $("exposure-note").textContent = `The share of sessions that each item is in. Unused: ${whole(unused)} of ${whole(items)}.`;
  fill("exposure", [curve, cap], () => columns(curve, ["most used", "least used"], { format: percent, unit: 0.01, cap }));
  fill("highest", highest, () => table(highest, [ID, DIFFICULTY, EXPOSURE, BUTTONS], "No item is in production yet."));
}

function drawPretests({ pretests, cutoff, items, cold_start: cold, large_dif: held }) {
  const waiting = items.pretest + items.calibrated - pretests.length;
  const rule = cold
    ? `Cold start: the bank is calibrated once nearly every item has ${whole(cold.needed)} responses. Until then scores are provisional.`
    : `An item is calibrated once its criterion falls to ${cutoff}.`;
  $("pretest-note").textContent = rule + (waiting ? ` ${whole(waiting)} more are not shown.` : "");
  fill("cold", cold, () => (cold ? progressBar(cold.progress) : []));
  const progress = ({ id, status, criterion, responses }) => {
    if (held.includes(id)) return element("span", { className: "flag" }, "Large DIF");
    if (status === "calibrated" && criterion > cutoff) return element("span", { className: "flag" }, "Needs review");
    const share = cold ? responses / cold.needed : criterion ? cutoff / criterion : 0;
    return progressBar(status === "calibrated" ? 1 : Math.min(share, 0.99));
  };
  const named = ["Item", ({ id, note }) => element("div", {}, id, note ? remark(note) : null)];
  const criterion = ["Criterion", (item) => decimal(item.criterion, 3), "number minor"];
  const layout = [named, RESPONSES, SLOPE, DIFFICULTY, criterion, ["Progress", progress], BUTTONS];
  fill("pretests", [pretests, rule], () => table(pretests, layout, "No item is being pretested."));
}

function drawRemoved({ removed, items, cannot_return: obstacles }) {
  cannotReturn = new Map(Object.entries(obstacles));
  const all = items.rejected + items.retired;
  $("removed-note").textContent = all > removed.length ? `The latest ${whole(removed.length)} of ${whole(all)}.` : "";
  const layout = [ID, STATUS, RESPONSES, ["", (item) => buttons(item, ["Put back"])]];
  fill("removed", [removed, obstacles], () => table(removed, layout, "No item has left the test."));
}

const effortText = (value) => (value === null ? "–" : percent(value));

function drawReview({ to_review: sessions, effort }) {
  $("review-note").textContent =
    (effort === null ? "" : `In the latest sessions, ${percent(effort)} of answers were not rapid guesses. `) +
    "A reason is no proof of misconduct, and changes no score.";
  const layout = [
    ["Person", ({ person, attempt }) => (attempt > 1 ? `${person} (attempt ${attempt})` : person)],
    ["Reasons", ({ signs }) => signs.reasons],
    ["Effort", ({ signs }) => effortText(signs.effort), "number minor"],
  ];
  fill("review", sessions, () => table(sessions, layout, "None of the latest sessions stands out."));
}

function drawLatest(latest) {
  const verdict = ({ validity }) => element("span", { className: validity === "valid" ? "" : "flag" }, words(validity));
  const scoreText = ({ score }) => decimal(score, score % 1 ? 2 : 0);
  const named = ({ person, scales }) => {
    const profile = Object.entries(scales).map(([name, scale]) => `${name} ${scoreText(scale)}`);
    return element("div", {}, person, profile.length ? remark(profile.join(", ")) : null);
  };
  const layout = [
    ["Person", named],
    ["Ability", (result) => `${decimal(result.ability)} ± ${decimal(result.standard_error)}`, "number minor"],
    ["Score", scoreText, "number"],
    ["Effort", (result) => effortText(result.effort), "number minor"],
    ["Validity", verdict],
  ];
  fill("latest", latest, () => table(latest, layout, "No session has finished yet."));
}

function draw(overview) {
  document.title = `${overview.test} · tempocat`;
  $("name").textContent = overview.test;
  updatedAt = new Date().toLocaleTimeString();
  $("updated").textContent = `Bank version ${overview.version} · ${updatedAt}`;
  drawFigures(overview);
  drawAlarms(overview);
  drawAbilities(overview.abilities);
  drawScales(overview.scales);
  drawExposure(overview.exposure, overview.items.production);
  drawPretests(overview);
  drawRemoved(overview);
  drawReview(overview);
  drawLatest(overview.latest);
  enter(true);
}

function enter(inside, trouble = "") {
  if (!inside) sessionStorage.removeItem(KEPT_AS);
  $("door").hidden = inside;
  $("board").hidden = $("standing").hidden = !inside;
  $("board").classList.remove("stale");
  $("trouble").textContent = trouble;
}

function markStale(cause) {
  const text = updatedAt ? `These figures are old: they are from ${updatedAt}. ${cause}` : cause;
  $("board").classList.add("stale");
  if ($("trouble").textContent !== text) $("trouble").textContent = text;
}

/** One request at a time, so that replies come in order and a slow server is not asked twice. */
async function refresh() {
  askAgain = asking;
  if (asking) return;
  clearTimeout(timer);
  if (!sessionStorage.getItem(KEPT_AS)) return enter(false);
  asking = true;
  if (!document.hidden) await update();
  asking = false;
  timer = setTimeout(refresh, askAgain ? 0 : POLL);
}

async function update() {
  const token = sessionStorage.getItem(KEPT_AS);
  const waiting = setTimeout(() => $("trouble").textContent || markStale("The server is not answering."), PATIENCE);
  try {
    const overview = await ask("overview");
    if (token === sessionStorage.getItem(KEPT_AS)) draw(overview);
    if (found !== null) find(found);
  } catch (error) {
    if (token !== sessionStorage.getItem(KEPT_AS)) return;
    if (["unauthorized", "forbidden"].includes(error.word)) enter(false, "That is not this test's admin token.");
    else if (error.word?.startsWith("store_")) markStale("The server cannot use the test's database. Trying again.");
    else markStale("The server is not answering. Trying again.");
  } finally {
    clearTimeout(waiting);
  }
}

async function find(id) {
  found = id;
  const layout = [ID, STATUS, RESPONSES, EXPOSURE, SLOPE, DIFFICULTY, BUTTONS];
  try {
    const item = await ask(`bank/items/${encodeURIComponent(id)}`);
    if (found === id) fill("found", item, () => table([item], layout));
  } catch (error) {
    if (found !== id) return;
    const text = error instanceof Refusal ? error.message : "The server did not answer.";
    if (error instanceof Refusal) found = null;
    fill("found", text, () => element("p", { className: "notice" }, text));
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
$("finder").onsubmit = () => find($("wanted").value);
$("leave").onclick = () => enter(false);
signIn(location.hash.slice(1));
