// Calling the server. The token goes with each call, and is kept where only this origin can read it.

const TOKEN = "faceindex-token";
const given = new URLSearchParams(location.search).get("token");
if (given) {
  history.replaceState(null, "", `/${location.hash}`);
  try { localStorage.setItem(TOKEN, given); } catch { /* Then only this tab has it. */ }
}

function token() {
  try { return localStorage.getItem(TOKEN) ?? given; } catch { return given; }
}

export class Failure extends Error {
  constructor(status, cause) {
    super(cause[0].toUpperCase() + cause.slice(1));
    this.status = status;
  }
}

/** Returns the response to a GET, or to a POST if there is a body. A list in `parameters` repeats. */
export async function request(path, parameters = {}, body = undefined) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map(value => [name, value]));
  const query = new URLSearchParams(pairs.filter(([, value]) => value !== undefined && value !== ""));
  const headers = token() ? {Authorization: `Bearer ${token()}`} : {};
  let response;
  try {
    response = await fetch(`/api/${path}?${query}`, {method: body ? "POST" : "GET", headers, body});
  } catch {
    throw new Failure(0, "the server does not answer. Every decision that it confirmed is in the index");
  }
  if (response.ok) return response;
  if (response.status === 401) throw new Failure(401, "the server has been started again: open the address that it printed");
  const answer = await response.json().catch(() => ({}));
  throw new Failure(response.status, answer.error || `the server answered ${response.status}`);
}

export async function get(path, parameters, upload) {
  return (await request(path, parameters, upload)).json();
}

/** Resolves to nothing if the index has no such face or person. */
export function getIfThere(path, parameters) {
  return get(path, parameters).catch(failure => {
    if (failure.status !== 404) throw failure;
  });
}

export function post(path, values) {
  return get(path, {}, new Blob([JSON.stringify(values)], {type: "application/json"}));
}

/** Wraps a loader so that only its latest call goes on to draw. It is given `current()`, which says if it is. */
export function latest(load) {
  let calls = 0;
  return (...values) => {
    const call = ++calls;
    return load(() => call === calls, ...values);
  };
}

/** What `/api/overview` said last. */
export const overview = {};
