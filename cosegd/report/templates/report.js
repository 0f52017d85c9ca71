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

// The page holds viewer.js before this.
const dialog = document.getElementById("viewer");
if (dialog) {
  const viewer = new Viewer(dialog);
  let shown;

  const open = (card) => {
    if (!card) return;
    shown = card;
    const [photo, overlay] = card.querySelectorAll("img");
    const [width, height] = ["width", "height"].map((side) => photo.getAttribute(side));
    viewer.show({ width, height, photo: photo.src, overlay: overlay.src });
    const text = (selector) => card.querySelector(selector).textContent;
    viewer.describe({ title: text(".name"), about: text(".quiet"), mark: card.dataset.mark });
  };
  const step = (by) => {
    const cards = [...document.querySelectorAll("figure")];
    open(cards[cards.indexOf(shown) + by]);
  };
  const commands = {
    previous: () => step(-1),
    next: () => step(1),
    overlay: () => document.getElementById("overlay").click(),
    "zoom-in": () => viewer.zoom(1),
    "zoom-out": () => viewer.zoom(-1),
    fit: () => viewer.fit(),
    close: () => dialog.close(),
  };
  const keys = {
    ArrowLeft: "previous", ArrowRight: "next", o: "overlay", O: "overlay",
    "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "fit",
  };

  addEventListener("click", ({ target }) => {
    commands[target.closest("[data-command]")?.dataset.command]?.();
    open(target.closest(".picture")?.parentElement);
  });
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (dialog.open) commands[keys[event.key]]?.();
    else if (event.key === "Enter") open(event.target.closest("figure"));
  });
  dialog.addEventListener("close", () => shown.focus());
}
