// The keys of drop-down menus, and a place for the focus when its element leaves the page.
"use strict";

(() => {
  const STOP = ":is(a[href], button, input, select, textarea, summary):not([tabindex='-1'])";
  const stopsIn = (element) => [...element.querySelectorAll(STOP)].filter((stop) => stop.checkVisibility());
  let heirs = []; // what had the focus, the stops after it, and then those before it

  function onMenuKey(event, menu) {
    const summary = menu.firstElementChild, by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) menu.open = true;
    if (!menu.open || event.ctrlKey || event.metaKey || event.altKey) return;
    const items = stopsIn(menu.lastElementChild), place = items.indexOf(event.target);
    if (by) {
      items.at(place < 0 ? Math.min(by, 0) : (place + by) % items.length)?.focus();
    } else if (event.key === "Home" || event.key === "End") {
      items.at(event.key === "Home" ? 0 : -1)?.focus();
    } else if (event.key === "Escape") {
      summary.focus();
      menu.open = false;
    } else if (/^\S$/u.test(event.key)) {
      const onward = [...items.slice(place + 1), ...items];
      onward.find((item) => item.textContent.trim().toLowerCase().startsWith(event.key.toLowerCase()))?.focus();
    } else {
      return;
    }
    event.preventDefault();
  }

  document.addEventListener("keydown", (event) => {
    const menu = event.target.closest("#editor details.menu");
    if (menu) onMenuKey(event, menu);
  });
  document.addEventListener("toggle", ({ target }) => {
    if (target.open && target.matches(".more")) target.lastElementChild.scrollIntoView({ block: "nearest" });
  }, true);
  addEventListener("focusin", (event) => {
    for (const menu of document.querySelectorAll("#editor .menu[open]")) menu.open = menu.contains(event.target);
    const all = [...document.querySelectorAll(`#editor :is(${STOP}, :focus)`)], place = all.indexOf(event.target);
    heirs = place < 0 ? [] : [...all.slice(place), ...all.slice(0, place).reverse()];
  });
  addEventListener("pointerdown", () => { heirs = []; }, true);
  addEventListener("drawn", () => {
    const now = document.activeElement;
    if (now !== document.body && now.checkVisibility()) return;
    const current = heirs.map((old) => old.isConnected ? old : document.getElementById(old.id));
    current.find((stop) => stop?.checkVisibility())?.focus({ preventScroll: true });
  });
})();
