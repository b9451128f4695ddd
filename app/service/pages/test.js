// The test page draws the screens that the server sends, and keeps a pick until the server has stored it.

import { Clocks } from "./clocks.js";
import { $, Refusal, call, element } from "./common.js";
import { drawEnding } from "./ending.js";
import { direction, duration, optionKeys, say, type, words } from "./wording.js";

const SETTLING = 500; // ms in which a new question takes no answer: the usual limit of a double click
const PATIENCE = 2000; // ms without a reply before the page says so
const REFUSALS = { unauthorized: "bad_link", forbidden: "bad_link", invitation_expired: "old_link" };

const token = location.hash.slice(1);
let open = null; // the question that can be answered: its turn, the keys of its options, its clocks, when it was drawn
let latest = 0; // counts requests, so that an overtaken one draws nothing

// What outlives a reload: the `unsent` request with its moment, and the `unseen` seconds of question `turn`.
const KEPT_AS = `tempocat ${token.slice(-12)}`;
let kept = {};

function recall() {
  try {
    kept = JSON.parse(localStorage.getItem(KEPT_AS)) ?? kept;
  } catch {} // a browser may refuse storage, and then the page remembers only while it is open
  return kept;
}

function keep(values) {
  kept = values;
  try {
    if (Object.keys(values).length) localStorage.setItem(KEPT_AS, JSON.stringify(values));
    else localStorage.removeItem(KEPT_AS);
  } catch {}
}

/** Send a request that starts the next question's clock. */
function submit(path, body) {
  const unsent = { path, body, at: Date.now() };
  keep({ ...recall(), unsent });
  exchange(unsent);
}

/** Send until the server answers. Every request is safe to repeat. */
async function exchange({ path, body, at }) {
  const own = ++latest;
  const complain = () => {
    if (own === latest) $("trouble").textContent = body?.option >= 0 ? words.unsent : words.unreachable;
  };
  const waiting = setTimeout(complain, PATIENCE);
  for (let attempt = 0, seconds = 5; own === latest; attempt++) {
    try {
      const screen = await call(token, path, body, seconds);
      if (own === latest) draw(screen, at);
      break;
    } catch (error) {
      if (error instanceof Refusal && error.word) {
        if (own === latest) refuse(error, path);
        break;
      }
      if (error.name === "TimeoutError") seconds = Math.min(2 * seconds, 40); // pictures may need longer
      complain();
      await new Promise((resume) => setTimeout(resume, Math.min(250 * 2 ** attempt, 1000)));
    }
  }
  clearTimeout(waiting);
}

const look = () => exchange({ path: "examinee" });

function refuse(refusal, path) {
  keep({ ...recall(), unsent: undefined });
  // A store that failed over may have gone back a question, and an erased attempt has none.
  if (path !== "examinee" && !REFUSALS[refusal.word]) return look();
  close(REFUSALS[refusal.word] ?? "broken");
}

