"use strict";
// The roles page: choosing the reviewed transcripts that train the user's own role pack.

const MAX_VISIBLE_SOURCES = 200;

class RolesPage extends DataPage {
  /** The user's changes to the default selection, by id. */
  #choices = new Map();
  #isTraining = false;

  constructor(params) {
    super(params);
    this.content = el("section.queue", { "aria-label": "Training transcripts" });
    this.summary = el("p", { role: "status" });
    const hint =
      "Train a role pack on transcripts that you have corrected or approved. Each role should have one name.";
    setChildren(this.element, el("h1", {}, "Roles"), el("p.muted", {}, hint), this.content);
  }

  load() {
    return requestApi("GET", "roles");
  }

  render({ sources, has_pack: hasPack, is_default: isDefault } = this.data) {
    const selected = sources.filter((source) => this.#isSelected(source));
    const roles = [...new Set(selected.flatMap((source) => source.roles))];
    const createAction = (label, enabled, onclick, attributes) =>
      createButton(label, onclick, { disabled: !enabled, "data-key": label, ...attributes });
    const createDownload = (label, enabled, name) =>
      createAction(label, enabled, () => downloadFile(`roles/${name}`, name));
    const setDefault = ({ target }) => requestApi("PUT", "roles/default", { body: { is_default: target.checked } });
    const trainLabel = this.#isTraining ? "Training…" : "Train roles";
    const description = `${formatCount(selected.length, "transcript")} selected${roles.length ? `: ${roles.join(", ")}` : ""}`;
    const actions = [
      createAction(trainLabel, selected.length && !this.#isTraining, () => this.#train(selected), { class: "primary" }),
      createDownload("Download pack", hasPack, "reviewed.pack"),
      createDownload("Download transcripts", sources.length, "reviewed.seglst.json"),
    ];
    const defaultAttributes = { checked: isDefault, onchange: setDefault, "data-key": "default" };
    rerender(
      this.content,
      el(
        "div.card.training",
        {},
        el("header", {}, el("h3", {}, description), el("div.actions", {}, actions)),
        hasPack && this.summary,
        hasPack &&
          createCheckbox("Use the pack “reviewed” for everyone's new recordings", "default", defaultAttributes),
      ),
      [...Map.groupBy(sources, (source) => source.roles.join(", "))].map((group) => this.#createGroup(...group)),
      !sources.length &&
        el("p.card.empty", {}, "No reviewed transcript has roles yet. Open one and give its speakers roles."),
    );
  }

  #isSelected(source) {
    return this.#choices.get(source.id) ?? source.is_selected;
  }

  #createGroup(roles, sources) {
    const createChoice = (label, key, members) => {
      const onchange = ({ target }) => {
        for (const { id } of members) this.#choices.set(id, target.checked);
        this.render();
      };
      const count = members.filter((source) => this.#isSelected(source)).length;
      const checkbox = createCheckbox(label, null, { checked: count === members.length, onchange, "data-key": key });
      checkbox.control.indeterminate = count > 0 && count < members.length;
      return checkbox;
    };
    const items = sources.slice(-MAX_VISIBLE_SOURCES).map((source) => {
      const { id, name, is_kept: isKept, is_trained: isTrained } = source;
      const action = isKept
        ? [el("span.muted", {}, "deleted, text kept"), createRowButton("Erase", name, id, () => this.#erase(source))]
        : createRecordingLink(id, "Open");
      return el("li", {}, createChoice(name, id, [source]), isTrained && createPill("In the pack", 2), action);
    });
    const hiddenCount = sources.length - items.length;
    const title = [el("b", {}, roles), el("span.muted", {}, formatCount(sources.length, "transcript"))];
    const footer = hiddenCount > 0 && el("p.hint", {}, `And ${formatCount(hiddenCount, "older transcript")}.`);
    return el("div.card", {}, createChoice(title, roles, sources), el("ul.sources", {}, items), footer);
  }

  async #train(sources) {
    this.#isTraining = true;
    this.render();
    try {
      const { words } = await requestApi("POST", "roles/train", { body: { recordings: sources.map(({ id }) => id) } });
      const roles = Object.entries(words).map(([role, count]) => `${role} (${formatCount(count, "word")})`);
      this.summary.textContent = `Trained on ${roles.join(", ")}.`;
      await this.reload();
    } finally {
      this.#isTraining = false;
      this.render();
    }
  }

  async #erase({ id, name }) {
    const warning = el("p", {}, "This erases its text, and trains the pack again without it.");
    const submit = () => requestApi("DELETE", `roles/kept/${id}`);
    if (await showFormDialog(`Erase ${name}?`, warning, "Erase", "danger", submit)) await this.reload();
  }
}
