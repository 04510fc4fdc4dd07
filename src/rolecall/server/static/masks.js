"use strict";
// Masking and unmasking words. See draft.js for `maskEdits`.

const MASK_TEXT = "[redacted]";
const MASK_MARGIN_SECONDS = 0.3; // as in rolecall.redaction

function getPaddedInterval(words) {
  const end = Math.max(...words.map((word) => word.end)) + MASK_MARGIN_SECONDS;
  return { start: roundTime(Math.max(words[0].start - MASK_MARGIN_SECONDS, 0)), end: roundTime(end) };
}

/** Divide `start` to `end` at the edges of the sorted `intervals`, into changes that restore whether each is masked. */
function describeMaskState({ start, end }, intervals) {
  const edges = intervals.flat();
  const times = [start, ...edges.filter((time) => start < time && time < end), end];
  const isInside = (time) => edges.filter((edge) => edge <= time).length % 2 === 1;
  return times.slice(1).map((time, index) => ({ start: times[index], end: time, is_masked: isInside(times[index]) }));
}

/** Return whether `word` is a mask, or was typed where the audio is still masked. */
function isSilenced(word, intervals) {
  const middle = (word.start + word.end) / 2;
  return isMasked(word) || intervals.some(([start, end]) => start < middle && middle < end);
}

function listSpanWords({ turns }, { turn, first, stop }) {
  return turns[turn].words.slice(first, stop);
}

/** Record in `transcript` that `intervals` become masked or audible, and how to undo that. */
function addMaskEdit(transcript, intervals, isMasking, maskedIntervals) {
  const isFirstMask = isMasking && !maskedIntervals.length; // the server then masks untranscribed gaps too
  const restored = isFirstMask ? [{ start: 0, end: transcript.duration + 1 }] : intervals;
  const edit = {
    changes: intervals.map((interval) => ({ ...interval, is_masked: isMasking })),
    undoChanges: restored.flatMap((interval) => describeMaskState(interval, maskedIntervals)),
  };
  return { ...transcript, maskEdits: [...transcript.maskEdits, edit] };
}

/** Replace each of `spans` by a mask, and remove the alternatives and role evidence that could reveal its words. */
function maskSpans(transcript, spans, maskedIntervals) {
  const createMask = (words) => {
    const text = MASK_TEXT + words.at(-1).text.match(TRAILING_PUNCTUATION)[0];
    return [confirmWord({ start: words[0].start, end: Math.max(...words.map((word) => word.end)) }, text)];
  };
  const masked = transformWords(transcript, spans, createMask);
  const nearbyTurns = new Set(spans.flatMap(({ turn }) => [turn - 1, turn, turn + 1]));
  const removeAlternatives = (turn) => ({ ...turn, words: turn.words.map((word) => ({ ...word, alternatives: [] })) });
  const turns = masked.turns.map((turn, index) => (nearbyTurns.has(index) ? removeAlternatives(turn) : turn));
  const speakers = masked.speakers.map((speaker) => ({ ...speaker, evidence: [] }));
  const intervals = spans.map((span) => getPaddedInterval(listSpanWords(transcript, span)));
  return addMaskEdit({ ...masked, turns, speakers }, intervals, true, maskedIntervals);
}

/** Make `spans` audible, and replace each mask in them by the words that the server recognises there. */
async function unmaskSpans(draft, spans) {
  const { transcript } = draft;
  const recognized = new Map();
  for (const span of spans) {
    for (const mask of listSpanWords(transcript, span).filter(isMasked)) {
      const body = { channel: transcript.turns[span.turn].channel, start: mask.start, end: mask.end };
      const words = await requestApi("POST", `recordings/${draft.id}/recognition`, { body });
      const unintelligible = { ...mask, text: "…", confidence: 0 };
      recognized.set(mask, words.length ? matchPunctuation(words, mask) : [unintelligible]);
    }
  }
  const selected = new Set(spans.flatMap((span) => listSpanWords(transcript, span)));
  const current = draft.transcript; // the user may have typed meanwhile
  const currentSpans = current.turns
    .map(({ words }, turn) => {
      const isSelected = (word) => selected.has(word);
      return { turn, first: words.findIndex(isSelected), stop: words.findLastIndex(isSelected) + 1 };
    })
    .filter(({ stop }) => stop > 0);
  const unmasked = transformWords(current, currentSpans, (words) =>
    words.flatMap((word) => recognized.get(word) ?? word),
  );
  const intervals = currentSpans.map((span) => getPaddedInterval(listSpanWords(current, span)));
  return addMaskEdit(unmasked, intervals, false, draft.maskedIntervals);
}

/** Return `words` ending in the trailing punctuation of `model`. */
function matchPunctuation(words, model) {
  const text = words.at(-1).text.replace(TRAILING_PUNCTUATION, model.text.match(TRAILING_PUNCTUATION)[0]);
  return words.with(-1, { ...words.at(-1), text: text || words.at(-1).text });
}
