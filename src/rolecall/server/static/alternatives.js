"use strict";
// The popover of a doubtful word, with the recogniser's alternatives. An alternative may replace several words.

const ALTERNATIVE_CONTEXT_WORD_COUNT = 16; // on each side: a card number, digit by digit

class AlternativesPopover {
  element = el("div.popover.card", { hidden: true, role: "group", "aria-label": "Alternatives" });
  #word = null;
  #loading = Promise.resolve();

  constructor(editor) {
    this.editor = editor;
    this.textView = editor.viewer.textView;
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
    this.element.addEventListener("keydown", (event) => this.#handleKeydown(event));
    this.textView.element.addEventListener("scroll", () => this.#updatePosition());
    this.textView.element.after(this.element);
  }

  /** Open for the word at `position` if it is doubtful, or close. */
  update(position) {
    const word = this.textView.getWord(position);
    this.position = position;
    if (!word || !isLowConfidence(word)) this.close();
    else if (word !== this.#word) this.#loading = this.#open(word);
    else this.#updatePosition();
  }

  close() {
    this.#word = null;
    this.element.hidden = true;
  }

  /** Move the focus to the first alternative of the word at `position`, even if it is not doubtful. */
  async focusWord(position) {
    const word = this.textView.getWord(position);
    this.position = position;
    if (word && word !== this.#word) this.#loading = this.#open(word);
    await this.#waitUntilLoaded();
    this.element.querySelector("button")?.focus();
  }

  /** A save that completes meanwhile replaces the word, which starts another load. */
  async #waitUntilLoaded() {
    const loading = this.#loading;
    await loading;
    if (loading !== this.#loading) await this.#waitUntilLoaded();
  }

  async #open(word) {
    this.close();
    this.#word = word;
    const index = Math.min(this.position.word, ALTERNATIVE_CONTEXT_WORD_COUNT);
    const stop = this.position.word + ALTERNATIVE_CONTEXT_WORD_COUNT + 1;
    const words = this.textView.turns[this.position.turn].words.slice(this.position.word - index, stop);
    const body = { words: words.map(({ text }) => text), index, alternatives: word.alternatives };
    const path = `recordings/${this.editor.draft.id}/alternatives`;
    const replacements = word.alternatives.length ? await requestApi("POST", path, { body }).catch(() => []) : [];
    if (word !== this.#word) return;
    const createChoice = (replacement) => {
      const replaced = words.slice(replacement.start, replacement.stop);
      const choose = () => this.#choose(replacement.text, replacement.start - index, replaced.length);
      return createButton(replacement.text, choose, { class: "choice", title: `Replace “${joinWordTexts(replaced)}”` });
    };
    setChildren(
      this.element,
      replacements.map(createChoice),
      createButton("Keep", () => this.editor.confirmSelection(), { title: "Confirm this word (Enter)" }),
      el("span", {}, `${formatPercent(word.confidence)} sure`),
    );
    this.element.hidden = false;
    this.#updatePosition();
  }

  /** Replace `count` words, from `offset` words after the popover's own, by `text`. */
  #choose(text, offset, count) {
    const { turn, word } = this.position;
    const span = { turn, first: word + offset, stop: word + offset + count };
    const { transcript } = this.editor.draft;
    const replaced = listSpanWords(transcript, span);
    const chosen = confirmWord({ start: replaced[0].start, end: Math.max(...replaced.map(({ end }) => end)) }, text);
    const words = matchPunctuation([chosen], replaced.at(-1));
    this.editor.applyEdit(
      transformWords(transcript, [span], () => words),
      describeWordChange(replaced, words),
    );
    this.editor.placeCaretAfter({ turn, word: span.first });
  }

  #updatePosition() {
    if (this.element.hidden || !this.textView.getWord(this.position)) return;
    const span = this.textView.getWordElement(this.position);
    const [word, pane] = [span.getBoundingClientRect(), this.element.parentNode.getBoundingClientRect()];
    const { offsetWidth, offsetHeight, style } = this.element;
    const top = word.bottom + offsetHeight + 4 < pane.bottom ? word.bottom + 4 : word.top - offsetHeight - 4;
    style.top = `${top - pane.top}px`;
    style.left = `${Math.max(Math.min(word.left - pane.left, pane.width - offsetWidth), 0)}px`;
    style.visibility = this.textView.isInView(span) ? "" : "hidden";
  }

  #handleKeydown(event) {
    const buttons = [...this.element.querySelectorAll("button")];
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (step) buttons.at((buttons.indexOf(event.target) + step) % buttons.length).focus();
    else if (event.key === "Escape") this.editor.focusText();
    else return;
    event.preventDefault();
  }
}
