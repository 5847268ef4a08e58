// The grid views: groups, similar visits, suppressed boxes and search results.
import { fetchJson, pollUntilReady, sendCorrection, sleep, undoLastChange } from "../api.js";
import { createButton, createFilters, createImage, createInputForm, createPlaceholder, enqueueTask, formatCount, formatPercent, formatTime, getMediaLink, getViewLink, h, runIfIdle, setChildren } from "../dom.js";

// The controls are built once, so that the field keeps its focus. `reload` shows the next visits.
function createNamingGrid({ ticked, reload, extraButton }) {
  const tiles = h(ticked ? ".tiles.ticked" : ".tiles");
  let visits = [], checkboxes = [];
  async function labelSelected(text) {
    const selected = visits.filter((_, index) => checkboxes[index].checked);
    const boxes = selected.flatMap((visit) => (visit.unnamed.length ? visit.unnamed : [visit]));
    if (!boxes.length) throw new Error("Tick at least one.");
    // Only a visit that was shown with a name may replace a label.
    const revisions = Object.assign({}, ...selected.filter((visit) => !visit.unnamed.length).map((visit) => visit.revisions));
    await sendCorrection("boxes", { boxes, revisions, name: text }, `${formatCount(boxes.length, "sighting")}: ${text}.`, reload);
    await reload();
  }
  function showVisits(next) {
    visits = next;
    checkboxes = visits.map(() => h("input", { type: "checkbox", checked: ticked }));
    setChildren(tiles, visits.map((visit, index) => h("label.tile", {}, createImage(visit, 260, visit.box), checkboxes[index],
      h("a", { href: getMediaLink(visit) }, visit.camera), " · ", visit.likeness ? `${visit.name} ${formatPercent(visit.likeness)}` : formatCount(visit.unnamed.length, "sighting"))));
  }
  const toggleAll = () => { const isAllChecked = checkboxes.every((checkbox) => checkbox.checked); checkboxes.forEach((checkbox) => (checkbox.checked = !isAllChecked)); };
  const controls = h(".row", {}, createInputForm("Name the ticked", "R", labelSelected), createButton("Blank", "B", () => runIfIdle(() => labelSelected("blank"))), createButton("Tick all or none", "T", toggleAll), extraButton,
    createButton("Brighten", "L", () => tiles.classList.toggle("bright")), createButton("Undo", "U", undoLastChange));
  return { controls, tiles, showVisits };
}

function describeUngrouped({ stale, unnamed_pictures }) {
  if (stale) return createPlaceholder("Going through the pictures…");
  if (!unnamed_pictures) return createPlaceholder("Every animal has a name.");
  return createPlaceholder(`No group is left, but an animal has no name in ${formatCount(unnamed_pictures, "picture")}. `,
    h("a", { href: getViewLink("review", { order: "newest" }) }, "Review the events"));
}

export async function renderGroups(root) {
  const status = h("div");
  const grid = createNamingGrid({ ticked: true, reload: show, extraButton: createButton("Skip", "J", () => runIfIdle(() => (offset++, show()))) });
  let offset = 0;
  async function show() {
    if (!root.isConnected) return;
    grid.showVisits([]);
    const response = await pollUntilReady(setChildren(status), "groups", { offset });
    const { groups: [group], total } = response;
    if (!group && offset) return (offset = 0), show();
    grid.controls.hidden = !group;
    if (!group) pollForGroups(response);
    grid.showVisits(group ?? []);
    setChildren(status, !group ? describeUngrouped(response) :
      h("p.soft", {}, `Group ${offset + 1} of ${total}. Each picture stands for one visit. Untick the odd ones, and name the rest; the station learns from them.`));
  }
  // With no group on screen there is no selection to lose, so the view follows the database.
  let isPolling = false;
  async function pollForGroups(response) {
    if (isPolling) return;
    isPolling = true;
    try {
      while (!response.total) {
        do await sleep(response.stale ? 0.5 : 5); while (document.hidden);
        response = await pollUntilReady(status, "groups");
        if (!grid.controls.hidden) return;
        if (!response.total) setChildren(status, describeUngrouped(response));
      }
    } finally {
      isPolling = false;
    }
    enqueueTask(show);
  }
  setChildren(root, h("h1", {}, "Name a group"), grid.controls, status, grid.tiles);
  await enqueueTask(show);
}

export async function renderSimilar(root, { media_id, frame, box }) {
  const status = h("div"), grid = createNamingGrid({ ticked: false, reload: show });
  async function show() {
    if (!root.isConnected) return;
    grid.showVisits((await pollUntilReady(status, `pictures/${media_id}/similar`, { frame, box })).visits);
    setChildren(status);
  }
  setChildren(root, h("h1", {}, "Similar, at every camera"), grid.controls, status, grid.tiles);
  await enqueueTask(show);
}

export async function renderSuppressed(root, values) {
  const body = h("div"), offset = +(values.offset ?? 0);
  setChildren(root, h(".row", {}, h("h1", {}, "Suppressed by memory"), createFilters("suppressed", values, "camera")),
    h("p.soft", {}, "By itself, each of these looked like something. The camera's other pictures said otherwise."), body);
  const { boxes, total } = await pollUntilReady(body, "suppressed", values);
  const createTile = (detection) => {
    const restore = () => enqueueTask(async () => {
      if (element.hidden) return;
      await sendCorrection("boxes", { boxes: [detection], name: detection.category }, "Restored.", () => (element.hidden = false));
      element.hidden = true;
    });
    const element = h(".tile", {}, h("a", { href: getMediaLink(detection), "aria-label": "Why" }, createImage(detection, 260, detection.box)), formatTime(detection.captured_at), createButton("Restore", null, restore));
    return element;
  };
  const nextOffset = offset + boxes.length;
  setChildren(body, total ? h(".tiles", {}, boxes.map(createTile)) : createPlaceholder("Memory has suppressed nothing."),
    nextOffset < total && h("p", {}, h("a", { href: getViewLink("suppressed", { ...values, offset: nextOffset }) }, "Older")));
}

export async function renderSearch(root, values) {
  const results = h(".cards"), footer = h("div");
  setChildren(root, h("h1", {}, "Search by relation"),
    createInputForm("Search", null, (relation) => (location.hash = getViewLink("search", { ...values, relation })), { placeholder: "deer in salt-lick", value: values.relation }),
    createFilters("search", values, "camera", "dates"), results, footer);
  if (!values.relation) return setChildren(footer, createPlaceholder("Try “dog next to person”, or “animal in” a zone. Zones are drawn on any picture of a camera."));
  async function loadResults(before) {
    setChildren(footer, createPlaceholder("Looking…"));
    for (const targetCount = results.children.length + 24; before !== null && results.children.length < targetCount && root.isConnected;) {
      const result = await fetchJson("relations", { ...values, before }).catch((error) => void setChildren(footer, createPlaceholder(error.message)));
      if (!result) return;
      results.append(...result.frames.map((hit) => h("a.card", { href: getMediaLink(hit) }, createImage(hit, 520), h("h3", {}, hit.caption), h("p.soft", {}, `${hit.camera} · ${formatTime(hit.captured_at)}`))));
      before = result.before;
    }
    setChildren(footer, before ? h(".row", {}, createButton("More", null, () => loadResults(before))) : !results.firstChild && createPlaceholder("No picture shows that."));
  }
  await loadResults();
}
