// Keeps a page fresh: fetches it again and changes only what differs, so typing, selections and scrolling survive.
"use strict";

const stale = document.getElementById("stale");

// Nodes with an id are matched by it, so a form that is half filled in stays with its own pending call.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unmatched = Map.groupBy([...old.childNodes].reverse(), keyOf);
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(keyOf(child))?.pop(), child]);
  for (const gone of [...unmatched.values()].flat()) gone.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) patch(kept, child);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

// Not `node.id`: on a form, that is its field named "id".
function keyOf(node) {
  return `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
}

// Blank text between elements would be matched in the wrong places, and moving a field takes its focus away.
function tidy(main) {
  for (const parent of [main, ...main.querySelectorAll("#attention, .stack, tbody, .lanes, .transcript")]) {
    for (const child of [...parent.childNodes]) if (child.nodeType === Node.TEXT_NODE) child.remove();
  }
  return main;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
  if (response.status === 401 || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.status === 503 ? "Redis is not available" : "the server gave an error");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  patch(tidy(document.querySelector("main")), tidy(page.querySelector("main")));
  document.title = page.title;
}

async function follow() {
  let pause = 1000;
  while (document.querySelector("main[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    try {
      await refresh();
      stale.hidden = true;
    } catch (error) {
      const cause = error.name === "Error" ? error.message : "the server cannot be reached";
      stale.textContent = `This page is not up to date: ${cause}. Trying again.`;
      stale.hidden = false;
    }
    // A very long run is slow to render, and is then asked for less often.
    pause = Math.min(Math.max(1000, 4 * (performance.now() - began)), 15_000);
  }
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
document.querySelector("[data-back]")?.addEventListener("click", () => history.back());
follow();
