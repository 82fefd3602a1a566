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

export function address(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const query = new URLSearchParams(pairs.filter(([, value]) => value != null)).toString();
  return `api/${path}${query && `?${query}`}`;
}

/** The response, or an ApiError. A busy server is asked again a few times. */
export async function ask(path, parameters, options = {}) {
  for (let attempt = 0; ; attempt++) {
    const response = await fetch(address(path, parameters), options).catch((error) => {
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

export const signIn = (token) =>
  ask("session", {}, { method: "POST", headers: { Authorization: `Bearer ${token.replace(/[^!-~]/g, "")}` } });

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
