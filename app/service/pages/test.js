// The test page draws the screens that the server sends. Its clock is only a display: the server keeps the time.

import { $, Refusal, call, element } from "./common.js";

const SETTLING = 250; // ms in which a new question takes no answer, so that a double tap does not answer two
const TIMEOUTS = {
  wrong: "A skip or a timeout counts as wrong.",
  zero: "A skip or a timeout wins nothing and loses nothing.",
};
const ENDINGS = {
  finished: ["You have finished", "Your answers are saved. You can close this page."],
  expired: ["This test has expired", "It was left unfinished for too long. Your answers so far are saved."],
  ended: ["This test was closed", "Whoever runs the test ended it. Your answers so far are saved."],
};

const token = location.hash.slice(1);
let question = null; // the one on show, until it is answered
let shownAt = 0;
let latest = 0; // counts requests, so that an overtaken one draws nothing

/** Send until the server answers. Every request is safe to repeat. */
async function exchange(path, body) {
  const own = ++latest;
  for (let pause = 250; own === latest; pause = Math.min(2 * pause, 2000)) {
    try {
      const screen = await call(token, path, body);
      return own === latest && draw(screen);
    } catch (error) {
      if (error instanceof Refusal) return own === latest && refuse(error);
      $("trouble").textContent = "The server is out of reach. Keep this page open: it is trying again.";
      await new Promise((resume) => setTimeout(resume, pause));
    }
  }
}

function show(section) {
  for (const id of ["ready", "question", "over"]) $(id).hidden = id !== section;
  $("trouble").textContent = "";
  $(section).querySelector("h1").focus({ preventScroll: true });
}

function draw(screen) {
  document.title = $("name").textContent = screen.test;
  $("count").textContent = "";
  question = screen.question;
  if (screen.state === "ready") drawRules(screen.rules);
  else if (question) drawQuestion(screen.rules);
  else drawEnding(...ENDINGS[screen.state], screen.score);
}

function drawRules(rules) {
  for (const part of document.querySelectorAll("[data-for]")) {
    part.hidden = !part.dataset.for.split(" ").includes(rules.scoring);
  }
  $("length").textContent = `This test has at most ${rules.most_questions} questions.`;
  $("timeouts").textContent = TIMEOUTS[rules.timeouts];
  $("clock-rule").hidden = !rules.timed;
  $("whole-rule").hidden = rules.max_seconds === null;
  $("whole-rule").textContent = `The test ends after ${+(rules.max_seconds / 60).toFixed(1)} minutes of answering.`;
  $("begin").disabled = false;
  show("ready");
}

function drawQuestion(rules) {
  const { number, text, prompt, options, time_limit: limit } = question;
  $("count").textContent = `Question ${number} of at most ${Math.max(number, rules.most_questions)}`;
  $("text").textContent = text;
  $("text").hidden = !text;
  $("prompt").textContent = prompt;
  $("prompt").classList.toggle("short", prompt.length <= 30);
  $("options").replaceChildren(
    ...options.map((option, at) =>
      element("button", { onclick: () => pick(at) }, element("kbd", {}, `${at + 1}`), element("span", {}, option)),
    ),
  );
  $("clock").hidden = limit === null;
  $("stake").hidden = rules.scoring === "accuracy";
  $("late").hidden = true;
  $("skip").hidden = $("skip").disabled = $("next").disabled = false;
  shownAt = performance.now();
  show("question");
  scrollTo(0, 0);
  tick();
}

function drawEnding(verdict, farewell, score = null) {
  $("verdict").textContent = verdict;
  $("farewell").textContent = farewell;
  $("scored").hidden = score === null;
  $("score").textContent = score?.toLocaleString(undefined, { maximumFractionDigits: 2 });
  show("over");
}

function refuse(refusal) {
  question = null;
  if (refusal.status !== 401) return drawEnding("The test cannot go on", refusal.message);
  drawEnding("This link does not open a test", "Use the whole link that you were given, or ask for a new one.");
}

function tick() {
  if (!question?.time_limit) return;
  const left = Math.max(question.seconds_left - (performance.now() - shownAt) / 1000, 0);
  const share = Math.min(left / question.time_limit, 1);
  $("points").textContent = Math.ceil(100 * share);
  $("seconds").textContent = Math.ceil(left);
  $("left").style.width = `${100 * share}%`;
  $("clock").classList.toggle("low", share < 0.2);
  if (left === 0 && $("late").hidden) {
    // The next question waits for a press, so that someone who is away loses only this one.
    for (const button of $("options").children) button.disabled = true;
    $("skip").hidden = true;
    $("late").hidden = false;
    $("next").focus();
  }
}

function pick(option) {
  if (!question || performance.now() - shownAt < SETTLING) return;
  const { turn } = question;
  question = null;
  for (const button of $("question").querySelectorAll("button")) button.disabled = true;
  $("options").children[option]?.classList.add("picked");
  exchange("examinee/answers", { turn, option });
}

function pressed(event) {
  if (!question || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const buttons = [...$("options").children];
  const at = buttons.indexOf(document.activeElement);
  if (/^[1-9]$/.test(event.key)) buttons[event.key - 1]?.click();
  else if (event.key === "ArrowDown") buttons[(at + 1) % buttons.length].focus();
  else if (event.key === "ArrowUp") buttons.at(Math.max(at, 0) - 1).focus();
  else return;
  event.preventDefault();
}

$("begin").onclick = () => {
  $("begin").disabled = true;
  exchange("examinee/begin", {});
};
$("skip").onclick = $("next").onclick = () => pick(null);
addEventListener("keydown", pressed);
addEventListener("hashchange", () => location.reload());
// A sleeping phone stops the page's clock, and another tab may have gone on.
document.addEventListener("visibilitychange", () => !document.hidden && question && exchange("examinee"));
setInterval(tick, 50);
exchange("examinee");
