// Keeps a page fresh: fetches it again and changes only what differs, so typing, selections and scrolling survive.
import { keepsItsPlace, steadily } from "./steady.js";

const MILLIS = { least: 250, polling: 2000, streaming: 5000, most: 15_000 };
const stale = document.getElementById("stale");
const main = document.querySelector("main");
let stream, wake, waiters = [], hasChanged = false;

// Gives a promise of the next refresh that begins after this call.
export function refreshed() {
  hasChanged = true;
  wake?.();
  return new Promise((resolve) => waiters.push(resolve));
}

// Nodes with an id are matched by it, so a form that is half filled in stays with its own pending call.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-disabled" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unmatched = Map.groupBy([...old.childNodes].reverse(), keyOf);
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(keyOf(child))?.pop(), child]);
  for (const gone of [...unmatched.values()].flat()) if (!keepsItsPlace(gone)) gone.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) patch(kept, child);
    // An element that is moved loses its focus, so it is what stands before it that moves.
    if (kept && (kept === next || (kept.nodeType === Node.ELEMENT_NODE && follows(kept, next)))) next = kept.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

function follows(node, other) {
  return other?.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
}

// Not `node.id`: on a form, that is its field named "id".
function keyOf(node) {
  return `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
  if (response.status === 401 || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.status === 503 ? "Redis is not available" : "the server gave an error");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  steadily(() => patch(main, page.querySelector("main")));
  document.title = page.title;
}

// A browser has only six connections to a server, so a page that is out of sight gives its stream up.
function listen() {
  const address = !document.hidden && main.dataset.changes && new URL(main.dataset.changes, location).href;
  if (stream && stream.url === address && stream.readyState !== EventSource.CLOSED) return;
  stream?.close();
  stream = address ? new EventSource(address) : undefined;
  for (const name of ["changed", "problem"]) stream?.addEventListener(name, refreshed);
  stream?.addEventListener("error", () => stream.readyState === EventSource.CLOSED || refreshed());
}

// Clocks, workers and lists change with no event, so a live page is also read now and then.
async function change() {
  while (!hasChanged || document.hidden) {
    const timer = setTimeout(() => {
      hasChanged ||= "live" in main.dataset;
      wake();
    }, stream?.readyState === EventSource.OPEN ? MILLIS.streaming : MILLIS.polling);
    await new Promise((resolve) => (wake = resolve));
    clearTimeout(timer);
  }
}

async function follow() {
  for (;;) {
    listen();
    await change();
    const began = performance.now(), served = waiters.splice(0);
    hasChanged = false;
    try {
      await refresh();
      stale.hidden = true;
    } catch (error) {
      const cause = error.name === "Error" ? error.message : "the server cannot be reached";
      stale.textContent = `This page is not up to date: ${cause}. Trying again.`;
      stale.hidden = false;
      main.dataset.live = "";
    }
    for (const resolve of served) resolve();
    // A very long run is slow to render, and is then asked for less often.
    const pause = Math.min(Math.max(MILLIS.least, 4 * (performance.now() - began)), MILLIS.most);
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

document.addEventListener("visibilitychange", () => {
  listen();
  if ("live" in main.dataset) refreshed();
});
follow();
