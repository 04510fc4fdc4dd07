"use strict";
// Replaces the estimated times of typed words by the server's forced alignment, whenever typing pauses.

const REALIGN_DELAY_SECONDS = 0.8;
const CONTEXT_WORD_COUNT = 2; // on each side of the typed words
const CONTEXT_TOLERANCE_SECONDS = 0.2;
const MAX_WORD_SECONDS = 0.8; // how far each typed word may extend a turn

/** Return the words of an alignment request for `turn.words[first:stop]`, and the index of the first of those. */
function buildAlignmentWords({ turns, duration }, turn, first, stop) {
  const isContext = (word) => !isMasked(word) && !word.isProvisional;
  const takeContext = (words) => words.filter((_, index) => words.slice(0, index + 1).every(isContext));
  const before = takeContext(turn.words.slice(Math.max(first - CONTEXT_WORD_COUNT, 0), first).toReversed());
  const after = takeContext(turn.words.slice(stop, stop + CONTEXT_WORD_COUNT));
  const typed = turn.words.slice(first, stop);
  const [start, end] = [typed[0].start, typed.at(-1).end];

  // At a turn's edge, the words may extend until the channel's neighbouring turn.
  const extension = MAX_WORD_SECONDS * (typed.length + 1);
  const others = turns.filter((other) => other !== turn && other.channel === turn.channel);
  const earlierEnds = others.map((other) => other.end).filter((time) => time <= turn.words[0].end);
  const laterStarts = others.map((other) => other.start).filter((time) => time > turn.words.at(-1).start);
  const earliest = before[0]?.start ?? turn.words[first - 1]?.end ?? Math.max(start - extension, 0, ...earlierEnds);
  const latest = after[0]?.end ?? turn.words[stop]?.start ?? Math.min(end + extension, duration, ...laterStarts);

  const widen = (word) => ({
    text: word.text,
    start: Math.max(word.start - CONTEXT_TOLERANCE_SECONDS, 0),
    end: word.end + CONTEXT_TOLERANCE_SECONDS,
  });
  const bound = ({ text }) => ({ text, start: Math.min(earliest, start), end: Math.max(latest, end) });
  return [[...before.toReversed().map(widen), ...typed.map(bound), ...after.map(widen)], before.length];
}

/** Give the words of `turn` from `first` on the `intervals`, and shorten the neighbours that they overlap. */
function retimeWords(turn, first, intervals) {
  const stop = first + intervals.length;
  const [earliest, latest] = [turn.words[first - 1]?.start ?? 0, turn.words[stop]?.end ?? Infinity];
  const clipped = intervals.map((interval) => interval.map((time) => Math.min(Math.max(time, earliest), latest)));
  const retime = (word, index) => {
    if (index < first - 1 || index > stop || isMasked(word)) return word;
    if (index < first) return { ...word, end: Math.max(Math.min(word.end, clipped[0][0]), word.start) };
    if (index === stop) return { ...word, start: Math.max(word.start, clipped.at(-1)[1]) };
    const [start, end] = clipped[index - first];
    return { ...word, start, end, isProvisional: false };
  };
  return { ...setWords(turn, turn.words.map(retime)), typedText: turn.typedText };
}

class Realigner {
  isRunning = false;
  #dueTime = 0;
  #attemptedWords = new WeakSet();

  /** `onToggle()` is called when `isRunning` changes. */
  constructor(draft, onToggle) {
    this.draft = draft;
    this.onToggle = onToggle;
  }

  /** Realign every provisional word, starting when no further call has come for REALIGN_DELAY_SECONDS. */
  async schedule() {
    this.#dueTime = performance.now() + 1000 * REALIGN_DELAY_SECONDS;
    if (this.isRunning || !this.draft.status.has_audio || !this.#findTurn()) return;
    this.isRunning = true;
    this.onToggle();
    try {
      while (true) {
        while (performance.now() < this.#dueTime || this.draft.problem) await sleep(0.1);
        const turn = this.#findTurn();
        if (!turn) break;
        await this.#realignTurn(turn);
      }
    } finally {
      this.isRunning = false;
      this.onToggle();
    }
  }

  #isPending = (word) => word.isProvisional && !isMasked(word) && !this.#attemptedWords.has(word);

  #findTurn() {
    return this.draft.transcript.turns.find((turn) => turn.words.some(this.#isPending));
  }

  /** Realign the turn's first run of provisional words. If the server cannot, they keep their estimates. */
  async #realignTurn(turn) {
    const first = turn.words.findIndex(this.#isPending);
    const stop = [...turn.words, {}].findIndex((word, index) => index > first && !this.#isPending(word));
    const typed = turn.words.slice(first, stop);
    const [words, contextCount] = buildAlignmentWords(this.draft.transcript, turn, first, stop);
    const body = { channel: turn.channel, words };
    const intervals = await requestApi("POST", `recordings/${this.draft.id}/alignment`, { body }).catch(() => null);
    if (intervals) this.#applyIntervals(typed, intervals.slice(contextCount, contextCount + typed.length));
    else for (const word of typed) this.#attemptedWords.add(word);
  }

  /** Retime `typed`, unless those words were edited while the request was pending. */
  #applyIntervals(typed, intervals) {
    const { transcript } = this.draft;
    const index = transcript.turns.findIndex(({ words }) => words.includes(typed[0]));
    const turn = transcript.turns[index];
    const first = turn?.words.indexOf(typed[0]);
    if (!turn || !typed.every((word, offset) => turn.words[first + offset] === word)) return;
    const turns = restoreTurnOrder(transcript.turns.with(index, retimeWords(turn, first, intervals)), transcript.turns);
    const dueTime = this.#dueTime;
    this.draft.amend({ ...transcript, turns });
    this.#dueTime = dueTime;
  }
}
