"use strict";
// The hash router. A page may implement refresh(state), close() and addFiles(files).

const POLL_INTERVAL_SECONDS = 0.7;
const DATA_PAGES = { "": RecordingsPage, review: ReviewPage, report: ReportPage, voices: VoicesPage, roles: RolesPage };
let currentPage = null;

const router = {
  view: document.getElementById("view"),
  /** The fragment of the page that is shown. */
  hash: "",

  async navigate() {
    this.saveScroll();
    const hash = location.hash;
    const [path, query] = hash.replace(/^#\/?/, "").split(/\?(.*)/);
    const [section, id] = path.split("/");
    let mountPage;
    try {
      mountPage = await this.loadPage(section, id, Object.fromEntries(new URLSearchParams(query)));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      mountPage = () => this.showFailure(error);
    }
    if (hash !== location.hash) return;
    currentPage?.close?.();
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    clearErrors();
    setChildren(this.view);
    document.title = "Rolecall";
    [this.hash, currentPage] = [hash, mountPage()];
    this.updateLinks();
    if (section !== "recordings") this.restoreScroll();
  },

  /** Load a page's data, and return the function that shows the page. */
  async loadPage(section, id, params) {
    const state = await requestApi("GET", "state");
    if (section === "recordings" && /^\w+$/.test(id ?? "")) return this.loadEditor(id, params, state);
    if (section === "record") {
      const streams = await requestApi("GET", "streams");
      return () => new RecordPage(this.view, streams);
    }
    const Page = Object.hasOwn(DATA_PAGES, section) ? DATA_PAGES[section] : RecordingsPage;
    const page = section === "voices" && id ? new VoicePage(params, Number(id)) : new Page(params);
    await page.refresh(state);
    return () => {
      this.view.append(page.element);
      page.open?.();
      return page;
    };
  },

  async loadEditor(id, { t, q }, state) {
    const bar = new SuggestionBar(id);
    const [draft] = await Promise.all([Draft.open(id), bar.refresh(state)]);
    return () => {
      this.view.append(bar.element);
      const editor = new Editor(this.view, draft, {
        time: t && Number.isFinite(Number(t)) ? Number(t) : null,
        query: q,
      });
      return {
        refresh: (state) => Promise.all([editor.refresh(), bar.refresh(state)]),
        close: () => editor.close(),
      };
    };
  },

  /** Return a page that shows `error`. If the server was unreachable, it navigates again once the server responds. */
  showFailure(error) {
    this.view.append(el("main.page", {}, el("p.card.empty", { role: "alert" }, error.message)));
    return error.status === 0 ? { refresh: () => this.navigate() } : {};
  },

  replaceQuery(query) {
    this.hash = (this.hash.split("?")[0] || "#/") + query;
    history.replaceState(null, "", this.hash);
    sessionStorage.removeItem(`scroll ${this.hash}`);
    this.updateLinks();
  },

  /** Mark the current section's link, and make it lead back to the section's current filters and page. */
  updateLinks() {
    const [, section = "", id] = this.hash.split("?")[0].split("/");
    for (const link of document.querySelectorAll("nav a[data-section]")) {
      const isCurrent = link.dataset.section === (section === "recordings" ? "" : section);
      link.ariaCurrent = isCurrent ? "page" : null;
      if (isCurrent && !id) link.hash = this.hash || "#/";
    }
  },

  /** The view scrolls on a wide screen, and the window on a narrow one. */
  saveScroll() {
    const position = [this.view.scrollTop, scrollY, document.activeElement?.dataset.key];
    if (currentPage) sessionStorage.setItem(`scroll ${this.hash || "#/"}`, JSON.stringify(position));
  },

  restoreScroll() {
    const [viewTop, windowTop, key] = JSON.parse(sessionStorage.getItem(`scroll ${this.hash || "#/"}`)) ?? [0, 0];
    this.view.scrollTop = viewTop;
    scrollTo(0, windowTop);
    if (key) this.view.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  },
};

async function pollCurrentPage() {
  while (true) {
    await sleep(POLL_INTERVAL_SECONDS);
    try {
      if (document.hidden || !currentPage) continue;
      const state = await requestApi("GET", "state");
      document.body.classList.remove("offline");
      document.querySelector('#messages [data-status="0"]')?.remove();
      await currentPage.refresh?.(state);
    } catch (error) {
      if (!(error instanceof ApiError)) reportError(error);
      document.body.classList.toggle("offline", error.status === 0);
    }
  }
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => router.navigate());
addEventListener("pagehide", () => router.saveScroll());
addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof ApiError)) return;
  event.preventDefault();
  showError(event.reason);
});
addEventListener("beforeunload", (event) => (Draft.unsaved.size || uploads.isPending) && event.preventDefault());
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  if (currentPage?.addFiles) currentPage.addFiles([...event.dataTransfer.files]);
  else showError("Drop recordings on the Recordings page.");
});
storeTokenFromUrl();
router.navigate();
pollCurrentPage();
