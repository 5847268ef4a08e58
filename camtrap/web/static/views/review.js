// The views that label one item at a time: review, single image and blank audit.
import { fetchJson, pollUntilReady, sendCorrection, undoLastChange } from "../api.js";
import { createButton, createFilters, createImage, createInputForm, createPlaceholder, enqueueTask, formatCount, formatPercent, h, isBusy, runIfIdle, setChildren, shortcuts, showToast } from "../dom.js";
import { createViewer } from "./viewer.js";

const createLayout = (view, top, strip) => h(".review-layout", {}, h("div", {}, view.window, strip, view.below), h("aside", {}, top, view.aside));

const isSameDetection = (first, second) =>
  first.media_id === second.media_id && first.frame === second.frame && first.box.every((value, index) => Math.abs(value - second.box[index]) < 0.002);

export async function renderReview(root, values) {
  const parameters = { ...values, unchecked: !values.order };
  const queue = [], refusedKeys = new Set(), view = createViewer(followBoxLabel);
  const strip = h(".strip"), heading = h("h3"), details = h("p.soft"), title = h("h1", {}, "Review"), body = h("div");
  // The controls are built once, so that a field keeps its focus and text from event to event.
  const countForm = createInputForm("Set count", "C", (number) => submitLabel(undefined, +number), { type: "number", min: 1 });
  const controls = h(".card.label-controls", {}, heading, details,
    h(".row", {}, createButton("Accept", "A", () => runIfIdle(() => submitLabel()), ".main"), createButton("Blank", "B", () => runIfIdle(() => submitLabel("blank"))), createButton("Undo", "U", undoLastChange)),
    createInputForm("Rename", "R", submitLabel), countForm,
    h(".row", {}, createButton("Back", "K", () => runIfIdle(() => showEvent(currentIndex - 1))), createButton("Skip", "J", () => runIfIdle(() => showEvent(currentIndex + 1)))));
  const layout = createLayout(view, controls, strip);
  let currentIndex = 0, remainingCount = 0, displayed;
  const getRefusalKey = (event) => `${event.pictures[0]} ${event.category}`;

  async function fetchMoreEvents() {
    const getKey = (event) => `${event.pictures[0]} ${event.name}`;
    const seen = new Set(queue.map(getKey)), previousLength = queue.length;
    for (let offset = 0; queue.length === previousLength; offset += 20) {
      const { events, total } = await pollUntilReady(body, "events", { ...parameters, offset });
      queue.push(...events.filter((event) => !seen.has(getKey(event)) && !refusedKeys.has(getRefusalKey(event))));
      remainingCount = total;
      if (!events.length) return;
    }
  }

  async function showEvent(next) {
    displayed = undefined; // If loading fails, no correction may go to either event.
    if (next >= queue.length) await fetchMoreEvents();
    const event = queue[(currentIndex = Math.max(0, Math.min(next, queue.length)))];
    if (event) await view.show({ ...event.best });
    setChildren(title, "Review ", h("span.soft", {}, `${formatCount(remainingCount, "event")}${values.order ? "" : " to check"}`));
    if (!event) return setChildren(body, createPlaceholder("Nothing is left to review here."));
    displayed = event;
    const frames = event.pictures.map((media_id) => (media_id === event.best.media_id ? event.best : { media_id }));
    let frameIndex;
    const selectThumbnail = (index) => {
      frameIndex = (index + frames.length) % frames.length;
      [...strip.children].forEach((thumbnail, index) => thumbnail.setAttribute("aria-current", index === frameIndex));
      strip.scrollLeft = strip.children[frameIndex].offsetLeft - strip.offsetLeft - strip.clientWidth / 2;
    };
    const showFrame = (index) => {
      if (isBusy()) return;
      selectThumbnail(index);
      return view.show({ ...frames[frameIndex] });
    };
    if (root.isConnected) shortcuts.set("arrowleft", () => showFrame(frameIndex - 1)).set("arrowright", () => showFrame(frameIndex + 1));
    setChildren(strip, frames.map((frame, index) => h("button", { onclick: () => showFrame(index), "aria-label": `Picture ${index + 1}` }, createImage(frame, 180))));
    setChildren(heading, event.name === "animal" ? "animal, not named" : event.name, event.checked && " ✓");
    setChildren(details, `${formatPercent(event.sureness)} sure · ${formatCount(frames.length, "picture")} · count ${event.individuals}`);
    countForm.firstChild.value = event.individuals;
    if (!layout.isConnected) setChildren(body, layout);
    selectThumbnail(frames.indexOf(event.best));
  }

  // The reviewer's own corrections are no conflict for the queued events of the same pictures.
  function replaceRevisions(previous, current) {
    for (const { revisions } of queue) {
      for (const id of Object.keys(revisions)) if (id in previous && revisions[id] === previous[id]) revisions[id] = current[id];
    }
  }

  // A box that was named by itself leaves or joins an event. Returns the inverse operation.
  function followBoxLabel(detectionRef, previousRevisions, { name, revisions }) {
    const events = queue.filter((event) => event.pictures.includes(detectionRef.media_id));
    const snapshots = events.map(({ boxes, omitted }) => ({ boxes, omitted }));
    for (const event of events) {
      const hasBox = () => event.boxes.some((box) => box.media_id === detectionRef.media_id), hadBox = hasBox();
      event.boxes = [...event.boxes.filter((box) => !isSameDetection(box, detectionRef)), ...(name === event.name ? [detectionRef] : [])];
      if (hadBox && !hasBox()) event.omitted = [...(event.omitted ?? []), detectionRef.media_id];
      if (hasBox()) event.omitted = event.omitted?.filter((id) => id !== detectionRef.media_id);
    }
    replaceRevisions(previousRevisions, revisions);
    return () => {
      events.forEach((event, index) => Object.assign(event, snapshots[index]));
      replaceRevisions(revisions, previousRevisions);
    };
  }

  async function submitLabel(name, number) {
    const event = displayed, index = currentIndex;
    if (!event) return;
    const previous = { ...event, revisions: { ...event.revisions } }, decrement = !event.checked && !values.order;
    const pictures = event.pictures.filter((id) => !event.omitted?.includes(id));
    if (!pictures.length) {
      showToast("Each box of that event was named by itself, and keeps its name.");
      return showEvent(index + 1);
    }
    name ??= event.name;
    const request = { pictures, boxes: event.boxes, revisions: previous.revisions, was: event.name, name, count: number };
    const stored = await sendCorrection("labels", request, `${formatCount(pictures.length, "picture")}: ${name}.`, ({ revisions }) => {
      replaceRevisions(revisions, previous.revisions);
      Object.assign(event, previous, { revisions: { ...previous.revisions } });
      remainingCount += decrement;
      if (!queue.includes(event)) queue.splice(currentIndex, 0, event);
      return root.isConnected && showEvent(queue.indexOf(event));
    });
    if (!stored) {
      refusedKeys.add(getRefusalKey(event));
      queue.length = index; // The rest of the queue is as stale as this event.
      return showEvent(index);
    }
    replaceRevisions(Object.fromEntries(pictures.map((id) => [id, previous.revisions[id]])), stored.revisions);
    Object.assign(event, { name: stored.name, checked: true, sureness: 1, individuals: number ?? event.individuals });
    remainingCount -= decrement;
    await showEvent(number ? index : index + 1);
  }

  setChildren(root, h(".row", {}, title, createFilters("review", values, "order", "camera", "species")), body);
  await enqueueTask(() => showEvent(0));
}

