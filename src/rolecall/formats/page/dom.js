"use strict";
// DOM and formatting utilities. Strings always become text nodes, so transcript content is never parsed as HTML.

/** Example: el("button.primary", {onclick}, ...children). Null, undefined and false are omitted. */
function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  setChildren(element, children);
  return element;
}

function setChildren(element, ...children) {
  const nodes = children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
  const fragment = document.createDocumentFragment();
  for (const child of nodes) fragment.append(child);
  element.replaceChildren(fragment);
}

function createButton(label, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, label);
}

/** Format `seconds` as 4:05 or 1:04:05. */
function formatTime(seconds) {
  const totalSeconds = Math.floor(seconds);
  const pad = (number) => String(number).padStart(2, "0");
  const [hours, minutes] = [Math.floor(totalSeconds / 3600), Math.floor(totalSeconds / 60) % 60];
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(totalSeconds % 60)}`;
}

function formatPercent(fraction) {
  return `${Math.round(100 * fraction)}%`;
}

function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Open and return a modal dialog, which is removed from the document on close. */
function showDialog(title, ...content) {
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() }, el("h2", {}, title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
