// Keeps the page up to date without disturbing whoever uses it. The server makes all of the HTML, and this only
// copies what has changed.

const PATIENCE_MS = 15_000;
const TYPING_PAUSE_MS = 200;

let timer = 0;
let latestRequest = 0;

/**
 * Returns what tells a node from its siblings. Those with the same key are paired in order.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.id} ${node.getAttribute("data-key")}` : node.nodeName;
}

/**
 * A node that is moved loses the focus and the selection.
 * @param {Node} node
 * @returns {boolean}
 */
function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);
}

/**
 * Makes `shown` equal to `fresh`, but leaves a detail open or closed.
 * @param {Node} shown
 * @param {Node} fresh
 * @returns {void}
 */
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function patchChildren(shown, fresh) {
  const unpaired = Map.groupBy([...shown.childNodes], keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const counterpart = unpaired.get(keyOf(child))?.shift();
    if (counterpart) patch(counterpart, child);
    return counterpart ?? child;
  });
  for (const gone of [...unpaired.values()].flat()) gone.remove();

  let next = shown.firstChild;
  for (const child of children) {
    const isAhead = next !== null && (next.compareDocumentPosition(child) & Node.DOCUMENT_POSITION_FOLLOWING) !== 0;
    if (child === next || (isAhead && isInUse(child))) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
}

/**
 * Returns the page as it is now, or null if no answer came, or only a proxy's.
 * @returns {Promise<Document | null>}
 */
async function fetchPage() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return page.getElementById("verdict") ? page : null;
  } catch {
    return null;
  }
}

/** @returns {Promise<void>} */
async function update() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const page = await fetchPage();
  if (request !== latestRequest) return;
  if (!page) {
    document.getElementById("unanswered")?.removeAttribute("hidden");
  } else if (page.querySelector("style")?.textContent !== document.querySelector("style")?.textContent) {
    // Another release has started, whose HTML needs its own style.
    location.reload();
  } else {
    document.title = page.title;
    patch(document.body, page.body);
  }
  scheduleUpdate();
}

/** @returns {void} */
function scheduleUpdate() {
  const seconds = Number(document.body.dataset.refresh);
  if (seconds > 0 && !document.hidden) timer = setTimeout(update, seconds * 1000);
}

/**
 * Puts the filter into the page's address, and so into every update from then on.
 * @param {HTMLFormElement} form
 * @param {number} delay In milliseconds.
 * @returns {void}
 */
function applyFilter(form, delay) {
  clearTimeout(timer);
  // An answer that is under way is for the filter as it was.
  latestRequest++;
  timer = setTimeout(() => {
    const filled = [...new FormData(form)].filter(([, value]) => value !== "");
    history.replaceState(null, "", `?${new URLSearchParams(filled.map(([name, value]) => [name, String(value)]))}`);
    update();
  }, delay);
}

/**
 * @param {HTMLElement} button
 * @returns {Promise<void>}
 */
async function copy(button) {
  const field = button.previousElementSibling;
  if (!(field instanceof HTMLTextAreaElement)) return;
  try {
    await navigator.clipboard.writeText(field.value);
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP, only a page on loopback has the clipboard.
    field.focus();
    field.select();
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
}

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (form) applyFilter(form, TYPING_PAUSE_MS);
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement) applyFilter(event.target, 0);
});

document.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLElement && "copy" in target.dataset) copy(target);
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && document.body.dataset.refresh) update();
});

scheduleUpdate();
