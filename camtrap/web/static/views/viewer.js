// One frame with its boxes, zones and relations, the inspection tools, and the explanation.
import { fetchJson, pushUndo, sendChange, sendCorrection, sleep } from "../api.js";
import { createButton, createImage, createInputForm, displayOptions, formatPercent, formatTime, getImageUrl, getMediaLink, getViewLink, h, isBusy, runIfIdle, setChildren, showToast } from "../dom.js";

const MAX_CAPTIONED_BOXES = 8, IMAGE_TIMEOUT_SECONDS = 5;
const getBoxStyle = ([x, y, width, height]) => ({ left: formatPercent(x, 2), top: formatPercent(y, 2), width: formatPercent(width, 2), height: formatPercent(height, 2) });
const getCenter = ([x, y, width, height]) => [x + width / 2, y + height / 2];

// `onBoxLabel(detectionRef, previousRevisions, result)` may return a function to call when it is undone.
export function createViewer(onBoxLabel = () => {}) {
  let image = h("img");
  const overlay = h("div"), stage = h(".stage", {}, image, overlay), caption = h("p.soft"), prompt = h(".prompt"), frameSlider = h(".prompt");
  const explanationPanel = h(".card"), pairs = h(".card", { hidden: true });
  let requested, detectionRef, mediaItem, frame, tool, corners = [];

  // Changes nothing on screen until the image has loaded, and then everything at once.
  async function show(next) {
    requested = next;
    const result = await fetchJson(`pictures/${next.media_id}`);
    if (requested !== next) return;
    const nextFrame = result.frames.find((candidate) => candidate.frame === next.frame) ?? result.frames.find((candidate) => candidate.detections.length) ?? result.frames[0];
    next.frame = nextFrame.frame;
    const nextImage = h("img", { alt: `${result.file} (if it does not show, its card or folder is away)` });
    const { promise: loaded, resolve } = Promise.withResolvers();
    nextImage.onload = nextImage.onerror = resolve;
    nextImage.src = getImageUrl(next, 1400);
    await Promise.race([loaded, sleep(IMAGE_TIMEOUT_SECONDS)]);
    if (requested !== next) return;
    [detectionRef, mediaItem, frame] = [next, result, nextFrame];
    image.replaceWith((image = nextImage));
    image.onload = fitStage;
    fitStage();
    setChildren(caption, frame.caption && [h("b", {}, frame.caption), h("br")], `${mediaItem.camera} · ${formatTime(mediaItem.captured_at)} · ${mediaItem.file}`);
    const onchange = ({ target }) => isBusy() || show({ media_id: detectionRef.media_id, frame: mediaItem.frames[target.value].frame });
    setChildren(frameSlider, mediaItem.frames.length > 1 &&
      h("input", { type: "range", max: mediaItem.frames.length - 1, value: mediaItem.frames.indexOf(frame), onchange, "aria-label": "Frame of the clip" }));
    selectTool(null);
    renderRelationForm();
    setChildren(explanationPanel, h("h3", {}, "Why"));
    showExplanation(next.box?.length ? next.box : frame.detections[0]?.box);
  }

  function fitStage() {
    if (image.naturalWidth) stage.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
  }

  // The fields of a correction that address everything on screen.
  function getContents() {
    const detections = mediaItem.frames.flatMap(({ frame, detections }) => detections.map(({ box, name }) => ({ media_id: mediaItem.media_id, frame, box, name })));
    return { boxes: detections.filter(({ box }) => box.length), was: detections.find(({ box }) => !box.length)?.name };
  }

  function drawOverlay() {
    const zones = Object.entries({ ...mediaItem.zones, ...(corners.length && { "": corners }) });
    const createTag = ([x, y], text) => h("span.tag", { style: { left: formatPercent(x), top: formatPercent(y) } }, text);
    const createBox = (bounds, kind, text) => h(`.box.${kind}${bounds[1] < 0.06 ? ".high" : ""}`, { style: getBoxStyle(bounds) }, text && h("span", {}, text));
    const lines = frame.relations.map((relation) => [getCenter(relation.subject.box), getCenter(relation.object.box), relation.predicate]);
    const boxes = frame.detections.filter((detection) => detection.box.length);
    stage.classList.toggle("crowd", boxes.length > MAX_CAPTIONED_BOXES);
    stage.classList.toggle("bright", displayOptions.bright);
    setChildren(overlay,
      h("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
        zones.map(([, points]) => h("polygon", { points: points.join(" ") })),
        lines.map(([[x1, y1], [x2, y2]]) => h("line", { x1, y1, x2, y2 }))),
      zones.map(([name, points]) => name && createTag([Math.min(0.92, Math.max(0.08, points[0][0])), Math.max(0.03, points[0][1])], name)),
      detectionRef.box?.length > 0 && !boxes.some((detection) => Math.abs(detection.box[0] - detectionRef.box[0]) < 0.01) && createBox(detectionRef.box, "faint"),
      boxes.map((detection) => createBox(detection.box, detection.category, `${detection.name} ${detection.labelled_by === "person" ? "✓" : formatPercent(detection.confidence)}`)),
      lines.map(([first, second, text], index) => createTag([(first[0] + second[0]) / 2, (first[1] + second[1]) / 2 + 0.04 * (index % 2)], text)));
  }

  async function showExplanation(box) {
    const requestedRef = detectionRef, explanation = box?.length && await fetchJson(`pictures/${detectionRef.media_id}/why`, { frame: detectionRef.frame, box }).catch(() => null);
    if (requestedRef !== detectionRef) return;
    const createMeter = (text, value) => h(".meter", {}, text, h("progress", { value }), formatPercent(value));
    const createAttentionTiles = (title, frames) => [h("p.soft", {}, frames.length ? title : `${title}: nothing`), h(".tiles", {}, frames.map((entry) =>
      h("a.tile", { href: getMediaLink(entry) }, createImage(entry, 200), h("b", {}, formatPercent(entry.weight, 1)), ` ${formatTimeOffset(entry.seconds_earlier)}`)))];
    setChildren(explanationPanel, h("h3", {}, "Why"), !explanation ? h("p.soft", {}, "The model has no box here.") : [
      createMeter("This frame alone", explanation.single_frame_confidence), createMeter("With memory", explanation.confidence),
      Math.abs(explanation.confidence - explanation.after_attention) > 0.005 && h("p.soft", {}, `Your labels of other frames moved it from ${formatPercent(explanation.after_attention)}.`),
      createAttentionTiles("Most attention in the burst", explanation.short_term), createAttentionTiles("Most attention in the month", explanation.long_term),
      h("p", {}, h("a", { href: getViewLink("similar", { ...detectionRef, box }) }, "Find similar")),
      createInputForm("Name this box", null, (name) => nameBox(box, name))]);
  }

  const reload = () => show({ ...detectionRef });
  const nameBox = async (box, name) => {
    const target = { ...detectionRef, box }, { revisions } = mediaItem;
    let onUndo;
    const stored = await sendCorrection("boxes", { boxes: [target], revisions, name }, `The box is now ${name}.`, () => (onUndo?.(), reload()));
    if (stored) onUndo = onBoxLabel(target, revisions, stored);
    await reload();
  };

  function renderRelationForm() {
    const detections = frame.detections.filter((detection) => detection.box.length);
    const zones = Object.keys(mediaItem.zones).map((name) => ({ name, zone: name, box: [0, 0, 1, 1] }));
    pairs.hidden = !detections.length || detections.length + zones.length < 2;
    const createSelect = (options, selectedIndex) => h("select", {}, options.map((option, index) =>
      h("option", { value: index, selected: index === selectedIndex }, option.zone ?? `${option.name}, ${formatPercent(getCenter(option.box)[0])} across`)));
    const objects = [...detections, ...zones], first = createSelect(detections, 0), second = createSelect(objects, 1);
    setChildren(pairs, h("h3", {}, "Teach a relation"), h(".row", {}, first, second),
      createInputForm("Teach", null, async (predicate) => {
        const { box: object, zone } = objects[second.value];
        await sendCorrection("pairs", { subject: { ...detectionRef, box: detections[first.value].box }, predicate, object, zone, pair_revision: mediaItem.pair_revision }, `Taught: ${predicate}.`, reload);
        await reload();
      }, { placeholder: "drinking at, or none" }),
      frame.pairs.slice(0, 4).map((pair) => h("p.soft", {},
        `${pair.subject.name} → ${pair.object.name}: ${pair.likely.map(([name, probability]) => `${name} ${formatPercent(probability)}`).join(", ")}`)));
  }

  const putZone = async (name, points) => {
    const { camera, zones } = mediaItem, key = name.replace(/\s+/g, " "), previous = Object.hasOwn(zones, key) ? zones[key] : null;
    const replaceZone = (previous_corners, corners) => sendChange("zones", { camera, name, corners, previous_corners }, "PUT");
    if (await replaceZone(previous, points)) {
      pushUndo(`${points ? "Saved" : "Removed"} the zone ${name}.`, async () => (await replaceZone(points, previous)) && reload);
    }
    await reload();
  };

  function selectTool(next) {
    tool = next === tool ? null : next;
    corners = [];
    stage.classList.remove("zoomed");
    stage.classList.toggle("drawing", !!tool);
    setChildren(prompt, tool === "box" && h("p", {}, "Drag over the animal."), tool === "zone" && [
      h("p", {}, "Click each corner of the zone, and name it."),
      createInputForm("Save zone", null, (name) => corners.length < 3 ? showToast("A zone needs three corners.") : putZone(name, corners), { placeholder: "salt lick" }),
      h(".row", {}, Object.keys(mediaItem.zones).map((name) => createButton(`Remove ${name}`, null, () => runIfIdle(() => putZone(name, null)))))]);
    drawOverlay();
  }

  const getPointerPosition = (event) => {
    const { left, top, width, height } = stage.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((coordinate) => Math.min(1, Math.max(0, coordinate)));
  };
  function zoom([x, y]) {
    stage.style.transformOrigin = `${formatPercent(x)} ${formatPercent(y)}`;
    if (stage.classList.toggle("zoomed")) image.src = getImageUrl(detectionRef, 4096);
  }
  stage.onclick = (event) => {
    const [x, y] = getPointerPosition(event);
    if (tool === "zone") corners.push([x, y]), drawOverlay();
    if (tool) return;
    const clicked = frame.detections.findLast(({ box: [left, top, width, height] }) => x > left && x < left + width && y > top && y < top + height);
    if (clicked) showExplanation(clicked.box);
    zoom([x, y]);
  };
  stage.onpointerdown = (event) => {
    if (tool !== "box") return;
    drawOverlay();
    const start = getPointerPosition(event), outline = overlay.appendChild(h(".box.faint"));
    const getDraggedBox = (end) => [0, 1].map((index) => Math.min(start[index], getPointerPosition(end)[index])).concat([0, 1].map((index) => Math.abs(start[index] - getPointerPosition(end)[index])));
    stage.setPointerCapture(event.pointerId);
    stage.onpointermove = (moved) => Object.assign(outline.style, getBoxStyle(getDraggedBox(moved)));
    stage.onpointerup = (end) => {
      const drawn = getDraggedBox(end);
      stage.onpointermove = stage.onpointerup = null;
      if (Math.min(drawn[2], drawn[3]) > 0.005) setChildren(prompt, createInputForm("Add box", null, (name) => nameBox(drawn, name))).querySelector("input").focus();
    };
  };

  const tools = h(".row", {},
    createButton("Zoom", "Z", () => zoom(getCenter([detectionRef.box, frame.detections[0]?.box, [0, 0, 1, 1]].find((candidate) => candidate?.length)))),
    createButton("Brighten", "L", () => { displayOptions.bright = !displayOptions.bright; drawOverlay(); }),
    createButton("Draw box", "D", () => selectTool("box")), createButton("Zones", null, () => selectTool("zone")),
    createButton("Blur on/off", null, () => runIfIdle(() => { displayOptions.people = !displayOptions.people; return reload(); })));
  return { show, getContents, window: h(".window", {}, stage), below: [frameSlider, prompt, caption, tools], aside: [explanationPanel, pairs] };
}

function formatTimeOffset(seconds) {
  if (seconds === null) return "no time";
  if (!seconds) return "same second";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([unitSeconds]) => Math.abs(seconds) >= unitSeconds);
  return `${Math.round(Math.abs(seconds) / size)} ${unit} ${seconds > 0 ? "before" : "after"}`;
}
