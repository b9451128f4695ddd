// What both pages share. Text from the server only ever becomes text nodes, never markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null));
  return made;
}

/** The server's answer to a request that would fail in the same way again. A proxy's has no `word`. */
export class Refusal extends Error {
  constructor(word, detail) {
    super(detail);
    this.word = word;
  }
}

/** Call the API, whose root is the page's folder. Throws a `Refusal`, or another error if a retry may succeed. */
export async function call(token, path, body, seconds) {
  if (!/^[!-~]+$/.test(token)) throw new Refusal("unauthorized", "That is not a token.");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(1000 * seconds),
  });
  if (response.ok) return response.json();
  const { error, detail = response.statusText } = await response.json().catch(() => ({}));
  const passing = response.status >= 500 || [408, 429].includes(response.status);
  throw passing ? Object.assign(new Error(detail), { word: error }) : new Refusal(error, detail);
}
