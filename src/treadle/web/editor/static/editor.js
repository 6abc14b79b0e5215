// Sends each edit to the server, one at a time and in order, and redraws the page from the reply.
// An element with `data-do` names an edit, and `data-path` its place. A field counts as unsaved until the server has
// its text, and no redraw touches an unsaved field.
"use strict";

const editor = (() => {
  const RETRY = 2000; // milliseconds
  const FIELD = "[data-do]:is(input, textarea, select)";
  const KEEP_PATHS = ["set", "rename", "add"]; // after a rename, the same elements have the new paths
  const unsaved = new Map(); // each field, with the layout in which it was first changed
  const kept = () => `treadle unsaved ${location.pathname}`;
  const root = () => document.getElementById("editor");
  let queue = Promise.resolve(), waiting = 0, shifting = 0;
  let layout = 0; // rises whenever paths may have come to mean other places
  let gestures = 0; // so that a late reply does not take the focus from someone who has moved on

  function post(address, values, options = {}) {
    const { csrf, revision } = root().dataset;
    const body = new URLSearchParams({ csrf, revision, back: location.pathname + location.search, ...values });
    return fetch(address, { method: "POST", body, ...options });
  }

  const parse = (text) => new DOMParser().parseFromString(text, "text/html");
  // Not the note about the app's files, which every page may have.
  const reasonIn = (page) => page.querySelector(".note.bad:not([data-region] *)")?.textContent;

  // Puts work in line. While work that can shift paths is pending, no field takes typing.
  function enqueue(work, shifts = false) {
    waiting += 1;
    shifting += shifts;
    mark();
    queue = queue.then(work).catch(reportError).finally(() => {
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

  async function untilAnswered(request) {
    for (;;) {
      const reply = await request().catch(() => null);
      const trouble = !reply || reply.status > 501 && !reply.headers.has("content-security-policy") ? "Offline"
        : reply.status === 401 ? "Signed out" : null;
      for (const note of document.querySelectorAll("[data-trouble]")) note.hidden = note.dataset.trouble !== trouble;
      if (!trouble) return reply;
      await new Promise((resolve) => setTimeout(resolve, RETRY));
      await renewToken();
    }
  }

  // Signing in again begins a session with a token of its own.
  async function renewToken() {
    const text = await fetch(location.href).then((reply) => reply.text(), () => "");
    root().dataset.csrf = parse(text).getElementById("editor")?.dataset.csrf ?? root().dataset.csrf;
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
    const page = parse(await reply.text()), next = page.getElementById("editor"), address = new URL(reply.url);
    if (!next) return refuse(reasonIn(page));
    while (isPressing) await new Promise(requestAnimationFrame); // or a button would move from under the pointer
    address.searchParams.delete("focus");
    history[address.pathname === location.pathname ? "replaceState" : "pushState"](null, "", address);
    document.title = page.title;
    if (next.dataset.revision - root().dataset.revision > edits) layout += 1;
    Idiomorph.morph(root(), next, { callbacks });
    for (const field of unsaved.keys()) if (!field.isConnected) refuse("Its field has left the page.", forget(field));
    mark();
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

  // Says why an edit was not made, and keeps the text that it held in sight.
  function refuse(message, text) {
    const note = document.getElementById("refused"), inDialog = document.querySelector("dialog[open] [role=alert]");
    if (inDialog) return inDialog.replaceChildren(message);
    document.querySelector("dialog[open]")?.close();
    note.querySelector("p").textContent = message ?? "The server could not do that. Its log says why.";
    note.querySelector("label").hidden = !text;
    note.querySelector("textarea").value = text ?? "";
    note.hidden = false;
  }

  function forget(field) {
    unsaved.delete(field);
    remember();
    return field.value;
  }

  // A reload must not lose what is being typed.
  function remember() {
    const edits = [...unsaved.keys()].filter((field) => field.dataset.do === "set").map(editOf);
    sessionStorage.setItem(kept(), JSON.stringify({ revision: root().dataset.revision, edits }));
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
    const reply = await untilAnswered(() => post(edit.to ?? root().dataset.edits, seen === layout ? edit : { ...edit, revision: "" }));
    if (reply.ok) {
      made();
      await draw(reply, focuses, Number(KEEP_PATHS.includes(edit.do)));
    } else {
      const isTyped = ["set", "rename"].includes(edit.do);
      refuse(reasonIn(parse(await reply.text())), isTyped && edit.value);
    }
    return reply.ok;
  }

  function save(field) {
    if (!unsaved.has(field)) return queue;
    return enqueue(async () => {
      if (!unsaved.has(field)) return;
      const edit = editOf(field); // only now, since a rename ahead of it changes its path
      const settle = () => JSON.stringify(editOf(field)) === JSON.stringify(edit) && forget(field);
      if (await submit(edit, { seen: unsaved.get(field), made: settle })) return remember();
      settle();
      await reload();
    });
  }

  const saveAll = () => { for (const field of unsaved.keys()) save(field); };

  function perform(element, more = {}) {
    saveAll();
    document.getElementById("refused").hidden = true;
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
      enqueue(() => location.assign(link.href));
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
  addEventListener("popstate", () => enqueue(reload));
  // The files may have been changed in another program, or the draft in another tab.
  addEventListener("focus", () => { if (!waiting && !unsaved.size) enqueue(() => unsaved.size || reload()); });
  addEventListener("pageshow", ({ persisted }) => persisted && enqueue(reload));
  document.addEventListener("visibilitychange", () => document.hidden && saveAll());

  const { revision, edits = [] } = JSON.parse(sessionStorage.getItem(kept()) ?? "{}");
  sessionStorage.removeItem(kept());
  edits.forEach((edit, place) => enqueue(() => submit(place ? edit : { ...edit, revision }), true));
  addEventListener("load", () => enqueue(() => gestures || focusMarked()));

  return { post, parse, perform, save, touch, settled: () => queue };
})();
