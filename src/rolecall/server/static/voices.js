"use strict";
// The voices page, and the page of one voice.

const MAX_VISIBLE_VOICES = 200;

class VoicesPage extends DataPage {
  constructor(params) {
    super(params);
    this.content.ariaLabel = "Voices";
    const label = "Find a voice";
    const oninput = ({ target }) => this.setParams({ name: target.value });
    const filter = el("input", {
      type: "search",
      value: params.name,
      placeholder: label,
      "aria-label": label,
      oninput,
    });
    setChildren(this.element, el("header", {}, el("h1", {}, "Voices"), filter), this.content);
  }

  load() {
    return requestApi("GET", "voices");
  }

  render(voices) {
    const matching = voices.filter((voice) => foldText(voice.name).includes(foldText(this.params.name ?? "")));
    const maxSeconds = voices.reduce((longest, voice) => Math.max(longest, voice.seconds), 0);
    const rows = matching.slice(0, MAX_VISIBLE_VOICES).map((voice) => {
      const bar = el("div.bar", { "--color": "var(--accent)", "--fraction": voice.seconds / maxSeconds });
      return [
        el("a", { href: `#/voices/${voice.id}`, "data-key": voice.id }, voice.name),
        el("div.minutes", {}, formatMinutes(voice.seconds), bar),
        voice.recordings,
        voice.corrected,
        formatDate(voice.last_heard),
        createVoiceActions(voice, voices.length > 1, () => this.reload()),
      ];
    });
    const headings = ["Name", "Minutes learned", "Recordings", "Corrected", "Last learned", ""];
    const emptyMessage = voices.length ? "No voice matches." : "No voices yet. Open a recording and name a speaker.";
    const hiddenCount = matching.length - rows.length;
    rerender(
      this.content,
      rows.length ? createTable(headings, rows) : el("p.empty", {}, emptyMessage),
      hiddenCount > 0 && el("p.empty", {}, `Search to find the other ${formatCount(hiddenCount, "voice")}.`),
    );
  }
}

/** What a contribution taught, by its `Supervision`. */
const SUPERVISION_LABELS = [
  "The voice, recognised automatically",
  "The voice, named by you",
  "The voice and its corrected words",
];
const VOICE_RECORDINGS_SHOWN = 20;

class VoicePage extends DataPage {
  constructor(params, id) {
    super(params);
    this.id = id;
    this.content = el("section.queue");
    setChildren(this.element, this.content);
  }

  async load() {
    const details = await requestApi("GET", `voices/${this.id}`);
    const query = formatQuery({ speaker: details.voice.name, limit: VOICE_RECORDINGS_SHOWN });
    const { recordings, total } = await requestApi("GET", `archive${query}`);
    return { ...details, recordings, total };
  }

  render({ voice, notes, entries, suggested, recordings, total }) {
    const onChange = (action) => (action === "rename" ? this.reload() : location.replace("#/voices"));
    const summary = `${formatMinutes(voice.seconds)} minutes learned from ${formatCount(voice.recordings, "recording")}, ${voice.corrected} corrected.`;
    const createSection = (title, ...content) =>
      el("section.card.list", { "aria-label": title }, el("h2", {}, title), content);
    const entryRows = entries.map((entry) => [
      entry.id ? createRecordingLink(entry.id, entry.name) : entry.name,
      formatTime(entry.seconds),
      [SUPERVISION_LABELS[entry.source], entry.word_count > 0 && ` · ${formatCount(entry.word_count, "word")}`],
      entry.role ?? "",
      formatDate(entry.learned),
    ]);
    const suggestionRows = suggested.flatMap((recording) =>
      recording.suggestions.map((suggestion) => [
        createRecordingLink(recording.id, recording.name),
        createSuggestion(recording, suggestion, this),
      ]),
    );
    const recordingRows = recordings.map((recording) => [
      createRecordingLink(recording.id, recording.name),
      formatDate(recording.recorded_at, "short"),
      formatTime(recording.duration),
      createStatusLabel(recording),
    ]);
    const listLink = el(
      "a",
      { href: `#/${formatQuery({ speaker: voice.name })}` },
      `List all ${total.toLocaleString("en")}`,
    );
    rerender(
      this.content,
      el("header", {}, el("h1", {}, voice.name), el("div.actions", {}, createVoiceActions(voice, true, onChange))),
      [summary, ...notes].map((note) => el("p.muted", {}, formatMessage(note))),
      suggestionRows.length > 0 && createSection("To confirm", createTable(["Recording", ""], suggestionRows)),
      createSection("Learned from", createTable(["Recording", "Speech", "Taught", "Role", "Learned"], entryRows)),
      total > 0 &&
        createSection(
          "Speaks in",
          createTable(["Recording", "Date", "Length", "Status"], recordingRows),
          total > recordings.length && el("div.pager", {}, listLink),
        ),
    );
  }
}

function formatMinutes(seconds) {
  return (seconds / 60).toFixed(1);
}

/** Create the Rename, Merge and Forget buttons. `onChange` receives the action after it has succeeded. */
function createVoiceActions({ id, name }, canMerge, onChange) {
  const createAction = (label, title, buildContent, submitClass = "primary") =>
    createRowButton(label, name, id, async () => {
      const action = label.toLowerCase();
      const submit = (values) => requestApi("POST", `voices/${action}`, { body: { name, ...values } });
      if (await showFormDialog(title, await buildContent(), label, submitClass, submit)) await onChange(action);
    });
  const buildMergeContent = async () => {
    const others = (await requestApi("GET", "voices")).map((voice) => voice.name).filter((other) => other !== name);
    return [
      createSelect("Into", "to", others),
      el("p.hint", {}, "For two voices that are one person. This cannot be undone."),
    ];
  };
  const warning = "This erases all that was learned of the voice. In transcripts the speaker goes back to a number.";
  return [
    createAction("Rename", `Rename ${name}`, () => createField("Name", "to", name, { required: true })),
    canMerge && createAction("Merge", `Merge ${name}`, buildMergeContent),
    createAction("Forget", `Forget ${name}?`, () => el("p", {}, warning), "danger"),
  ];
}
