// Numbers, tables and column charts for the dashboard.

import { element } from "./common.js";

export const whole = (value) => value.toLocaleString();
export const percent = (share) => `${Math.round(100 * share)}%`;
export const decimal = (value, digits = 2) => value?.toFixed(digits).replace(/^-(?=.*[1-9])/, "−").replace("-", "") ?? "–";
export const words = (name) => name.replaceAll("_", " ");
export const remark = (text) => element("p", { className: "muted small" }, text);

export function styled(className, style, ...children) {
  const made = element("div", { className }, ...children);
  Object.assign(made.style, style);
  return made;
}

/** Each column is a title, a function from a row to its cell, and a class. */
export function table(rows, columns, ifEmpty) {
  if (!rows.length) return remark(ifEmpty);
  const head = columns.map(([title, , className = ""]) => element("th", { className, scope: "col" }, title));
  const cells = (row) =>
    columns.map(([title, cell, className = ""]) => {
      const made = element("td", { className }, cell(row));
      made.dataset.title = title;
      return made;
    });
  const body = rows.map((row) => element("tr", {}, ...cells(row)));
  return element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
}

/** A column for each value, over evenly spaced `labels`, with grid lines at multiples of `unit` or more. */
export function columns(values, labels, { format, unit, cap = null }) {
  const highest = Math.max(...values, cap ?? 0, unit);
  let step = unit;
  for (let turn = 0; 4 * step < highest; turn++) step *= [2, 2.5, 2][turn % 3];
  const lines = Math.ceil(highest / step - 1e-9);
  const height = (value) => `${(100 * value) / (lines * step)}%`;
  const level = (value, text, kind = "") => styled(`level ${kind}`, { bottom: height(value) }, element("span", {}, text));
  const marks = [
    ...Array.from({ length: lines }, (_, line) => level((line + 1) * step, format((line + 1) * step))),
    ...values.map((value) => styled("column", { height: height(value) })),
    cap && level(cap, `cap ${format(cap)}`, "cap"),
  ];
  return [styled("plot", {}, ...marks), styled("axis", {}, ...labels.map((label) => element("span", {}, label)))];
}
