// The test page's words and numbers in its language, and an item's text as its author typed it.

import { element } from "./common.js";

const { lang, dataset } = document.documentElement;
const RIGHT_TO_LEFT = /[\p{sc=Arab}\p{sc=Hebr}\p{sc=Syrc}\p{sc=Thaa}\p{sc=Nkoo}\p{sc=Adlm}]/u;

export const words = JSON.parse(dataset.words);
export const number = (value, style = {}) => value.toLocaleString(lang, { maximumFractionDigits: 2, ...style });

/** A sentence of `words.toml`, with its names in braces filled in. */
export const say = (key, values) =>
  words[key].replace(/\{(\w+)\}/g, (_, name) => (typeof values[name] === "number" ? number(values[name]) : values[name]));

/** As in "1 minute, 30 seconds". */
export function duration(seconds) {
  const whole = Math.ceil(seconds);
  const parts = Object.entries({ minute: Math.floor(whole / 60), second: whole % 60 })
    .filter(([, count]) => count)
    .map(([unit, count]) => number(count, { style: "unit", unit, unitDisplay: "long" }));
  return new Intl.ListFormat(lang, { type: "unit" }).format(parts);
}

/** As in "1:30". */
export function digital(seconds) {
  const whole = Math.ceil(seconds);
  return `${number(Math.floor(whole / 60))}:${number(whole % 60, { minimumIntegerDigits: 2 })}`;
}

/** That of most of the words. A browser goes by the first letter, which fails if an Arabic line opens with a Latin word. */
export function direction(text) {
  const found = text.match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const leftward = found.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  if (!leftward) return "ltr";
  const lead = 2 * leftward - found.length;
  return lead > 0 || (lead === 0 && words.direction === "rtl") || RIGHT_TO_LEFT.test(found[0]) ? "rtl" : "ltr";
}

/** Put text in an element with its spaces and line breaks. Indented text is code, and gets a fixed pitch. */
export function type(target, text) {
  const lines = text.split(/\r\n?|\n/);
  const mixed = new Set(lines.filter((line) => line.trim()).map(direction)).size > 1;
  target.dir = direction(text);
  target.classList.toggle("code", /^[ \t]+\S/m.test(text));
  const ownBlock = (line) => element("span", { className: "line", dir: direction(line) }, line);
  target.replaceChildren(...(mixed ? lines.map(ownBlock) : [lines.join("\n")]));
  return target;
}

/** The keys that name the options: letters, or digits if a letter is the text of another option, or else none. */
export function optionKeys(texts) {
  const fits = (keys) =>
    keys.length >= texts.length && texts.every((text, at) => [-1, at].includes(keys.indexOf(text.toUpperCase())));
  const candidates = [words.letters, "123456789"].map((keys) => [...keys.toUpperCase()].slice(0, texts.length));
  return candidates.find(fits) ?? [];
}
