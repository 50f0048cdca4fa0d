// Every page is drawn by the server. This only spares reloads, and zooms the tree.

const SMALLEST_READABLE = 0.8;
const SMALLEST_IF_ALL_FITS = 0.7;
const POLL_MILLISECONDS = 700;
const all = (selector) => document.querySelectorAll(selector);
const canvas = () => document.getElementById("canvas");
let latestSwap = 0;
let chosenScale = null;

// Replaces the elements with these ids by those of the page at `address`.
async function swap(address, ids) {
  const turn = ++latestSwap;
  const response = await fetch(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn !== latestSwap) return;
  if (!ids.every((id) => page.getElementById(id))) return location.assign(address);
  const focused = document.activeElement.id;
  const scrolled = { left: canvas()?.scrollLeft, top: canvas()?.scrollTop };
  for (const id of ids) document.getElementById(id).replaceWith(page.getElementById(id));
  history.replaceState(null, "", address);
  settle(scrolled);
  document.getElementById(focused)?.focus({ preventScroll: true });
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
    const again = () => swap(location.href, [polled.id]).catch(() => settle(scrolled));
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

// A double click would send a form twice, and nothing can be taken off the log.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const menu of all(".menu[open]")) menu.open = false;
});

// A slider asks for one drawing at a time, and then for wherever it has got to meanwhile.
for (const form of all("form[data-swap]")) {
  const address = () => `${form.action}?${new URLSearchParams(new FormData(form))}`;
  let isBusy = false;
  form.addEventListener("input", async () => {
    if (isBusy) return;
    isBusy = true;
    try {
      for (let shown; shown !== address(); ) await swap((shown = address()), form.dataset.swap.split(" "));
    } finally {
      isBusy = false;
    }
  });
}

// An upload's body is the file alone: the reader's options go in its address.
for (const form of all("form[data-options]")) {
  form.addEventListener("submit", () => {
    const address = new URL(form.action);
    for (const [name, value] of new FormData(document.getElementById(form.dataset.options))) {
      address.searchParams.set(name, value);
    }
    form.action = address;
  });
}

async function loadInTurn(elements) {
  for (const element of elements) {
    const response = await fetch(element.dataset.load);
    if (response.ok && !response.redirected) element.innerHTML = await response.text();
  }
}

const tab = document.querySelector(".tabs [aria-current]");
tab?.parentElement.scrollTo({ left: tab.offsetLeft - innerWidth / 3 });
settle({});
loadInTurn(all("[data-load]"));
