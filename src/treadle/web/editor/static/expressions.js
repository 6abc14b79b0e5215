// The expression field: a combobox whose list, type, errors and value all come from the server.
// The server counts code points, and a browser counts UTF-16 units.
"use strict";

(() => {
  const TYPING_PAUSE = 80, PREVIEW_PAUSE = 350; // milliseconds
  const FIELD = "textarea[role=combobox]";
  const fieldOf = (element) => element.closest?.(".expression")?.querySelector(FIELD);
  const panelOf = (field) => field.closest(".expression").querySelector(".assist");
  const optionsOf = (field) => [...panelOf(field).querySelectorAll("[role=option]")];
  const units = (text, points) => [...text].slice(0, points).join("").length;
  const points = (text, offset) => [...text.slice(0, offset)].length;
  let asked = 0, timer, previewTimer, wantsList = false, isWriting = false;

  // Returns where each `${…}` is in a text.
  function insertsOf(field) {
    const found = "bare" in field.dataset ? [] : field.value.matchAll(/\$\{(?:"(?:\\.|[^"\\])*"|[^}"])*\}?/g);
    return [...found].map(({ 0: text, index }) => [index, index + text.length]);
  }

  const insertAround = (field) => insertsOf(field).find(([start, end]) => start < field.selectionEnd && field.selectionEnd < end);

  // Leaves the expression that the cursor is in, so that the text around it can go on.
  function finish(field) {
    field.focus();
    field.selectionStart = field.selectionEnd = insertAround(field)?.[1] ?? field.selectionEnd;
    close(field);
    editor.save(field);
  }

  // Draws the backgrounds and underlines that lie behind a field's text.
  function paint(field, errors = []) {
    const text = field.value, spans = errors.map(([start, end]) => [units(text, start), units(text, end), "wrong"]);
    for (const span of insertsOf(field)) spans.push([...span, "dynamic"]);
    const cuts = [...new Set([0, text.length, ...spans.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
    const parts = cuts.slice(1).map((end, place) => {
      const start = cuts[place], kinds = spans.filter((span) => span[0] <= start && end <= span[1]).map((span) => span[2]);
      return make("span", { className: kinds.join(" ") }, text.slice(start, end));
    });
    field.previousElementSibling.replaceChildren(...parts, "\n");
  }

  function close(field) {
    asked += 1;
    wantsList = false;
    clearTimeout(timer);
    clearTimeout(previewTimer);
    panelOf(field).replaceChildren();
    field.ariaExpanded = "false";
    field.removeAttribute("aria-activedescendant");
  }

  // Returns the server's answer about a field, unless something newer has been asked meanwhile.
  async function question(field, address, more) {
    const number = asked, text = field.value;
    await editor.settled(); // an earlier field may decide what this one can read
    if (number !== asked) return null;
    const values = { path: field.dataset.path, id: field.id, text, cursor: points(text, field.selectionEnd), ...more };
    const reply = await editor.post(address, values).catch(() => null), html = reply?.ok && await reply.text();
    return html && number === asked && text === field.value ? editor.parse(html).body.firstElementChild : null;
  }

  async function ask(field, more = {}) {
    asked += 1;
    clearTimeout(timer);
    const { assist, preview } = document.getElementById("editor").dataset, panel = panelOf(field);
    const answer = await question(field, assist, { list: wantsList ? "yes" : "", ...more });
    if (!answer || fieldOf(document.activeElement) !== field) return;
    if ("text" in answer.dataset) {
      field.value = answer.dataset.text;
      field.selectionStart = field.selectionEnd = units(field.value, Number(answer.dataset.cursor));
      editor.touch(field);
    }
    paint(field, JSON.parse(answer.dataset.errors));
    const hasPreview = "previews" in answer.dataset;
    Idiomorph.morph(panel, [...answer.children], { morphStyle: "innerHTML" });
    panel.ariaBusy = "false";
    panel.querySelector(".suggestions")?.scrollTo(0, 0);
    if (fieldOf(document.activeElement) !== field || "text" in answer.dataset && more.added) field.focus();
    field.ariaExpanded = String(optionsOf(field).length > 0);
    choose(field, panel.querySelector("[aria-selected=true]"));
    panel.scrollIntoView({ block: "nearest" });
    clearTimeout(previewTimer);
    if (hasPreview) previewTimer = setTimeout(async () => {
      const value = await question(field, preview);
      if (value) panel.querySelector(".preview")?.replaceChildren(...value.childNodes);
    }, PREVIEW_PAUSE);
  }

  // What the panel shows was for another text or cursor, until the next answer.
  function askSoon(field, pause = TYPING_PAUSE) {
    asked += 1;
    panelOf(field).ariaBusy = "true";
    panelOf(field).querySelector(".preview")?.replaceChildren();
    choose(field, null);
    clearTimeout(timer);
    timer = setTimeout(ask, pause, field);
  }

  function choose(field, chosen) {
    for (const option of optionsOf(field)) option.ariaSelected = String(option === chosen);
    if (chosen) field.setAttribute("aria-activedescendant", chosen.id);
    else field.removeAttribute("aria-activedescendant");
    chosen?.scrollIntoView({ block: "nearest" });
  }

  // Makes the change that an option or a button of the panel describes.
  function apply(field, { start, end, insert, cursor, selected = 0 }) {
    if (panelOf(field).ariaBusy === "true") return;
    field.focus();
    if (insert !== undefined) {
      field.setSelectionRange(units(field.value, start), units(field.value, end));
      isWriting = true;
      // Unlike a change of `value`, this keeps the browser's own undo.
      if (insert || start !== end) document.execCommand(insert ? "insertText" : "delete", false, insert);
      isWriting = false;
    }
    field.setSelectionRange(units(field.value, cursor - selected), units(field.value, cursor));
    wantsList = false;
    askSoon(field, 0);
  }

  function rewriteSearch(field, { remove, add } = {}) {
    const search = panelOf(field).querySelector(".search");
    const rows = [...search.querySelectorAll(".constraint")].filter((row) => row !== remove)
      .map((row) => [...[...row.querySelectorAll("select")].map((select) => select.value), row.dataset.text]);
    if (add) rows.push([add, "", ""]);
    const sort = [...search.querySelectorAll(".sorting")].map((row) => [row.querySelector("select").value, row.querySelector("input")?.checked ?? false]);
    panelOf(field).ariaBusy = "true";
    ask(field, { search: search.dataset.start, rows: JSON.stringify(rows), sort: JSON.stringify(sort), added: add ?? "" });
  }

  function onKey(event, field) {
    const options = optionsOf(field), active = options.find((option) => option.ariaSelected === "true");
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key], isOpen = panelOf(field).childElementCount > 0;
    const hasLines = "lines" in field.dataset || field.value.includes("\n");
    if (by && options.length && !event.altKey) {
      choose(field, options.at(active ? (options.indexOf(active) + by) % options.length : Math.min(by, 0)));
    } else if (by > 0 && (event.altKey || !hasLines) || event.key === " " && event.ctrlKey) {
      wantsList = true;
      askSoon(field, 0);
    } else if (["Enter", "Tab"].includes(event.key) && active && !event.shiftKey) {
      apply(field, active.dataset);
    } else if (event.key === "Enter" && !event.shiftKey && (!hasLines || insertAround(field) || event.ctrlKey || event.metaKey)) {
      finish(field);
    } else if (event.key === "Escape" && isOpen) {
      close(field);
    } else {
      if (isOpen && ["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) askSoon(field);
      return;
    }
    event.preventDefault();
  }

  document.addEventListener("keydown", (event) => {
    const field = fieldOf(event.target);
    if (!field || event.isComposing) return;
    if (event.target === field) return onKey(event, field);
    if (event.key !== "Escape") return;
    event.preventDefault();
    field.focus();
  });
  addEventListener("input", ({ target }) => {
    if (!target.matches(FIELD)) return;
    paint(target);
    wantsList &&= isWriting;
    askSoon(target);
  });
  addEventListener("change", ({ target }) => {
    if (target.closest(".search")) rewriteSearch(fieldOf(target), { add: target.matches(".another") && target.value || undefined });
  });
  // The field keeps the focus while its panel is used.
  addEventListener("mousedown", (event) => {
    if (event.target.closest(".assist, [data-insert-data]") && !event.target.closest("select, input, label")) event.preventDefault();
  });
  addEventListener("click", ({ target }) => {
    const field = fieldOf(target), change = target.closest(".assist [data-cursor]");
    if (!field) return;
    if (change) apply(field, change.dataset);
    else if (target.closest(".constraint .remove")) rewriteSearch(field, { remove: target.closest(".constraint") });
    else if (target.matches("[data-done]")) finish(field);
    else if (target === field || target.closest("[data-insert-data]")) {
      wantsList = target !== field;
      field.focus();
      askSoon(field, 0);
    }
  });
  addEventListener("focusout", ({ target, relatedTarget }) => {
    const field = fieldOf(target);
    if (field && target.isConnected && (relatedTarget || target === field) && fieldOf(relatedTarget ?? {}) !== field) close(field);
  });
  addEventListener("pointerdown", ({ target }) => {
    for (const field of document.querySelectorAll(`.expression:has(.assist > *) ${FIELD}`)) if (fieldOf(target) !== field) close(field);
  });

  function paintAll() {
    for (const field of document.querySelectorAll(FIELD)) if (field.previousElementSibling.textContent !== `${field.value}\n`) paint(field);
  }

  addEventListener("drawn", paintAll);
  paintAll();
})();
