"use strict";
// The Record page: a live transcript from the microphone, or of a call that is streaming to the server.

/** A transcript that grows from a stream's events. */
class LiveTranscript {
  #turns = el("div", { role: "log", "aria-label": "Live transcript" });
  #partials = el("div");
  #rows = [];
  #partialsByChannel = new Map();
  element = el("section.card.live-transcript", {}, this.#turns, this.#partials);

  applyEvent(event) {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (event.type === "final" || event.type === "revision") this.#renderTurn(event);
    else if (event.type === "partial") this.#partialsByChannel.set(event.channel, event);
    else if (event.type === "endpoint") this.#partialsByChannel.delete(event.channel);
    this.setPartials([...this.#partialsByChannel.values()]);
    if (scrollHeight - scrollTop - clientHeight < 40) this.element.scrollTop = this.element.scrollHeight;
  }

  setPartials(partials) {
    const createRow = ({ start, text }) =>
      el("p.live-partial", {}, el("time", {}, formatTime(start)), el("b"), el("span", {}, text));
    setChildren(this.#partials, partials.map(createRow));
  }

  #renderTurn({ index, start, speaker, name, role, text }) {
    const color = `var(--color-${(Number(speaker.match(/\d+$/)) - 1) % 6})`;
    const label = el("b", { "--color": color }, name ?? speaker, role && el("span.role", {}, role));
    this.#rows[index] ??= this.#turns.appendChild(el("p.live-turn"));
    setChildren(this.#rows[index], el("time", {}, formatTime(start)), label, el("span", {}, text));
  }
}

/** One recording from the microphone. It continues while other pages are shown. */
class Recorder {
  static current = null;
  transcript = new LiveTranscript();
  /** "starting", "recording", "saving" or "ended". */
  state = "starting";
  streamId = null;
  recordingId = null;
  seconds = 0;
  onChange = () => {};
  #context = null;
  #microphone = null;
  #capture = null;
  #socket = null;
  /** The audio captured before the socket opened. */
  #unsent = [];

  async start(options) {
    try {
      if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on localhost or over HTTPS.");
      // Echo cancellation would remove the far side of a call on the loudspeaker.
      const audio = { echoCancellation: false, noiseSuppression: false };
      this.#context = new AudioContext();
      await this.#context.audioWorklet.addModule("static/record-worklet.js");
      this.#microphone = await navigator.mediaDevices.getUserMedia({ audio });
      this.#startCapture();
      const fields = Object.entries({ ...options, sample_rate: this.#context.sampleRate }).filter(([, value]) => value);
      this.#socket = openSocket(`record?${new URLSearchParams(fields)}`);
      this.#socket.onmessage = ({ data }) => this.#handleMessage(JSON.parse(data));
      this.#socket.onclose = () => this.#handleClose();
    } catch (error) {
      this.#end(error instanceof DOMException ? `The microphone cannot be used: ${error.message}` : error);
    }
  }

  stop() {
    if (this.state !== "recording") return;
    this.#setState("saving");
    this.#capture.port.postMessage("flush");
  }

  #handleMessage(message) {
    if (message.type === "started") {
      this.streamId = message.id;
      this.#setState("recording");
    } else if (message.type === "saved") {
      this.recordingId = message.recording;
      this.#end();
    } else if (message.type === "error") this.#end(message.message);
    else this.transcript.applyEvent(message);
  }

  #startCapture() {
    const options = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    this.#capture = new AudioWorkletNode(this.#context, "pcm-capture", options);
    this.#capture.port.onmessage = ({ data }) => {
      this.#unsent.push(data ?? "stop");
      while (this.#unsent.length && this.#socket.readyState === WebSocket.OPEN) this.#socket.send(this.#unsent.shift());
      this.seconds += (data?.length ?? 0) / this.#context.sampleRate;
      if (!data) this.#releaseMicrophone();
    };
    this.#context.createMediaStreamSource(this.#microphone).connect(this.#capture);
    this.#microphone.getAudioTracks()[0].onended = () => this.stop();
  }

  #handleClose() {
    if (this.state === "starting") this.#end("The server did not accept the stream. It may be at its limit.");
    else if (this.state !== "ended") this.#end("The connection was lost. What was sent is kept under Recordings.");
  }

  #releaseMicrophone() {
    for (const track of this.#microphone?.getTracks() ?? []) track.stop();
    if (this.#capture) this.#capture.port.onmessage = null;
    this.#context?.close();
    this.#context = null;
  }

  #end(error = null) {
    if (error) showError(error);
    this.#releaseMicrophone();
    this.transcript.setPartials([]);
    this.#setState("ended");
  }

  #setState(state) {
    this.state = state;
    this.onChange();
  }
}

class RecordPage {
  #controls = el("div.record-controls");
  #calls = el("section.card.list", { "aria-label": "Calls in progress" });
  #body = el("div");
  /** The other stream that is shown: {id, eventCount, transcript, ended}. */
  #followed = null;
  #isRecordingReady = false;
  #renderedState = "";

  constructor(parent, listing) {
    this.streams = listing.streams;
    const redact = createRedactCheckbox(listing, localStorage.getItem("redact") === "true");
    redact.addEventListener("change", ({ target }) => localStorage.setItem("redact", target.checked));
    this.options = el(
      "form.options",
      { onsubmit: (event) => event.preventDefault() },
      createField("Name", "name", "", { placeholder: "The date and time", pattern: "[^\\/\\\\]*" }),
      createSelect("Role pack", "roles", listing.packs, localStorage.getItem("pack")),
      redact,
    );
    const setup = el("section.card.add", {}, this.#controls, this.options);
    parent.append(el("main.page", {}, el("h1", {}, "Record"), setup, this.#calls, this.#body));
    if (Recorder.current) this.#showRecorder();
    this.#render();
  }

  close() {
    if (Recorder.current) Recorder.current.onChange = () => {};
  }

  async refresh() {
    this.streams = (await requestApi("GET", "streams")).streams;
    this.#render();
    await this.#refreshFollowed();
    const id = Recorder.current?.recordingId;
    if (id && !this.#isRecordingReady) {
      this.#isRecordingReady = (await requestApi("GET", `recordings/${id}`)).state === "done";
    }
  }

  async #refreshFollowed() {
    const followed = this.#followed;
    if (!followed || followed.ended) return;
    const { events, partials, ended } = await requestApi("GET", `streams/${followed.id}?skip=${followed.eventCount}`);
    for (const event of events) followed.transcript.applyEvent(event);
    followed.transcript.setPartials(partials);
    Object.assign(followed, { eventCount: followed.eventCount + events.length, ended });
  }

  #startRecording() {
    if (!this.options.reportValidity()) return;
    Recorder.current = new Recorder();
    this.#isRecordingReady = false;
    this.#showRecorder();
    this.#render();
    Recorder.current.start(getFormValues(this.options));
  }

  #showRecorder() {
    this.#followed = null;
    Recorder.current.onChange = () => this.#render();
    setChildren(this.#body, Recorder.current.transcript.element);
  }

  #followStream(id) {
    this.#followed = { id, eventCount: 0, transcript: new LiveTranscript(), ended: false };
    setChildren(this.#body, this.#followed.transcript.element);
  }

  #render() {
    const { state = "ended", seconds = 0, recordingId, streamId } = Recorder.current ?? {};
    const calls = this.streams.filter(({ id }) => id !== streamId);
    const content = JSON.stringify([state, recordingId, this.#isRecordingReady, calls.map(({ id }) => id)]);
    if (content !== this.#renderedState) {
      this.#renderedState = content;
      rerender(this.#controls, this.#createButton(state), this.#createStatus(state, recordingId));
      const createRow = ({ id, name }) => [name, createRowButton("Follow", name, id, () => this.#followStream(id))];
      rerender(this.#calls, createTable(["Calls in progress", ""], calls.map(createRow)));
      this.#calls.hidden = !calls.length;
      this.options.inert = state !== "ended";
    }
    if (state === "recording") this.#controls.querySelector("time").textContent = formatTime(seconds);
  }

  #createButton(state) {
    const attributes = { "data-key": "record", disabled: state === "starting" || state === "saving" };
    if (state === "ended") return createButton("Record", () => this.#startRecording(), { class: "primary", ...attributes });
    return createButton("Stop", () => Recorder.current.stop(), { class: "danger", ...attributes });
  }

  #createStatus(state, recordingId) {
    if (state === "recording") return el("p.record-clock", {}, "Recording ", el("time"));
    if (state !== "ended") return el("p.muted", {}, state === "saving" ? "Saving…" : "Starting…");
    if (!recordingId) return el("p.muted", {}, "Transcribe from the microphone, and keep the result as a recording.");
    const link = el("a", { href: `#/recordings/${recordingId}` }, "Open the recording");
    return el("p", { role: "status" }, "Saved. ", this.#isRecordingReady ? link : "Preparing the full transcript…");
  }
}

addEventListener("beforeunload", (event) => Recorder.current?.state === "recording" && event.preventDefault());
