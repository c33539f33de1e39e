// The page changes under the person who uses it. This keeps a click, and what was typed, with what they were meant for.
const SETTLE_MILLIS = 1000;
const timers = new WeakMap();

export const CONTROL = "main form[data-done]";
// The forms, and the pending items, that have a post on its way.
export const sending = new WeakSet();

// Makes a change to the page. A button that it adds or moves may land under the pointer, and so takes no click yet.
export function steadily(change) {
  const buttons = () => [...document.querySelectorAll(`${CONTROL} button`)];
  const before = new Map(buttons().map((button) => [button, button.getBoundingClientRect()]));
  change();
  hold(buttons().filter((button) => hasMoved(before.get(button), button.getBoundingClientRect())));
}

function hasMoved(before, after) {
  return !before || Math.abs(before.x - after.x) + Math.abs(before.y - after.y) > 4;
}

export function hold(buttons) {
  for (const button of buttons) {
    button.ariaDisabled = "true";
    clearTimeout(timers.get(button));
    timers.set(button, setTimeout(() => (button.ariaDisabled = null), SETTLE_MILLIS));
  }
}

// Says why beside the form, in the place of whatever was said there before.
export function explain(form, text) {
  form.querySelector(":scope > .refusal[data-own]")?.remove();
  if (!text) return;
  const line = Object.assign(document.createElement("output"), { className: "refusal", role: "alert", textContent: text });
  line.dataset.own = "";
  form.append(line);
}

// Whether a node that the server no longer sends stays: an explanation, or a pending item with text that was not sent.
export function keepsItsPlace(node) {
  if (node.matches?.("[data-own]")) return true;
  if (!node.matches?.(".pending")) return false;
  const fields = [...node.querySelectorAll("input, textarea")];
  if (fields.every((field) => field.value === field.defaultValue)) return false;
  if (!sending.has(node)) node.classList.add("closed");
  return true;
}

// A key press goes to the button that has the focus, wherever that has moved, so only the pointer's clicks are refused.
document.addEventListener("click", (event) => {
  const button = event.target.closest(`${CONTROL} button`);
  if (button && event.detail && (event.detail > 1 || button.ariaDisabled)) event.preventDefault();
  if (event.target.matches("[data-dismiss]")) steadily(() => event.target.closest(".pending").remove());
});
