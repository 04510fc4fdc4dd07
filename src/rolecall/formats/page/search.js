"use strict";
// Phrase search. A match is {turn, start, end, word, lastWord}: a turn index, character offsets and word indices.

const NON_ALPHANUMERIC = String.raw`[^\p{L}\p{N}]`;

/** Return `text` in lower case without diacritics. Every character keeps its offset. */
function foldText(text) {
  return text.replace(/[^ -@[-~]/gu, (character) => {
    const folded = character.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
    return folded.length === character.length ? folded : character;
  });
}

/** Compile `query` for folded text: any punctuation matches a word break, and "8805" matches "880-5". */
function compileLooseQuery(query) {
  const parts = foldText(query.normalize()).match(/[\p{L}\p{N}]+/gu);
  const joinCharacters = (part) => [...part].join(/^\d+$/.test(part) ? "[ ,.-]*" : String.raw`[^\p{L}\p{N}\s]*`);
  return parts && new RegExp(parts.map(joinCharacters).join(`${NON_ALPHANUMERIC}*`), "gu");
}

/** Compile `query` to match whole words in any case, so that "can" matches neither "scan" nor "can't". */
function compileExactQuery(query) {
  const escape = (part) => part.replace(/[$()*+.?[\\\]^{|}]/g, String.raw`\$&`).replace(/['’]/g, "['’]");
  const parts = query.normalize().match(/[^\s-]+/g);
  const before = String.raw`(?<![\p{L}\p{N}]['’]?)`;
  const after = String.raw`(?![\p{L}\p{N}]|['’](?!s\b)\p{L})`;
  return parts && new RegExp(before + parts.map(escape).join(String.raw`[\s,-]+`) + after, "giu");
}

class Search {
  matches = [];
  isExact = false;
  #matchIndex = -1;
  #foldedTexts = new WeakMap(); // by turn

  /** `onMatch(match)` is called whenever a match becomes the current one. */
  constructor(textView, onMatch) {
    this.textView = textView;
    this.onMatch = onMatch;
    this.count = el("output.count");
    this.input = el("input", {
      type: "search",
      placeholder: "Search",
      "aria-label": "Search the transcript",
      spellcheck: "false",
      oninput: () => this.find(this.input.value),
      onkeydown: (event) => event.key === "Enter" && this.step(event.shiftKey ? -1 : 1),
    });
    this.element = el("div.search", { role: "search" }, this.input, this.count);
  }

  get currentMatch() {
    return this.matches[this.#matchIndex];
  }

  find(query) {
    this.setQuery(query);
    this.step(1);
  }

  /** Highlight the matches of `query` without moving the cursor. */
  setQuery(query) {
    this.input.value = query;
    this.#matchIndex = -1;
    this.refresh();
  }

  /** Recompute the matches, for example after a correction. The current match stays current if it still exists. */
  refresh() {
    const pattern = (this.isExact ? compileExactQuery : compileLooseQuery)(this.input.value);
    const current = this.currentMatch;
    this.matches = pattern ? this.textView.turns.flatMap((turn, index) => this.#findMatches(turn, index, pattern)) : [];
    this.#matchIndex = this.matches.findIndex(({ turn, start }) => turn === current?.turn && start === current.start);
    this.textView.highlight(this.matches);
    this.#renderCount();
  }

  step(direction) {
    this.#selectMatch(Math.max(this.#matchIndex + direction, -1));
  }

  /** Select the first match from character `offset` of turn index `turn` on, wrapping around. */
  stepFrom({ turn, offset }) {
    const index = this.matches.findIndex((match) => (match.turn === turn ? match.start >= offset : match.turn > turn));
    this.#selectMatch(Math.max(index, 0));
  }

  #selectMatch(index) {
    if (!this.matches.length) return;
    this.#matchIndex = (index + this.matches.length) % this.matches.length;
    this.#renderCount();
    this.onMatch(this.currentMatch);
  }

  #renderCount() {
    const total = this.matches.length;
    const count = this.currentMatch ? `${this.#matchIndex + 1} of ${total}` : `${total} found`;
    this.count.value = this.input.value.trim() ? count : "";
  }

  #findMatches(turn, index, pattern) {
    if (!this.#foldedTexts.has(turn)) this.#foldedTexts.set(turn, foldText(getTurnText(turn)));
    const text = this.isExact ? getTurnText(turn) : this.#foldedTexts.get(turn);
    return [...text.matchAll(pattern)].map((match) => {
      const [start, end] = [match.index, match.index + match[0].length];
      return { turn: index, start, end, word: findWordIndex(turn, start), lastWord: findWordIndex(turn, end - 1) };
    });
  }
}
