"use strict";
// The replace bar. While it is open, the viewer's search box is in it, and matches whole words only.

/** Replace each of `matches`, which are in order, by `text`. A word that is replaced by one word keeps its times. */
function replaceMatches(transcript, matches, text) {
  const turns = [...transcript.turns];
  for (const { turn, start, end } of matches.toReversed()) {
    const original = turns[turn];
    const isCapitalized = /^\p{Lu}\p{Ll}/u.test(getTurnText(original).slice(start, end));
    const cased =
      isCapitalized && text === text.toLowerCase() ? text.replace(/^./u, (first) => first.toUpperCase()) : text;
    const edited = replaceTurnText(original, ...snapToMasks(original, start, end), cased, transcript.duration);
    const keepTimes = (word, index) => {
      const old = original.words[index];
      return word === old ? word : confirmWord(old, word.text);
    };
    const isWordForWord = edited.words.length === original.words.length;
    turns[turn] = isWordForWord
      ? { ...setWords(original, edited.words.map(keepTimes)), typedText: edited.typedText }
      : edited;
  }
  return setTurns(transcript, turns);
}

class ReplaceBar {
  constructor(editor) {
    this.editor = editor;
    this.search = editor.viewer.search;
    this.searchSlot = el("span", { hidden: true });
    this.input = el("input", {
      placeholder: "Replace with",
      "aria-label": "Replace with",
      spellcheck: "false",
      onkeydown: (event) => event.key === "Enter" && this.#replaceCurrent(),
    });
    this.element = el(
      "div.replace-bar",
      { hidden: true, onkeydown: (event) => event.key === "Escape" && (event.preventDefault(), this.close()) },
      this.input,
      createButton("Replace", () => this.#replaceCurrent(), { "aria-label": "Replace this match" }),
      createButton("Replace all", () => this.#replace(this.search.matches)),
      createButton("Mask all", () => this.#maskAll()),
      createButton("Close", () => this.close()),
    );
  }

  open() {
    if (this.element.hidden) {
      this.search.element.replaceWith(this.searchSlot);
      this.element.prepend(this.search.element);
    }
    this.element.hidden = false;
    this.search.isExact = true;
    this.editor.focusSearch();
  }

  close() {
    this.searchSlot.replaceWith(this.search.element);
    this.element.hidden = true;
    this.search.isExact = false;
    this.search.refresh();
    this.editor.focusText();
  }

  #replaceCurrent() {
    const match = this.search.currentMatch;
    if (!match) return this.search.step(1);
    const getLength = () => getTurnText(this.editor.draft.transcript.turns[match.turn]).length;
    const charactersAfter = getLength() - match.end;
    this.#replace([match]);
    this.search.stepFrom({ turn: match.turn, offset: getLength() - charactersAfter });
  }

  #replace(matches) {
    const text = sanitizeText(this.input.value).trim();
    const problem = checkWordLengths(text);
    if (problem) return showError(problem);
    if (!matches.length) return;
    const label = `${quoteText(this.search.input.value)} → ${quoteText(text)}, ${formatCount(matches.length, "time")}`;
    this.editor.applyEdit(replaceMatches(this.editor.draft.transcript, matches, text), label);
  }

  #maskAll() {
    const spans = this.search.matches.map(({ turn, word, lastWord }) => ({ turn, first: word, stop: lastWord + 1 }));
    const isDisjoint = (span, index) => span.turn !== spans[index - 1]?.turn || span.first >= spans[index - 1].stop;
    this.editor.mask(spans.filter(isDisjoint));
  }
}
