"use strict";
// Text input. The browser's own edits are cancelled and applied to the draft, which renders the turn again.
//
// Adjacent keystrokes form a run: one replacement of a range of the turn as it was before them. A run is one undo step,
// and its words inherit the times of all the words that it replaced, even those deleted by an earlier keystroke.

const MAX_WORD_LENGTH = 200; // the server's limit
const MAX_LABEL_LENGTH = 40;

function quoteText(text) {
  const characters = [...text];
  return `“${characters.length > MAX_LABEL_LENGTH ? `${characters.slice(0, MAX_LABEL_LENGTH).join("")}…` : text}”`;
}

/** Describe how the words `after` differ from the words `before`. */
function describeWordChange(before, after) {
  const [prefix, suffix] = countCommonEnds(before, after, (one, other) => one.text === other.text);
  const [removed, added] = [before, after].map((words) => joinWordTexts(words.slice(prefix, words.length - suffix)));
  if (removed && added) return `${quoteText(removed)} → ${quoteText(added)}`;
  return added ? `type ${quoteText(added)}` : `delete ${quoteText(removed)}`;
}

/** Return `text` as one line without control characters. */
function sanitizeText(text) {
  return text
    .toWellFormed()
    .normalize()
    .replace(/[\s\p{Cc}]+/gu, " ");
}

/** Return an error message if `text` has a word that the server would refuse, or else null. */
function checkWordLengths(text) {
  const word = text.split(" ").find(({ length }) => length > MAX_WORD_LENGTH);
  return word ? `${quoteText(word)} is longer than the limit of ${MAX_WORD_LENGTH} characters for a word.` : null;
}

/** Widen the offsets `start` to `end` to whole masks, and move an insertion out of a mask. */
function snapToMasks(turn, start, end) {
  const masks = [...getTurnText(turn).matchAll(new RegExp(MASK_PATTERN, "g"))];
  const findMask = (offset) =>
    masks.map((mask) => [mask.index, mask.index + mask[0].length]).find(([from, to]) => from < offset && offset < to);
  const snappedEnd = findMask(end)?.[1] ?? end;
  return [start === end ? snappedEnd : (findMask(start)?.[0] ?? start), snappedEnd];
}

class TextInput {
  isComposing = false;
  #run = null; // {turn, speakers, start, end, text, undoEntry, deletedWords}

  constructor(editor) {
    this.editor = editor;
    this.draft = editor.draft;
    this.textView = editor.viewer.textView;
    const { element } = this.textView;
    element.addEventListener("beforeinput", (event) => this.#handleBeforeInput(event));
    element.addEventListener("compositionstart", () => this.#startComposition());
    element.addEventListener("compositionend", () => this.#readBrowserEdit());
    element.addEventListener("input", () => this.isComposing || this.#readBrowserEdit());
  }

  get hasRun() {
    return this.#run !== null;
  }

  endRun() {
    this.#run = null;
  }

  /** End the run unless `range` is a caret within it. */
  handleSelection({ start, end }) {
    if (!isSamePoint(start, end) || !this.#continuesRun(start.turn, start.offset, end.offset)) this.endRun();
  }

  /** Replace the points `start` to `end` by `input`, and put the caret after it. Turns keep their speakers. */
  replaceRange({ start, end }, input) {
    let { transcript } = this.draft;
    const turn = transcript.turns[start.turn];
    const isWithinTurn = start.turn === end.turn;
    const [from, to] = snapToMasks(turn, start.offset, isWithinTurn ? end.offset : getTurnText(turn).length);
    const text = sanitizeText(input);
    const run =
      isWithinTurn && this.#continuesRun(start.turn, from, to)
        ? this.#extendRun(from, to, text)
        : { turn, speakers: transcript.speakers, start: from, end: to, text, deletedWords: [] };
    const edited = replaceTurnText(run.turn, run.start, run.end, run.text, transcript.duration);
    const problem = checkWordLengths(edited.typedText);
    if (problem) return showError(problem);
    if (!isWithinTurn) [transcript, run.deletedWords] = this.#deleteFollowingTurns(start.turn, end);

    const { speakers } = setTurns({ turns: [run.turn], speakers: run.speakers }, [edited]);
    const result = { ...transcript, turns: transcript.turns.with(start.turn, edited), speakers };
    if (!isWithinTurn) result.speakers = run.speakers = setTurns(this.draft.transcript, result.turns).speakers;
    const caret = { turn: start.turn, offset: from + text.length };
    this.#commitRun(run, result, edited, { isTyping: true, selection: { anchor: caret, focus: caret } });
  }

  #commitRun(run, transcript, edited, options) {
    const hasChanges = edited.words !== run.turn.words || run.deletedWords.length > 0;
    const label = describeWordChange([...run.turn.words, ...run.deletedWords], edited.words);
    const hadChanges = run.hasChanges;
    if (hasChanges && hadChanges) this.draft.undoEntry.label = label;
    if (hasChanges === Boolean(hadChanges)) this.draft.amend(transcript, options);
    else if (hasChanges) this.draft.applyEdit(transcript, label, options);
    else this.draft.cancelEdit(transcript, options);
    this.#run = { ...run, hasChanges, undoEntry: this.draft.undoEntry };
  }

  #continuesRun(index, from, to) {
    const run = this.#run;
    const turn = this.draft.transcript.turns[index];
    const listNames = ({ speakers }) => speakers.map(({ name }) => name).join("\n"); // the server may rename them
    const isCurrent = run?.turn.id === turn.id && listNames(run) === listNames(this.draft.transcript);
    return (
      isCurrent && run.undoEntry === this.draft.undoEntry && from <= run.start + run.text.length && to >= run.start
    );
  }

  /** Return the run after the current text's offsets `from` to `to` are replaced by `text`. */
  #extendRun(from, to, text) {
    const run = this.#run;
    return {
      ...run,
      start: Math.min(run.start, from),
      end: run.end + Math.max(to - run.start - run.text.length, 0),
      text: run.text.slice(0, Math.max(from - run.start, 0)) + text + run.text.slice(to - run.start),
    };
  }

  /** Return the transcript without the text between turn `index` and the point `end`, and the deleted words. */
  #deleteFollowingTurns(index, end) {
    const { transcript } = this.draft;
    const last = transcript.turns[end.turn];
    const remainder = replaceTurnText(last, ...snapToMasks(last, 0, end.offset), "", transcript.duration);
    const words = transcript.turns.slice(index + 1, end.turn + 1).flatMap((turn) => turn.words);
    const kept = remainder.words.length ? [{ ...remainder, typedText: undefined }] : [];
    const turns = transcript.turns.toSpliced(index + 1, end.turn - index, ...kept);
    const keptWords = new Set(remainder.words);
    return [{ ...transcript, turns }, words.filter((word) => !keptWords.has(word))];
  }

  #handleBeforeInput(event) {
    if (this.isComposing || !event.cancelable) return;
    event.preventDefault();
    const { inputType } = event;
    const selected = this.editor.getRange();
    if (inputType === "historyUndo") this.editor.undo();
    else if (inputType === "historyRedo") this.editor.redo();
    else if (!selected || inputType.includes("Drop") || inputType.includes("Drag")) return;
    else if (["insertParagraph", "insertLineBreak"].includes(inputType)) this.editor.handleEnter();
    else if (inputType.startsWith("delete")) this.#deleteRange(selected, event);
    else if (inputType.startsWith("insert")) {
      const text = event.data ?? event.dataTransfer?.getData("text/plain");
      const target = inputType === "insertReplacementText" && this.#getTargetRange(event); // autocorrection
      if (text) this.replaceRange(target || this.#trimSelectedWord(selected), text);
    }
  }

  /** On Windows, a double click also selects the space after the word, which typing must keep. */
  #trimSelectedWord({ start, end }) {
    const text = getTurnText(this.textView.turns[start.turn]).slice(start.offset, end.offset);
    return { start, end: start.turn === end.turn && /^\S+ $/.test(text) ? { ...end, offset: end.offset - 1 } : end };
  }

