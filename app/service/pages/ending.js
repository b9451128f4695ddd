// The closing page: why the test is over and, if the server tells it, the result.

import { $, element } from "./common.js";
import { number, say, words } from "./wording.js";

const REASONS = {
  max_items: words.stopped_at_length,
  bank_exhausted: words.stopped_at_length,
  standard_error: words.stopped_at_precision,
  classified: words.stopped_at_precision,
  declined: words.stopped_at_declines,
  max_seconds: words.stopped_at_time,
};

/** `state` is a screen's, or the key of a link's fault in `words.toml`. */
export function drawEnding(state, { stop_reason: reason, score, report } = {}) {
  const finished = state === "finished";
  $("verdict").textContent = words[state];
  $("reason").textContent = finished ? (REASONS[reason] ?? "") : "";
  $("farewell").textContent = finished ? words.saved : words[`${state}_why`];
  $("operator").hidden = state !== "no_link";
  $("outcome").replaceChildren(...(report ? outcome(score, report) : []));
}

function outcome(score, report) {
  if (score === null) return [element("p", {}, words.unscored)];
  if (report.scales.length) return profile(report);
  const { percentile, rescaled, mean, low, high, provisional } = report;
  const figure = (text, id) => element("strong", { id, dir: "ltr" }, text);
  const shown = figure(number(score), "score");
  const [title, headline] = rescaled ? [words.your_score, shown] : [words.your_percentile, figure(number(percentile), "rank")];
  const own = rescaled ? [] : [`${words.scale_score} `, shown, ". "];
  return [
    element("p", { id: "decision" }, decision(report)),
    element("p", { id: "headline" }, element("span", { className: "muted" }, title), " ", headline),
    element("p", {}, say("percentile", { share: number(percentile / 100, { style: "percent" }) })),
    element("p", { className: "muted small" }, ...own, say("scale", { mean, low, high })),
    element("p", { className: "notice" }, provisional ? words.provisional : ""),
  ];
}

/** A line for each of several scales. Their mean is not shown: it need not stand for anything. */
function profile(report) {
  const { scales, rescaled, mean, low, high, provisional } = report;
  const line = ({ name, score, percentile }) =>
    element("p", { className: "scale" }, element("span", {}, name), " ", element("strong", { dir: "ltr" }, number(rescaled ? score : percentile)));
  return [
    element("p", { id: "decision" }, decision(report)),
    element("p", { className: "muted" }, rescaled ? words.your_score : words.your_percentile),
    ...scales.filter(({ score }) => score !== null).map(line),
    element("p", { className: "muted small" }, rescaled ? say("scale", { mean, low, high }) : ""),
    element("p", { className: "notice" }, provisional ? words.provisional : ""),
  ];
}

function decision({ level, levels }) {
  if (level === null) return "";
  if (levels > 1) return say("level", { level, levels });
  return level ? words.passed : words.failed;
}
