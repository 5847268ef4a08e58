// Renders the view that the URL fragment names, and dispatches keyboard shortcuts.
import { loadNames, undoLastChange } from "./api.js";
import { h, setChildren, shortcuts, showError, showToast, textEntry } from "./dom.js";
import { renderExports, renderOverview, renderPlots } from "./views/dashboard.js";
import { renderGroups, renderSearch, renderSimilar, renderSuppressed } from "./views/grids.js";
import { renderAudit, renderPicture, renderReview } from "./views/review.js";

const views = {
  groups: renderGroups,
  similar: renderSimilar,
  suppressed: renderSuppressed,
  search: renderSearch,
  review: renderReview,
  picture: renderPicture,
  audit: renderAudit,
  overview: renderOverview,
  plots: renderPlots,
  exports: renderExports,
};

const TEXT_FIELDS = "select, input:not([type=checkbox], [type=range])";
let currentView;

async function renderRoute() {
  const [name, text] = location.hash.slice(1).split("?");
  const view = Object.hasOwn(views, name) ? name : "overview", parameters = new URLSearchParams(text), root = h("div");
  const values = { ...Object.fromEntries(parameters), ...(parameters.has("box") && { box: parameters.getAll("box") }) };
  for (const anchor of document.querySelectorAll("nav a")) anchor.ariaCurrent = anchor.hash === `#${view}` ? "page" : null;
  if (view !== currentView) textEntry.active = false;
  currentView = view;
  shortcuts.clear();
  shortcuts.set("u", undoLastChange);
  setChildren(document.querySelector("main"), root);
  await loadNames().catch(() => {});
  if (root.isConnected) await views[view](root, values);
}

addEventListener("pointerdown", () => (textEntry.active = false));
addEventListener("focusin", ({ target }) => (textEntry.active = target.matches(TEXT_FIELDS) && !target.matches("select")));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    event.target.blur();
    textEntry.active = false;
    return;
  }
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  if (event.target.matches(TEXT_FIELDS)) return void (textEntry.active = true);
  const isArrow = event.key?.startsWith("Arrow");
  const handler = !event.ctrlKey && !event.metaKey && !event.altKey && shortcuts.get(event.key?.toLowerCase());
  if (!handler || (isArrow ? event.target.matches("[type=range]") : event.repeat)) return;
  if (textEntry.active) return showToast("Press Esc to use the keyboard shortcuts again.");
  event.preventDefault();
  handler();
});
addEventListener("unhandledrejection", (event) => {
  if (event.reason.name === "AbortError") event.preventDefault();
  showError(event.reason);
});
addEventListener("hashchange", renderRoute);
renderRoute();
