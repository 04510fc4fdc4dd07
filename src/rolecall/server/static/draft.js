"use strict";
// A transcript being edited, with its history. Edits apply at once, and are sent in order and retried until saved.
//
// Each version of the transcript has two more fields: `reviewed`, and `maskEdits`, the list of the {changes,
// undoChanges} of every Mask and Unmask so far. Only these shrink the masked intervals, which the server keeps.

const RETRY_SECONDS = 2;
const SAVE_DELAY_SECONDS = 0.3; // coalesces keystrokes

class Draft {
  /** Drafts with unsaved or unaligned edits, by recording id. Saving continues after their page is closed. */
  static unsaved = new Map();

  /** Called with {isTyping, selection} after the transcript changes; either may be undefined. */
  onChange = () => {};
  /** Called after `state`, `status`, `talk` or `maskedIntervals` changes. */
  onStatus = () => {};
  /** Why the last request failed, while it is being retried. */
  problem = null;
  #undoStack = []; // of {transcript, label}
  #redoStack = [];
  #isSaving = false;
  #realigner = new Realigner(this, () => this.#publishStatus());

  static async open(id) {
    if (Draft.unsaved.has(id)) return Draft.unsaved.get(id);
    const draft = new Draft(id);
    draft.#reset(await draft.#fetchStored());
    return draft;
  }

  constructor(id) {
    this.id = id;
  }

