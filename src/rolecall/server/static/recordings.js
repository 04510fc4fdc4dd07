"use strict";
// The recordings page: uploads and jobs, the filtered list, and phrase search.

const RECORDINGS_PER_PAGE = 50;
const MAX_VISIBLE_UPLOADS = 20;
const SORT_ORDERS = [
  ["", "Newest first"],
  ["date ascending", "Oldest first"],
  ["name ascending", "Name"],
  ["duration", "Longest first"],
  ["duration ascending", "Shortest first"],
  ["uncertainty", "Most uncertain first"],
];

class RecordingsPage extends DataPage {
  #progress = {};
  #renderedJobs = "";

  constructor(params) {
    super(params);
    this.panel = new UploadPanel();
    this.jobs = el("section.card.list.jobs", { "aria-label": "Not transcribed", hidden: true });
    this.content.ariaLabel = "Recordings";
    this.count = el("span.muted", { role: "status" });
    this.sortField = createSelect("Sort", "order", SORT_ORDERS, params.order);
    const searchAttributes = { type: "search", placeholder: "A word or phrase", maxlength: 500, list: null };
    const searchRow = el("div.search-row", {}, createField("Search", "q", params.q, searchAttributes), this.sortField);
    this.filters = new FilterForm(this, searchRow);
    const header = el("header", {}, el("h1", {}, "Recordings"), this.count);
    setChildren(this.element, header, this.panel.element, this.jobs, this.filters.element, this.content);
  }

  open() {
    uploads.onChange = () => this.#renderJobs();
  }

  close() {
    uploads.onChange = () => {};
  }

  addFiles(files) {
    this.panel.addFiles(files);
  }

  async refresh(state) {
    this.#progress = state.progress;
    if (state.version !== this.version) {
      [this.settings] = await Promise.all([requestApi("GET", "settings"), this.filters.refresh()]);
      this.panel.render(this.settings);
    }
    await super.refresh(state);
    this.#renderJobs();
  }

  /** With a search, the list is of the recordings whose name matches it. */
  async load() {
    const { q, offset, order = "date" } = this.params;
    const [sort, direction] = order.split(" ");
    const query = { ...getFilters(this.params), offset, limit: RECORDINGS_PER_PAGE };
    if (!q) return requestApi("GET", `archive${formatQuery({ ...query, sort, descending: !direction })}`);
    const [named, found] = await Promise.all([
      requestApi("GET", `archive${formatQuery({ ...query, name: q, offset: 0, limit: 5 })}`),
      requestApi("GET", `archive/search${formatQuery({ ...query, q })}`),
    ]);
    return { ...named, ...found };
  }

  render({ recordings, total, hits, has_more: hasMore, is_checking_rules: isCheckingRules }) {
    const { q, offset, outcome } = this.params;
    const table = recordings.length > 0 && this.#createList(recordings);
    const isFiltered = FILTER_NAMES.some((name) => this.params[name]);
    this.count.textContent = hits ? "" : formatCount(total, isFiltered ? "matching recording" : "recording");
    this.sortField.hidden = Boolean(hits);
    const note = outcome && isCheckingRules && el("p.hint", {}, "The rules are still being checked.");
    if (hits) {
      rerender(
        this.content,
        note,
        table && !offset && [el("h2", {}, `${formatCount(total, "recording")} with this name`), table],
        hits.length
          ? el(
              "ul.passages",
              {},
              hits.map((hit) => createHit(hit, q)),
            )
          : el("p.empty", {}, `Nobody said “${q}”.`),
        this.createPager(RECORDINGS_PER_PAGE, hits.length, null, hasMore),
      );
    } else {
      const emptyMessage = el("p.empty", {}, isFiltered || total ? "No recording matches." : "No recordings yet.");
      rerender(
        this.content,
        note,
        table || emptyMessage,
        this.createPager(RECORDINGS_PER_PAGE, recordings.length, total),
      );
    }
    this.#renderJobs();
  }

