"use strict";
// The transcript viewer: player, timeline, search and side panel. The review application also passes an `editor`.

const PLAYBACK_RATES = [0.75, 1, 1.25, 1.5, 2];
const START_POSITION = { turn: 0, word: -1 };
const SUMMARY_DELAY_MILLISECONDS = 400;
const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.platform);

/** Return a name such as "n", "Escape" or "Alt+Shift+n". On Apple keyboards, "Alt" is ⌃, since ⌥ types characters. */
function getShortcutName({ key, code, ctrlKey, altKey, metaKey, shiftKey }) {
  const [control, alt, other] = IS_APPLE ? [metaKey, ctrlKey, altKey] : [ctrlKey, altKey, metaKey];
  if (!control && !alt && !other) return key;
  const letter = /^[a-z]$/i.test(key) || !code.startsWith("Key") ? key : code.slice(3); // for non-Latin layouts
  const modifiers = [control && "Control", alt && "Alt", other && "Other", shiftKey && "Shift"];
  return [...modifiers.filter(Boolean), letter.toLowerCase()].join("+");
}

function formatShortcut(label) {
  return IS_APPLE ? label.replaceAll("Ctrl", "⌘").replaceAll("Alt", "⌃") : label;
}

class Viewer {
  audio = el("audio");
  cursor = null;
  #playbackPosition = null;
  #animationFrame = 0;
  #summaryTimer = 0;
  #abortController = new AbortController();

  /**
   * An `editor` has the elements tools, toolbar, waveform and learningStatus; shortcuts and isTyping; and the methods
   * selectWord(), editTurn(), editSpeaker(), showTime() and renderSummary().
   */
  constructor(parent, transcript, editor = null) {
    this.editor = editor;
    this.transcript = transcript;
    this.timeline = new Timeline(transcript.duration, (time) => this.seek(time));
    this.textView = new TextView(transcript.language, {
      selectWord: (position) => this.#selectWord(position),
      seek: (time) => this.play(time),
      editTurn: editor && ((index) => editor.editTurn(index)),
    });
    this.search = new Search(this.textView, (position) => this.moveCursor(position, false));
    this.shortcuts = editor?.shortcuts ?? this.#createShortcuts();
    this.metadata = el("p.muted");
    this.sidePanel = el("aside", { "aria-label": "Speakers" });
    this.lowConfidenceButton = createButton("", () => this.stepLowConfidence(1), {
      class: "next-low-confidence",
      title: "Go to the next doubtful word",
    });
    const panes = el("div.panes", {}, el("div.text-pane", {}, editor?.toolbar, this.textView.element), this.sidePanel);
    this.element = el("main.viewer", { tabindex: -1 }, this.#createHeader(), this.#createPlayer(), panes);
    parent.append(this.element);
    this.render(transcript);
    document.addEventListener("keydown", (event) => this.#handleKeydown(event), {
      signal: this.#abortController.signal,
    });
  }

  /** With `isTyping`, everything but the text is rendered after a delay, which keeps each keystroke fast. */
  render(transcript, isTyping = false) {
    this.transcript = transcript;
    this.palette = new Palette(transcript.turns);
    this.textView.render(transcript.turns, this.palette);
    this.search.refresh();
    if (isTyping) this.scheduleSummary(transcript);
    else this.#renderSummary(transcript);
  }

