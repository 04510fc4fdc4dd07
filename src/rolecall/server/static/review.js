"use strict";
// The review queue: the recordings and passages whose correction would teach the most, first.

const QUEUE_PAGE_SIZE = 10;

class ReviewPage extends DataPage {
  constructor(params) {
    super(params);
    this.content = el("section.queue", { "aria-label": "Review queue" });
    this.count = el("span.muted", { role: "status" });
    this.filters = new FilterForm(this, [], ["review"]);
    const hint =
      "Correcting the first of these teaches the most: many uncertain words, by voices with few corrections.";
    const header = el("header", {}, el("h1", {}, "Review"), this.count);
    setChildren(this.element, header, el("p.muted", {}, hint), this.filters.element, this.content);
  }

  async load() {
    const query = formatQuery({ ...getFilters(this.params), offset: this.params.offset, limit: QUEUE_PAGE_SIZE });
    return (await Promise.all([requestApi("GET", `archive/review${query}`), this.filters.refresh()]))[0];
  }

  render({ recordings, total, unreviewed }) {
    this.count.textContent = `${formatCount(unreviewed, "recording")} not reviewed`;
    rerender(
      this.content,
      recordings.map((recording) => this.#createCard(recording)),
      !recordings.length && el("p.card.empty", {}, "Nothing to review."),
      this.createPager(QUEUE_PAGE_SIZE, recordings.length, total),
    );
  }

  #createCard(recording) {
    const { id, name, duration, passages, suggestions } = recording;
    const reasons = [
      `About ${formatCount(Math.round(recording.expected_errors), "likely error")} in ${formatTime(duration)}`,
      ...Object.entries(recording.corrected_counts).map(
        ([voice, count]) => `teaches ${voice}, who has ${formatCount(count, "corrected recording")}`,
      ),
      ...recording.uncertain_roles.map((speaker) => `the role of ${speaker} is uncertain`),
    ];
    const createWord = ({ text, is_uncertain: isUncertain }) => [isUncertain ? el("mark", {}, text) : text, " "];
    const items = passages.map(({ start, speaker, words }) => createPassage(id, start, speaker, words.map(createWord)));
    return el(
      "article.card",
      {},
      el(
        "header",
        {},
        el("h3", {}, createRecordingLink(id, name)),
        el("span.muted", {}, formatDate(recording.recorded_at)),
      ),
      el("p.muted", {}, reasons.join(" · ")),
      suggestions.map((suggestion) => createSuggestion(recording, suggestion, this)),
      el("ul.passages", {}, items),
    );
  }
}