  #getTargetRange(event) {
    const [range] = event.getTargetRanges();
    const start = range && this.textView.toPoint(range.startContainer, range.startOffset);
    const end = range && this.textView.toPoint(range.endContainer, range.endOffset);
    return start && end && { start, end };
  }

  /** Delete the selection, or the character, word or line that the browser chose. At a turn's edge, join turns. */
  #deleteRange(selected, event) {
    const caret = selected.start;
    if (!isSamePoint(caret, selected.end)) return this.replaceRange(selected, "");
    const isBackward = event.inputType.endsWith("Backward");
    const edge = { ...caret, offset: isBackward ? 0 : getTurnText(this.textView.turns[caret.turn]).length };
    if (isSamePoint(caret, edge)) return this.editor.joinWithPrevious(caret.turn + (isBackward ? 0 : 1));
    const target = this.#getTargetRange(event)?.[isBackward ? "start" : "end"];
    if (!target) return;
    const limit = target.turn === caret.turn ? target : edge;
    this.replaceRange(isBackward ? { start: limit, end: caret } : { start: caret, end: limit }, "");
  }

  /** A composition (a dead key, an input method, a phone's keyboard) cannot be cancelled, so it stays in one turn. */
  #startComposition() {
    const selected = this.editor.getRange();
    if (selected && selected.start.turn !== selected.end.turn) this.replaceRange(selected, "");
    this.isComposing = true;
    this.composedTurn = selected?.start.turn;
  }

  /** Apply the edit that the browser has made to the DOM of one turn. */
  #readBrowserEdit() {
    const shownIndex = this.isComposing ? this.composedTurn : this.textView.getSelection()?.focus.turn;
    this.isComposing = false;
    const shownTurn = this.textView.turns[shownIndex];
    if (!shownTurn) return;
    const [before, after] = [getTurnText(shownTurn), this.textView.getParagraph(shownIndex).textContent];
    const [prefix, suffix] = countCommonEnds(before, after, Object.is);
    const caret = this.textView.getSelection();
    const turn = this.draft.transcript.turns.findIndex(({ id }) => id === shownTurn.id);
    this.textView.invalidateRow(shownIndex);
    const range = { start: { turn, offset: prefix }, end: { turn, offset: before.length - suffix } };
    if (turn >= 0) this.replaceRange(range, after.slice(prefix, after.length - suffix));
    if (caret?.focus.turn === turn && getTurnText(this.textView.turns[turn]) === after) this.editor.select(caret);
  }
}

function isSamePoint(one, other) {
  return one.turn === other.turn && one.offset === other.offset;
}
