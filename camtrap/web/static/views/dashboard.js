// The views of the whole survey: cameras, plots and exports.
import { fetchJson, sendRequest, sleep } from "../api.js";
import { createButton, createFilters, createImage, createPlaceholder, encodeQuery, formatCount, formatTime, getViewLink, h, setChildren, showToast } from "../dom.js";

export async function renderOverview(root) {
  const summary = h("p.soft"), problems = h("div"), body = h("div"), cards = new Map(), grid = h(".cards");
  setChildren(root, h("h1", {}, "Cameras"), summary, problems, body);
  function renderCameraCard({ camera, latest, frames, animal_frames, backlog, unreadable, notices }) {
    if (!cards.has(camera)) cards.set(camera, grid.appendChild(h("a.card", { href: getViewLink("review", { camera, order: "newest" }) }, h(".none"), h("div"))));
    const element = cards.get(camera), [thumbnail, text] = element.children, id = latest?.best.media_id ?? "";
    if (thumbnail.dataset.id !== id) thumbnail.replaceWith(latest ? createImage(latest.best, 560, null, "The picture is away") : h(".none", {}, "No animal yet"));
    element.firstChild.dataset.id = id;
    setChildren(text, h("h3", {}, camera), latest && h("p", {}, `${latest.name}, ${formatTime(latest.start)}`),
      h("p.soft", {}, [formatCount(frames, "picture"), `${animal_frames.toLocaleString("en")} with animals`, backlog && `${backlog.toLocaleString("en")} waiting`, unreadable && `${unreadable} unreadable`].filter(Boolean).join(" · ")),
      !Object.keys(notices).length && h("p.fine", {}, "No trouble noticed"),
      Object.values(notices).map((message) => h("p.warn", {}, message[0].toUpperCase() + message.slice(1))));
  }
  while (root.isConnected) {
    const status = await fetchJson("overview").catch(() => null);
    if (!status) setChildren(problems, h("p.warn", {}, "The station does not answer."));
    else if (status.disk) {
      const work = status.backlog ? `${formatCount(status.backlog, "file")} waiting, at ${status.files_a_minute} a minute` : "nothing waiting";
      setChildren(summary, `${formatCount(status.frames, "picture")} · ${work} · ${(status.disk.free_bytes / 1e9).toFixed(0)} GB free`);
      setChildren(problems, [status.disk.warning, ...status.problems].filter(Boolean).map((problem) => h("p.warn", {}, problem)));
      for (const [camera, element] of cards) if (!status.cameras.some((entry) => entry.camera === camera)) element.remove(), cards.delete(camera);
      status.cameras.forEach(renderCameraCard);
      if (!status.cameras.length) setChildren(body, createPlaceholder(h("h2", {}, "No pictures yet"), "Copy each camera's card into a folder of its own, inside", status.sources.map((source) => h("p", {}, h("code", {}, source))), "They will show up here by themselves."));
      else if (!grid.isConnected) setChildren(body, grid);
    }
    do await sleep(status?.ready ? 2 : 0.4); while (document.hidden);
  }
}

export async function renderPlots(root, values) {
  const body = h("div"), staleNotice = h("span.soft", { hidden: true }, " Updating…");
  setChildren(root, h("h1", {}, "Plots", staleNotice), createFilters("plots", values, "camera", "species", "dates", "checked"), body);
  let displayedHtml;
  while (root.isConnected) {
    const response = await sendRequest("plots.html", values), html = await response.text(), isStale = response.status === 202;
    if (html !== displayedHtml) body.innerHTML = displayedHtml = html; // The server has escaped every name in it.
    staleNotice.hidden = !isStale;
    do await sleep(isStale ? 0.5 : 5); while (document.hidden);
  }
}

const EXPORTS = {
  detections: ["Detections", "A row for each box, and for each blank picture."],
  events: ["Events", "Independent records, 30 minutes apart."],
  report: ["Report", "One page with rates, activity and the best pictures."],
  "camtrap-dp": ["Camtrap DP", "The data package for GBIF and R."],
  camtrapr: ["camtrapR", "Record and station tables, and detection histories."],
  megadetector: ["MegaDetector JSON", "For Timelapse and AddaxAI."],
  images: ["Pictures", "Copies in a folder for each species, with people blurred."],
  effort: ["Effort", "Each deployment's camera-days."],
  relations: ["Relations", "Who is where, and with whom."],
  zones: ["Time in zones", "For each species."],
  together: ["Species together", "In one picture, event or station."],
  labels: ["Labels", "All that the station was taught."],
  species: ["Species table", "Common and scientific names."],
  model: ["Species model", "To teach another station."],
};

export function renderExports(root, values) {
  const record = h("input", { type: "checkbox" });
  async function download(kind) {
    const parameters = { ...values, with_record: record.checked };
    // Copies of a season's pictures would not fit in the browser's memory.
    if (kind === "images") return h("a", { href: `api/exports/images?${encodeQuery(parameters)}`, download: "" }).click();
    showToast("Making it…");
    const response = await sendRequest(`exports/${kind}`, parameters);
    const [, name] = response.headers.get("Content-Disposition").match(/"(.+)"/);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
    showToast(`Saved ${name}.`);
  }
  setChildren(root, h("h1", {}, "Export"), createFilters("exports", values, "camera", "species", "dates", "checked"),
    h(".row", {}, h("label", {}, record, " With a record of what made it and what it leaves out, as a ZIP")),
    h(".cards", {}, Object.entries(EXPORTS).map(([kind, [title, text]]) =>
      h(".card", { id: kind }, h("h3", {}, title), h("p.soft", {}, text), createButton("Download", null, () => download(kind))))));
}
