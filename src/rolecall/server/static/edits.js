"use strict";
// Corrections. Each takes a transcript or a turn and returns a new one, which shares the parts that did not change.
//
// Three fields exist only in the browser. A turn's `id` survives its edits. A turn with `isPlaceholder` has lost all
// its words, holds the caret and is not saved. A word with `isProvisional` has estimated times until it is realigned.

const PROVISIONAL_WORD_SECONDS = 0.35;
const MIN_PAUSE_SECONDS = 0.3; // a reply that is inserted in a longer pause of another turn splits that turn
const TOKEN_PATTERN = new RegExp(`${MASK_PATTERN.source}\\S*|(?:(?!${MASK_PATTERN.source})\\S)+`, "g");
const TRAILING_PUNCTUATION = /[.,?!;:]*$/;
let turnCount = 0;

function assignTurnId(turn) {
  return { ...turn, id: turnCount++ };
}

function roundTime(seconds) {
  return Math.round(1000 * seconds) / 1000;
}

function joinWordTexts(words) {
  return words.map((word) => word.text).join(" ");
}

/** Return a key that is equal for texts that differ only in case, diacritics or punctuation. */
function getSpellingKey(text) {
  return foldText(text).replace(/[^\p{L}\p{N}]/gu, "");
}

/** Return `turn` with `words`. Its times follow them, but a user-supplied segment, which is wider, only grows. */
function setWords(turn, words) {
  if (!words.length) return { ...turn, words, typedText: undefined, isPlaceholder: true };
  const findEnd = (items) => items.reduce((end, word) => Math.max(end, word.end), 0);
  const isTight = turn.isPlaceholder || (turn.start === turn.words[0]?.start && turn.end === findEnd(turn.words));
  const start = isTight ? words[0].start : Math.min(turn.start, words[0].start);
  const end = Math.max(findEnd(words), isTight ? start : turn.end);
  return { ...turn, words, start, end, typedText: undefined, isPlaceholder: false };
}

function confirmWord(word, text = word.text) {
  return { ...word, text, confidence: 1, alternatives: [] };
}

/** Create provisional words that divide `start` to `end` seconds in proportion to their lengths. */
function createWords(texts, start, end) {
  const secondsPerCharacter = (end - start) / texts.join("").length;
  let time = start;
  return texts.map((text) => {
    const times = { start: roundTime(time), end: roundTime((time += text.length * secondsPerCharacter)) };
    return { ...confirmWord(times, text), isProvisional: true };
  });
}

/** Estimate the interval of `count` words that replace `turn.words[first:stop]`, within `duration` seconds. */
function estimateInterval({ words, start, end }, first, stop, count, duration) {
  if (first < stop) return [words[first].start, Math.max(words[first].end, words[stop - 1].end)];
  if (!words.length) return [start, end];
  const [previous, next, seconds] = [words[first - 1], words[first], count * PROVISIONAL_WORD_SECONDS];
  if (!previous) return [Math.min(Math.max(next.start - seconds, 0), next.start), next.start];
  const limit = next?.start ?? Math.max(duration, previous.end);
  return [Math.min(previous.end, limit), Math.min(previous.end + seconds, limit)];
}

/**
 * Replace characters `start` to `end` of the turn's text by `text`. Words that are spelled as before keep their times.
 * If only spaces change, the result has the same `words` array.
 */
function replaceTurnText(turn, start, end, text, duration) {
  const [oldText, ranges] = [getTurnText(turn), getWordRanges(turn)];
  const typedText = oldText.slice(0, start) + text + oldText.slice(end);
  const first = ranges.filter((range) => range.end < start).length;
  const touched = turn.words.slice(first, ranges.filter((range) => range.start <= end).length);
  const regionStart = Math.min(start, ranges[first]?.start ?? start);
  const regionEnd = Math.max(end, ranges[first + touched.length - 1]?.end ?? end);
  const texts = typedText.slice(regionStart, regionEnd + typedText.length - oldText.length).match(TOKEN_PATTERN) ?? [];
  if (texts.join(" ") === joinWordTexts(touched)) return { ...turn, typedText };

  const isRespelling = (word, token) =>
    getSpellingKey(word.text) === getSpellingKey(token) && isMasked(word) === isMasked({ text: token });
  const [prefix, suffix] = countCommonEnds(touched, texts, isRespelling);
  const respell = (word, token) => (word.text === token ? word : confirmWord(word, token));
  const added = texts.slice(prefix, texts.length - suffix);
  const interval = estimateInterval(turn, first + prefix, first + touched.length - suffix, added.length, duration);
  const words = [
    ...turn.words.slice(0, first),
    ...touched.slice(0, prefix).map((word, index) => respell(word, texts[index])),
    ...createWords(added, ...interval),
    ...touched.slice(touched.length - suffix).map((word, index) => respell(word, texts.at(index - suffix))),
    ...turn.words.slice(first + touched.length),
  ];
  return { ...setWords(turn, words), typedText };
}

