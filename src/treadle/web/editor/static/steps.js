// The menu of steps, and moving steps by keyboard or by dragging.
"use strict";

(() => {
  const menu = () => document.getElementById("step-menu");
  const offered = () => [...menu().querySelectorAll("li:not([hidden]) > button")];
  let dragged = null, menuGap = null;

  function filter() {
    const words = menu().querySelector("input").value.toLowerCase().split(/\s+/);
    const has = (text) => words.every((word) => text.toLowerCase().includes(word));
    const items = [...menu().querySelectorAll("li")], byName = items.filter((item) => has(item.dataset.name));
    for (const item of items) item.hidden = byName.length ? !byName.includes(item) : !has(item.textContent);
    menu().querySelector(".none").hidden = offered().length > 0;
  }

  // It is called after each redraw too, since a rename changes the gap's path.
  function aimMenu() {
    for (const button of menuGap ? menu()?.querySelectorAll("[data-do]") ?? [] : []) button.dataset.path = menuGap.dataset.gap;
  }

  function openMenu(gap) {
    menuGap = gap;
    aimMenu();
    menu().querySelector("input").value = "";
    filter();
    menu().showModal();
  }

  function onMenuKey(event) {
    const buttons = offered(), place = buttons.indexOf(event.target);
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) (buttons[place + by] ?? menu().querySelector("input")).focus();
    else if (event.key === "Enter" && place < 0) buttons[0]?.click();
    else return;
    event.preventDefault();
  }

  function onStepKey(event) {
    const step = event.target.closest(".step"), heads = [...document.querySelectorAll(".node > .title > a")];
    const key = `${event.altKey ? "Alt+" : event.ctrlKey || event.metaKey ? "Control+" : ""}${event.key}`;
    const button = step?.querySelector(`[aria-keyshortcuts~="${CSS.escape(key)}" i]`);
    const by = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (by) heads[heads.indexOf(event.target) + by]?.focus();
    else if (key === "+") openMenu(event.target.closest(".node").parentElement.querySelector("[data-gap]"));
    else if (key === " " || key === "Escape" && event.target.ariaExpanded === "true") event.target.click();
    else if (button) document.getElementById("editor").ariaBusy === "true" ? repeat(button.dataset.action) : button.click();
    else return;
    event.preventDefault();
  }

  // A key that is pressed before the last one's redraw means the step that has the focus after it.
  async function repeat(action) {
    await editor.settled();
    if (document.getElementById("editor").ariaBusy === "true") return repeat(action);
    document.activeElement.closest(".step")?.querySelector(`[data-action=${action}]`).click();
  }

  addEventListener("click", ({ target }) => {
    if (target.closest("[data-gap]")) openMenu(target.closest("[data-gap]"));
    else if (target.matches("dialog")) target.close(); // its backdrop
    else if (target.closest(".node:not(.open)") && !target.closest("a, button") && getSelection().isCollapsed) {
      target.closest(".node").querySelector(".title > a")?.click();
    }
  });
  addEventListener("drawn", () => {
    aimMenu();
    if (menu()?.open) filter();
  });
  addEventListener("input", ({ target }) => target.closest("#step-menu") && filter());
  addEventListener("keydown", (event) => {
    const { target } = event;
    if (event.defaultPrevented) return;
    if (target.closest("#step-menu")) onMenuKey(event);
    else if (target.matches(".node > .title > a")) onStepKey(event);
    else if (event.key === "Escape") target.closest(".node")?.querySelector(".title > a").focus();
  });

  // Returns the gap that is nearest to the pointer.
  function gapAt({ clientY }) {
    const distance = (gap) => Math.abs(gap.getBoundingClientRect().top + gap.offsetHeight / 2 - clientY);
    return [...document.querySelectorAll("[data-gap]")].sort((a, b) => distance(a) - distance(b))[0];
  }

  function aim(chosen) {
    for (const gap of document.querySelectorAll("[data-gap]")) gap.classList.toggle("aimed", gap === chosen);
  }

  addEventListener("dragstart", ({ target }) => { dragged = target.closest?.(".step .title")?.closest(".step"); });
  addEventListener("dragend", () => aim(dragged = null));
  addEventListener("dragover", (event) => {
    if (!dragged) return;
    event.preventDefault();
    aim(gapAt(event));
  });
  addEventListener("drop", (event) => {
    if (!dragged) return;
    event.preventDefault();
    const button = dragged.querySelector("[data-action=up]"), last = (path) => JSON.parse(path).at(-1);
    const from = last(button.dataset.path), before = last(gapAt(event).dataset.gap), to = before - (before > from);
    if (to !== from) editor.perform(button, { value: to });
  });
})();
