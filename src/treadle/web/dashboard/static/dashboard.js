// Keeps a page's regions up to date by asking for the page again, and helps with selections and keys.
// All else is plain HTML.
"use strict";

const SOONEST = 1000, LATEST = 3000; // milliseconds between requests; it slows down while nothing changes
const REST = 10; // and rests this many times as long as the last one took, so that it never weighs on the server
const PATIENCE = 10000; // after which a server that does not answer counts as down
const FILLED_IN = "input:not([type=hidden]), textarea, option";
const light = document.getElementById("live");
const boxes = () => [...document.querySelectorAll("input[type=checkbox][form=selection]")];
let pause = SOONEST, isPressing = false;

// A region is changed in place, so that focus, scrolling and typed text stay.
const callbacks = {
  beforeNodeMorphed: (old, next) => !old.isEqualNode(next) && !old.hasAttribute?.("data-kept"),
  beforeAttributeUpdated: (name, element) => !(["value", "checked", "selected"].includes(name) && element.matches(FILLED_IN)),
};

// Rows must not move while a person is choosing among them.
function isHeld() {
  return isPressing || boxes().some((box) => box.checked) || !getSelection().isCollapsed;
}

// Returns why the page is not live, if it is not.
async function refresh() {
  const headers = { "X-Refresh": "1", "X-Form": document.querySelector("[name=form]").value };
  const reply = await fetch(location.href, { headers, signal: AbortSignal.timeout(PATIENCE) });
  if (!reply.ok) return reply.status === 401 ? "Signed out" : reply.status < 500 ? "Not live" : "Offline";
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  enhance(page);
  // Signing in again begins a session with a token of its own.
  for (const token of document.querySelectorAll("[name=csrf]")) token.value = page.body.dataset.csrf;
  let changed = false;
  for (const region of isHeld() ? [] : document.querySelectorAll("[data-region]")) {
    const next = page.getElementById(region.id);
    changed ||= next && !region.isEqualNode(next);
    if (next) Idiomorph.morph(region, next, { callbacks });
  }
  pause = changed || isHeld() ? SOONEST : Math.min(LATEST, pause * 1.3);
}

async function keepFresh() {
  const began = performance.now();
  if (!document.hidden && light.ariaPressed === "true") {
    const trouble = await refresh().catch(() => "Offline");
    light.classList.toggle("lost", Boolean(trouble));
    light.textContent = trouble ?? "Live";
    for (const note of document.querySelectorAll("[data-trouble]")) note.hidden = note.dataset.trouble !== trouble;
  }
  setTimeout(keepFresh, Math.max(pause, Math.min(30000, REST * (performance.now() - began))));
}

function enhance(page) {
  for (const box of page.querySelectorAll("[data-all]")) box.hidden = false;
  // A form goes by what its button does, so that a focused Pause never turns into a Cancel.
  for (const form of page.querySelectorAll("[data-region] form:not([id])")) {
    form.setAttribute("id", `${form.closest("[id]").id}-${form.querySelector("button")?.value}`);
  }
}

enhance(document);
for (const { form } of document.querySelectorAll("[data-default]")) {
  form.prepend(Object.assign(document.createElement("button"), { hidden: true }));
}
if ("live" in document.body.dataset) {
  light.hidden = false;
  light.addEventListener("click", () => { light.ariaPressed = String(light.ariaPressed === "false"); });
  setTimeout(keepFresh, SOONEST);
}
addEventListener("pointerdown", (event) => { isPressing = event.button === 0 && event.target.nodeName !== "SELECT"; });
for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => { isPressing = false; });
addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) for (const box of boxes()) box.checked = target.checked;
  const count = boxes().filter((box) => box.checked).length;
  for (const label of document.querySelectorAll("[data-selected]")) label.textContent = `${count} selected`;
});
addEventListener("click", (event) => {
  const { target } = event;
  // The second half of a double click may land on the next page, where Pause has become Resume.
  if (event.detail > 1 && target.closest("button")?.type === "submit") event.preventDefault();
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});
addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Enter" && target.dataset.enter) {
    event.preventDefault();
    document.getElementById(target.dataset.enter).click();
  }
  if (key === "Escape") for (const menu of document.querySelectorAll(".menu[open]")) menu.open = false;
});