/** Return the words that the points `start` to `end` select, as {turn, first, stop} for each turn index. */
function findSelectedWords(turns, { start, end }) {
  const isCaret = start.turn === end.turn && start.offset === end.offset;
  const findSpan = (item, index) => {
    const turn = start.turn + index;
    const [from, to] = [turn === start.turn ? start.offset : 0, turn === end.turn ? end.offset : Infinity];
    const margin = isCaret ? 0.5 : 0; // a caret selects the word that it touches
    const isSelected = (range) => range.end + margin > from && range.start - margin < to;
    const ranges = getWordRanges(item);
    return { turn, first: ranges.findIndex(isSelected), stop: ranges.findLastIndex(isSelected) + 1 };
  };
  return turns
    .slice(start.turn, end.turn + 1)
    .map(findSpan)
    .filter(({ stop }) => stop > 0);
}

/** Return `transcript` with `turns`, and without the role evidence that quotes a word that they no longer have. */
function setTurns(transcript, turns) {
  const [prefix, suffix] = countCommonEnds(transcript.turns, turns, Object.is);
  const listKeys = (items) =>
    items.slice(prefix, items.length - suffix).flatMap((turn) => turn.words.map((word) => getSpellingKey(word.text)));
  const removedKeys = new Set(listKeys(transcript.turns)).difference(new Set(listKeys(turns)));
  const isCurrent = (phrase) => !phrase.split(" ").some((text) => removedKeys.has(getSpellingKey(text)));
  const speakers = transcript.speakers.map((speaker) => ({ ...speaker, evidence: speaker.evidence.filter(isCurrent) }));
  return { ...transcript, turns, speakers };
}

/** Replace the words of each span {turn, first, stop} by `transform(words, span)`. Spans are in order. */
function transformWords(transcript, spans, transform) {
  const turns = [...transcript.turns];
  for (const span of spans.toReversed()) {
    const { words } = turns[span.turn];
    const replacement = transform(words.slice(span.first, span.stop), span);
    turns[span.turn] = setWords(turns[span.turn], words.toSpliced(span.first, span.stop - span.first, ...replacement));
  }
  return setTurns(transcript, turns);
}

/** Sort `turns` by start time, unless `previousTurns` were in a user-supplied order. */
function restoreTurnOrder(turns, previousTurns) {
  const wasSorted = previousTurns.every((turn, index) => turn.start >= (previousTurns[index - 1]?.start ?? -Infinity));
  return wasSorted ? turns.toSorted((one, other) => one.start - other.start) : turns;
}

/** Split turn `index` before `firstWord`. The second part keeps the turn's id, so that the caret follows it. */
function splitTurn(transcript, index, firstWord) {
  const turn = transcript.turns[index];
  if (firstWord <= 0 || firstWord >= turn.words.length) return transcript;
  const [before, after] = [turn.words.slice(0, firstWord), turn.words.slice(firstWord)];
  const head = assignTurnId({ ...setWords(turn, before), end: Math.max(turn.start, before.at(-1).end) });
  const tail = { ...setWords(turn, after), start: after[0].start };
  return { ...transcript, turns: restoreTurnOrder(transcript.turns.toSpliced(index, 1, head, tail), transcript.turns) };
}

/** Join turns `first` to `last`, inclusive, under the first speaker. Overlapped words are ordered by time. */
function joinTurns(transcript, first, last) {
  const turns = transcript.turns.slice(first, last + 1);
  const spoken = turns.filter((turn) => turn.words.length);
  const words = spoken.flatMap((turn) => turn.words).toSorted((one, other) => one.start - other.start);
  const start = Math.min(...spoken.map((turn) => turn.start));
  const end = Math.max(...spoken.map((turn) => turn.end));
  const joined = spoken.length ? { ...setWords(spoken[0], words), start, end } : turns[0];
  const result = { ...transcript, turns: transcript.turns.toSpliced(first, turns.length, joined) };
  return updateSpeakerRoles(
    result,
    turns.map((turn) => turn.speaker),
  );
}

