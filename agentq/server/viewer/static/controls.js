// Sends the controls' forms without leaving the page, so that a refusal appears beside the text that it is about.
import { refreshed } from "./live.js";
import { CONTROL, explain, hold, sending, steadily } from "./steady.js";

const UNKNOWN = "The server did not answer, so this may or may not have been done. Look before you try again.";
const toast = document.getElementById("toast");
let toastTimer;

function say(text) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), 6000);
}

// Gives the reason for a refusal, or nothing.
async function post(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  // Arguments may be larger than a form can be, so they are sent back only if they were edited.
  const editor = form.elements.arguments;
  if (editor && editor.value === editor.defaultValue) body.delete("arguments");
  try {
    const response = await fetch(form.getAttribute("action"), { method: "POST", body, redirect: "manual" });
    if (response.type === "opaqueredirect") return "";
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return response.status === 401 ? "You are signed out." : (page.querySelector("#reason")?.textContent ?? UNKNOWN);
  } catch {
    return UNKNOWN;
  }
}

async function send(form, button) {
  const notice = form.closest(".notice"), item = form.closest(".pending"), unit = item ?? form;
  if (sending.has(unit) || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  sending.add(unit);
  const refusal = await post(form, button);
  if (notice) steadily(() => explain(form, refusal));
  if (refusal) {
    sending.delete(unit);
    await refreshed();
    if (!notice || !form.isConnected) say(refusal);
    return;
  }
  say(form.dataset.done);
  form.reset();
  steadily(() => item?.remove());
  await refreshed();
  hold(form.querySelectorAll("button"));
  sending.delete(unit);
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches(CONTROL)) return;
  event.preventDefault();
  send(event.target, event.submitter);
});

// The editor takes the place of the arguments while it is open. Closed, it must not hold other ones than are shown.
document.addEventListener("toggle", ({ target }) => target.matches(".editor:not([open])") && target.closest("form").reset(), true);

// A tab keeps the choices that have been made beside it, whether or not Filter was pressed.
document.addEventListener("click", (event) => {
  const tab = event.target.closest("a[data-filter]");
  if (!tab) return;
  const name = tab.dataset.filter, chosen = new FormData(document.querySelector("form.filters"));
  chosen.set(name, new URL(tab).searchParams.get(name) ?? "");
  tab.search = new URLSearchParams([...chosen].filter(([, value]) => value));
});

// Back may bring a page out of the browser's cache, with the fields as they were left and the rows as they were before.
addEventListener("pageshow", (event) => event.persisted && document.querySelector("form.filters")?.reset());
document.querySelector("[data-back]")?.addEventListener("click", () => history.back());
