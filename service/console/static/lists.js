// Lists in a form: rows that are added, moved and removed, and choices that depend on another.

let rowsAdded = 0;

const ROW_ACTIONS = {
  add(list) {
    const template = list.querySelector(":scope > template");
    const rows = list.querySelector(":scope > ol");
    // The server wrote the template, and no text of a user's goes into it here.
    rows.insertAdjacentHTML("beforeend", template.innerHTML.replaceAll(`.${list.dataset.mark}.`, `.new${++rowsAdded}.`));
    for (const inner of rows.lastElementChild.querySelectorAll(".rows")) ROW_ACTIONS.add(inner);
    rows.lastElementChild.querySelector("input").focus();
  },
  remove(list, row) {
    row.remove();
    list.querySelector(":scope > button").focus();
  },
  // The neighbour is what moves, so that the button keeps the focus.
  up: (_, row) => row.previousElementSibling && row.after(row.previousElementSibling),
  down: (_, row) => row.nextElementSibling && row.before(row.nextElementSibling),
};

document.addEventListener("click", ({ target }) => {
  ROW_ACTIONS[target.dataset.row]?.(target.closest(".rows"), target.closest("li"));
});

document.addEventListener("change", ({ target }) => {
  if (!target.dataset.offers) return;
  const address = new URL(location.href);
  address.searchParams.set(target.name, target.value);
  swap(address, [target.dataset.offers]);
});