/** Insert a turn {id, speaker, role, start} with the words of `text`, on the channel that its speaker uses. */
function insertTurn(transcript, fields, text) {
  const { speaker, start } = fields;
  const texts = text.match(TOKEN_PATTERN);
  const end = Math.max(Math.min(start + texts.length * PROVISIONAL_WORD_SECONDS, transcript.duration), start);
  const channel = (transcript.turns.find((turn) => turn.speaker === speaker) ?? transcript.turns[0])?.channel ?? 0;
  const inserted = { ...fields, end, channel, words: createWords(texts, start, end) };
  const findPause = ({ words }) => {
    const next = words.findIndex((word) => word.start >= start);
    return next > 0 && words[next].start - words[next - 1].end >= MIN_PAUSE_SECONDS ? next : 0;
  };
  const host = transcript.turns.findIndex(findPause);
  const { turns } = host < 0 ? transcript : splitTurn(transcript, host, findPause(transcript.turns[host]));
  const index = turns.findLastIndex((turn) => turn.start < start) + 1;
  return updateSpeakerRoles({ ...transcript, turns: turns.toSpliced(index, 0, inserted) }, [speaker]);
}

/** Assign the words of turn `index`, from `firstWord` on, to `speaker` and `role`. */
function reassignTurn(transcript, index, firstWord, speaker, role) {
  const { id, speaker: previousSpeaker } = transcript.turns[index];
  const reassign = (turn) => (turn.id === id ? { ...turn, speaker, role } : turn);
  const turns = splitTurn(transcript, index, firstWord).turns.map(reassign);
  return updateSpeakerRoles({ ...transcript, turns }, [previousSpeaker, speaker]);
}

/** Apply `newNames`, a Map keyed by old name. A speaker who gets an existing speaker's name is merged into them. */
function renameSpeakers(transcript, newNames) {
  const rename = (turn) => (newNames.has(turn.speaker) ? { ...turn, speaker: newNames.get(turn.speaker) } : turn);
  const kept = new Set(transcript.speakers.map(({ name }) => name)).difference(newNames);
  const speakers = transcript.speakers
    .filter(({ name }) => !kept.has(newNames.get(name)))
    .map((speaker) => ({ ...speaker, name: newNames.get(speaker.name) ?? speaker.name }));
  return updateSpeakerRoles({ ...transcript, turns: transcript.turns.map(rename), speakers }, []);
}

/** Give `role` to every turn of the speaker called `name`. */
function setSpeakerRole(transcript, name, role) {
  const turns = transcript.turns.map((turn) =>
    turn.speaker === name && turn.role !== role ? { ...turn, role } : turn,
  );
  return updateSpeakerRoles({ ...transcript, turns }, [name]);
}

/** Drop speakers without turns, and give each name in `affected` its role of longest total duration. */
function updateSpeakerRoles(transcript, affected) {
  const speakersByName = new Map(transcript.speakers.map((speaker) => [speaker.name, speaker]));
  const speakers = [...Map.groupBy(transcript.turns, (turn) => turn.speaker)].map(([name, turns]) => {
    if (!affected.includes(name)) return speakersByName.get(name);
    const seconds = new Map();
    for (const turn of turns) seconds.set(turn.role, (seconds.get(turn.role) ?? 0) + turn.end - turn.start);
    const [role] = [...seconds].reduce((longest, item) => (item[1] > longest[1] ? item : longest));
    if (speakersByName.get(name)?.role === role) return speakersByName.get(name);
    return { name, role, confidence: role === null ? null : 1, evidence: [] };
  });
  return { ...transcript, speakers };
}

/** Return the single splice that transforms `before` into `after`, ignoring the fields that are not saved. */
function diffTurns(before, after) {
  const isEqual = (one, other) => ["words", "speaker", "role", "start", "end"].every((key) => one[key] === other[key]);
  const [start, suffix] = countCommonEnds(before, after, isEqual);
  return { start, stop: before.length - suffix, turns: after.slice(start, after.length - suffix) };
}

/** Return the first span {turn, first, stop} of `after` that reads differently in `before`, or null. */
function findChangedWords(before, after) {
  const isSameWord = (one, other) => one.text === other.text && one.confidence === other.confidence;
  const isSameTurn = (one, other) =>
    one.speaker === other.speaker &&
    one.role === other.role &&
    one.words.length === other.words.length &&
    one.words.every((word, index) => isSameWord(word, other.words[index]));
  const [index] = countCommonEnds(before, after, isSameTurn);
  if (!after.length || (index === after.length && index === before.length)) return null;
  const turn = Math.min(index, after.length - 1);
  const { words } = after[turn];
  const [first, suffix] = countCommonEnds(before[turn]?.words ?? [], words, isSameWord);
  const stop = words.length - suffix;
  if (first < stop) return { turn, first, stop };
  const isLabelChange = words.length === before[turn]?.words.length;
  return isLabelChange ? { turn, first: 0, stop: words.length } : { turn, first: Math.max(first - 1, 0), stop: first };
}
