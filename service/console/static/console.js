// Every page is drawn by the server. This only spares reloads, and zooms the tree.

const SMALLEST_READABLE = 0.8;
const SMALLEST_IF_ALL_FITS = 0.7;
const POLL_MILLISECONDS = 700;
const all = (selector) => document.querySelectorAll(selector);
const canvas = () => document.getElementById("canvas");
let latestSwap = 0;
let chosenScale = null;

// The server's answer with its page, or null if none came. A banner says so until one does.
async function ask(address, options = {}) {
  try {
    const response = await fetch(address, { ...options, headers: { Accept: "text/html", ...options.headers } });
    response.page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.getElementById("offline").hidden = true;
    return response;
  } catch {
    document.getElementById("offline").hidden = false;
    return null;
  }
}

// Replaces the elements with these ids by those of another page.
function replace(ids, page) {
  const focused = document.activeElement.id;
  const scrolled = { left: canvas()?.scrollLeft, top: canvas()?.scrollTop };
  for (const id of ids) document.getElementById(id).replaceWith(page.getElementById(id));
  settle(scrolled);
  document.getElementById(focused)?.focus({ preventScroll: true });
}

// The same from the page at `address`, which becomes this page's. It is false if no answer came.
async function swap(address, ids) {
  const turn = ++latestSwap;
  const response = await ask(address);
  if (!response || turn !== latestSwap) return Boolean(response);
  if (ids.every((id) => response.page.getElementById(id))) {
    history.replaceState(history.state, "", address);
    replace(ids, response.page);
  } else location.assign(address);
  return true;
}

function zoom(scale) {
  const tree = canvas().querySelector("svg");
  const { width, height } = tree.viewBox.baseVal;
  tree.setAttribute("width", Math.floor(width * scale));
  tree.setAttribute("height", Math.floor(height * scale));
  canvas().dataset.scale = scale;
}

function fittingScale() {
  return Math.min(1, canvas().clientWidth / canvas().querySelector("svg").viewBox.baseVal.width);
}

// Scrolls the tree alone, where scrollIntoView would move the page too.
function reveal(node) {
  const [box, frame] = [node.getBoundingClientRect(), canvas().getBoundingClientRect()];
  const beyond = (start, end) => Math.max(box[end] - frame[end] + 24, 0) + Math.min(box[start] - frame[start], 0);
  canvas().scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

function settle(scrolled) {
  if (canvas()) {
    zoom(chosenScale ?? (fittingScale() >= SMALLEST_IF_ALL_FITS ? fittingScale() : SMALLEST_READABLE));
    canvas().scrollTo(scrolled);
    reveal(canvas().querySelector(".chosen") ?? canvas().querySelector(".node"));
  }
  const polled = document.querySelector("[data-poll]");
  if (polled) {
    const again = async () => (await swap(location.href, [polled.id])) || settle(scrolled);
    setTimeout(again, POLL_MILLISECONDS);
  }
}

document.addEventListener("click", async (event) => {
  for (const menu of all(".menu[open]")) menu.open = menu.contains(event.target);
  const control = event.target.closest("a[data-swap], button[type=button]");
  if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const wanted = control.dataset;
  if ("print" in wanted) print();
  if ("back" in wanted) history.back();
  if (wanted.zoom) {
    const scale = wanted.zoom === "fit" ? fittingScale() : canvas().dataset.scale * wanted.zoom;
    zoom((chosenScale = Math.min(Math.max(scale, 0.05), 2)));
  }
  if (wanted.swap) {
    event.preventDefault();
    await swap(control.getAttribute("href"), [wanted.swap]);
    document.querySelector("#node header, #bins header")?.scrollIntoView({ block: "nearest" });
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const menu of all(".menu[open]")) menu.open = false;
});

async function loadInTurn(elements) {
  for (const element of elements) {
    const response = await ask(element.dataset.load);
    if (response?.ok && !response.redirected) element.replaceChildren(...response.page.body.childNodes);
  }
}

const tab = document.querySelector(".tabs [aria-current]");
tab?.parentElement.scrollTo({ left: tab.offsetLeft - innerWidth / 3 });
settle({});
loadInTurn(all("[data-load]"));
