"use strict";
// The waveform around the playback position. Speech has its turn's color, so that a missed reply stands out in gray.

const WAVEFORM_PIXELS_PER_SECOND = 50;
const WAVEFORM_LEAD_FRACTION = 0.2; // of the view that precedes the playback position after it moves out of view

class Waveform {
  #minutes = new Map(); // minute -> {peaks, peaks_per_second}, or null while it loads
  #time = 0;
  #start = 0;
  #seconds = 0;

  /** `onSeek(time)` is called on a click. */
  constructor(draft, onSeek) {
    this.draft = draft;
    this.chart = el("div.waveform-chart");
    this.playhead = el("div.playhead");
    const seekToPointer = ({ clientX }) => {
      const box = this.element.getBoundingClientRect();
      onSeek(this.#start + (this.#seconds * (clientX - box.left)) / box.width);
    };
    const attributes = { role: "img", "aria-label": "Waveform", hidden: !draft.status.has_audio };
    const onmousedown = (event) => event.preventDefault(); // keeps the caret
    this.element = el(
      "div.waveform",
      { ...attributes, onmousedown, onclick: seekToPointer },
      this.chart,
      this.playhead,
    );
    this.observer = new ResizeObserver(() => {
      this.#seconds = this.element.clientWidth / WAVEFORM_PIXELS_PER_SECOND;
      this.#scrollToTime();
    });
    this.observer.observe(this.element);
  }

  close() {
    this.observer.disconnect();
  }

  /** Fetch the peaks again, after the masked intervals have changed. */
  reload() {
    this.#minutes = new Map();
    this.render(this.palette);
  }

  showTime(time) {
    this.#time = time;
    if (time < this.#start || time > this.#start + this.#seconds) this.#scrollToTime();
    else this.playhead.style.setProperty("--position", (time - this.#start) / this.#seconds);
  }

  render(palette) {
    this.palette = palette;
    if (!this.#seconds) return;
    const [start, end] = [this.#start, this.#start + this.#seconds];
    const isVisible = (item) => item.end > start && item.start < end;
    const words = this.draft.transcript.turns
      .filter(isVisible)
      .flatMap((turn) => turn.words.filter(isVisible).map((word) => ({ ...word, color: palette.getColor(turn) })));
    const getColor = ({ time }) => words.find((word) => word.start <= time && time < word.end)?.color ?? "var(--muted)";
    const formatBar = ({ time, width, height }) => `M${time} ${(1 - height) / 2}h${width}v${height}h${-width}Z`;
    const bars = [...Map.groupBy(this.#listBars(start, end), getColor)];
    const masked = this.draft.maskedIntervals.map(([from, to]) => ({ start: from, end: to })).filter(isVisible);
    const shapes = [
      ["var(--line)", masked.map(formatIntervalPath).join("")],
      ...bars.map(([color, items]) => [color, items.map(formatBar).join("")]),
    ];
    const labels = [start, end].map((time) =>
      el("span", {}, formatTime(Math.min(time, this.draft.transcript.duration))),
    );
    setChildren(this.chart, createTimeChart(start, this.#seconds, shapes), labels);
  }

  #scrollToTime() {
    if (!this.#seconds) return;
    const latestStart = this.draft.transcript.duration - this.#seconds;
    this.#start = Math.max(Math.min(this.#time - WAVEFORM_LEAD_FRACTION * this.#seconds, latestStart), 0);
    this.playhead.style.setProperty("--position", (this.#time - this.#start) / this.#seconds);
    this.render(this.palette);
  }

  /** Return the loaded bars {time, width, height} from `start` to `end` seconds, and request the missing ones. */
  #listBars(start, end) {
    const bars = [];
    for (let minute = Math.floor(start / 60); 60 * minute < end; minute++) {
      if (!this.#minutes.has(minute)) this.#loadMinute(minute);
      const { peaks = [], peaks_per_second: rate } = this.#minutes.get(minute) ?? {};
      const createBar = (peak, index) => {
        const height = Math.max(Math.sqrt(peak / 100), 0.02); // compressed, so that quiet speech is visible
        return { time: 60 * minute + index / rate, width: 1 / rate, height };
      };
      bars.push(...peaks.map(createBar).filter(({ time }) => start <= time && time < end));
    }
    return bars;
  }

  async #loadMinute(minute) {
    const minutes = this.#minutes.set(minute, null);
    try {
      minutes.set(minute, await requestApi("GET", `recordings/${this.draft.id}/waveform?minute=${minute}`));
    } catch {
      minutes.delete(minute); // the next render retries
      return;
    }
    this.render(this.palette);
  }
}