  /** Render everything but the text, once no further call has come for SUMMARY_DELAY_MILLISECONDS. */
  scheduleSummary(transcript) {
    clearTimeout(this.#summaryTimer);
    this.#summaryTimer = setTimeout(() => this.#renderSummary(transcript), SUMMARY_DELAY_MILLISECONDS);
  }

  #renderSummary(transcript) {
    clearTimeout(this.#summaryTimer);
    this.transcript = transcript;
    const words = transcript.turns.flatMap((turn) => turn.words);
    const lowConfidenceCount = words.filter(isLowConfidence).length;
    const lanes = groupLanes(transcript, this.palette);
    this.timeline.render(lanes, this.palette);
    this.editor?.renderSummary(this.palette);
    this.lowConfidenceButton.textContent = `${lowConfidenceCount.toLocaleString("en")} doubtful`;
    this.lowConfidenceButton.disabled = !lowConfidenceCount;
    const metadata = [formatTime(transcript.duration), formatCount(transcript.speakers.length, "speaker")];
    metadata.push(formatCount(words.length, "word"), transcript.pack && `${transcript.pack} roles`);
    setChildren(
      this.metadata,
      metadata.filter(Boolean).join(" · "),
      transcript.notes.map((note) => el("span.note", {}, note)),
    );
    this.#renderSidePanel(lanes);
  }

  /** Load `blob`, keeping the position, the speed and the playback state. */
  setAudio(blob) {
    if (this.#abortController.signal.aborted) return;
    const { currentTime, paused, src } = this.audio;
    this.audio.src = URL.createObjectURL(blob);
    URL.revokeObjectURL(src);
    this.audio.currentTime = currentTime;
    if (!paused) this.play();
    this.playButton.disabled = this.rateSelect.disabled = false;
  }

  close() {
    this.#abortController.abort();
    clearTimeout(this.#summaryTimer);
    this.textView.observer.disconnect();
    this.audio.pause();
    URL.revokeObjectURL(this.audio.src);
  }

  /** Set the playback position to `time`, and move the cursor to the word there. */
  seek(time) {
    this.setTime(time);
    this.moveCursor(this.#playbackPosition, false);
  }

  setTime(time) {
    this.audio.currentTime = Math.min(Math.max(time, 0), this.transcript.duration);
    this.#showTime();
  }

  play(time = this.audio.currentTime) {
    this.setTime(time);
    // The promise rejects if pause() is called before playback starts, which needs no handling.
    if (this.audio.src) this.audio.play().catch(() => {});
  }

  togglePlayback() {
    if (this.audio.paused) this.play(this.audio.ended ? 0 : this.audio.currentTime);
    else this.audio.pause();
  }

  /** Move the keyboard cursor to the word at `position`. */
  moveCursor(position, focus = true) {
    if (!this.textView.getWord(position)) return;
    this.cursor = { turn: position.turn, word: position.word };
    const span = this.textView.markWord("cursor", position);
    this.textView.scrollToWord(span);
    if (this.editor) this.editor.selectWord(position, focus);
    else if (focus) span.focus({ preventScroll: true });
  }

  #createHeader() {
    const title = el("div.title", {}, el("h1", {}, this.transcript.name), this.metadata);
    const helpButton = createButton("?", () => this.showHelp(), {
      "aria-label": "Keyboard shortcuts",
      title: "Keyboard shortcuts",
    });
    return el(
      "header",
      {},
      title,
      el("div.tools", {}, this.search.element, this.lowConfidenceButton, this.editor?.tools, helpButton),
    );
  }

  #createPlayer() {
    this.playButton = createButton("", () => this.togglePlayback(), {
      class: "play",
      "aria-label": "Play",
      disabled: true,
    });
    this.timeLabel = el("span.clock", {}, formatTime(0));
    this.rateSelect = el(
      "select",
      {
        "aria-label": "Speed",
        disabled: true,
        onchange: () => (this.audio.defaultPlaybackRate = this.audio.playbackRate = Number(this.rateSelect.value)),
      },
      PLAYBACK_RATES.map((speed) => el("option", { value: speed, selected: speed === 1 }, `${speed}×`)),
    );
    this.audio.onplay = this.audio.onpause = () => {
      this.playButton.setAttribute("aria-label", this.audio.paused ? "Play" : "Pause");
      this.#trackPlayback();
    };
    this.audio.onerror = () => this.metadata.append(el("span.note", {}, "this browser cannot play Opus audio"));
    const controls = el(
      "div.controls",
      {},
      this.playButton,
      el("div", {}, this.timeLabel, this.rateSelect),
      this.audio,
    );
    const content = [controls, this.timeline.element, this.editor?.waveform];
    return el("section.player.card", { "aria-label": "Player" }, content);
  }

  #renderSidePanel(lanes) {
    const { speakers, duration } = this.transcript;
    const focusedIndex = [...this.sidePanel.querySelectorAll("button")].indexOf(document.activeElement);
    const actions = {
      search: (phrase) => this.search.find(phrase),
      edit: this.editor && ((speaker) => this.editor.editSpeaker(speaker)),
    };
    const createCard = (speaker) =>
      createSpeakerCard(
        speaker,
        this.palette.getColor({ role: speaker.role, speaker: speaker.name }),
        duration,
        actions,
      );
    setChildren(
      this.sidePanel,
      lanes.length > 0 && createTalkChart(lanes),
      speakers.map(createCard),
      this.editor?.learningStatus,
    );
    this.sidePanel.querySelectorAll("button")[focusedIndex]?.focus();
  }

  /** In the editor, a click places the caret and does not start playback. */
  #selectWord(position) {
    this.#playbackPosition = position;
    if (this.editor) return this.setTime(this.textView.getWord(position).start);
    this.moveCursor(position);
    this.playFromCursor();
  }