  #createList(recordings) {
    const rows = recordings.map((recording) => [
      [createRecordingLink(recording.id, recording.name), createDuplicateNote(recording)],
      formatDate(recording.recorded_at, "short"),
      formatTime(recording.duration),
      [formatSpeakers(recording), recording.suggestions.map((entry) => createSuggestion(recording, entry, this))],
      el("div.pills", {}, createStatusLabel(recording), createFailedRuleLinks(recording)),
      this.#createActions(recording),
    ]);
    return createTable(["Name", "Date", "Length", "Speakers", "Status", ""], rows);
  }

  #renderJobs() {
    const jobs = (this.data?.jobs ?? []).map((job) => ({ ...job, progress: this.#progress[job.id] ?? null }));
    const { true: failed = [], false: pending = [] } = Object.groupBy(uploads.queue, ({ problem }) => Boolean(problem));
    const visible = [...failed.slice(0, MAX_VISIBLE_UPLOADS), ...pending.slice(0, MAX_VISIBLE_UPLOADS)];
    const hiddenCount = uploads.queue.length - visible.length;
    const json = JSON.stringify([
      jobs,
      hiddenCount,
      visible.map(({ file, state, problem }) => [file.name, state, problem]),
    ]);
    if (json === this.#renderedJobs) return;
    this.#renderedJobs = json;
    const rows = [
      ...jobs.map((job) => [[job.name, createDuplicateNote(job)], createStatusLabel(job), this.#createActions(job)]),
      ...visible.map((upload) => this.#createUploadRow(upload)),
    ];
    this.jobs.hidden = !rows.length;
    const footer = hiddenCount > 0 && el("p.empty", {}, `And ${formatCount(hiddenCount, "more file")}.`);
    rerender(this.jobs, rows.length > 0 && createTable(["Not transcribed", "Status", ""], rows), footer);
  }

  #createUploadRow(upload) {
    const { file, state, problem } = upload;
    const retry = () => {
      upload.options = { ...this.panel.options, redact: upload.options.redact || this.panel.options.redact };
      uploads.add(upload);
      this.#renderJobs();
    };
    return [
      file.name,
      problem ? el("span.problem", {}, problem) : el("span.muted", {}, state),
      [
        problem && createRowButton("Retry", file.name, file.name, retry),
        createRowButton(problem ? "Dismiss" : "Cancel", file.name, file.name, () => uploads.remove(upload)),
      ],
    ];
  }

  #createActions(recording) {
    const createAction = (label, action) =>
      createRowButton(label, recording.name, recording.id, () =>
        action.call(this, recording).then(() => this.reload()),
      );
    return [
      recording.problem && createAction("Retry", this.#retry),
      recording.can_unredact && createAction("Unredact", this.#unredact),
      createAction("Delete", this.#delete),
    ];
  }

  async #retry({ id, name, state, problem, options }) {
    const path = `recordings/${id}/retry`;
    if (state !== "failed") return requestApi("POST", path);
    const content = [
      el("p.problem", {}, formatMessage(problem)),
      el("div.option-fields", {}, createOptionFields(this.settings, options)),
      createRedactCheckbox(this.settings, options.redact),
    ];
    const submit = (values) => requestApi("POST", path, { body: parseOptions(values) });
    return showFormDialog(`Retry ${name}`, content, "Retry", "primary", submit);
  }

  async #unredact({ id, name }) {
    const warning = "This restores the transcript from before it was redacted, and discards later corrections.";
    const submit = () => requestApi("POST", `recordings/${id}/unredact`);
    await showFormDialog(`Unredact ${name}?`, el("p", {}, warning), "Unredact", "danger", submit);
  }

  async #delete({ id, name, is_imported: isImported }) {
    const content = [
      el("p", {}, "This erases its audio, its transcript, and what they taught the voices and roles."),
      isImported && el("p.hint", {}, "The folder that it came from is not changed, so importing it adds this again."),
      createCheckbox("Keep what was learned", "keep"),
      el("p.hint", {}, "If it trained your role pack, its text is then kept until you erase it on the Roles page."),
    ];
    const submit = ({ keep }) => requestApi("DELETE", `recordings/${id}?keep_learned=${Boolean(keep)}`);
    await showFormDialog(`Delete ${name}?`, content, "Delete", "danger", submit);
  }
}

function formatSpeakers({ speakers, roles }) {
  return speakers.map((name) => (roles[name] ? `${name} (${roles[name]})` : name)).join(", ");
}

function createDuplicateNote({ duplicate_of: original }) {
  return original && el("div.duplicate", {}, `Duplicate of ${original.name}`);
}

function createFailedRuleLinks({ id, verdicts }) {
  return verdicts
    .filter(({ outcome }) => outcome === "failed")
    .map(({ rule, time }) => createRecordingLink(id, createPill(`✕ ${rule}`, 4, { title: "Failed rule" }), time));
}

function createStatusLabel({ state, progress, problem, reviewed, learning, options }) {
  if (problem) return el("span.problem", {}, `${state === "failed" ? "" : "Not learned: "}${formatMessage(problem)}`);
  if (state === "waiting") {
    if (progress === null) return el("span.muted", {}, "In the queue");
    return [el("progress", { value: progress, "aria-label": "Transcribing" }), formatPercent(progress)];
  }
  return [
    learning ? el("span.muted", {}, "Learning…") : createPill(reviewed ? "Reviewed" : "Ready", reviewed ? 2 : 0),
    options.redact && createPill("Redacted", 7),
  ];
}

/** Create a list item that plays recording `id` from `time`. */
function createPassage(id, time, caption, content, query = null) {
  const parts = [
    el("span.cue", {}, time === null ? "" : `▶ ${formatTime(time)}`),
    el("span.muted", {}, caption),
    el("p", { dir: "auto" }, content),
  ];
  return el("li", {}, createRecordingLink(id, parts, time, query));
}

function createHit(
  { key, recording, recorded_at: date, start, speaker, role, before, text, after, is_exact: isExact },
  query,
) {
  const caption = [recording, formatDate(date), role ? `${speaker} (${role})` : speaker, !isExact && "possible match"];
  const content = [`${before} `, el("mark", {}, text), ` ${after}`];
  return createPassage(key, start, caption.filter(Boolean).join(" · "), content, isExact ? text : query);
}
