// The address is the page's whole state.

export const QUERY = ["q", "image", "like", "at"];
export const FILTERS = [
  "name", "min_duration_s", "max_duration_s", "recorded_from", "recorded_to", "min_height", "column", "value",
];
export const VIEWING = ["play", "t", "explain"];

export const current = () => Object.fromEntries(new URLSearchParams(location.search));

export const only = (names, state = current()) =>
  Object.fromEntries(Object.entries(state).filter(([name]) => names.includes(name)));

export const without = (names, state = current()) =>
  Object.fromEntries(Object.entries(state).filter(([name]) => !names.includes(name)));

export const hasQuery = (state = current()) => Boolean(state.q || state.image || state.like);

export function href(state) {
  const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value != null && value !== ""));
  return query.size ? `?${query}` : "./";
}

/** Changes the address, and leaves the page as it is. */
export const note = (state) => history.replaceState(history.state, "", href(state));

/** With `afresh`, the server is asked again even if the address is the same. */
export function go(state, { replace = false, mark = null, afresh = false } = {}) {
  history[replace ? "replaceState" : "pushState"](mark, "", href(state));
  dispatchEvent(new Event(afresh ? "refresh" : "route"));
}

/** A new query under the same filters. */
export const search = (query) => go({ ...query, ...only([...FILTERS, ...(query.q ? ["ground", "threshold"] : [])]) });

export const watch = (id, seconds, explain = null) =>
  go({ ...current(), play: id, t: seconds, explain }, { mark: "opened here" });