  playFromCursor() {
    const word = this.textView.getWord(this.cursor);
    this.#playbackPosition = this.cursor;
    if (word) this.play(word.start);
  }

  /** During playback, keep the current word visible, unless the user has scrolled away or is editing. */
  #trackPlayback() {
    cancelAnimationFrame(this.#animationFrame);
    if (this.audio.paused) return;
    const previousSpan = this.textView.markWord("playing", this.#playbackPosition);
    const span = this.#showTime();
    const hasAdvanced = span && previousSpan && span !== previousSpan;
    if (hasAdvanced && !this.editor?.isTyping && this.textView.isInView(previousSpan)) this.textView.scrollToWord(span);
    this.#animationFrame = requestAnimationFrame(() => this.#trackPlayback());
  }

  #showTime() {
    const time = this.audio.currentTime;
    this.timeline.showTime(time);
    this.editor?.showTime(time);
    if (this.timeLabel.textContent !== formatTime(time)) this.timeLabel.textContent = formatTime(time);
    this.#playbackPosition = this.textView.findPositionAt(time, this.#playbackPosition?.turn);
    return this.textView.markWord("playing", this.#playbackPosition);
  }

  #stepWord(direction) {
    this.moveCursor(this.textView.findNextWord(this.cursor ?? START_POSITION, direction));
  }

  #stepTurn(direction) {
    if (!this.cursor) return this.#stepWord(1);
    const boundary = direction > 0 ? this.textView.turns[this.cursor.turn].words.length : 0;
    const position = this.textView.findNextWord({ turn: this.cursor.turn, word: boundary }, direction);
    this.moveCursor(position && { turn: position.turn, word: 0 });
  }

  stepLowConfidence(direction) {
    const turns = this.textView.turns;
    const boundary = direction > 0 ? START_POSITION : { turn: turns.length - 1, word: turns.at(-1)?.words.length };
    const findFrom = (position) => this.textView.findNextWord(position, direction, isLowConfidence);
    this.moveCursor(findFrom(this.cursor ?? boundary) ?? findFrom(boundary));
  }

  /** Return rows of [label, description, {key: handler}]. */
  #createShortcuts() {
    const playFromCursor = () => this.playFromCursor();
    return [
      ["Space", "Play or pause", { " ": () => this.togglePlayback() }],
      ["Enter, P", "Play from this word", { Enter: playFromCursor, p: playFromCursor }],
      ["← →", "Previous or next word", { ArrowLeft: () => this.#stepWord(-1), ArrowRight: () => this.#stepWord(1) }],
      ["↑ ↓", "Previous or next turn", { ArrowUp: () => this.#stepTurn(-1), ArrowDown: () => this.#stepTurn(1) }],
      [
        "N, Shift N",
        "Next or previous doubtful word",
        { n: () => this.stepLowConfidence(1), N: () => this.stepLowConfidence(-1) },
      ],
      ["/", "Search: Enter for the next match, Esc to go to it", { "/": () => this.search.input.select() }],
      ["?", "These keys", { "?": () => this.showHelp() }],
    ];
  }

  #handleKeydown(event) {
    if (event.target === this.search.input && event.key === "Escape") {
      event.preventDefault();
      this.textView.element.focus({ preventScroll: true });
      this.moveCursor(this.cursor);
    }
    if (event.defaultPrevented || event.isComposing || event.target.closest("dialog")) return;
    const key = getShortcutName(event);
    if (event.target.closest("input, select") && !/^(Alt\+|Control\+[fh]$)/.test(key)) return;
    if (event.target.closest("button, a") && [" ", "Enter"].includes(key)) return;
    if (event.target.isContentEditable && key.length === 1) return;
    const action = this.shortcuts.find(([, , actions]) => actions && key in actions)?.[2][key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  showHelp() {
    const rows = this.shortcuts.map(([keys, description]) => [
      el("dt", {}, el("kbd", {}, formatShortcut(keys))),
      el("dd", {}, description),
    ]);
    const close = el("form.buttons", { method: "dialog" }, el("button", {}, "Close"));
    showDialog("Keyboard", el("dl.keys", {}, rows), close);
  }
}
