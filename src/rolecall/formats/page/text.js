"use strict";
// The transcript view. A position is {turn, word}: a turn index and a word index. A point is
// {turn, offset}: a turn index and a character offset into its text.
//
// A turn is one text node until it nears the viewport, and is then expanded to one element per word. Both forms have
// the same layout, so a transcript of several hours scrolls as fast as plain text.

const CONFIDENCE_THRESHOLD = 0.9; // the library does not learn from unconfirmed words below this

const MASK_PATTERN = /\[(?:redacted|NAME|ADDRESS|PHONE|CARD|ACCOUNT|NUMBER|BIRTHDATE|EMAIL|PASSWORD)\]/;
const wordRangeCache = new WeakMap(); // by turn

function isLowConfidence(word) {
  return word.confidence < CONFIDENCE_THRESHOLD;
}

function isMasked(word) {
  return word.text.search(MASK_PATTERN) === 0;
}

/** A turn that is being edited has a `typedText`, which keeps the spaces as they were typed. */
function getTurnText(turn) {
  return turn.typedText ?? turn.words.map((word) => word.text).join(" ");
}

/** Return the character offsets {start, end} of each word in the turn's text. */
function getWordRanges(turn) {
  if (!wordRangeCache.has(turn)) {
    const text = getTurnText(turn);
    let end = 0;
    const findRange = (word) => {
      const start = text.indexOf(word.text, end);
      end = start + word.text.length;
      return { start, end };
    };
    wordRangeCache.set(turn, turn.words.map(findRange));
  }
  return wordRangeCache.get(turn);
}

/** Return the index of the last word that starts by character `offset`, or 0. */
function findWordIndex(turn, offset) {
  return Math.max(
    getWordRanges(turn).findLastIndex(({ start }) => start <= offset),
    0,
  );
}

/** Return how many items `one` and `other` share at their start, and how many more at their end. */
function countCommonEnds(one, other, isEqual) {
  const length = Math.min(one.length, other.length);
  let [prefix, suffix] = [0, 0];
  while (prefix < length && isEqual(one[prefix], other[prefix])) prefix++;
  while (prefix + suffix < length && isEqual(one.at(-1 - suffix), other.at(-1 - suffix))) suffix++;
  return [prefix, suffix];
}

class TextView {
  turns = [];
  #rows = []; // one for each turn
  #palette = null;
  #staleTurn = null;
  #matchedWords = new Map(); // turn index -> indices of the words that match the search
  #markedElements = new Map(); // by class name

