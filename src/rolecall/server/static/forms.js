"use strict";
// Form controls, dialogs, tables and error messages.

let datalistCount = 0;

/** Create a labelled input, with `suggestions` as its autocomplete list. */
function createField(label, name, value = "", { suggestions = [], ...attributes } = {}) {
  const list = `suggestions-${datalistCount++}`;
  const input = el("input", { name, value, list, autocomplete: "off", maxlength: 100, ...attributes });
  input.addEventListener("focus", () => input.select());
  const options = [...new Set(suggestions)].map((suggestion) => el("option", { value: suggestion }));
  return [el("label.field", {}, label, input), el("datalist", { id: list }, options)];
}

/** Each of `choices` is a value, or [value, text]. */
function createSelect(label, name, choices, selectedValue) {
  const options = choices.map((choice) => {
    const [value, text] = Array.isArray(choice) ? choice : [choice, choice];
    return el("option", { value, selected: value === selectedValue }, text);
  });
  return el("label.field", {}, el("span", {}, label), el("select", { name, "aria-label": label }, options));
}

function createCheckbox(label, name, attributes = {}) {
  return el("label.check", {}, el("input", { type: "checkbox", name, ...attributes }), label);
}

/** Return a form's values, with whitespace trimmed and collapsed. */
function getFormValues(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim().replace(/\s+/g, " ")]));
}

/**
 * Show a form in a dialog. Resolve to its values, or to null if it is cancelled.
 * If `submit(values)` is given, the dialog stays open until it succeeds, and shows its errors.
 */
function showFormDialog(title, content, submitLabel, submitClass = "primary", submit = null) {
  return new Promise((resolve) => {
    const submitButton = el(`button.${submitClass}`, {}, submitLabel);
    const problem = el("p.problem", { hidden: true, role: "alert" });
    const onsubmit = async (event) => {
      const values = getFormValues(form);
      if (!submit) return resolve(values);
      event.preventDefault();
      submitButton.disabled = true;
      try {
        await submit(values);
        resolve(values);
        dialog.close();
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        [problem.textContent, problem.hidden, submitButton.disabled] = [error.message, false, false];
      }
    };
    const buttons = el(
      "div.buttons",
      {},
      createButton("Cancel", () => dialog.close()),
      submitButton,
    );
    const oninput = () => (problem.hidden = true);
    const form = el("form", { method: "dialog", onsubmit, oninput }, content, submit && problem, buttons);
    const dialog = showDialog(title, form);
    dialog.addEventListener("close", () => resolve(null));
  });
}

/** Show `error`, an Error or a string, in place of the previous one, until an action succeeds or the page changes. */
function showError(error) {
  const attributes = { "data-status": error.status };
  const message = el(
    "div.card",
    attributes,
    el("span", {}, error.message ?? error),
    createButton("Dismiss", clearErrors),
  );
  setChildren(document.getElementById("messages"), message);
}

function clearErrors() {
  setChildren(document.getElementById("messages"));
}

/** Replace an element's content, and keep the focus on the control with the same data-key. */
function rerender(element, ...content) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  setChildren(element, content);
  if (key) [...element.querySelectorAll("[data-key]")].find((child) => child.dataset.key === key)?.focus();
}

/** Create the button `label` for the table row identified by `key`. */
function createRowButton(label, subject, key, onclick) {
  return createButton(label, onclick, { "aria-label": `${label} ${subject}`, "data-key": `${label} ${key}` });
}

/** At phone width each row is a block, in which a cell shows its `data-label`. */
function createTable(headings, rows) {
  const head = el(
    "thead",
    {},
    el(
      "tr",
      {},
      headings.map((heading) => el("th", {}, heading)),
    ),
  );
  const createCell = (cell, index) => el("td", { "data-label": headings[index] }, cell);
  return el(
    "table",
    {},
    head,
    el(
      "tbody",
      {},
      rows.map((cells) => el("tr", {}, cells.map(createCell))),
    ),
  );
}

/** `date` is an ISO 8601 string, or milliseconds of Unix time. */
function formatDate(date, timeStyle) {
  return new Date(date).toLocaleString(undefined, { dateStyle: "medium", timeStyle });
}

function createPill(text, colorIndex, attributes = {}) {
  return el("span.role", { "--color": `var(--color-${colorIndex})`, ...attributes }, text);
}

/** Create a link to a recording. The editor plays from `time`, in seconds, and highlights `query`. */
function createRecordingLink(id, content, time = null, query = null) {
  const href = `#/recordings/${id}${formatQuery({ t: time?.toFixed(2), q: query })}`;
  return el("a", { href, "data-key": href }, content);
}
