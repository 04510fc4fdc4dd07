"use strict";
// The editor page: the shared viewer with editable text, and the commands that act on the selection.

const ANONYMOUS = /^((speaker|voice) \d+|background)$/i;
const REWIND_SECONDS = 3;
const FOLLOW_DELAY_MILLISECONDS = 4000; // after a keystroke, until the view follows playback again

class Editor {
  #selection = null; // {anchor, focus}: the last selection in the text, kept while the focus is elsewhere
  #lastTypingTime = -Infinity;
  #audioKey = null;
  #renderedTalk = null;
  #canUnmask = true;
  #abortController = new AbortController();

  /** `time`, in seconds, is where playback starts at once. `query` is a phrase to highlight. */
  constructor(parent, draft, { time = null, query = null } = {}) {
    this.draft = draft;
    this.dialogs = new SpeakerDialogs(this);
    this.waveformView = new Waveform(draft, (seconds) => this.viewer.seek(seconds));
    this.waveform = this.waveformView.element;
    this.learningStatus = el("p.hint.learning-status");
    this.shortcuts = this.#createShortcuts();
    this.#createControls();
    this.viewer = new Viewer(parent, draft.displayedTranscript, this);
    this.textView = this.viewer.textView;
    this.textInput = new TextInput(this);
    this.popover = new AlternativesPopover(this);
    this.replaceBar = new ReplaceBar(this);
    this.toolbar.after(this.replaceBar.element);
    this.#enableEditing();
    [draft.onChange, draft.onStatus] = [(options) => this.#render(options), () => this.#renderStatus()];
    this.viewer.element.focus({ preventScroll: true });
    if (query) this.viewer.search.setQuery(query);
    if (time !== null) this.viewer.seek(time);
    this.playsOnLoad = time !== null;
    this.#renderStatus();
    requestApi("GET", "settings").then((settings) => (this.#canUnmask = !settings.redact));
  }

  get isTyping() {
    return this.textInput.isComposing || performance.now() - this.#lastTypingTime < FOLLOW_DELAY_MILLISECONDS;
  }

  get #hasTextFocus() {
    return document.activeElement === this.textView.element;
  }

  close() {
    this.#abortController.abort();
    this.draft.onChange = this.draft.onStatus = () => {};
    this.waveformView.close();
    this.viewer.close();
  }

  refresh() {
    return this.draft.refresh(() => !this.textInput.isComposing && !document.querySelector("dialog[open]"));
  }

  // The viewer's callbacks

  showTime(time) {
    this.waveformView.showTime(time);
  }

  renderSummary(palette) {
    this.waveformView.render(palette);
  }

  /** Select the word or search match at `position`. Without `takeFocus`, a caret in use is left where it is. */
  selectWord(position, takeFocus) {
    if (!takeFocus && this.#hasTextFocus) return;
    const { turn } = position;
    const { start, end } = "start" in position ? position : getWordRanges(this.textView.turns[turn])[position.word];
    this.#selection = { anchor: { turn, offset: start }, focus: { turn, offset: end } };
    if (takeFocus) this.focusText();
    else this.#renderSelection();
  }

  editTurn(index, firstWord) {
    return this.#showDialog(() => this.dialogs.editTurn(index, firstWord));
  }

  editSpeaker(speaker) {
    return this.#showDialog(() => this.dialogs.editSpeaker(speaker));
  }

  // The selection

  /** Return the selection as ordered points {start, end}, or null. */
  getRange() {
    if (this.#hasTextFocus) this.#selection = this.textView.getSelection() ?? this.#selection;
    if (!this.#selection) return null;
    const { anchor, focus } = this.#selection;
    const isForward = (anchor.turn - focus.turn || anchor.offset - focus.offset) <= 0;
    const [start, end] = isForward ? [anchor, focus] : [focus, anchor];
    if (end.offset > 0 || end.turn === start.turn) return { start, end };
    const turn = end.turn - 1; // a triple click selects up to the start of the next turn
    const trimmedEnd = { turn, offset: getTurnText(this.textView.turns[turn]).length };
    return { start, end: isSamePoint(start, trimmedEnd) ? end : trimmedEnd };
  }

  select(selection) {
    this.#selection = selection;
    if (selection && this.#hasTextFocus) this.textView.setSelection(selection);
    this.#renderSelection();
  }

  placeCaretAfter({ turn, word }) {
    const caret = { turn, offset: getWordRanges(this.textView.turns[turn])[word]?.end ?? 0 };
    this.#selection = { anchor: caret, focus: caret };
    this.focusText();
    this.#scrollToCaret();
  }

  focusText() {
    const selection = this.#selection;
    this.textView.element.focus({ preventScroll: true });
    this.select(selection);
  }

  focusSearch() {
    const spans = this.#hasTextFocus && !getSelection().isCollapsed ? this.#getSpans() : [];
    const { search } = this.viewer;
    search.setQuery(spans.length === 1 ? getSelection().toString().trim() : search.input.value);
    search.input.focus();
    search.input.select();
  }

  // Commands

  applyEdit(transcript, label, options) {
    this.textInput.endRun();
    this.draft.applyEdit(transcript, label, options);
  }

  undo() {
    this.#moveHistory(this.draft.undoEntry, "Undone", () => this.draft.undo());
  }

  redo() {
    this.#moveHistory(this.draft.redoEntry, "Redone", () => this.draft.redo());
  }

  /** Confirm what was just typed or is selected. Between two words, split the turn. */
  handleEnter() {
    const { start, end } = this.getRange();
    const ranges = getWordRanges(this.textView.turns[start.turn]);
    const isInWord = ranges.some((range) => range.start < start.offset && start.offset < range.end);
    if (this.textInput.hasRun || isInWord || !isSamePoint(start, end)) this.confirmSelection();
    else this.#split();
  }

  confirmSelection() {
    const { transcript } = this.draft;
    const [spans, { end }] = [this.#getSpans(), this.getRange()];
    const words = spans.flatMap((span) => listSpanWords(transcript, span));
    this.textInput.endRun();
    if (words.some(isLowConfidence)) {
      const confirmed = transformWords(transcript, spans, (items) => items.map((word) => confirmWord(word)));
      this.applyEdit(confirmed, `confirm ${quoteText(joinWordTexts(words))}`);
    }
    const last = spans.at(-1);
    if (words.some(isLowConfidence)) this.placeCaretAfter({ turn: last.turn, word: last.stop - 1 });
    else this.select({ anchor: end, focus: end });
  }

  /** Join turns `index` to `lastIndex` to the turn before them. */
  joinWithPrevious(index, lastIndex = index) {
    const { transcript } = this.draft;
    if (index < 1 || lastIndex >= transcript.turns.length) return;
    const previous = transcript.turns[index - 1];
    const joined = joinTurns(transcript, index - 1, lastIndex);
    const wasEmpty = transcript.turns[index].isPlaceholder || previous.isPlaceholder;
    if (wasEmpty && index === lastIndex) this.draft.amend(joined);
    else this.applyEdit(joined, `join the turn at ${formatTime(transcript.turns[index].start)} to ${previous.speaker}`);
    this.textInput.endRun();
    this.placeCaretAfter({ turn: index - 1, word: previous.words.length - 1 });
  }

  mask(spans) {
    if (!spans.length) return;
    const { transcript, maskedIntervals } = this.draft;
    const wordCount = spans.reduce((count, { first, stop }) => count + stop - first, 0);
    this.applyEdit(maskSpans(transcript, spans, maskedIntervals), `mask ${formatCount(wordCount, "word")}`);
    this.placeCaretAfter({ turn: spans[0].turn, word: spans[0].first });
  }

  async #toggleMask() {
    const spans = this.#getSpans();
    if (!this.#isSilenced(spans)) return this.mask(spans);
    if (!this.#canUnmask) return showError("This server redacts every recording, so unmasking is disabled.");
    if (this.isUnmasking) return;
    const { start } = listSpanWords(this.draft.transcript, spans[0])[0];
    this.isUnmasking = true;
    this.changeStatus.textContent = "Unmasking…";
    try {
      this.applyEdit(await unmaskSpans(this.draft, spans), `unmask at ${formatTime(start)}`);
    } finally {
      this.isUnmasking = false;
      this.changeStatus.textContent = "";
    }
  }

  /** Split the turn before the word that follows the caret. At its end, offer to insert a reply. */
  #split() {
    const { start } = this.getRange();
    const { transcript } = this.draft;
    const turn = transcript.turns[start.turn];
    const firstWord = getWordRanges(turn).findIndex(({ end }) => end > start.offset);
    if (firstWord < 0) return this.#insertReply(Math.min(turn.end, transcript.duration));
    if (firstWord === 0) return;
    const label = `split before ${quoteText(turn.words[firstWord].text)}`;
    this.applyEdit(splitTurn(transcript, start.turn, firstWord), label);
    this.placeCaretAfter({ turn: this.textView.turns.findIndex(({ id }) => id === turn.id), word: -1 });
  }

  #join() {
    const { start, end } = this.getRange();
    this.joinWithPrevious(Math.min(start.turn + 1, end.turn), end.turn);
  }

  #insertReply(time = this.viewer.audio.currentTime) {
    this.viewer.audio.pause();
    return this.#showDialog(() => this.dialogs.insertReply(time));
  }

  /** Run `step`, then show its effect: the label of history `entry`, and the changed words. */
  #moveHistory(entry, verb, step) {
    if (!entry) return;
    const before = this.draft.transcript.turns;
    this.textInput.endRun();
    step();
    const span = findChangedWords(before, this.draft.transcript.turns);
    if (span) {
      const hadFocus = document.activeElement;
      this.placeCaretAfter({ turn: span.turn, word: span.stop - 1 });
      if (hadFocus !== this.textView.element) this.#focusElement(hadFocus);
      const elements = [...this.textView.getParagraph(span.turn).children].slice(span.first, span.stop);
      for (const element of elements) element.classList.add("changed");
    }
    this.changeStatus.textContent = `${verb}: ${entry.label}`;
  }

  /** Move the focus out of the text, to `element` if it can take it. Space then plays, and other keys resume typing. */
  #focusElement(element = this.viewer.element) {
    this.getRange();
    getSelection().removeAllRanges();
    (element.isConnected && !element.disabled ? element : this.viewer.element).focus({ preventScroll: true });
  }

  async #showDialog(show) {
    this.getRange();
    this.textInput.endRun();
    await show();
    while (document.querySelector("dialog[open]")) await sleep(0.02);
    if (this.#selection && !this.#abortController.signal.aborted) this.focusText();
  }

  async #export() {
    const formats = this.draft.status.formats;
    const fields = [
      createSelect("Format", "format", Object.keys(formats), "html"),
      createCheckbox("Leave out fillers and repetitions", "clean"),
      el("p.hint", {}, "html is one page with the audio inside, to read and pass on."),
    ];
    const values = await showFormDialog("Export", fields, "Download");
    if (!values) return;
    await this.draft.waitUntilSaved();
    const path = `recordings/${this.draft.id}/export/${values.format}${values.clean ? "?style=clean" : ""}`;
    await downloadFile(path, this.draft.transcript.name + formats[values.format]);
  }

  #getSpans() {
    const range = this.getRange();
    return range ? findSelectedWords(this.textView.turns, range) : [];
  }

  #isSilenced(spans) {
    const isSpanSilenced = (span) =>
      listSpanWords(this.textView, span).every((word) => isSilenced(word, this.draft.maskedIntervals));
    return spans.length > 0 && spans.every(isSpanSilenced);
  }

