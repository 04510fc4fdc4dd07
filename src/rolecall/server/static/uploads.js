"use strict";
// Adding recordings: the upload queue, and the panel with the transcription options.

const UPLOAD_RETRY_SECONDS = 2;
const MAX_DROPPED_CONNECTIONS = 3;

/** The upload queue. It sends one file at a time, waits while the server is down or full, and outlives the page. */
const uploads = {
  /** Each has `file`, `transcript` (a File or undefined), `options`, `state`, and `problem` once it has failed. */
  queue: [],
  isSending: false,
  onChange: () => {},

  get isPending() {
    return this.queue.some((upload) => !upload.problem);
  },

  add(upload) {
    if (!this.queue.includes(upload)) this.queue.push(upload);
    Object.assign(upload, { state: "Waiting to upload", problem: null, controller: new AbortController() });
    if (!this.isSending) this.sendAll();
  },

  remove(upload) {
    upload.controller.abort();
    this.queue = this.queue.filter((other) => other !== upload);
    this.onChange();
  },

  async sendAll() {
    this.isSending = true;
    while (this.isPending) {
      const upload = this.queue.find(({ problem }) => !problem);
      try {
        await this.sendWithRetries(upload);
        this.remove(upload);
      } catch (error) {
        upload.problem = error.message;
        this.onChange();
      }
    }
    this.isSending = false;
  },

  async sendWithRetries(upload) {
    let dropCount = 0;
    while (!upload.controller.signal.aborted) {
      try {
        return await this.send(upload);
      } catch (error) {
        if (![0, 408, 429, 502, 503, 504].includes(error.status)) throw error;
        // A file that the browser cannot read fails in the same way as a connection.
        const isReachable = error.status === 0 && (await requestApi("GET", "state").then(Boolean, () => false));
        if (isReachable && ++dropCount === MAX_DROPPED_CONNECTIONS) {
          throw new Error("The file could not be sent. It may have been moved or changed.", { cause: error });
        }
        upload.state = error.status === 429 ? "Waiting for room in the queue" : "Waiting for the server";
        this.onChange();
        if (!upload.controller.signal.aborted) await sleep(UPLOAD_RETRY_SECONDS);
      }
    }
  },

  send(upload) {
    const { file, transcript, options, maxBytes, controller } = upload;
    if (file.size + (transcript?.size ?? 0) >= maxBytes) {
      throw new Error(`Over the limit of ${maxBytes / 1e6} MB. Compress or split it.`);
    }
    const body = new FormData();
    for (const [name, value] of Object.entries(options)) body.append(name, value);
    body.append("modified", Math.max(file.lastModified, 0) / 1000);
    body.append("file", file);
    if (transcript) body.append("transcript", transcript);
    const onProgress = (fraction) => (upload.state = `Uploading ${formatPercent(fraction)}`);
    return requestApi("POST", "recordings", { body, onProgress, signal: controller.signal });
  },
};

/** Return {file, transcript} entries: a JSON transcript goes with the one other file that has its stem. */
function pairTranscripts(files) {
  const getStem = (file) => file.name.replace(/\.[^.]*$/, "");
  const getPath = (file) => (file.webkitRelativePath || file.name).replace(/\.[^.]*$/, "");
  const { true: transcripts = [], false: recordings = [] } = Object.groupBy(files, ({ name }) => /\.json$/i.test(name));
  const [byPath, byStem] = [Map.groupBy(recordings, getPath), Map.groupBy(recordings, getStem)];
  const unpaired = new Set(recordings);
  const imports = transcripts.map((transcript) => {
    const [file, ...others] = byPath.get(getPath(transcript)) ?? byStem.get(getStem(transcript)) ?? [];
    return !others.length && unpaired.delete(file) ? { file, transcript } : { file: transcript };
  });
  return [...imports, ...[...unpaired].map((file) => ({ file }))];
}