  /** `actions` has the callbacks selectWord(position), seek(time) and, if the text is editable, editTurn(index). */
  constructor(language, actions) {
    this.actions = actions;
    this.element = el("div.text", {
      tabindex: 0,
      role: "region",
      "aria-label": "Transcript",
      lang: language,
      onclick: (event) => this.#handleClick(event),
    });
    const expandVisibleRows = (entries) =>
      entries.forEach((entry) => entry.isIntersecting && this.#expandRow(entry.target));
    this.observer = new IntersectionObserver(expandVisibleRows, { root: this.element, rootMargin: "600px" });
  }

  /** Render `turns` in the colors of `palette`, reusing the row of each turn object that is already rendered. */
  render(turns, palette) {
    const isReusable = (previous, turn) => previous === turn && turn !== this.#staleTurn;
    const [prefix, suffix] = countCommonEnds(this.turns, turns, isReusable);
    const previousRows = this.#rows.slice(prefix, this.#rows.length - suffix);
    const rowsByTurn = new Map(previousRows.map((row, index) => [this.turns[prefix + index], row]));
    const getRow = (turn) => (turn !== this.#staleTurn && rowsByTurn.get(turn)) || this.#createRow(turn);
    const rows = turns.slice(prefix, turns.length - suffix).map(getRow);
    if (!this.turns.length) setChildren(this.element);
    for (const row of new Set(previousRows).difference(new Set(rows))) {
      this.observer.unobserve(row);
      row.remove();
    }
    let nextRow = prefix ? this.#rows[prefix - 1].nextSibling : this.element.firstChild;
    for (const row of rows) {
      if (row === nextRow) nextRow = row.nextSibling;
      else this.element.insertBefore(row, nextRow);
    }
    this.#rows = [...this.#rows.slice(0, prefix), ...rows, ...this.#rows.slice(prefix + previousRows.length)];
    const [first, stop] = palette.equals(this.#palette) ? [prefix, prefix + rows.length] : [0, turns.length];
    for (let index = first; index < stop; index++) {
      this.#rows[index].style.setProperty("--color", palette.getColor(turns[index]));
    }
    [this.turns, this.#palette, this.#staleTurn] = [turns, palette, null];
    if (!turns.length) this.element.append(el("p.empty", {}, "No speech was found in this recording."));
  }

  /** Make the next render rebuild the row of turn `index`, whose DOM the browser has modified. */
  invalidateRow(index) {
    this.#staleTurn = this.turns[index];
  }

  /** Return the element with the text of turn `index`, expanded to words. */
  getParagraph(index) {
    return this.#expandRow(this.#rows[index]);
  }

  /** Convert a DOM boundary point to the nearest point of the text, or to null if it is outside the view. */
  toPoint(node, offset) {
    if (!this.turns.length || !this.element.contains(node)) return null;
    let row = node === this.element ? (node.childNodes[offset] ?? node.lastChild) : node;
    while (row.parentNode !== this.element) row = row.parentNode;
    if (!this.#rows.includes(row)) return null;
    const range = new Range();
    range.selectNodeContents(row.lastChild);
    if (range.comparePoint(node, offset) <= 0) range.setEnd(node, offset);
    return { turn: this.#rows.indexOf(row), offset: range.toString().length };
  }

  /** Return the DOM selection as the points {anchor, focus}, or null if it is outside the view. */
  getSelection() {
    const { anchorNode, anchorOffset, focusNode, focusOffset } = getSelection();
    const [anchor, focus] = [this.toPoint(anchorNode, anchorOffset), this.toPoint(focusNode, focusOffset)];
    return anchor && focus && { anchor, focus };
  }

  setSelection({ anchor, focus }) {
    getSelection().setBaseAndExtent(...this.#toDomPoint(anchor), ...this.#toDomPoint(focus));
  }

  getWord(position) {
    return position && this.turns[position.turn]?.words[position.word];
  }

  getWordElement(position) {
    return this.getParagraph(position.turn).children[position.word];
  }

  /** Move `className`, such as "playing", to the word at `position`. Return its element, or null. */
  markWord(className, position) {
    const span = this.getWord(position) ? this.getWordElement(position) : null;
    if (span !== this.#markedElements.get(className)) {
      this.#markedElements.get(className)?.classList.remove(className);
      span?.classList.add(className);
      this.#markedElements.set(className, span);
    }
    return span;
  }

  /** Highlight matches: {turn, word, lastWord}. */
  highlight(matches) {
    if (!matches.length && !this.#matchedWords.size) return;
    this.#matchedWords = new Map();
    for (const { turn, word, lastWord } of matches) {
      if (!this.#matchedWords.has(turn)) this.#matchedWords.set(turn, new Set());
      for (let index = word; index <= lastWord; index++) this.#matchedWords.get(turn).add(index);
    }
    for (const row of this.element.querySelectorAll(".expanded")) this.#applyHighlights(row);
  }

  isInView(span) {
    const [box, view] = [span.getBoundingClientRect(), this.element.getBoundingClientRect()];
    return box.top >= view.top && box.bottom <= view.bottom;
  }

  scrollToWord(span) {
    if (!this.isInView(span)) span.scrollIntoView({ block: "center" });
  }

  /** Return the position of the next word that satisfies `predicate`, in `direction` 1 or -1, or null. */
  findNextWord(position, direction, predicate = () => true) {
    for (let turn = position.turn; this.turns[turn]; turn += direction) {
      const words = this.turns[turn].words;
      const firstWord = direction > 0 ? 0 : words.length - 1;
      for (let word = turn === position.turn ? position.word + direction : firstWord; words[word]; word += direction) {
        if (predicate(words[word])) return { turn, word };
      }
    }
    return null;
  }

  /** Return the position of the last word that starts by `time`. In overlapped speech, prefer `preferredTurn`. */
  findPositionAt(time, preferredTurn) {
    const hasStarted = (item) => item.start <= time + 0.01;
    const isActive = (turn) => turn?.words.length && hasStarted(turn) && time < turn.end;
    let turn = isActive(this.turns[preferredTurn]) ? preferredTurn : this.turns.findLastIndex(isActive);
    if (turn < 0) turn = this.turns.findLastIndex((candidate) => candidate.words.length && hasStarted(candidate));
    return turn < 0 ? null : { turn, word: Math.max(this.turns[turn].words.findLastIndex(hasStarted), 0) };
  }

  #toDomPoint({ turn, offset }) {
    const paragraph = this.getParagraph(turn);
    const walker = document.createTreeWalker(paragraph, NodeFilter.SHOW_TEXT);
    for (let remaining = offset; walker.nextNode(); remaining -= walker.currentNode.length) {
      if (remaining <= walker.currentNode.length) return [walker.currentNode, remaining];
    }
    return [paragraph, paragraph.textContent ? paragraph.childNodes.length : 0];
  }

  #createRow(turn) {
    const { editTurn, seek } = this.actions;
    const name = el("b", {}, turn.speaker);
    const edit = () => editTurn(this.#rows.indexOf(row));
    const attributes = { class: "turn-speaker", tabindex: -1, title: `${turn.speaker}: change the speaker or role` };
    const row = el(
      "article.turn",
      {},
      el(
        "header",
        { contenteditable: editTurn && "false" },
        editTurn ? createButton(name, edit, attributes) : el("span.turn-speaker", { title: turn.speaker }, name),
        createButton(formatTime(turn.start), () => seek(turn.start), { class: "time", tabindex: -1 }),
        turn.role !== null && el("span.role", { title: turn.role, onclick: editTurn && edit }, turn.role),
      ),
      el("p", { dir: "auto" }, getTurnText(turn) || el("br")),
    );
    this.observer.observe(row);
    return row;
  }

  #expandRow(row) {
    const turn = this.turns[this.#rows.indexOf(row)];
    if (turn?.words.length && !row.classList.contains("expanded")) {
      const { anchorNode, focusNode } = getSelection();
      const selection = (row.contains(anchorNode) || row.contains(focusNode)) && this.getSelection();
      const [text, ranges] = [getTurnText(turn), getWordRanges(turn)];
      const createNodes = (word, index) => [
        createWordElement(word, !this.actions.editTurn),
        text.slice(ranges[index].end, ranges[index + 1]?.start) || null,
      ];
      row.classList.add("expanded");
      this.observer.unobserve(row);
      setChildren(row.lastChild, text.slice(0, ranges[0].start) || null, turn.words.map(createNodes));
      this.#applyHighlights(row);
      if (selection) this.setSelection(selection);
    }
    return row.lastChild;
  }

  #applyHighlights(row) {
    const matchedWords = this.#matchedWords.get(this.#rows.indexOf(row));
    [...row.lastChild.children].forEach((span, index) =>
      span.classList.toggle("match", matchedWords?.has(index) ?? false),
    );
  }

  #handleClick({ target }) {
    if (!target.matches(".word") || !getSelection().isCollapsed) return;
    const word = [...target.parentNode.children].indexOf(target);
    this.actions.selectWord({ turn: this.#rows.indexOf(target.closest(".turn")), word });
  }
}

function createWordElement(word, isFocusable) {
  const tabindex = isFocusable ? -1 : null;
  if (isMasked(word)) return el("span.word.mask", { tabindex, title: "Masked: the audio is silent here" }, word.text);
  if (!isLowConfidence(word)) return el("span.word", { tabindex }, word.text);
  const alternatives = isFocusable && word.alternatives.length ? `; or: ${word.alternatives.join(", ")}` : "";
  const title = `${formatPercent(word.confidence)} sure${alternatives}`;
  return el("span.word.low-confidence", { tabindex, title }, word.text);
}