function show(section, start = $(section).querySelector("h1")) {
  for (const id of ["ready", "question", "over"]) $(id).hidden = id !== section;
  if (section !== "question") {
    open = null;
    $("clocks").hidden = true;
    $("count").textContent = $("warning").textContent = "";
  }
  start.blur(); // a screen reader speaks only when the focus moves
  start.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function close(state, screen) {
  $("trouble").textContent = "";
  drawEnding(state, screen);
  show("over");
}

/** `askedAt` is when the examinee pressed the button that this screen replies to, if they did. */
function draw(screen, askedAt) {
  const { test, state, rules, question } = screen;
  document.title = $("name").textContent = test;
  $("trouble").textContent = "";
  if (!question) keep({});
  if (state === "ready") drawRules(rules);
  else if (!question) close(state, screen);
  else if (question.turn === open?.turn) open.clocks.set(question.elapsed);
  else drawQuestion(question, rules, unseenSeconds(question, askedAt));
}

/** How long a question's clock ran while the page waited for it, as far as the server will excuse that. */
function unseenSeconds({ turn, elapsed, excusable }, askedAt) {
  const waited = askedAt ? Math.min(elapsed, (Date.now() - askedAt) / 1000) : 0;
  const excused = excusable.least <= waited && waited <= excusable.most ? waited : 0;
  const unseen = recall().turn === turn ? kept.unseen : excused;
  keep({ turn, unseen, unsent: askedAt ? undefined : kept.unsent });
  return unseen;
}

function drawRules(rules) {
  for (const part of document.querySelectorAll("[data-for]")) {
    part.hidden = !part.dataset.for.split(" ").includes(rules.scoring);
  }
  $("length").textContent = say("length", { count: rules.most_questions });
  $("timeouts").textContent = rules.timeouts === "zero" ? words.timeout_is_free : words.timeout_is_wrong;
  $("may-decline").hidden = !rules.may_decline;
  if (rules.may_decline) $("unanswered").hidden = $("no-answer").hidden = true;
  $("clock-rule").hidden = !rules.timed;
  $("whole-rule").hidden = rules.max_seconds === null;
  $("whole-rule").textContent = say("whole_rule", { duration: duration(rules.max_seconds) });
  $("begin").disabled = false;
  show("ready");
}

function drawQuestion(question, rules, unseen) {
  const { turn, number, text, prompt, picture, options, option_pictures: pictures } = question;
  const keys = optionKeys(options);
  $("count").textContent = say("count", { number, count: Math.max(number, rules.most_questions) });
  $("arrived-late").hidden = !unseen || question.time_limit === null;
  type($("text"), text ?? "").hidden = !text;
  type($("prompt"), prompt).classList.toggle("short", prompt.length <= 30 && !prompt.includes("\n"));
  $("picture").hidden = !picture;
  $("picture").replaceChildren(picture ? element("img", { src: picture, alt: question.picture_text ?? words.picture }) : "");
  $("options").dir = /\p{L}/u.test(prompt) ? direction(prompt) : words.direction;
  $("options").classList.toggle("pictured", pictures.length > 0);
  $("options").replaceChildren(...options.map((option, at) => optionButton(at, keys[at], option, pictures[at])));
  $("late").hidden = true;
  $("skip").textContent = rules.may_decline ? words.decline : words.skip;
  $("skip").hidden = !question.skippable;
  $("skip").disabled = $("next").disabled = false;
  open = { turn, keys, clocks: new Clocks(question, rules, unseen), drawnAt: performance.now() };
  show("question", text ? $("text") : $("prompt"));
  tick();
}

function optionButton(at, key, text, picture) {
  const content = picture ? element("img", { src: picture, alt: text }) : type(element("span", { className: "typed" }), text);
  return element("button", { onclick: () => pick(at) }, key ? element("kbd", {}, key) : null, content);
}

function tick() {
  open?.clocks.draw();
  if (!open?.clocks.isUp || !$("late").hidden) return;
  // The next question waits for a press, so that someone who is away loses only this one. A last one needs none.
  for (const button of $("options").children) button.disabled = true;
  $("skip").hidden = true;
  $("late").hidden = false;
  $("late").focus({ preventScroll: true });
  open.drawnAt = performance.now(); // a key that was meant for an option must not press Continue
  exchange({ path: "examinee/timeouts", body: { turn: open.turn } });
}

function pick(option) {
  if (!open || performance.now() - open.drawnAt < SETTLING) return;
  const { turn, clocks } = open;
  open = null;
  for (const button of [...$("options").children, $("skip"), $("next")]) button.disabled = true;
  $("options").children[option]?.classList.add("picked");
  submit("examinee/answers", { turn, option, seconds: clocks.seconds });
}

/** The arrows scroll, unless Tab has put the focus on an option. */
function pressed(event) {
  if (!open || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const buttons = [...$("options").children];
  const focused = buttons.indexOf(document.activeElement);
  const named = open.keys.indexOf(event.key.toUpperCase());
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (named >= 0) buttons[named].click();
  else if (event.key === "Enter" && open.clocks.isUp) pick(null);
  else if (step && focused >= 0) buttons.at((focused + step) % buttons.length).focus();
  else return;
  event.preventDefault();
}

$("begin").onclick = () => {
  $("begin").disabled = true;
  submit("examinee/begin", {});
};
$("skip").onclick = $("next").onclick = () => pick(null);
// A click that came too early would leave the focus on its button, for Space to press.
$("options").onmousedown = $("skip").onmousedown = (event) => event.preventDefault();
addEventListener("keydown", pressed);
addEventListener("hashchange", () => location.reload());
// A sleeping phone stops the page's clock, and another tab may have gone on.
document.addEventListener("visibilitychange", () => !document.hidden && open && look());
setInterval(tick, 50);
if (!token) close("no_link");
else if (recall().unsent) exchange(kept.unsent);
else look();
