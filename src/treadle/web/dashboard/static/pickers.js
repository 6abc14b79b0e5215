// Adds a search to the fields for things, and a calendar to those for dates. The fields themselves stay plain text.
"use strict";

const MOST_OFFERED = 10, TYPING_PAUSE = 120; // milliseconds

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Returns the box around a field, in which its list and its buttons are placed.
function boxOf(field) {
  if (!field.parentNode.matches(".picker")) {
    const box = make("div", { className: "picker" });
    field.replaceWith(box);
    box.append(field);
  }
  return field.parentNode;
}

// Makes `input` a combobox (see the ARIA Authoring Practices) while `source` returns an address to search at.
// Returns what to call when that may have changed.
function addSearch(input, source, pick) {
  const list = make("ul", { id: `${input.id}-offered`, role: "listbox", ariaLabel: "Matches" });
  const status = make("p", { role: "status", className: "dim hint" });
  const popup = make("div", { className: "offered", hidden: true }, list, status);
  boxOf(input).append(popup);
  let things = [], active = -1, search, timer;

  function activate(place) {
    active = place;
    [...list.children].forEach((option, each) => { option.ariaSelected = String(each === place); });
    list.children[place]?.scrollIntoView({ block: "nearest" });
    if (place < 0) input.removeAttribute("aria-activedescendant");
    else input.setAttribute("aria-activedescendant", list.children[place].id);
  }

  function close() {
    clearTimeout(timer);
    search?.abort();
    activate(-1);
    popup.hidden = true;
    input.ariaExpanded = source() ? "false" : null;
  }

  function choose(thing) {
    close();
    pick(thing, things.some((other) => other !== thing && other.name === thing.name));
  }

  // The server looks through one window of things at a time, so that no request is slow.
  async function open() {
    close();
    if (!source()) return;
    const { signal } = search = new AbortController();
    let address = `${source()}?${new URLSearchParams({ text: input.value })}`;
    things = [];
    list.replaceChildren();
    status.textContent = "Searching…";
    popup.hidden = false;
    input.ariaExpanded = "true";
    try {
      while (address && things.length < MOST_OFFERED) {
        const reply = await (await fetch(address, { signal })).json();
        for (const thing of reply.things.filter(({ id }) => !things.some((known) => known.id === id))) {
          const option = make("li", { id: `${list.id}-${things.push(thing)}`, role: "option", ariaSelected: "false" });
          option.append(make("span", {}, thing.name), " ", make("span", { className: "dim hint" }, thing.detail));
          option.addEventListener("click", () => choose(thing));
          list.append(option);
        }
        address = reply.next;
      }
      const count = `${things.length || "No"} ${things.length > 1 ? "matches" : "match"}`;
      status.textContent = address ? "Type more to narrow these down" : count;
      popup.scrollIntoView({ block: "nearest" });
    } catch {
      if (!signal.aborted) status.textContent = "The search failed. A whole name or an id still works.";
    }
  }

  input.addEventListener("input", () => {
    search?.abort();
    clearTimeout(timer);
    activate(-1);
    timer = setTimeout(open, TYPING_PAUSE);
  });
  input.addEventListener("click", () => popup.hidden && open());
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!source() || event.isComposing) return;
    if (step && popup.hidden) open();
    else if (step && things.length) activate((Math.max(active + step, -1) + things.length) % things.length);
    else if (event.key === "Enter" && active >= 0) choose(things[active]);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  });
  popup.addEventListener("mousedown", (event) => event.preventDefault()); // the focus stays in the field
  // The browser's own suggestions would cover these, but Back only fills in a field that allows them.
  input.addEventListener("focus", () => { input.autocomplete = "off"; });
  const leave = () => { close(); input.removeAttribute("autocomplete"); };
  input.addEventListener("blur", leave);
  input.form.addEventListener("submit", leave);

  return () => {
    close();
    input.role = source() ? "combobox" : null;
    input.ariaAutoComplete = source() ? "list" : null;
    input.setAttribute("aria-controls", list.id);
  };
}

// Calls `update` with whether a field takes a value, and not an expression, now and whenever that may have changed.
function followHow(field, update) {
  const how = field.closest(".argument")?.querySelector("select");
  const follow = () => update(!how || how.value === "value");
  how?.addEventListener("change", follow);
  addEventListener("pageshow", follow);
  follow();
}

