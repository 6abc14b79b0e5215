// Sends each edit to the server, one at a time and in order, and redraws the page from the reply.
// An element with `data-do` names an edit, and `data-path` its place. A field counts as unsaved until the server has
// its text, and no redraw touches an unsaved field.
"use strict";

const editor = (() => {
  const RETRY = 2000, POLL = 700; // milliseconds
  const LONGEST_AFTER_CLOSING = 30000; // characters. A browser sends only short requests for a page that has closed
  const FIELD = "[data-do]:is(input, textarea, select)";
  const KEEP_PATHS = ["set", "rename", "add"]; // after a rename, the same elements have the new paths
  const unsaved = new Map(); // each field, with the layout in which it was first changed
  const kept = () => `treadle unsaved ${location.pathname}`;
  const REFUSED = "treadle refused";
  const root = () => document.getElementById("editor");
  let queue = Promise.resolve(), waiting = 0, shifting = 0, isWatching = false;
  const restored = JSON.parse(sessionStorage.getItem(kept()) ?? "[]"); // what was unsaved at a reload, until it is sent
  let layout = 0; // rises whenever paths may have come to mean other places
  let gestures = 0; // so that a late reply does not take the focus from someone who has moved on

  function post(address, values, options = {}) {
    const { csrf, revision } = root().dataset;
    const body = new URLSearchParams({ csrf, revision, back: location.pathname + location.search, ...values });
    return fetch(address, { method: "POST", body, keepalive: document.hidden && String(body).length < LONGEST_AFTER_CLOSING, ...options });
  }

  const parse = (text) => new DOMParser().parseFromString(text, "text/html");
  // Not the note about the app's files, which every page may have.
  const reasonIn = (page) => page.querySelector(".note.bad:not([data-region] *)")?.textContent;

  // Puts work in line. While work that can shift paths is pending, no field takes typing.
  function enqueue(work, shifts = false) {
    waiting += 1;
    shifting += shifts;
    mark();
    queue = queue.then(() => work()).catch(reportError).finally(() => {
      waiting -= 1;
      shifting -= shifts;
      mark();
    });
    return queue;
  }

  function mark() {
    root().ariaBusy = String(waiting > 0);
    for (const field of root().querySelectorAll(`${FIELD}:not(select, [type=checkbox])`)) field.readOnly = shifting > 0;
  }

  const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));
  // A reply that breaks off counts as none.
  const whole = (request) => request.then(async (reply) => Object.assign(reply, { page: parse(await reply.text()) })).catch(() => null);

  // Returns the reply, with its `page`. Typed text also waits for a draft that is going live.
  async function untilAnswered(request, isTyped = false) {
    for (;;) {
      const reply = await whole(request());
      if (reply?.status === 403 && await renewToken()) continue;
      const trouble = !reply || reply.status > 501 && !reply.headers.has("content-security-policy") ? "Offline"
        : reply.status === 401 ? "Signed out" : reply.status === 423 && isTyped ? "Going live" : null;
      for (const note of document.querySelectorAll("[data-trouble]")) note.hidden = note.dataset.trouble !== trouble;
      if (!trouble) return reply;
      await pause(RETRY);
    }
  }

  // Signing in again begins a session with a token of its own. Returns whether there is a new one.
  async function renewToken() {
    const old = root().dataset.csrf, reply = await whole(fetch(location.href));
    root().dataset.csrf = reply?.page.querySelector("[name=csrf]")?.value ?? old;
    return root().dataset.csrf !== old;
  }

  // Waits until the server draws this page without something that marks work under way.
  async function untilGone(selector) {
    do await pause(POLL);
    while ((await untilAnswered(() => fetch(location.href))).page.querySelector(selector));
  }

  async function watchGoingLive() {
    if (isWatching || !root().querySelector("[data-going-live]")) return;
    isWatching = true;
    await untilGone("[data-going-live]");
    isWatching = false;
    enqueue(reload);
  }

  const isUnsaved = (element) => unsaved.has(element.nodeName === "OPTION" ? element.closest("select") : element);

  const callbacks = {
    beforeNodeMorphed: (old) => !old.hasAttribute?.("data-kept"),
    beforeAttributeUpdated(name, element) {
      if (["value", "checked", "selected"].includes(name)) return !isUnsaved(element) && !element.closest("[data-new]");
      return !(name === "open" || element.role === "combobox" && ["aria-expanded", "aria-activedescendant"].includes(name));
    },
  };

  // `edits` is how many of the draft's new revisions leave every path as it was.
  async function draw(reply, focuses, edits = 0) {
    const { page } = reply, next = page.getElementById("editor"), address = new URL(reply.url);
    if (!next) return refuse(reasonIn(page));
    while (isPressing) await new Promise(requestAnimationFrame); // or a button would move from under the pointer
    address.searchParams.delete("focus");
    sessionStorage.removeItem(kept()); // the address may change
    history[address.pathname === location.pathname ? "replaceState" : "pushState"](null, "", address);
    document.title = page.title;
    const ahead = next.dataset.revision - root().dataset.revision;
    if (ahead > edits || ahead < 0) layout += 1;
    Idiomorph.morph(root(), next, { callbacks });
    for (const field of unsaved.keys()) if (!field.isConnected) refuse("Its field has left the page.", forget(field));
    mark();
    remember();
    watchGoingLive();
    dispatchEvent(new Event("drawn"));
    if (focuses === gestures) focusMarked();
  }

  function focusMarked() {
    const target = document.getElementById(root().dataset.focus);
    target?.focus({ preventScroll: true });
    (target?.closest(".row, .node") ?? target)?.scrollIntoView({ block: "nearest" });
    if (target?.matches("textarea")) target.setSelectionRange(target.value.length, target.value.length);
    if (target?.role === "combobox" && !target.value) target.click();
  }

  // Says why an edit was not made. The text that it held stays in sight, on every page, until the note is closed.
  function refuse(message, text) {
    const note = document.getElementById("refused"), inDialog = document.querySelector("dialog[open] [role=alert]");
    message ??= "The server could not do that. Its log says why.";
    if (inDialog && !text) return inDialog.replaceChildren(message);
    if (!text) document.querySelector("dialog[open]")?.close();
    const texts = [...new Set([...refusedTexts(), text])].filter(Boolean);
    sessionStorage.setItem(REFUSED, JSON.stringify(texts));
    note.querySelector("p").textContent = message;
    note.querySelector("label").hidden = !texts.length;
    Object.assign(note.querySelector("textarea"), { value: texts.join("\n"), rows: Math.min(texts.length || 1, 5) });
    note.hidden = false;
  }

  const refusedTexts = () => JSON.parse(sessionStorage.getItem(REFUSED) ?? "[]");

  function forget(field) {
    unsaved.delete(field);
    remember();
    return field.value;
  }

  // A reload must not lose what is being typed.
  function remember() {
    const typed = [...unsaved].filter(([field]) => field.dataset.do === "set");
    const edits = typed.map(([field, seen]) => ({ edit: editOf(field), revision: seen === layout && root().dataset.revision }));
    sessionStorage.setItem(kept(), JSON.stringify([...restored, ...edits]));
  }

  function editOf(element) {
    const { do: name, path = "", value = "", ...more } = element.dataset, edit = { ...more, do: name, path, value };
    const fields = element.matches("form") ? element : element.matches(FIELD) ? element.closest(".control") : null;
    if (element.matches(FIELD)) edit.value = element.value;
    for (const field of fields?.elements ?? fields?.querySelectorAll("[name]:not([data-kept] *)") ?? []) {
      if (field.name && (field.type !== "checkbox" || field.checked)) edit[field.name] = field.value;
    }
    return edit;
  }

  const reload = async (address = location.href, focuses = null) => draw(await untilAnswered(() => fetch(address)), focuses);

  // Returns whether the edit was made. One from an earlier layout has no revision, so the server refuses it.
  async function submit(edit, { seen = layout, focuses = null, made = () => {} } = {}) {
    const isTyped = ["set", "rename"].includes(edit.do);
    const sent = { ...edit, form: crypto.getRandomValues(new Uint32Array(3)).join("-") }; // so that it is made once
    const reply = await untilAnswered(() => post(edit.to ?? root().dataset.edits, seen === layout ? sent : { ...sent, revision: "" }), isTyped);
    if (reply.ok) {
      made();
      await draw(reply, focuses, Number(KEEP_PATHS.includes(edit.do)));
    } else {
      refuse(reasonIn(reply.page), isTyped && edit.value);
    }
    return reply.ok;
  }

  function save(field) {
    if (!unsaved.has(field)) return queue;
    return enqueue(async () => {
      if (!unsaved.has(field)) return;
      const edit = editOf(field); // only now, since a rename ahead of it changes its path
      const settle = () => JSON.stringify(editOf(field)) === JSON.stringify(edit) && forget(field);
      if (await submit(edit, { seen: unsaved.get(field), made: settle })) return;
      settle();
      await reload();
    });
  }

  const saveAll = () => { for (const field of unsaved.keys()) save(field); };

  function perform(element, more = {}) {
    saveAll();
    if (!refusedTexts().length) document.getElementById("refused").hidden = true;
    element.closest(".menu")?.removeAttribute("open");
    const asked = { ...editOf(element), ...more }, focuses = gestures, name = element.matches(".new-entry") && element.elements.value;
    const seen = "repeats" in element.dataset ? undefined : layout;
    const made = () => {
      element.querySelector("[role=alert]")?.replaceChildren();
      element.closest("dialog")?.close();
    };
    if (name) name.value = "";
    return enqueue(async () => {
      const path = element.isConnected && element.dataset.path || asked.path; // a rename ahead of it changes that
      if (await submit({ ...asked, path }, { seen, focuses, made })) return;
      if (name) name.value ||= asked.value;
      await reload();
    }, !KEEP_PATHS.includes(asked.do));
  }

  function go(link) {
    saveAll();
    const focuses = gestures, { href } = link;
    // A rename ahead of it may change the address. Only a link with an id is sure to stay the same link.
    enqueue(() => reload(link.id && link.isConnected ? link.href : href, focuses));
  }

  function touch(field) {
    if (!unsaved.has(field)) unsaved.set(field, layout);
    remember();
  }

  for (const name of ["input", "pointerdown"]) addEventListener(name, ({ target }) => { gestures += !target.closest?.("dialog"); }, true);
  addEventListener("input", ({ target }) => { if (target.matches(FIELD)) touch(target); });
  addEventListener("change", ({ target }) => { if (target.matches(`${FIELD}:is(select, [type=checkbox])`)) save(target); });
  addEventListener("focusout", ({ target, relatedTarget }) => {
    const control = target.closest(".control");
    if (control && !control.contains(relatedTarget)) for (const field of control.querySelectorAll(FIELD)) save(field);
  });
  addEventListener("submit", (event) => {
    if (!event.target.dataset.do) return;
    event.preventDefault();
    perform(event.target);
  });
  addEventListener("click", (event) => {
    const { target } = event, button = target.closest("button[data-do]"), link = target.closest("a[href]");
    if (target.closest(".toast [data-close]")) target.closest(".toast").hidden = true;
    if (target.closest("#refused [data-close]")) sessionStorage.removeItem(REFUSED);
    if (target.closest("dialog [data-close]")) target.closest("dialog").close();
    if (target.closest("[data-opens]")) document.getElementById(target.closest("[data-opens]").dataset.opens).showModal();
    // The second half of a double click would act on whatever has moved into the first one's place.
    if (button && button.ariaDisabled !== "true" && (event.detail < 2 || "repeats" in button.dataset)) perform(button);
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (link.pathname === location.pathname && link.closest("#editor")) {
      event.preventDefault();
      link.closest(".menu")?.removeAttribute("open");
      go(link);
    } else if (waiting || unsaved.size) {
      event.preventDefault();
      saveAll();
      const refused = refusedTexts().length;
      enqueue(() => refusedTexts().length > refused || location.assign(link.href));
    }
  });
  addEventListener("keydown", (event) => {
    const { target, shiftKey } = event, key = event.key.toLowerCase();
    if (event.defaultPrevented || event.isComposing) return;
    if (key === "enter" && target.matches(`input${FIELD}`)) save(target);
    if (key === "escape" && target.matches("input[data-do=rename]")) target.value = target.defaultValue;
    if (!(event.ctrlKey || event.metaKey) || event.altKey) return;
    const name = key === "y" || key === "z" && shiftKey ? "redo" : key === "z" ? "undo" : null;
    const isTyping = unsaved.has(target) || target.matches("[data-new], dialog *") && target.value;
    if (key === "s") saveAll();
    else if (name && !isTyping) perform(document.getElementById(name));
    else return;
    event.preventDefault();
  });
  addEventListener("popstate", () => {
    saveAll();
    enqueue(reload);
  });
  // The files may have been changed in another program, or the draft in another tab.
  addEventListener("focus", () => { if (!waiting && !unsaved.size) enqueue(() => unsaved.size || reload()); });
  addEventListener("pageshow", ({ persisted }) => persisted && enqueue(reload));
  document.addEventListener("visibilitychange", () => document.hidden && saveAll());

  if (refusedTexts().length) refuse("An earlier edit was refused. Copy its text if you need it.");
  for (const { edit, revision } of restored) {
    const seen = revision === root().dataset.revision ? layout : null;
    enqueue(async () => {
      await submit(edit, { seen });
      restored.shift();
      remember();
    }, true);
  }
  watchGoingLive();
  addEventListener("load", () => enqueue(() => gestures || focusMarked()));

  return { post, parse, perform, save, touch, untilGone, settled: () => queue };
})();
