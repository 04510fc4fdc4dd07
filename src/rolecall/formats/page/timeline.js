"use strict";
// The colors of roles, and the timeline, which has one lane per speaker.

const COLOR_COUNT = 8;
const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const SEEK_SECONDS = 5;

const CONVENTIONAL_COLORS = new Map([
  ["agent", 0],
  ["customer", 1],
  ["clinician", 0],
  ["doctor", 0],
  ["patient", 1],
]);

function getPreferredColorIndex(name) {
  const hash = [...name].reduce((sum, character) => sum + character.codePointAt(0), 0);
  return CONVENTIONAL_COLORS.get(name) ?? hash % COLOR_COUNT;
}

/** Return the color that a role has in every transcript, unless another of its roles prefers the same one. */
function getRoleColor(name) {
  return `var(--color-${getPreferredColorIndex(name)})`;
}

/** One color per role, and per speaker without a role. It depends only on the set of names, not on their history. */
class Palette {
  #colors = new Map();

  constructor(turns) {
    const names = [...new Set(turns.map((turn) => turn.role ?? turn.speaker))].toSorted();
    const usedIndices = new Set();
    for (const name of names.toSorted((one, other) => CONVENTIONAL_COLORS.has(other) - CONVENTIONAL_COLORS.has(one))) {
      let index = getPreferredColorIndex(name);
      while (usedIndices.has(index) && usedIndices.size < COLOR_COUNT) index = (index + 1) % COLOR_COUNT;
      usedIndices.add(index);
      this.#colors.set(name, `var(--color-${index})`);
    }
  }

  equals(other) {
    return other !== null && [...this.#colors].join() === [...other.#colors].join();
  }

  getColor({ role, speaker }) {
    return this.#colors.get(role ?? speaker) ?? getRoleColor(role ?? speaker);
  }
}

/** Return one lane {name, role, color, turns, seconds} for each speaker who has words. */
function groupLanes({ turns, speakers }, palette) {
  const turnsBySpeaker = Map.groupBy(
    turns.filter(({ words }) => words.length),
    (turn) => turn.speaker,
  );
  return [...turnsBySpeaker].map(([name, speakerTurns]) => {
    const role = speakers.find((speaker) => speaker.name === name)?.role ?? null;
    const seconds = speakerTurns.reduce((sum, turn) => sum + turn.end - turn.start, 0);
    return { name, role, color: palette.getColor({ role, speaker: name }), turns: speakerTurns, seconds };
  });
}

function formatLaneLabel({ name, role }) {
  return role === null ? name : `${name} · ${role}`;
}

/** Draw `shapes`, pairs of [color, SVG path], with x in seconds from `start` and y from 0 to 1. */
function createTimeChart(start, duration, shapes) {
  const createElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = createElement("svg");
  svg.setAttribute("viewBox", `${start} 0 ${duration} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  for (const [color, outline] of shapes) {
    const path = svg.appendChild(createElement("path"));
    path.setAttribute("d", outline);
    path.style.fill = color;
  }
  return svg;
}

function formatIntervalPath({ start, end }) {
  return `M${start} 0H${end}V1H${start}Z`;
}

class Timeline {
  constructor(duration, onSeek) {
    this.duration = duration || 1;
    this.time = 0;
    this.names = el("div.lane-names");
    this.lanes = el("div.lanes");
    this.playhead = el("div.playhead");
    const seekToPointer = (event) => {
      const box = this.track.getBoundingClientRect();
      onSeek(((event.clientX - box.left) / box.width) * this.duration);
    };
    this.track = el(
      "div.track",
      {
        role: "slider",
        tabindex: 0,
        "aria-label": "Position in the recording",
        "aria-valuemin": 0,
        "aria-valuemax": Math.floor(duration),
        onpointerdown: (event) => {
          this.track.setPointerCapture(event.pointerId);
          seekToPointer(event);
        },
        onpointermove: (event) => this.track.hasPointerCapture(event.pointerId) && seekToPointer(event),
        onkeydown: (event) => this.#handleKeydown(event, onSeek),
      },
      this.lanes,
      this.#createTicks(),
      this.playhead,
    );
    this.element = el("div.timeline", {}, this.names, this.track);
    this.showTime(0);
  }

  render(lanes, palette) {
    const createName = (lane) => el("div", { "--color": lane.color, title: lane.name }, formatLaneLabel(lane));
    setChildren(this.names, lanes.map(createName));
    setChildren(
      this.lanes,
      lanes.map((lane) => this.#createLane(lane, palette)),
    );
  }

  showTime(time) {
    this.time = time;
    this.playhead.style.setProperty("--position", time / this.duration);
    this.track.setAttribute("aria-valuenow", Math.floor(time));
    this.track.setAttribute("aria-valuetext", formatTime(time));
  }

  #createLane(lane, palette) {
    const turnsByColor = Map.groupBy(lane.turns, (turn) => palette.getColor(turn));
    const shapes = [...turnsByColor].map(([color, turns]) => [color, turns.map(formatIntervalPath).join("")]);
    return el("div.lane", {}, createTimeChart(0, this.duration, shapes));
  }

  #createTicks() {
    const step = TICK_SECONDS.find((seconds) => this.duration / seconds <= 8) ?? TICK_SECONDS.at(-1);
    const times = Array.from({ length: Math.ceil((0.95 * this.duration) / step) }, (_, index) => index * step);
    return el(
      "div.ticks",
      {},
      times.map((time) => el("span", { "--position": time / this.duration }, formatTime(time))),
    );
  }

  #handleKeydown(event, onSeek) {
    const targets = {
      ArrowLeft: this.time - SEEK_SECONDS,
      ArrowRight: this.time + SEEK_SECONDS,
      PageUp: this.time - this.duration / 20,
      PageDown: this.time + this.duration / 20,
      Home: 0,
      End: this.duration,
    };
    if (!(event.key in targets)) return;
    event.preventDefault();
    onSeek(targets[event.key]);
  }
}
