// Requests to the server.

const RETRIES = 5;
// A browser opens six connections to a server. Thumbnails take only some, so a search never waits behind them.
const THUMBNAILS_AT_ONCE = 3;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// The token is kept in local storage, which belongs to this port alone. A cookie would go to every port of the host.
let token = stored((storage) => storage.getItem("token"));
let mediaKey = null;

/** A browser may forbid storage. The token then lasts as long as the page. */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

const bearing = (secret) => (secret ? { Authorization: `Bearer ${secret}` } : {});

function locate(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const query = new URLSearchParams(pairs.filter(([, value]) => value != null)).toString();
  return `api/${path}${query && `?${query}`}`;
}

/** An address for the player, which cannot send the token. */
export const address = (path) => locate(path, { key: mediaKey });

/** The response, or an ApiError. A busy server is asked again a few times. */
export async function ask(path, parameters, options = {}) {
  for (let attempt = 0; ; attempt++) {
    const headers = { ...bearing(token), ...options.headers };
    const response = await fetch(locate(path, parameters), { ...options, headers }).catch((error) => {
      throw options.signal?.aborted ? error : new ApiError("The server does not answer. Is it still running?", 0);
    });
    if (response.ok) return response;
    if (response.status !== 429 || attempt === RETRIES) {
      const { error = `the server failed (${response.status})` } = await response.json().catch(() => ({}));
      throw new ApiError(`${error[0].toUpperCase()}${error.slice(1)}.`, response.status);
    }
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

export const get = async (path, parameters, signal) => (await ask(path, parameters, { signal })).json();

/** Checks a token, by default the one that is kept, and keeps it. */
export async function signIn(given = token) {
  const offered = given?.replace(/[^!-~]/g, "");
  mediaKey = (await (await ask("session", {}, { method: "POST", headers: bearing(offered) })).json()).key;
  token = mediaKey && offered;
  if (token) stored((storage) => storage.setItem("token", token));
}

let free = THUMBNAILS_AT_ONCE;
const waiting = [];

export async function thumbnail(id, at, signal) {
  if (free) free--;
  else await new Promise((resume) => waiting.push(resume));
  try {
    return await (await ask(`videos/${id}/thumbnail`, { at }, { signal, priority: "low" })).blob();
  } finally {
    if (waiting.length) waiting.shift()();
    else free++;
  }
}

export function imageOf(blob) {
  const image = Object.assign(new Image(), { alt: "", src: URL.createObjectURL(blob) });
  image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
  return image;
}
