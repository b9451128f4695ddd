// What both pages share. Text from the server only ever becomes text nodes, never markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null));
  return made;
}

/** The server's answer to a request that would fail in the same way again. */
export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** Call the API, whose root is the page's folder. Throws a `Refusal`, or another error if a retry may succeed. */
export async function call(token, path, body, seconds = 15) {
  if (!/^[!-~]+$/.test(token)) throw new Refusal(401, "That is not a token.");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(1000 * seconds),
  });
  if (response.ok) return response.json();
  const { detail = response.statusText } = await response.json().catch(() => ({}));
  const passing = response.status >= 500 || [408, 429].includes(response.status);
  throw passing ? new Error(detail) : new Refusal(response.status, detail);
}
