// The expression field: a combobox whose marks, list, type, errors and value all come from the server.
// The server counts code points, and a browser counts UTF-16 units.
"use strict";

(() => {
  const TYPING_PAUSE = 80, PREVIEW_PAUSE = 350; // milliseconds
  const FIELD = "textarea[role=combobox]";
  const fieldOf = (element) => element?.closest?.(".expression")?.querySelector(FIELD);
  const twinOf = (field) => field.parentElement.querySelector(".behind");
  const panelOf = (field) => field.parentElement.querySelector(".assist");
  const isStale = (field) => panelOf(field).ariaBusy === "true"; // the panel is about another text or cursor
  const isOpen = (field) => panelOf(field).ariaBusy !== null;
  const optionsOf = (field) => isStale(field) ? [] : [...panelOf(field).querySelectorAll("[role=option]")];
  const units = (text, points) => [...text].slice(0, points).join("").length;
  const points = (text, offset) => [...text.slice(0, offset)].length;
  const fromEnd = (field) => field.value.length - field.selectionEnd;
  const painted = new WeakMap(); // each field's text when it was last painted, and its marks in code points
  let asked = 0, timer;
  let shown; // the text that the open panel is about
  let quotedAt = null; // where the cursor was put between a text's quotes, counted from the end so that typing keeps it

  // Returns the smallest change that makes one text into another.
  function difference(oldText, newText) {
    const old = [...oldText], now = [...newText];
    let start = 0, end = old.length, newEnd = now.length;
    while (start < end && start < newEnd && old[start] === now[start]) start += 1;
    while (start < end && start < newEnd && old[end - 1] === now[newEnd - 1]) [end, newEnd] = [end - 1, newEnd - 1];
    return { start, end, insert: now.slice(start, newEnd).join(""), growth: newEnd - end };
  }

  // Draws a field's text in its twin. A mark is a start, an end and a class.
  function paint(field, marks) {
    const text = [...field.value], cuts = [...new Set([0, text.length, ...marks.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
    const parts = cuts.slice(1).map((end, place) => {
      const start = cuts[place], kinds = marks.filter((mark) => mark[0] <= start && end <= mark[1]).map((mark) => mark[2]);
      return make("span", { className: kinds.join(" ") }, text.slice(start, end).join(""));
    });
    twinOf(field).replaceChildren(...parts, "\n");
    painted.set(field, { text: field.value, marks });
  }

  // Until the server has read a new text, the old marks move with it.
  function followText(field) {
    const { text, marks } = painted.get(field) ?? { text: "", marks: [] }, { start, end, growth } = difference(text, field.value);
    const moved = marks.map(([from, to, kind]) => [from < start ? from : Math.max(from, end) + growth, to <= start ? to : to < end ? start : to + growth, kind]);
    paint(field, "bare" in field.dataset ? [[0, [...field.value].length, "dynamic"]] : moved.filter(([from, to, kind]) => from < to && kind !== "chosen"));
  }

  const paintSaved = (field) => field.value === field.defaultValue ? paint(field, JSON.parse(field.dataset.marks)) : followText(field);

  // Returns where the `${…}` that has the cursor ends.
  function endOfInsert(field) {
    const cursor = points(field.value, field.selectionEnd), marks = "bare" in field.dataset ? [] : painted.get(field).marks;
    const around = marks.find(([start, end, kind]) => kind === "dynamic" && start < cursor && cursor < end);
    return around && units(field.value, around[1]);
  }

  // Leaves the expression that the cursor is in, so that the text around it can go on.
  function finish(field) {
    field.focus();
    field.selectionStart = field.selectionEnd = endOfInsert(field) ?? field.selectionEnd;
    close(field);
    editor.save(field);
  }

  function dropQuestions(field) {
    asked += 1;
    clearTimeout(timer);
    choose(field, null);
  }

  function close(field) {
    dropQuestions(field);
    quotedAt = null;
    panelOf(field).replaceChildren();
    panelOf(field).ariaBusy = null;
    field.ariaExpanded = "false";
    paintSaved(field);
  }

  // Returns the server's answer about a field, unless it has changed or something newer has been asked meanwhile.
  async function question(field, address, more) {
    const number = asked, text = field.value, cursor = points(text, field.selectionEnd);
    await editor.settled(); // an earlier field may decide what this one can read
    if (number !== asked) return null;
    const html = await editor.post(address, { path: field.dataset.path, id: field.id, text, cursor, ...more })
      .then((reply) => reply.ok && reply.text()).catch(() => null);
    return html && number === asked && text === field.value ? editor.parse(html).body.firstElementChild : null;
  }

  function ask(field, more = {}, pause = 0) {
    dropQuestions(field);
    panelOf(field).ariaBusy = "true";
    panelOf(field).querySelector(".preview")?.replaceChildren();
    timer = setTimeout(async () => show(field, await question(field, document.getElementById("editor").dataset.assist, more), more), pause);
  }

  function show(field, answer, { added }) {
    const panel = panelOf(field), focused = document.activeElement;
    if (!answer || fieldOf(focused) !== field) return;
    if ("text" in answer.dataset) {
      write(field, { ...difference(field.value, answer.dataset.text), cursor: answer.dataset.cursor });
      dropQuestions(field);
      if (!added) focused.focus();
    }
    if ("quoting" in answer.dataset) quotedAt = fromEnd(field);
    paint(field, JSON.parse(answer.dataset.marks));
    Idiomorph.morph(panel, [...answer.children], { morphStyle: "innerHTML" });
    panel.ariaBusy = "false";
    shown = field.value;
    panel.querySelector(".suggestions")?.scrollTo(0, 0);
    if (fieldOf(document.activeElement) !== field) field.focus(); // its row has gone
    field.ariaExpanded = String(optionsOf(field).length > 0);
    choose(field, panel.querySelector("[aria-selected=true]"));
    panel.scrollIntoView({ block: "nearest" });
    if (!("lines" in field.dataset)) field.scrollIntoView({ block: "nearest" }); // where both do not fit
    if (panel.querySelector(".preview")) timer = setTimeout(async () => {
      const value = await question(field, document.getElementById("editor").dataset.preview);
      if (value) panel.querySelector(".preview").replaceChildren(...value.childNodes);
    }, PREVIEW_PAUSE);
  }

  function choose(field, chosen) {
    for (const option of optionsOf(field)) option.ariaSelected = String(option === chosen);
    if (chosen) field.setAttribute("aria-activedescendant", chosen.id);
    else field.removeAttribute("aria-activedescendant");
    chosen?.scrollIntoView({ block: "nearest" });
  }

  function write(field, { start, end, insert, cursor, selected = 0 }) {
    field.focus();
    if (insert || start !== end) {
      field.setSelectionRange(units(field.value, start), units(field.value, end));
      document.execCommand(insert ? "insertText" : "delete", false, insert); // unlike a new `value`, this can be undone
    }
    field.setSelectionRange(units(field.value, cursor - selected), units(field.value, cursor));
  }

  // Makes the change that an option or a button of the panel describes.
  function apply(field, change) {
    if (isStale(field) || field.readOnly) return;
    write(field, change);
    if ("done" in change) return finish(field);
    quotedAt = "quoting" in change ? fromEnd(field) : null;
    // Enter must leave new dynamic data even before the server has marked it.
    if (change.insert?.startsWith("${")) paint(field, [...painted.get(field).marks, [+change.start, +change.start + [...change.insert].length, "dynamic"]]);
    ask(field, { moved: change.moved ?? "" });
  }

  function rewriteSearch(field, remove) {
    if (shown !== field.value) return; // the rows lack what has been typed since
    const search = panelOf(field).querySelector(".search");
    if (remove) remove.hidden = true;
    const rows = [...search.querySelectorAll(".constraint:not([hidden])")].map((row) => [...[...row.querySelectorAll("select")].map((select) => select.value), row.dataset.text]);
    const add = search.querySelector(".another").value;
    if (add) rows.push([add, "", ""]);
    const sort = [...search.querySelectorAll(".sorting")].map((row) => [row.querySelector("select").value, row.querySelector("input")?.checked ?? false]);
    ask(field, { search: search.dataset.start, rows: JSON.stringify(rows), sort: JSON.stringify(sort), ignores: search.querySelector(".ignores:checked") ? "yes" : "", added: add });
  }

  function onKey(event, field) {
    const options = optionsOf(field), active = options.find((option) => option.ariaSelected === "true");
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key], isShown = panelOf(field).childElementCount > 0;
    const hasLines = "lines" in field.dataset || field.value.includes("\n");
    if (by && options.length && !event.altKey) {
      choose(field, options.at(active ? (options.indexOf(active) + by) % options.length : Math.min(by, 0)));
    } else if (by > 0 && (event.altKey || !hasLines) || event.key === " " && event.ctrlKey) {
      ask(field, { moved: "yes", list: "yes" });
    } else if (["Enter", "Tab"].includes(event.key) && active && !event.shiftKey) {
      apply(field, active.dataset);
    } else if (event.key === "Enter" && !event.shiftKey && (!hasLines || endOfInsert(field) || event.ctrlKey || event.metaKey)) {
      finish(field);
    } else if (event.key === "Escape" && isShown) {
      close(field);
    } else {
      if (/^(Arrow|Page|Home|End)/.test(event.key) && isOpen(field)) ask(field, { moved: "yes" }, TYPING_PAUSE);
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
  // In a text, a quote or a backslash is written with a backslash before it. The two are typed and deleted as one.
  addEventListener("beforeinput", (event) => {
    const { target: field, data, inputType } = event;
    if (!field.matches(FIELD) || fromEnd(field) !== quotedAt || !event.cancelable) return;
    if (inputType === "deleteContentBackward" && field.selectionStart === field.selectionEnd) {
      const before = field.value.slice(0, field.selectionEnd);
      if (/(?<!\\)(\\\\)*\\["\\]$/.test(before)) field.selectionStart -= 2;
      else if (before.endsWith('"')) quotedAt = null;
    } else if (/["\\]/.test(data ?? "")) {
      event.preventDefault();
      document.execCommand("insertText", false, data.replace(/["\\]/g, "\\$&"));
    }
  });
  addEventListener("input", ({ target }) => {
    if (!target.matches(FIELD)) return;
    followText(target);
    ask(target, {}, TYPING_PAUSE);
  });
  for (const name of ["compositionstart", "compositionend"]) addEventListener(name, ({ target }) => {
    if (target.matches(FIELD)) twinOf(target).classList.toggle("composing", name === "compositionstart");
  });
  addEventListener("change", ({ target }) => {
    if (target.closest(".search")) rewriteSearch(fieldOf(target));
  });
  // The field keeps the focus while its panel is used.
  addEventListener("mousedown", (event) => {
    if (event.target.closest(".assist, [data-insert-data]") && !event.target.closest("select, input, label")) event.preventDefault();
  });
  addEventListener("click", ({ target }) => {
    const field = fieldOf(target), change = target.closest(".assist [data-cursor]");
    if (!field) return;
    if (change) apply(field, change.dataset);
    else if (target.closest(".constraint .remove")) rewriteSearch(field, target.closest(".constraint"));
    else if (target.matches("[data-done]")) finish(field);
    else if (target === field || target.closest("[data-insert-data]")) {
      field.focus();
      ask(field, { moved: "yes", list: target === field ? "" : "yes" });
    }
  });
  addEventListener("focusout", ({ target, relatedTarget }) => {
    const field = fieldOf(target);
    if (field && target.isConnected && (relatedTarget || target === field) && fieldOf(relatedTarget) !== field) close(field);
  });
  addEventListener("pointerdown", ({ target }) => {
    for (const field of document.querySelectorAll(`.expression:has(.assist > *) ${FIELD}`)) if (fieldOf(target) !== field) close(field);
  });

  // A redraw brings new marks and, as after an undo, perhaps a text that an open panel is not about.
  function paintAll() {
    for (const field of document.querySelectorAll(FIELD)) {
      if (!isOpen(field)) paintSaved(field);
      else if (painted.get(field)?.text !== field.value) close(field);
    }
  }

  addEventListener("drawn", paintAll);
  paintAll();
})();