  get state() {
    if (this.#isSaving) return this.problem ? "retrying" : "saving";
    return this.#realigner.isRunning ? "aligning" : "saved";
  }

  /** The transcript with the server's latest speaker statistics. */
  get displayedTranscript() {
    const findStatistics = (speaker) => this.talk.find(({ name }) => name === speaker.name);
    const speakers = this.transcript.speakers.map((speaker) => ({ ...speaker, ...findStatistics(speaker) }));
    return { ...this.transcript, speakers };
  }

  /** The history entry {transcript, label} that undo() restores, if any. */
  get undoEntry() {
    return this.#undoStack.at(-1);
  }

  get redoEntry() {
    return this.#redoStack.at(-1);
  }

  /** Make `transcript` current as one undoable step, which `label` describes. `options` go to `onChange`. */
  applyEdit(transcript, label, options) {
    this.#redoStack = [];
    this.#undoStack.push({ transcript: this.transcript, label });
    this.amend({ ...transcript, reviewed: true }, options);
  }

  /** Make `transcript` current as part of the last step. */
  amend(transcript, options = {}) {
    this.transcript = transcript;
    if (!this.#isSaving) this.#save();
    this.#realigner.schedule();
    this.onChange(options);
  }

  /** Forget the last step, because `transcript` reverts it. */
  cancelEdit(transcript, options) {
    this.amend({ ...transcript, reviewed: this.#undoStack.pop().transcript.reviewed }, options);
  }

  undo() {
    this.#moveHistory(this.#undoStack, this.#redoStack);
  }

  redo() {
    this.#moveHistory(this.#redoStack, this.#undoStack);
  }

  async waitUntilSaved() {
    while (this.state !== "saved") await sleep(0.1);
  }

  /** Fetch the status, and the transcript too if it was changed elsewhere and `canReload()`. */
  async refresh(canReload) {
    const { revision } = this;
    const isIdle = () => this.state === "saved" && this.revision === revision;
    const status = await requestApi("GET", `recordings/${this.id}`);
    if (!isIdle()) return;
    this.status = status;
    if (status.revision !== revision && canReload()) {
      const stored = await this.#fetchStored();
      if (isIdle() && !this.#rebase(stored)) this.#reset(stored);
    }
    this.onStatus();
  }

  #moveHistory(from, to) {
    if (!from.length) return;
    const { transcript, label } = from.pop();
    to.push({ transcript: this.transcript, label });
    this.amend(transcript);
  }

  async #fetchStored() {
    const [stored, status] = await Promise.all([
      requestApi("GET", `recordings/${this.id}/transcript`),
      requestApi("GET", `recordings/${this.id}`),
    ]);
    return { ...stored, status };
  }

  #reset({ transcript, revision, status }) {
    const turns = transcript.turns.map(assignTurnId);
    this.transcript = this.saved = { ...transcript, turns, reviewed: status.reviewed, maskEdits: [] };
    [this.revision, this.status, this.talk] = [revision, status, []];
    [this.#undoStack, this.#redoStack] = [[], []];
    this.maskedIntervals = transcript.masked_intervals ?? [];
    this.onChange({});
  }

  /** If `transcript` differs from the saved version in speaker names only, rename them in every version. */
  #rebase({ transcript, revision, status }) {
    const savedTurns = this.saved.turns;
    if (savedTurns.length !== transcript.turns.length || (this.saved.reviewed && !status.reviewed)) return false;
    const newNames = new Map(savedTurns.map((turn, index) => [turn.speaker, transcript.turns[index].speaker]));
    const reviewState = status.reviewed && !this.saved.reviewed ? { reviewed: true } : {};
    const rename = (version) => ({ ...renameSpeakers(version, newNames), ...reviewState });
    if (findChangedWords(rename(this.saved).turns, transcript.turns)) return false;
    for (const entry of [...this.#undoStack, ...this.#redoStack]) entry.transcript = rename(entry.transcript);
    [this.saved, this.transcript] = [rename(this.saved), rename(this.transcript)];
    [this.revision, this.status] = [revision, status];
    this.onChange({});
    return true;
  }

  #publishStatus() {
    if (this.state === "saved") Draft.unsaved.delete(this.id);
    else Draft.unsaved.set(this.id, this);
    this.onStatus();
  }

  async #save() {
    this.#isSaving = true;
    this.#publishStatus();
    try {
      for (let sent = null; sent !== this.transcript;) {
        await sleep(SAVE_DELAY_SECONDS);
        sent = this.transcript;
        await this.#send(sent);
      }
    } catch (error) {
      showError(`The correction was not saved: ${error.message}`);
      const fallback = { transcript: this.saved, revision: this.revision, status: this.status };
      this.#reset(await this.#fetchStored().catch(() => fallback));
    }
    [this.#isSaving, this.problem] = [false, null];
    this.#publishStatus();
  }

  /** Return the request body that turns the saved version into `version`, or null if they are equal. */
  #buildCorrection({ turns, speakers, reviewed, maskEdits }) {
    const splice = diffTurns(this.saved.turns, turns);
    const [sharedCount] = countCommonEnds(this.saved.maskEdits, maskEdits, Object.is);
    const maskChanges = [
      ...this.saved.maskEdits
        .slice(sharedCount)
        .toReversed()
        .flatMap((edit) => edit.undoChanges),
      ...maskEdits.slice(sharedCount).flatMap((edit) => edit.changes),
    ];
    const hasChanges = splice.start < splice.stop || splice.turns.length || maskChanges.length;
    if (!hasChanges && reviewed === this.saved.reviewed) return null;
    const revision = [...crypto.getRandomValues(new Uint32Array(3))].join("_");
    return { base: this.revision, revision, speakers, reviewed, mask_changes: maskChanges, ...splice };
  }

  async #send(transcript) {
    const turns = transcript.turns.filter((turn) => !turn.isPlaceholder);
    const version = updateSpeakerRoles({ ...transcript, turns }, []);
    const body = this.#buildCorrection(version);
    while (body && this.revision !== body.revision) {
      try {
        this.status = await requestApi("PATCH", `recordings/${this.id}/transcript`, { body });
        [this.saved, this.revision, this.problem] = [version, body.revision, null];
        [this.talk, this.maskedIntervals] = [this.status.talk, this.status.masked_intervals];
      } catch (error) {
        if (error.status === 409 && this.#rebase(await this.#fetchStored())) return;
        if (error.status >= 400 && error.status < 500) throw error;
        this.problem = error.message;
        this.onStatus();
        await sleep(RETRY_SECONDS);
      }
    }
  }
}