// Shows the lines of `field` as items, with a box that adds one. What is left in that box is sent too.
function addItems(field, placeholder, changed) {
  const input = make("input", { id: `${field.id}-add`, name: field.name, placeholder });
  const items = make("ul", { className: "items" }), label = field.labels[0];
  const lines = () => field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  field.before(items);
  field.after(input);

  function set(next) {
    field.value = next.join("\n");
    changed?.(next);
    draw();
  }

  function draw() {
    items.replaceChildren(...lines().map((line, place, all) => {
      const remove = make("button", { type: "button", className: "plain", ariaLabel: `Remove ${line}` }, "×");
      remove.addEventListener("click", () => { set(all.toSpliced(place, 1)); input.focus(); });
      return make("li", {}, make("span", { title: line }, line), remove);
    }));
  }

  function add(line = input.value.trim()) {
    input.value = "";
    if (line) set([...lines(), line]);
  }

  // On the box around the input, so that a search has the key first.
  boxOf(input).addEventListener("keydown", (event) => {
    if (event.target !== input || event.key !== "Enter" || event.defaultPrevented || event.isComposing) return;
    if (input.value.trim()) event.preventDefault();
    add();
  });
  followHow(field, (isValue) => {
    if (!isValue) add();
    field.hidden = isValue;
    items.hidden = boxOf(input).hidden = !isValue;
    label.htmlFor = isValue ? input.id : field.id;
    draw();
  });
  return { input, add };
}

// The field holds names, and the one after it holds the id behind each name that was picked.
function addThingPicker(field) {
  const picked = field.nextElementSibling;
  const ids = () => new Map(Object.entries(JSON.parse(picked.value)));
  const remember = (entries) => { picked.value = JSON.stringify(Object.fromEntries(entries)); };
  let address, update;
  if (field.nodeName === "TEXTAREA") {
    const { input, add } = addItems(field, "Add by name or id", (lines) => {
      remember([...ids()].filter(([name]) => lines.includes(name)));
      update?.();
    });
    update = addSearch(input, () => address, ({ id, name }, hasNamesake) => {
      const line = hasNamesake || (ids().get(name) ?? id) !== id ? `${name} …${id.slice(-6)}` : name;
      remember([...ids(), [line, id]]);
      add(line);
    });
  } else {
    const answer = (entries) => {
      remember(entries);
      picked.parentNode.querySelector(".candidates")?.remove(); // the question was about the earlier text
    };
    update = addSearch(field, () => address, ({ id, name }) => { field.value = name; answer([[name, id]]); });
    field.addEventListener("input", () => answer([]));
  }
  followHow(field, (isValue) => { address = isValue && field.dataset.names; update(); });
}

// A list of dates or options. The calendar fills in the box, whose date is added when the calendar opens again.
function addLinesPicker(field) {
  const { input, add } = addItems(field, field.dataset.hint);
  if (field.dataset.lines === "date") {
    addCalendar(input).addEventListener("click", () => add());
  } else {
    input.setAttribute("list", `${field.id}-choices`);
    const chosen = "insertReplacementText"; // a suggestion was taken; some browsers then give no type
    input.addEventListener("input", ({ inputType = chosen }) => inputType === chosen && add());
  }
}

// The browser's own calendar, on a field that is never seen. It deals in the clock's time, so no zone comes into it.
function addCalendar(field) {
  const isDay = field.dataset.date === "day";
  const calendar = make("input", { type: isDay ? "date" : "datetime-local", tabIndex: -1, ariaHidden: "true" });
  const button = make("button", { type: "button", className: "plain calendar", ariaLabel: "Open the calendar" });
  const parts = () => field.value.trim().match(/^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:[\d.]+)?)?/) ?? [];
  calendar.setAttribute("form", ""); // the form neither checks nor sends it
  button.setAttribute("aria-describedby", field.id);
  boxOf(field).append(calendar, button);
  button.addEventListener("click", () => {
    const [, day, time = "00:00"] = parts();
    calendar.value = !day ? "" : isDay ? day : `${day}T${time}`;
    calendar.showPicker();
  });
  calendar.addEventListener("change", () => {
    const [, , before, seconds = ""] = parts(), [day, time = before] = calendar.value.split("T");
    const clock = time === before ? time && time + seconds : time === "00:00" ? "" : time;
    field.value = day && clock ? `${day} ${clock}` : day;
  });
  return button;
}

// A row of a filter on things offers the tests, and the picker, that suit its field.
function addCondition(row) {
  const [field, test] = row.querySelectorAll("select"), input = row.querySelector("input");
  const chosen = () => field.selectedOptions[0].dataset, calendar = addCalendar(input);
  const updateSearch = addSearch(input, () => chosen().names, ({ id, name }, hasNamesake) => {
    input.value = hasNamesake || name.endsWith("…") ? `${name} #${id}` : name;
  });
  const update = () => {
    for (const option of test.options) option.hidden = chosen().tests?.split(",").includes(option.value) === false;
    calendar.hidden = chosen().kind !== "date";
    input.placeholder = chosen().hint ?? "";
    input.setAttribute("list", chosen().choices ?? "");
    updateSearch();
  };
  field.addEventListener("change", () => {
    update();
    if (test.selectedOptions[0].hidden) test.selectedIndex = 0;
  });
  addEventListener("pageshow", update);
  update();
}

document.querySelectorAll(":is(input, textarea)[data-names]").forEach(addThingPicker);
document.querySelectorAll("[data-lines][data-hint]").forEach(addLinesPicker);
document.querySelectorAll(".condition").forEach(addCondition);
document.querySelectorAll("[data-date]:not(.condition *)").forEach(addCalendar);
