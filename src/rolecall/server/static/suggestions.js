"use strict";
// Suggested names: speakers who may be a known voice, for the user to confirm.

/** Create the question and its answers. `page` is reloaded after one. */
function createSuggestion({ id }, { speaker, voice, probability, time }, page) {
  const createAnswer = (label, isAccepted) =>
    createRowButton(label, `${speaker} is ${isAccepted ? "" : "not "}${voice}`, `${id} ${speaker}`, async () => {
      await requestApi("POST", `recordings/${id}/suggestions`, { body: { speaker, voice, is_accepted: isAccepted } });
      await page.reload();
    });
  const question = [`Is ${speaker} `, el("b", {}, voice), `? ${formatPercent(probability)} likely.`];
  const answers = el(
    "span.actions",
    {},
    createRecordingLink(id, "Listen", time),
    createAnswer("Yes", true),
    createAnswer("No", false),
  );
  return el("div.suggestion", {}, el("span", {}, question), answers);
}

/** The bar above the editor. */
class SuggestionBar extends DataPage {
  constructor(id) {
    super({});
    this.id = id;
    this.element = el("section.suggestion-bar", { "aria-label": "Suggested names", hidden: true });
  }

  async load() {
    const { suggestions } = await requestApi("GET", `recordings/${this.id}`);
    return { suggestions };
  }

  render({ suggestions }) {
    this.element.hidden = !suggestions.length;
    rerender(
      this.element,
      suggestions.map((suggestion) => createSuggestion(this, suggestion, this)),
    );
  }
}
