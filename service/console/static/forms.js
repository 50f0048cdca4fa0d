// Forms are sent from the page, so that one which is refused stays as it was filled.

const NO_ANSWER = "No answer came, so this may or may not have been done. Check the connection, and send it again.";
const queryOf = (form) => new URLSearchParams(new FormData(form));
const optionsOf = (form) => document.getElementById(form.dataset.options);
// A field named "action" or "method" would hide the form's own property.
const addressOf = (form) => new URL(form.getAttribute("action") ?? "", location.href);
const isPosted = (form) => form.getAttribute("method") === "post";
const withQuery = (form) => `${addressOf(form).pathname}?${queryOf(form)}`;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function unfold(field) {
  for (let fold = field; (fold = fold.parentElement.closest("details")); ) fold.open = true;
}

function request(form, button) {
  const headers = { "Whytree-Form": "true" };
  if (!isPosted(form)) return ask(withQuery(form), { headers });
  const address = button?.hasAttribute("formaction") ? new URL(button.formAction) : addressOf(form);
  if (address.searchParams.has("token")) address.searchParams.set("token", document.getElementById("masthead").dataset.token);
  // An upload's body is the file alone: the reader's options go in its address.
  for (const [name, value] of optionsOf(form) ? queryOf(optionsOf(form)) : []) address.searchParams.set(name, value);
  const fields = new FormData(form, button);
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  return ask(address, { method: "POST", headers, body });
}

async function send(form, button) {
  clearRefusals();
  remember(form);
  const response = await request(form, button);
  if (!response) return refuse(form, failure(NO_ANSWER));
  const { page, headers } = response;
  if (headers.has("Location")) return form.closest("dialog") ? resume() : go(headers.get("Location"));
  if (response.status === 401 && form.id !== "sign-in") return askToSignIn(page.getElementById("sign-in"));
  if (page.querySelector("[data-code=bad_form_token]")) replace(["masthead"], page); // another tab has signed in
  if (!response.ok) return refuse(form, page.querySelector(".refusal") ?? failure(`The server answered with an error (${response.status}). Try again.`));
  if (!isPosted(form)) return go(withQuery(form) + addressOf(form).hash);
  const ids = (form.dataset.answer ?? "main").split(" ");
  replace(ids, page);
  Object.assign(document.getElementById(ids[0]), { tabIndex: -1 }).focus();
}

// The promise never settles, so the form stays busy until the next page has come.
function go(address) {
  location.assign(address);
  if (address.includes("#") && new URL(address, location.href).href === location.href) location.reload();
  return new Promise(() => {});
}

// Refusals

function failure(text) {
  const refusal = element("div", "refusal", element("p", "notice bad", text));
  return Object.assign(refusal, { role: "alert", tabIndex: -1 });
}

function clearRefusals() {
  for (const each of all(".refusal, .slip")) each.remove();
  for (const field of all("[aria-invalid]")) for (const name of ["aria-invalid", "aria-describedby"]) field.removeAttribute(name);
}

function fieldNamed(form, names) {
  const fields = [...form.elements, ...(optionsOf(form)?.elements ?? [])].filter((field) => field.type !== "hidden");
  const isNamed = ({ name, dataset }, wanted) => [dataset.feature ?? name, ...(dataset.field?.split(" ") ?? [])].includes(wanted);
  return names.flatMap((wanted) => fields.filter((field) => isNamed(field, wanted)))[0];
}

function refuse(form, refusal) {
  const faulty = [];
  for (const notice of refusal.querySelectorAll("[data-fields]")) {
    const field = fieldNamed(form, JSON.parse(notice.dataset.fields));
    if (!field) continue;
    const slip = Object.assign(element("small", "slip", notice.firstChild.lastChild), { id: `slip-${faulty.push(field)}` });
    slip.ariaHidden = "true"; // it describes the field, and is no part of its label
    field.setAttribute("aria-invalid", "true");
    field.setAttribute("aria-describedby", slip.id);
    (field.closest(".check") ?? field).after(slip);
    unfold(field);
    notice.remove();
  }
  if (refusal.children.length) form.append(refusal);
  (faulty[0] ?? refusal).focus();
}

// A sign-in that has ended is renewed over the page. Nothing is sent again unasked.

function askToSignIn(form) {
  const dialog = document.body.appendChild(element("dialog", "", form));
  dialog.setAttribute("aria-label", "Sign in");
  dialog.addEventListener("close", () => dialog.remove());
  dialog.showModal();
}

async function resume() {
  const response = await ask(location.href);
  if (response) replace(["masthead"], response.page);
  document.querySelector("dialog").close();
}

// A form with data-remember is kept under that name in the browser's history, for Back and for a reload.

function remember(form) {
  if (form.dataset.remember) history.replaceState({ [form.dataset.remember]: [...new FormData(form)] }, "");
}

for (const form of all("form[data-remember]")) {
  for (const [name, value] of history.state?.[form.dataset.remember] ?? []) {
    const field = Object.assign(form.elements.namedItem(name), { value });
    if (value) unfold(field);
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.ariaBusy) return; // nothing can be taken off the log, so nothing is sent twice
  form.ariaBusy = "true";
  try {
    await send(form, event.submitter);
  } finally {
    form.ariaBusy = null;
  }
});

addEventListener("pageshow", () => {
  for (const form of all("form[aria-busy]")) form.ariaBusy = null;
});

// An answer is put away once the form that it answered has changed.
document.addEventListener("input", ({ target }) => {
  if (!("aside" in target.dataset)) document.getElementById(target.form?.dataset.answer)?.replaceChildren();
});

// A slider asks for one drawing at a time, and then for wherever it has got to meanwhile.
for (const form of all("form[data-swap]")) {
  let isBusy = false;
  form.addEventListener("input", async () => {
    if (isBusy) return;
    isBusy = true;
    for (let shown; shown !== withQuery(form); ) await swap((shown = withQuery(form)), form.dataset.swap.split(" "));
    isBusy = false;
  });
}