  // Controls

  #createControls() {
    const createTool = (label, action, title) =>
      createButton(label, action, {
        title: title && formatShortcut(title),
        onmousedown: (event) => event.preventDefault(),
      });
    const createHistoryTool = (label, action) =>
      createTool(label, ({ detail: clickCount }) => {
        if (clickCount) this.#focusElement();
        action();
      });
    this.undoButton = createHistoryTool("Undo", () => this.undo());
    this.redoButton = createHistoryTool("Redo", () => this.redo());
    this.maskButton = createTool("Mask", () => this.#toggleMask(), "Hide the selected words and their audio (Alt M)");
    this.selectionTools = [
      createTool("Split", () => this.#split(), "Start a new turn at the caret (Enter)"),
      createTool("Join", () => this.#join(), "Join this turn to the previous one (Backspace at its start)"),
      this.maskButton,
    ];
    this.changeStatus = el("span.change-status", { role: "status" });
    this.toolbar = el(
      "div.edit-tools",
      { role: "toolbar", "aria-label": "Editing" },
      [this.undoButton, this.redoButton, this.selectionTools],
      createTool("Insert", () => this.#insertReply(), "Insert a missed reply at the playback position (Alt I)"),
      createTool("Replace…", () => this.replaceBar.open(), "Find and replace (Alt R)"),
      createTool(`↺ ${REWIND_SECONDS} s`, () => this.#skip(-REWIND_SECONDS), "Rewind (Alt J)"),
      this.changeStatus,
    );
    const approve = () => this.applyEdit(this.draft.transcript, "approve");
    this.approveButton = createTool("Approve", approve, "Use as it is for learning and training");
    this.saveState = el("span.saved", { role: "status" });
    this.tools = [this.approveButton, createTool("Export", () => this.#export()), this.saveState];
  }

  #skip(seconds) {
    this.viewer.setTime(this.viewer.audio.currentTime + seconds);
  }

  /** Return the viewer's rows of [label, description, {key: handler}]. No unmodified letter is a shortcut. */
  #createShortcuts() {
    const atCursor = (action) => () => this.#getSpans().length && action(this.#getCursor());
    const bind = (action, ...keys) => Object.fromEntries(keys.map((key) => [key, action]));
    const stepDoubtful = (direction) => () => {
      this.viewer.cursor = this.#getCursor();
      this.viewer.stepLowConfidence(direction);
      if (this.viewer.audio.paused && this.viewer.cursor)
        this.viewer.setTime(this.textView.getWord(this.viewer.cursor).start);
    };
    const playFromCursor = atCursor((position) => this.viewer.play(this.textView.getWord(position).start));
    const editSpeaker = atCursor(({ turn }) => {
      const { turns, speakers } = this.draft.transcript;
      this.editSpeaker(speakers.find(({ name }) => name === turns[turn].speaker));
    });
    return [
      ["Esc, Alt K", "Play or pause", bind(() => this.viewer.togglePlayback(), "Escape", "Alt+k", " ")],
      ["Alt J", `Rewind ${REWIND_SECONDS} s`, bind(() => this.#skip(-REWIND_SECONDS), "Alt+j")],
      ["Alt L", `Skip ${REWIND_SECONDS} s`, bind(() => this.#skip(REWIND_SECONDS), "Alt+l")],
      ["Alt P", "Play from this word", bind(playFromCursor, "Alt+p")],
      [
        "Alt N",
        "Next doubtful word; with Shift, previous",
        { "Alt+n": stepDoubtful(1), "Alt+Shift+n": stepDoubtful(-1) },
      ],
      [
        "Alt A",
        "This word's alternatives",
        bind(
          atCursor((position) => this.popover.focusWord(position)),
          "Alt+a",
        ),
      ],
      ["Enter", "Confirm the typed or selected words; between words, split the turn"],
      ["Backspace", "At a turn's start, join it to the previous one"],
      ["Alt I", "Insert a missed reply at the playback position", bind(() => this.#insertReply(), "Alt+i")],
      ["Alt M", "Mask or unmask the selection", bind(() => this.#toggleMask(), "Alt+m")],
      [
        "Alt T",
        "Change this turn's speaker or role",
        bind(
          atCursor(({ turn }) => this.editTurn(turn)),
          "Alt+t",
        ),
      ],
      [
        "Alt W",
        "New speaker from this word on",
        bind(
          atCursor(({ turn, word }) => this.editTurn(turn, word)),
          "Alt+w",
        ),
      ],
      ["Alt S", "Name this speaker, or change their role", bind(editSpeaker, "Alt+s")],
      ["Ctrl F", "Find: Enter for the next match, Esc to select it", bind(() => this.focusSearch(), "Control+f")],
      ["Alt R", "Find and replace", bind(() => this.replaceBar.open(), "Alt+r", "Control+h")],
      ["Ctrl Z", "Undo", bind(() => this.undo(), "Control+z")],
      ["Ctrl Y", "Redo", bind(() => this.redo(), "Control+y", "Control+Shift+z")],
      ["F1", "These keys", bind(() => this.viewer.showHelp(), "F1")],
    ];
  }

  #enableEditing() {
    const { element } = this.textView;
    const { signal } = this.#abortController;
    Object.assign(element, { role: "textbox", ariaMultiLine: "true", spellcheck: false, autocapitalize: "off" });
    element.contentEditable = this.textView.turns.length > 0;
    document.addEventListener("selectionchange", () => this.#handleSelectionChange(), { signal });
    document.addEventListener("focusin", () => this.#renderSelection(), { signal });
    this.viewer.element.addEventListener("keydown", (event) => this.#resumeTyping(event));
  }

  /** While no control has the focus, a key that edits or moves the caret goes to the text. */
  #resumeTyping({ target, key, ctrlKey, metaKey, altKey }) {
    if (target !== this.viewer.element || ctrlKey || metaKey || altKey) return;
    const isCaret = this.#selection && isSamePoint(this.#selection.anchor, this.#selection.focus);
    if (key.startsWith("Arrow") || (isCaret && /^(\S|Backspace|Delete|Dead)$/u.test(key))) this.focusText();
  }

  // Rendering

  #getCursor() {
    const [span] = this.#getSpans();
    if (span) return { turn: span.turn, word: span.first };
    const start = this.getRange()?.start;
    return start && { turn: start.turn, word: findWordIndex(this.textView.turns[start.turn], start.offset) };
  }

  /** Also remove the extra spaces, and the emptied turns, that the selection has left. */
  #handleSelectionChange() {
    const range = this.#hasTextFocus && !this.textInput.isComposing && this.getRange();
    if (!range) return;
    this.textInput.handleSelection(range);
    this.#renderSelection();
    if (!isSamePoint(range.start, range.end)) return;
    const { transcript } = this.draft;
    const isUntidy = (turn, index) => index !== range.start.turn && (turn.isPlaceholder || hasExtraSpaces(turn));
    if (!transcript.turns.some(isUntidy)) return;
    const tidy = (turn) => (turn.isPlaceholder ? [] : { ...turn, typedText: undefined });
    const turns = transcript.turns.flatMap((turn, index) => (isUntidy(turn, index) ? tidy(turn) : turn));
    this.draft.amend(updateSpeakerRoles({ ...transcript, turns }, []));
  }

  #render({ isTyping = false, selection = null }) {
    if (this.textInput.isComposing) return; // the end of the composition renders
    this.getRange();
    const [previous, previousTurns, hadFocus] = [this.#selection, this.textView.turns, this.#hasTextFocus];
    const { turns } = this.draft.transcript;
    const mapPoint = (point) => {
      const index = turns.findIndex(({ id }) => id === previousTurns[point.turn]?.id);
      const turn = index < 0 ? Math.min(point.turn, turns.length - 1) : index;
      return { turn, offset: Math.min(point.offset, getTurnText(turns[turn]).length) };
    };
    this.#selection = null;
    this.viewer.render(this.draft.displayedTranscript, isTyping);
    if (this.textView.element.isContentEditable !== turns.length > 0)
      this.textView.element.contentEditable = turns.length > 0;
    const mapped =
      previous && turns.length ? { anchor: mapPoint(previous.anchor), focus: mapPoint(previous.focus) } : null;
    if (hadFocus && !this.#hasTextFocus) this.textView.element.focus({ preventScroll: true });
    this.select(selection ?? mapped);
    if (isTyping) {
      this.#lastTypingTime = performance.now();
      this.#scrollToCaret();
    }
    if (this.draft.undoEntry?.label !== this.shownLabel && !this.isUnmasking) this.changeStatus.textContent = "";
    this.shownLabel = this.draft.undoEntry?.label;
    this.#renderStatus();
  }

  #scrollToCaret() {
    const position = this.#getCursor();
    if (!position) return;
    const { textView } = this;
    textView.scrollToWord(
      textView.getWord(position) ? textView.getWordElement(position) : textView.getParagraph(position.turn),
    );
  }

  #renderSelection() {
    if (this.textInput.isComposing) return;
    const spans = this.#getSpans();
    this.viewer.cursor = this.#getCursor();
    if (this.#hasTextFocus || spans.length) this.textView.markWord("cursor", this.viewer.cursor);
    for (const button of this.selectionTools) button.disabled = !this.#selection;
    setText(this.maskButton, this.#isSilenced(spans) ? "Unmask" : "Mask");
    const isOneWord = spans.length === 1 && spans[0].stop - spans[0].first === 1;
    if (this.popover.element.contains(document.activeElement)) return;
    this.popover.update(isOneWord && this.#hasTextFocus ? this.viewer.cursor : null);
  }

  #renderStatus() {
    const { state, status, problem, undoEntry, redoEntry, transcript, talk } = this.draft;
    const labels = { saving: "Saving…", aligning: "Aligning…", retrying: `Not saved yet. ${problem}` };
    setText(this.saveState, labels[state] ?? (transcript.reviewed ? "Saved" : ""));
    this.saveState.classList.toggle("problem", state === "retrying");
    for (const [button, entry] of [
      [this.undoButton, undoEntry],
      [this.redoButton, redoEntry],
    ]) {
      button.disabled = !entry;
      button.title = entry ? `${button.textContent}: ${entry.label}` : "";
    }
    this.approveButton.hidden = transcript.reviewed;
    setText(this.learningStatus, formatLearningStatus(status));
    if (state === "saving" || state === "retrying") return;
    if (talk !== this.#renderedTalk) this.viewer.scheduleSummary(this.draft.displayedTranscript);
    this.#renderedTalk = talk;
    this.#loadAudio();
  }

  /** Load the audio, and again whenever the masked intervals have changed. */
  async #loadAudio() {
    const key = this.draft.maskedIntervals.join();
    if (!this.draft.status.has_audio || key === this.#audioKey) return;
    if (this.#audioKey !== null) this.waveformView.reload();
    this.#audioKey = key;
    this.#renderSelection();
    const blob = await requestApi("GET", `recordings/${this.draft.id}/audio`, { type: "blob" });
    if (key !== this.#audioKey || this.#abortController.signal.aborted) return;
    this.viewer.setAudio(blob);
    if (this.playsOnLoad) this.viewer.play();
    this.playsOnLoad = false;
  }
}

function hasExtraSpaces(turn) {
  return turn.typedText !== undefined && turn.typedText !== joinWordTexts(turn.words);
}

/** Set the text only if it differs, so that a screen reader does not repeat it. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function formatLearningStatus({ problem, reviewed, learning, speakers }) {
  const named = speakers.filter((name) => !ANONYMOUS.test(name)).join(", ");
  if (problem) return `The corrections are saved, but could not be learned: ${problem}`;
  if (!named) return "Name a speaker, and Rolecall learns their voice and words from your corrections.";
  if (!reviewed) return `Correct or approve this transcript, and it teaches ${named}.`;
  return learning ? `Learning the voice and words of ${named}…` : `Learned the voice and words of ${named}.`;
}