/** Create the controls for UploadOptions, except `redact`. */
function createOptionFields({ packs, languages }, options) {
  const languageNames = new Intl.DisplayNames("en", { type: "language" });
  const languageChoices = languages.map((code) => [code, languageNames.of(code)]);
  languageChoices.sort(([, first], [, second]) => first.localeCompare(second));
  return [
    createSelect("Role pack", "roles", packs, options.roles),
    createField("Speakers", "speakers", options.speakers, {
      type: "number",
      min: 1,
      placeholder: "Detected",
      list: null,
    }),
    createSelect("Language", "language", [["", "Detected"], ...languageChoices], options.language),
    createField("Role on each channel", "channel_roles", options.channel_roles, { placeholder: "e.g. agent,customer" }),
    createSelect(
      "Style",
      "style",
      [
        ["", "Verbatim"],
        ["clean", "Clean, without fillers"],
      ],
      options.style,
    ),
    createSelect(
      "Numbers",
      "numbers",
      [
        ["", "Digits"],
        ["spoken", "As spoken"],
      ],
      options.numbers,
    ),
  ];
}

function createRedactCheckbox(settings, isChecked) {
  const label = "Redact names, addresses, numbers and passwords";
  return createCheckbox(label, "redact", { checked: isChecked || settings.redact, disabled: settings.redact });
}

/** Convert the values of those controls to UploadOptions. */
function parseOptions({ redact, ...values }) {
  return { ...Object.fromEntries(Object.entries(values).filter(([, value]) => value)), redact: Boolean(redact) };
}

/** The drop zone and the options. `redact` is remembered by the browser, and the others until the tab closes. */
class UploadPanel {
  #settings = null;

  constructor() {
    this.form = el("form.options", { oninput: () => this.#saveOptions(), onsubmit: (event) => event.preventDefault() });
    this.limit = el("p.muted");
    const createChooser = (label, attributes, inputAttributes, onChoose) => {
      const input = el("input", { type: "file", hidden: true, ...inputAttributes });
      input.addEventListener("change", () => {
        onChoose([...input.files]);
        input.value = "";
      });
      return [createButton(label, () => input.click(), attributes), input];
    };
    const importHint = "Add the JSON transcripts of an output folder, and any audio in it, without transcribing again";
    const buttons = [
      createChooser("Choose files", { class: "primary" }, { multiple: true }, (files) => this.addFiles(files)),
      createChooser("Import folder", { title: importHint }, { webkitdirectory: true }, (files) => this.#import(files)),
    ];
    const dropZone = el(
      "div.drop",
      {},
      el("h3", {}, "Drop recordings here"),
      this.limit,
      el("div.actions", {}, buttons),
    );
    this.element = el("section.card.add", {}, dropZone, this.form);
  }

  get options() {
    return parseOptions(getFormValues(this.form));
  }

  render(settings) {
    if (JSON.stringify(settings) === JSON.stringify(this.#settings)) return;
    this.#settings = settings;
    const { defaultPack, ...saved } = JSON.parse(sessionStorage.getItem("options")) ?? {};
    if (defaultPack !== settings.packs[0]) delete saved.roles;
    const fields = el("div.option-fields", {}, createOptionFields(settings, saved));
    setChildren(
      this.form,
      el("details", { open: isWideScreen() }, el("summary", {}, "Options"), fields),
      createRedactCheckbox(settings, localStorage.getItem("redact") === "true"),
    );
    this.limit.textContent = `Any audio or video, up to ${(settings.upload_bytes / 1e6).toLocaleString("en")} MB.`;
  }

  addFiles(files) {
    if (this.form.reportValidity()) this.#enqueue(pairTranscripts(files));
  }

  #import(files) {
    const isTranscript = (name) => /(?<!\.seglst)\.json$/i.test(name);
    const isAudio = (name) => this.#settings.media_suffixes.includes(name.match(/\.[^.]*$/)?.[0].toLowerCase());
    const selected = files.filter(({ name }) => !name.startsWith(".") && (isTranscript(name) || isAudio(name)));
    const imports = pairTranscripts(selected).filter(({ file, transcript }) => transcript || isTranscript(file.name));
    if (imports.length) this.#enqueue(imports);
    else showError("That folder has no JSON transcripts. To transcribe recordings, use Choose files.");
  }

  #enqueue(entries) {
    clearErrors();
    const { options } = this;
    for (const entry of entries) uploads.add({ ...entry, options, maxBytes: this.#settings.upload_bytes });
    uploads.onChange();
  }

  #saveOptions() {
    const { redact, ...options } = this.options;
    if (!this.#settings.redact) localStorage.setItem("redact", redact);
    sessionStorage.setItem("options", JSON.stringify({ ...options, defaultPack: this.#settings.packs[0] }));
  }
}
