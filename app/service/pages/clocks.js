// The clocks of a question and of the whole test. They are only a display: the server keeps the time.

import { $ } from "./common.js";
import { digital, duration, number, say } from "./wording.js";

const LOW = 0.2; // the share of a limit at which its clock warns

export class Clocks {
  #warned = new Set();

  /** `unseen` is the seconds that the question spent on its way here, which are given back. */
  constructor(question, rules, unseen) {
    this.limit = question.time_limit;
    this.wholeLimit = rules.max_seconds;
    this.wholeAtStart = question.test_seconds_left;
    this.unseen = unseen;
    this.set(question.elapsed);
    $("clock").hidden = this.limit === null;
    $("whole").hidden = this.wholeLimit === null;
    $("clocks").hidden = $("clock").hidden && $("whole").hidden;
    $("stake").hidden = unseen > 0 || !["signed", "unsigned"].includes(rules.scoring);
    $("warning").textContent = "";
  }

  /** Follow the server, which served the question so many seconds ago. */
  set(elapsed) {
    this.startedAt = performance.now() - 1000 * (elapsed - this.unseen);
  }

  /** How long the examinee has had the question. */
  get seconds() {
    return Math.max((performance.now() - this.startedAt) / 1000, 0);
  }

  get isUp() {
    return this.limit !== null && this.seconds >= this.limit;
  }

  draw() {
    const used = Math.min(this.seconds, this.limit ?? Infinity);
    if (this.wholeLimit !== null) this.#drawWhole(Math.max(this.wholeAtStart - used, 0));
    if (this.limit !== null) this.#drawQuestion(this.limit - used);
  }

  #drawQuestion(left) {
    const share = left / this.limit;
    $("points").textContent = number(Math.ceil(100 * share));
    $("seconds").textContent = number(Math.ceil(left));
    $("left").style.width = `${100 * share}%`;
    $("clock").classList.toggle("low", share < LOW);
    if (left === 0) this.#warn("time_is_up");
    else if (share < LOW) this.#warn("question_warning", left);
  }

  #drawWhole(left) {
    const low = left < LOW * this.wholeLimit;
    $("whole-left").textContent = digital(left);
    $("whole").classList.toggle("low", low);
    $("whole-up").hidden = left > 0;
    if (left === 0) this.#warn("whole_is_up");
    else if (low && this.wholeAtStart >= LOW * this.wholeLimit) this.#warn("whole_warning", left);
  }

  /** Tell a screen reader, once. */
  #warn(key, left = 0) {
    if (this.#warned.has(key)) return;
    this.#warned.add(key);
    $("warning").textContent = say(key, { duration: duration(left) });
  }
}
