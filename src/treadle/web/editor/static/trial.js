// Moves through a trial's steps and runs, and waits for a trial that is under way.
"use strict";

(() => {
  const steps = () => [...document.querySelectorAll("[data-step]")];
  let chosen = null; // the id of the step that a person has moved to, which stays from run to run

  function show(step) {
    for (const each of steps()) each.ariaCurrent = each === step ? "step" : null;
    const run = document.querySelector(".run-list > [aria-current]"), list = run?.parentElement;
    if (run && (run.offsetTop < list.scrollTop || run.offsetTop + run.offsetHeight > list.scrollTop + list.clientHeight)) {
      list.scrollTop = run.offsetTop - list.clientHeight / 2;
    }
  }

  function move(by) {
    const next = steps()[steps().findIndex((each) => each.ariaCurrent) + by];
    if (!next) return;
    chosen = next.id;
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest" });
  }

  // A key that is pressed before the last one's redraw goes on from the run that this draws.
  async function turn(id) {
    while (document.getElementById("editor").ariaBusy === "true") await editor.settled();
    document.getElementById(id)?.click();
  }

  addEventListener("focusin", ({ target }) => { if (target.closest("[data-step]")) show(target.closest("[data-step]")); });
  addEventListener("drawn", () => {
    const { dataset } = document.getElementById("editor");
    if (!steps().length) return;
    if (document.getElementById(chosen) && !document.querySelector(".stop")) dataset.focus = chosen;
    show(document.getElementById(dataset.focus));
  });
  addEventListener("click", ({ target }) => {
    if (target.closest("[data-by]")) move(Number(target.closest("[data-by]").dataset.by));
    else if (target.closest("[data-step]")) chosen = target.closest("[data-step]").id;
  });
  addEventListener("keydown", (event) => {
    const { key, target } = event, by = { ArrowDown: 1, ArrowUp: -1 }[key], to = { ArrowLeft: "earlier", ArrowRight: "later" }[key];
    if (!steps().length || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (target.closest("input, textarea, select, #trial-values")) return;
    if (by) move(by);
    else if (to) turn(to);
    else if (key === "Enter" && target.matches("[data-step]")) target.querySelector(":scope > .heading > [data-edit]")?.click();
    else return;
    event.preventDefault();
  });
  // What was typed into a step just before the click must be in the draft that is tried.
  addEventListener("submit", async (event) => {
    if (event.target.id !== "try-again") return;
    event.preventDefault();
    await editor.settled();
    document.getElementById("try-again").submit();
  });
  if (document.querySelector("[data-trying]")) editor.untilGone("[data-trying]").then(() => location.replace(location.href));
})();