export async function renderPicture(root, { media_id, frame, box }) {
  const view = createViewer();
  setChildren(root, createLayout(view));
  await view.show({ media_id, frame: frame && +frame, box: box?.map(Number) });
}

export async function renderAudit(root) {
  const view = createViewer(followBoxLabel), estimate = h(".card"), body = h("div");
  const controls = h(".card.label-controls", {}, h("h3", {}, "Is anything here?"),
    h(".row", {}, createButton("Blank", "B", () => runIfIdle(() => submitLabel("blank")), ".main"), createButton("Animal", "A", () => runIfIdle(() => submitLabel("animal"))), createButton("Undo", "U", undoLastChange)),
    createInputForm("Name it", "R", submitLabel));
  const aside = h("aside", {}, controls, estimate), layout = h(".review-layout", {}, h("div", {}, view.window, view.below), aside);
  let displayed;

  async function showNext() {
    displayed = undefined;
    const progress = await pollUntilReady(body, "audit"), [rate, low, high] = progress.miss_rate ?? [];
    if (progress.next) await view.show({ media_id: progress.next });
    setChildren(estimate, h("h3", {}, "Animal pictures missed"),
      progress.miss_rate ? [h(".figure", {}, formatPercent(rate, 1)), h("p", {}, `95% interval: ${formatPercent(low, 1)} to ${formatPercent(high, 1)}`)] : h("p", {}, "Check some blanks to find out."),
      h("p.soft", {}, `${progress.checked} of ${formatCount(progress.blanks, "blank")} checked at random; ${progress.missed} had an animal.`));
    if (!progress.next) return setChildren(body, estimate, createPlaceholder("No blanks are left to check."));
    displayed = { pictures: [progress.next], revisions: { [progress.next]: "" } }; // The audit offers only unlabelled pictures.
    aside.append(estimate);
    if (!layout.isConnected) setChildren(body, layout);
  }

  function followBoxLabel(detectionRef, previousRevisions, { revisions }) {
    const item = displayed ?? {};
    item.revisions = revisions;
    return () => (item.revisions = previousRevisions);
  }

  async function submitLabel(name) {
    if (!displayed) return;
    await sendCorrection("labels", { ...displayed, ...view.getContents(), name }, `Marked ${name}.`, () => root.isConnected && showNext());
    await showNext();
  }

  setChildren(root, h("h1", {}, "Blank audit"), body);
  await fetchJson("overview");
  await enqueueTask(showNext);
}
