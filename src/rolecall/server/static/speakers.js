"use strict";
// The dialogs that change who speaks: a turn's speaker, a speaker's name and role, and a missed reply.

/** Return the entry of `known` that equals `input` ignoring case, or else `input`. */
function matchCase(input, known) {
  return known.find((candidate) => candidate.toLowerCase() === input.toLowerCase()) ?? input;
}

/** Parse "75.5", "1:15.5" or "1:02:03" as seconds. */
function parseTime(text) {
  return text
    .replace(",", ".")
    .split(":")
    .reduce((seconds, part) => 60 * seconds + Number(part), 0);
}

class SpeakerDialogs {
  #voiceNames = [];

  constructor(editor) {
    this.editor = editor;
    this.draft = editor.draft;
    requestApi("GET", "voices").then((voices) => {
      this.#voiceNames = voices.filter((voice) => voice.named).map((voice) => voice.name);
    });
  }

  get #names() {
    return this.draft.transcript.speakers.map((speaker) => speaker.name);
  }

  /** Ask who speaks turn `index`, from word `firstWord` on. */
  async editTurn(index, firstWord = 0) {
    const { id, speaker, role, start, words } = this.draft.transcript.turns[index];
    const title = `Who speaks ${firstWord ? `from “${words[firstWord].text}” on` : `at ${formatTime(start)}`}?`;
    const values = await showFormDialog(title, this.#createSpeakerFields(speaker, role), "Save");
    const { transcript } = this.draft;
    const currentIndex = transcript.turns.findIndex((turn) => turn.id === id);
    if (!values || currentIndex < 0) return;
    const [name, newRole] = [matchCase(values.speaker, this.#names), this.#parseRole(values.role)];
    if (!firstWord && name === speaker && newRole === role) return;
    const label = `give the turn at ${formatTime(words[firstWord]?.start ?? start)} to ${formatLaneLabel({ name, role: newRole })}`;
    this.editor.applyEdit(reassignTurn(transcript, currentIndex, firstWord, name, newRole), label);
  }

  /** Ask for a missed reply, by default at `time` seconds and from someone other than the last speaker. */
  async insertReply(time) {
    const { turns, speakers, duration } = this.draft.transcript;
    const lastName = turns.findLast((turn) => turn.start <= time)?.speaker;
    const speaker = speakers.find(({ name }) => name !== lastName) ?? speakers[0];
    const fields = [
      createField("Words", "text", "", { required: true, pattern: ".*\\S.*", maxlength: null }),
      this.#createSpeakerFields(speaker?.name, speaker?.role),
      createField("Starts at", "time", `${formatTime(time)}.${Math.floor(10 * time) % 10}`, {
        required: true,
        pattern: String.raw`\s*(\d+:){0,2}\d+([.,]\d+)?\s*`,
        title: "Minutes and seconds, such as 1:15.5",
      }),
    ];
    const [[textField], , [timeField]] = fields;
    const validate = (field, getProblem) =>
      field.addEventListener("input", ({ target }) => target.setCustomValidity(getProblem(target.value) || ""));
    validate(textField, checkWordLengths);
    validate(timeField, (value) => parseTime(value) > duration && `The recording ends at ${formatTime(duration)}.`);
    const values = await showFormDialog("Insert a missed reply", fields, "Insert");
    const text = values && sanitizeText(values.text).trim();
    if (!text) return;
    const start = roundTime(parseTime(values.time));
    const turn = assignTurnId({ speaker: values.speaker, role: this.#parseRole(values.role), start });
    this.editor.applyEdit(insertTurn(this.draft.transcript, turn, text), `insert ${quoteText(text)}`);
    const index = this.draft.transcript.turns.findIndex(({ id }) => id === turn.id);
    this.editor.placeCaretAfter({ turn: index, word: this.draft.transcript.turns[index].words.length - 1 });
  }

  /** Ask for the name and role of `speaker`. Another speaker's name merges the two, after a confirmation. */
  async editSpeaker(speaker) {
    const others = [...this.#names, ...this.#voiceNames].filter((name) => name !== speaker.name);
    const turns = this.draft.transcript.turns.filter((turn) => turn.speaker === speaker.name);
    const roles = new Set(turns.map((turn) => turn.role ?? "none"));
    const fields = [
      createField("Name", "name", speaker.name, { suggestions: others, required: true, pattern: ".*\\S.*" }),
      this.#createRoleField(speaker.role),
      roles.size > 1 && createCheckbox(`Keep the different roles of their turns (${[...roles].join(", ")})`, "keep"),
      el("p.hint", {}, "A named voice is recognised from now on."),
    ];
    let values = await showFormDialog(`Edit ${speaker.name}`, fields, "Save");
    if (!values) return;
    const name = matchCase(sanitizeText(values.name), others);
    const target = this.draft.transcript.speakers.find((other) => other.name === name && name !== speaker.name);
    if (target) values = await this.#confirmMerge(speaker, target, this.#parseRole(values.role));
    if (!values) return;
    const role = this.#parseRole(values.role);
    if (name === speaker.name && (values.keep || turns.every((turn) => turn.role === role))) return;
    const renamed = renameSpeakers(this.draft.transcript, new Map(name === speaker.name ? [] : [[speaker.name, name]]));
    const label = target
      ? `merge ${speaker.name} into ${name}`
      : `${speaker.name} → ${formatLaneLabel({ name, role })}`;
    this.editor.applyEdit(values.keep ? renamed : setSpeakerRole(renamed, name, role), label);
  }

  #confirmMerge(speaker, target, typedRole) {
    const explanation =
      `This recording already has a speaker called ${target.name}. ` +
      `If they are one person, the turns of ${speaker.name} become theirs, and every turn gets this role.`;
    const roleField = this.#createRoleField(typedRole === speaker.role ? (target.role ?? typedRole) : typedRole);
    return showFormDialog(
      `Merge ${speaker.name} into ${target.name}?`,
      [el("p.explanation", {}, explanation), roleField],
      "Merge",
    );
  }

  /** Return a list of the speakers and one new one, and a role field that follows the choice. */
  #createSpeakerFields(selectedName, role) {
    let number = this.#names.length + 1;
    while (this.#names.includes(`Speaker ${number}`)) number++;
    const select = createSelect("Speaker", "speaker", [...this.#names, `Speaker ${number}`], selectedName);
    select.addEventListener("change", ({ target }) => {
      const speaker = this.draft.transcript.speakers.find(({ name }) => name === target.value);
      target.form.elements.role.value = speaker?.role ?? "";
    });
    return [select, this.#createRoleField(role)];
  }

  #createRoleField(role) {
    return createField("Role", "role", role ?? "", { suggestions: this.#listRoles(), placeholder: "None" });
  }

  #listRoles() {
    return this.draft.transcript.turns.map((turn) => turn.role).filter(Boolean);
  }

  #parseRole(input) {
    return matchCase(sanitizeText(input).trim(), this.#listRoles()) || null;
  }
}
