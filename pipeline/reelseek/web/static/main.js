// Show the view that the address names.

import { get, signIn } from "./api.js";
import { announce, byId, el, notice, put, toast } from "./dom.js";
import { fillForm, prepareForm } from "./form.js";
import { showHome } from "./home.js";
import { showResults } from "./results.js";
import { VIEWING, current, go, hasQuery, href, without } from "./route.js";
import { showStatus } from "./status.js";
import { syncViewer } from "./viewer.js";

const main = byId("main");
let about = null;
let shown = null; // the address of what `main` holds
let showing = new AbortController();
let listed = [];

async function render() {
  const state = current();
  const wanted = href(without([...VIEWING, "threshold"]));
  if (wanted === shown) return syncViewer(listed);
  shown = wanted;
  listed = [];
  showing.abort();
  const { signal } = (showing = new AbortController());
  const focused = main.contains(document.activeElement) && document.activeElement.id;
  const show = state.view === "status" ? showStatus : hasQuery() ? showResults : showHome;
  document.title = [show === showStatus ? "Status" : state.q, "Reelseek"].filter(Boolean).join(" · ");
  if (!state.play) syncViewer(listed);
  if (!focused) scrollTo(0, 0);
  try {
    if (!about) prepareForm((about = (await Promise.all([get("about", {}, signal), signIn()]))[0]));
    fillForm(signal);
    await show(main, about, signal, (videos, { complete = true } = {}) => {
      listed = videos;
      if (focused && document.activeElement === document.body) byId(focused)?.focus({ preventScroll: true });
      if (complete) syncViewer(listed);
    });
  } catch (error) {
    if (signal.aborted) return;
    announce(error.message);
    const again = el("button", { onclick: refresh }, "Try again");
    put(main, error.status === 401 ? gate() : notice("alert", "That did not work", error.message, again));
  }
}

function refresh() {
  shown = null;
  render();
}

function gate() {
  const token = el("input", { type: "password", "aria-label": "Token", placeholder: "Token", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    enter(token.value);
  };
  const form = el("form", { onsubmit }, token, el("button", { class: "primary" }, "Open"));
  return notice("lock", "This collection needs a token", "Open the link that the server printed, or paste its token.", form);
}

const enter = (token) =>
  signIn(token)
    .catch((error) => toast(error.status === 401 ? "That is not this server’s token." : error.message))
    .then(refresh);

/** A token comes after the #, which browsers send to no server, and leaves the address at once. */
function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return render();
  history.replaceState(null, "", href(current()));
  return enter(token);
}

addEventListener("route", render);
addEventListener("refresh", refresh);
addEventListener("popstate", start);
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-route]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(Object.fromEntries(new URL(link.href).searchParams), { afresh: true });
});

if (location.search === "" && matchMedia("(pointer: fine)").matches) byId("q").focus();
start();
