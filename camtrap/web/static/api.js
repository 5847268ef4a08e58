// The client of the JSON API: requests, corrections and the undo stack.
import { createButton, createPlaceholder, encodeQuery, enqueueTask, formatCount, getMediaLink, h, knownNames, setChildren, showError, showNotice, showToast } from "./dom.js";

export async function sendRequest(path, values = {}, method = "GET") {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) };
  const response = await (method === "GET" ? fetch(`api/${path}?${encodeQuery(values)}`) : fetch(`api/${path}`, options));
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? response.statusText), { status: response.status });
}

export const fetchJson = async (path, values) => (await sendRequest(path, values)).json();
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Polls until the response reflects the latest correction. Throws an AbortError once `root` is detached.
export async function pollUntilReady(root, path, values) {
  for (let attempt = 0; root.isConnected; attempt++) {
    const result = await fetchJson(path, values);
    if (result.ready && root.isConnected) return result;
    if (attempt === 2 && !root.firstChild) setChildren(root, createPlaceholder("Going through the pictures…"));
    await sleep(Math.min(1, 0.1 * 1.5 ** attempt));
  }
  throw new DOMException("The view was closed.", "AbortError");
}

// Returns the response, or null after showing a conflict. `detectionRef` is the image to link to.
export async function sendChange(path, values, method, detectionRef) {
  try {
    return await sendRequest(path, values, method);
  } catch (error) {
    if (error.status !== 409) throw error;
    showNotice(`Not ${method === "DELETE" ? "undone" : "stored"}: ${error.message}. `, detectionRef && h("a", { href: getMediaLink(detectionRef) }, "Open the picture"));
    return null;
  }
}

const undoStack = [];
const showUndoToast = (message) => showToast(message, createButton("Undo", null, undoLastChange));

// `revert` resolves to a function that refreshes the view, or to nothing after a conflict.
export function pushUndo(message, revert) {
  undoStack.push(revert);
  showUndoToast(message);
}

// Returns the response body, or null after a conflict.
export async function sendCorrection(path, values, message, afterUndo) {
  const detectionRef = values.subject ?? values.boxes[0] ?? { media_id: values.pictures[0] };
  const result = await (await sendChange(path, values, "POST", detectionRef))?.json();
  if (!result) return null;
  async function revert() {
    if (result.action && !(await sendChange(`actions/${result.action}`, {}, "DELETE", detectionRef))) return;
    return () => afterUndo(result);
  }
  pushUndo(result.action ? message : "That was stored already.", revert);
  if (result.action && result.name === "blank") reportPropagation(result.action, detectionRef, () => undoStack.at(-1) === revert);
  loadNames().catch(() => {});
  return result;
}

// Polls for one action at a time. The daemon applies blank labels in the background.
let propagationReports = Promise.resolve();
function reportPropagation(action, detectionRef, isLatest) {
  propagationReports = propagationReports.then(async () => {
    const { frame_count } = await pollUntilReady(document.body, `actions/${action}/propagation`);
    if (frame_count) {
      showNotice(`Blank also changed ${formatCount(frame_count, "other frame")} with the same static object. `, h("a", { href: getMediaLink(detectionRef) }, "Open the picture"));
    } else if (isLatest()) showUndoToast("Marked blank. No other frame changed.");
  }).catch(showError);
}

export const undoLastChange = () => enqueueTask(async () => {
  if (!undoStack.length) return showToast("There is nothing to undo.");
  const refresh = await undoStack.at(-1)().catch((error) => {
    if (error.status !== 400) throw error; // After a network failure it can be tried again.
    showNotice(`Not undone: ${error.message}.`);
  });
  undoStack.pop();
  if (!refresh) return;
  showToast("Undone.");
  await refresh();
});

export async function loadNames() {
  Object.assign(knownNames, await fetchJson("names"));
  const options = [...knownNames.species, "animal", "person", "vehicle", "blank"].map((value) => h("option", { value }));
  setChildren(document.querySelector("#names") ?? document.body.appendChild(h("datalist", { id: "names" })), options);
}
