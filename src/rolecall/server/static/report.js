"use strict";
// The report page, and the dialog that edits the rules.

const DEFAULT_REPORT_RECORDINGS = 2000;

class ReportPage extends DataPage {
  constructor(params) {
    super(params);
    this.content = el("section.card.report", { "aria-label": "Report" });
    this.filters = new FilterForm(this);
    const createDownload = (label, format) =>
      createButton(label, () => downloadFile(this.#getPath(format), `report.${format}`), {
        "aria-label": `Download ${label}`,
      });
    const actions = [
      createButton("Rules", () => this.#editRules(), { class: "primary" }),
      createDownload("Excel", "xlsx"),
      createDownload("CSV", "csv"),
      createDownload("HTML", "html"),
    ];
    const header = el("header", {}, el("h1", {}, "Report"), el("div.actions", {}, actions));
    setChildren(this.element, header, this.filters.element, this.content);
  }

  /** The report is a snapshot. Without a filter, a large archive's starts at its 2000th newest recording. */
  async refresh() {
    if (this.data) return;
    if (!Object.keys(this.params).length) {
      const { recordings } = await requestApi("GET", `archive?limit=1&offset=${DEFAULT_REPORT_RECORDINGS}`);
      if (recordings.length) this.params = { since: recordings[0].recorded_at.slice(0, 10) };
    }
    await Promise.all([this.filters.refresh(), this.reload()]);
  }

  async load() {
    return { html: await (await requestApi("GET", this.#getPath("html"), { type: "blob" })).text() };
  }

  /** The frame runs no script. It has the page's origin, so that its height can follow its content. */
  render({ html }) {
    const sandbox = "allow-same-origin allow-top-navigation-by-user-activation";
    const frame = el("iframe", { title: "Report", sandbox, srcdoc: html });
    frame.addEventListener("load", () => {
      const root = frame.contentDocument.documentElement;
      new ResizeObserver(() => (frame.style.height = `${root.offsetHeight}px`)).observe(root);
      frame.style.height = `${root.offsetHeight}px`;
      router.restoreScroll();
    });
    setChildren(this.content, frame);
  }

  #getPath(format) {
    return `archive/report/${format}${formatQuery({ ...getFilters(this.params), link_base: location.href.split("#")[0] })}`;
  }

  async #editRules() {
    const { text, example } = await requestApi("GET", "archive/rules");
    const input = el("textarea", { rows: 16, spellcheck: "false", "aria-label": "Rules" }, text || example);
    const hint = text
      ? "Every recording is checked against these rules."
      : "There are no rules yet. Adapt this example.";
    const submit = () => requestApi("PUT", "archive/rules", { body: { text: input.value } });
    if (!(await showFormDialog("Rules", [el("p.hint", {}, hint), input], "Save", "primary", submit))) return;
    await Promise.all([this.filters.refresh(), this.reload()]);
  }
}
