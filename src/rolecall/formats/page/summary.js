"use strict";
// The side panel: the talk time chart, and each speaker's statistics and role evidence.

function createTalkChart(lanes) {
  const totalSeconds = lanes.reduce((sum, lane) => sum + lane.seconds, 0) || 1;
  let cumulativeSeconds = 0;
  const slices = lanes.map((lane) => {
    const percent = (100 * (cumulativeSeconds += lane.seconds)) / totalSeconds;
    return `${lane.color} 0 ${percent - (lanes.length > 1 ? 1 : 0)}%, transparent 0 ${percent}%`;
  });
  const createLegendItem = (lane) =>
    el(
      "li",
      { "--color": lane.color },
      el("span", { title: formatLaneLabel(lane) }, formatLaneLabel(lane)),
      el("b", {}, formatPercent(lane.seconds / totalSeconds)),
    );
  return el(
    "section.card",
    {},
    el("h2", {}, "Talk time"),
    el(
      "div.talk-chart",
      {},
      el("div.ring", { "--slices": slices.join() }),
      el("ul.legend", {}, lanes.map(createLegendItem)),
    ),
  );
}

/** `actions` has the callbacks search(phrase) and, optionally, edit(speaker). `duration` is in seconds. */
function createSpeakerCard(speaker, color, duration, actions) {
  const metrics = [
    ["talk", formatTime(speaker.talk_time ?? 0)],
    ["words a minute", Math.round(speaker.words_per_minute ?? 0)],
    ["longest turn", formatTime(speaker.longest_turn ?? 0)],
    ["cut in", speaker.interruptions ?? 0],
  ];
  const talkFraction = (speaker.talk_time ?? 0) / (duration || 1);
  return el(
    "section.card.speaker",
    { "--color": color },
    el(
      "header",
      {},
      el("h3", {}, speaker.name),
      speaker.role !== null && el("span.role", {}, speaker.role),
      actions.edit && createButton("Edit", () => actions.edit(speaker), { "aria-label": `Edit ${speaker.name}` }),
    ),
    el("div.bar", {
      "--fraction": talkFraction,
      role: "img",
      "aria-label": `Talks for ${formatPercent(talkFraction)} of the recording`,
    }),
    el(
      "dl",
      {},
      metrics.map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))),
    ),
    createRoleExplanation(speaker, actions.search),
  );
}

function createRoleExplanation({ role, confidence, evidence }, search) {
  if (role === null) return el("p.hint", {}, "No role: no role pack fitted, or none was asked for.");
  if (confidence === null || (confidence === 1 && !evidence.length)) return el("p.hint", {}, "This role was given.");
  const confidenceText = `${confidence > 0.99 ? "over 99%" : formatPercent(confidence)} sure`;
  if (!evidence.length) return el("p.hint", {}, `Why ${role}: ${confidenceText}, from the conversation as a whole.`);
  return [
    el("p.hint", {}, `Why ${role}: ${confidenceText}, above all from`),
    el(
      "div.phrases",
      {},
      evidence.map((phrase) => createButton(phrase, () => search(phrase), { title: "Find this" })),
    ),
  ];
}
