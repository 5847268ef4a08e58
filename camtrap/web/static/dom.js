// DOM utilities shared by all views. Text is inserted only as text nodes.

export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = ["svg", "polygon", "line"].includes(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name || "div");
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (key === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(key, value);
  }
  return setChildren(element, ...children);
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

export function encodeQuery(values) {
  const pairs = Object.entries(values).flatMap(([key, value]) => [value].flat().map((item) => [key, item]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "" && value !== false));
}

let toastTimer;
export function showToast(...content) {
  const element = setChildren(document.querySelector("#toast"), ...content);
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 6000);
}

// Unlike a toast, a notice stays until it is dismissed.
export function showNotice(...content) {
  const notice = h("p", {}, ...content, createButton("Dismiss", null, () => notice.remove()));
  document.querySelector("#notices").prepend(notice);
}

export function showError(error) {
  if (error.name !== "AbortError") showToast(error.message);
}

// Tasks run one at a time and in order. A task that replaces the item on screen ends once it has.
let taskQueue = Promise.resolve(), pendingTaskCount = 0;
export function enqueueTask(task) {
  pendingTaskCount++;
  return (taskQueue = taskQueue.then(task).catch(showError).finally(() => pendingTaskCount--));
}
export const isBusy = () => pendingTaskCount > 0;

// For actions on the item on screen. If queued, they would apply to an item that was never seen.
export function runIfIdle(task) {
  if (!isBusy()) enqueueTask(task);
}

export const knownNames = { species: [], cameras: [] };

export const shortcuts = new Map();
export function createButton(label, key, onclick, classes = "") {
  if (key) shortcuts.set(key.toLowerCase(), onclick);
  function handleClick(event) {
    event.currentTarget.blur();
    if (event.detail <= 1) onclick(); // The second click of a double click may hit the next item.
  }
  return h(`button${classes}`, { type: "button", onclick: handleClick }, label, key && h("kbd", {}, key));
}

// Shortcuts are off while `active`, even if the field that was typed in has been removed.
export const textEntry = { active: false };

// One field with its button. `key` puts the cursor in it, and a text field keeps it after Enter.
export function createInputForm(label, key, onSubmit, attributes = { list: "names", placeholder: "Species" }) {
  const input = h("input", { required: true, autocomplete: "off", "aria-label": label, ...attributes });
  if (key) shortcuts.set(key.toLowerCase(), () => input.select());
  const onsubmit = (event) => {
    event.preventDefault();
    const value = input.value.trim();
    if (isBusy()) {
      input.select();
      return showNotice(`Not stored: “${value}” was entered while the page was still busy. Enter it again.`);
    }
    if (input.type === "number") {
      input.blur();
      textEntry.active = false;
    } else {
      input.value = "";
      input.focus();
    }
    enqueueTask(() => onSubmit(value));
  };
  return h("form.row", { onsubmit }, input, h("button", { onclick: (event) => { if (event.detail > 1) event.preventDefault(); } }, label, key && h("kbd", {}, key)));
}

export const displayOptions = { people: false, bright: false };
export const getImageUrl = ({ media_id, frame }, size, box) =>
  `api/pictures/${media_id}/image?${encodeQuery({ frame, size, box, show_people: displayOptions.people })}`;
export const createImage = (detectionRef, size, box, alt = "") => h("img", { src: getImageUrl(detectionRef, size, box), loading: "lazy", alt });
export const getViewLink = (view, values) => `#${view}?${encodeQuery(values)}`;
export const getMediaLink = ({ media_id, frame, box }) => getViewLink("picture", { media_id, frame, box });

export const createPlaceholder = (...text) => h(".empty", {}, ...text);
export const formatCount = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const formatPercent = (fraction, digits = 0) => `${(100 * fraction).toFixed(digits)}%`;
export const formatTime = (time) => (time ? time.slice(0, 16).replace("T", " ") : "no time");

export function createFilters(view, values, ...fields) {
  const onchange = ({ target }) => (location.hash = getViewLink(view, { ...values, offset: null, [target.name]: target.value }));
  const createSelect = (name, options) => h("select", { name, onchange, "aria-label": name },
    options.map(([value, text = value]) => h("option", { value, selected: value === (values[name] ?? "") }, text)));
  const createDateInput = (name, text) => h("label", {}, text, h("input", { type: "date", name, value: values[name], onchange }));
  const factories = {
    camera: () => createSelect("camera", [["", "All cameras"], ...knownNames.cameras.map((camera) => [camera])]),
    species: () => createSelect("species", [["", "All species"], ...[...knownNames.species, "animal", "person", "vehicle"].map((name) => [name])]),
    dates: () => [createDateInput("since", "From "), createDateInput("until", "To ")],
    checked: () => createSelect("checked", [["", "Checked or not"], ["true", "Checked by a person"]]),
    order: () => createSelect("order", [["", "Unchecked, least sure first"], ["newest", "All, newest first"]]),
  };
  return h(".row.filters", {}, fields.map((field) => factories[field]()));
}
