"use strict";

const ORDERS = {
  best: (a, b) => b.confidence - a.confidence,
  worst: (a, b) => a.confidence - b.confidence,
  group: (a, b) => a.group - b.group || b.confidence - a.confidence,
};

function arrange(gallery, order) {
  const cards = [...gallery.querySelectorAll("figure")];
  cards.sort((a, b) => ORDERS[order](a.dataset, b.dataset));
  gallery.replaceChildren();
  let group;
  for (const card of cards) {
    if (order === "group" && card.dataset.group !== group) {
      group = card.dataset.group;
      gallery.appendChild(document.createElement("h3")).textContent = `Group ${group}`;
    }
    gallery.append(card);
  }
}

function sortTable(table, heading) {
  const descending = heading.getAttribute("aria-sort") === "ascending";
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const value = (row) => row.cells[heading.cellIndex].dataset.value * (descending ? -1 : 1);
  const body = table.tBodies[0];
  const rows = [...body.rows].map((row) => [value(row), row]).sort((a, b) => a[0] - b[0]);
  body.replaceChildren();
  for (const [, row] of rows) body.append(row);
}

// A browser restores its controls when the reader comes back, without a change event.
function follow(control, apply) {
  if (!control) return;
  control.addEventListener("input", () => apply(control.value));
  addEventListener("pageshow", () => apply(control.value));
}

follow(document.getElementById("order"), (order) => {
  for (const gallery of document.querySelectorAll(".gallery")) arrange(gallery, order);
});

follow(document.getElementById("find"), (text) => {
  for (const row of document.querySelectorAll("#classes tbody tr")) {
    row.hidden = !row.cells[0].textContent.toLowerCase().includes(text.trim().toLowerCase());
  }
});

for (const button of document.querySelectorAll("#classes th button")) {
  button.addEventListener("click", () => sortTable(button.closest("table"), button.parentElement));
}
