"use strict";
// What the list pages share: loading, and filters and paging that are kept in the URL.

/** A page that renders the result of load(), and loads again when stored data or its `params` change. */
class DataPage {
  #loadCount = 0;
  #renderedJson = "";

  /** `params` are those of the URL fragment's query. Subclasses fill `element`, and implement load() and render(). */
  constructor(params) {
    this.params = params;
    this.element = el("main.page");
    this.content = el("section.card.list");
  }

  async refresh({ version }) {
    if (version === this.version) return;
    await this.reload();
    this.version = version;
  }

  async reload() {
    const loadIndex = ++this.#loadCount;
    let data;
    try {
      data = await this.load();
    } catch (error) {
      if (!error.status) throw error;
      data = { error: error.message };
    }
    const json = JSON.stringify([data, this.params]);
    if (loadIndex !== this.#loadCount || json === this.#renderedJson) return;
    [this.data, this.#renderedJson] = [data, json];
    this.content.setAttribute("aria-busy", "false");
    if (data.error) setChildren(this.content, el("p.empty.problem", { role: "alert" }, data.error));
    else this.render(data);
  }

  /** Replace the page's parameters, without a new history entry. */
  async setParams(params) {
    if (!this.element.isConnected) return;
    this.params = Object.fromEntries(Object.entries(params).filter(([, value]) => value));
    router.replaceQuery(formatQuery(this.params));
    await this.reload();
  }

  /** Create the links to adjacent pages. `total` is null if only `hasMore` is known. */
  createPager(pageSize, count, total, hasMore = Number(this.params.offset ?? 0) + count < total) {
    const offset = Number(this.params.offset ?? 0);
    if (!offset && !hasMore) return null;
    const createStep = (label, target, enabled) => {
      const onclick = async () => {
        await this.setParams({ ...this.params, offset: Math.max(target, 0) });
        this.content.scrollIntoView({ block: "start" });
      };
      return createButton(label, onclick, { disabled: !enabled, "data-key": label });
    };
    const format = (number) => number.toLocaleString("en");
    const range = `${format(offset + 1)}–${format(offset + count)}${total === null ? "" : ` of ${format(total)}`}`;
    return el(
      "div.pager",
      {},
      createStep("Previous", offset - pageSize, offset > 0),
      el("span.muted", {}, count ? range : ""),
      createStep("Next", offset + pageSize, hasMore),
    );
  }
}

const TYPING_DELAY_MILLISECONDS = 200;
const FILTER_NAMES = ["name", "speaker", "role", "since", "until", "review", "rule", "outcome"];

function getFilters(params) {
  return Object.fromEntries(FILTER_NAMES.map((name) => [name, params[name]]));
}

/** Return whether the window is wide enough to show secondary controls unfolded. */
function isWideScreen() {
  return matchMedia("(min-width: 56rem)").matches;
}

/** The form that sets a DataPage's filters. */
class FilterForm {
  #facets = { speakers: [], roles: [], rules: [] };
  #timer = null;

  /** `controls` come before the filters, and `omitted` names filters that the page does not have. */
  constructor(page, controls = [], omitted = []) {
    this.page = page;
    this.omitted = omitted;
    this.fields = el("div.filter-fields");
    const isFiltered = FILTER_NAMES.some((name) => page.params[name]);
    const details = el("details", { open: isFiltered || isWideScreen() }, el("summary", {}, "Filters"), this.fields);
    const oninput = ({ target }) => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#apply(), target.matches("select") ? 0 : TYPING_DELAY_MILLISECONDS);
    };
    const onsubmit = (event) => {
      event.preventDefault();
      this.#apply();
    };
    this.element = el("form.card.filters", { role: "search", oninput, onsubmit }, controls, details);
    this.#render();
  }

  /** Load the speakers, roles and rules to choose from. Not applied while a filter has the focus. */
  async refresh() {
    const facets = await requestApi("GET", "archive/facets");
    if (JSON.stringify(facets) === JSON.stringify(this.#facets) || this.fields.contains(document.activeElement)) return;
    this.#facets = facets;
    this.#render();
  }

  #apply() {
    const values = getFormValues(this.element);
    if (values.rule && !values.outcome) values.outcome = this.element.elements.outcome.value = "failed";
    this.page.setParams(values);
  }

  async #clear() {
    const cleared = Object.fromEntries(FILTER_NAMES.map((name) => [name, ""]));
    await this.page.setParams({ ...getFormValues(this.element), ...cleared });
    this.#render();
  }

  #render() {
    const { params } = this.page;
    const { speakers, roles, rules } = this.#facets;
    const createChoice = (label, name, values) => {
      const choices = [...new Set([...values, params[name]].filter(Boolean))];
      return createSelect(label, name, [["", "Any"], ...choices], params[name]);
    };
    const hasRules = rules.length > 0 || Boolean(params.outcome);
    const reviewStates = [
      ["", "Any"],
      ["unreviewed", "Not reviewed"],
      ["reviewed", "Reviewed"],
    ];
    const dateAttributes = { type: "date", list: null, max: "9999-12-31" };
    const fields = {
      name: createField("Name", "name", params.name, { placeholder: "Any", list: null }),
      speaker: createChoice("Speaker", "speaker", speakers),
      role: createChoice("Role", "role", roles),
      since: createField("From", "since", params.since, dateAttributes),
      until: createField("To", "until", params.until, dateAttributes),
      review: createSelect("Review", "review", reviewStates, params.review),
      rule: hasRules && createChoice("Rule", "rule", rules),
      outcome: hasRules && createChoice("Verdict", "outcome", ["failed", "passed", "not applicable"]),
    };
    const shown = FILTER_NAMES.filter((name) => !this.omitted.includes(name)).map((name) => fields[name]);
    setChildren(
      this.fields,
      shown,
      createButton("Clear", () => this.#clear(), { "aria-label": "Clear the filters" }),
    );
  }
}
