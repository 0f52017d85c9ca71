// The page: which images show, and what each command does.

import { bind } from "./commands.js";
import { Editor } from "./editor.js";
import { Grid } from "./grid.js";
import { Images, isChecked } from "./images.js";
import { follow } from "./job.js";
import { ask, counted, Refused, say } from "./server.js";

const LEAST_CHANGE = 0.02;
const marked = (mark) => (image) => image.mark === mark;
const FILTERS = {
  "To check": (image) => !isChecked(image),
  All: () => true,
  Absent: (image) => !image.present && image.mark !== "rejected",
  Accepted: marked("accepted"),
  Corrected: marked("corrected"),
  Rejected: marked("rejected"),
  Changed: (image) => image.change >= LEAST_CHANGE,
};
const ORDERS = {
  doubtful: (image) => image.confidence - (image.present ? 0 : 1),
  confident: (image) => -image.confidence,
  smallest: (image) => image.share,
  largest: (image) => -image.share,
  name: (image) => image.place,
};

const $ = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const labelOf = (id) => store.classes.find((each) => each.id === id)?.label;

let store, images;
let filter = "To check";
let opening = 0;
const editor = new Editor($("viewer"));
const grid = new Grid($("grid"), { fill, open: edit, changed: tally });

function fill(card, image) {
  const [photo, overlay] = card.querySelectorAll("img");
  for (const [element, url] of [[photo, images.photo(image)], [overlay, images.overlay(image)]]) {
    if (element.getAttribute("src") !== url) element.src = url;
  }
  card.querySelector(".mark").textContent = card.dataset.mark = image.mark;
  card.querySelector(".name").textContent = card.title = image.path;
  card.querySelector("b").textContent =
    filter === "Changed" ? `${percent(image.change)} changed` : image.confidence.toFixed(2);
}

function tally() {
  if (!images) return;
  const done = images.all.filter(isChecked).length;
  const selected = grid.selected.size ? ` · ${grid.selected.size.toLocaleString("en")} selected` : "";
  const checked = `${done.toLocaleString("en")} of ${counted(images.all.length, "image")} checked`;
  $("tally").textContent = `${checked}${selected}`;
  $("tally").title = images.settings;
  Object.assign($("checked"), { max: images.all.length, value: done });
  $("class").querySelector(`[value="${images.id}"]`).text = optionText(labelOf(images.id), done, images.all.length);
  for (const button of $("filters").children) {
    const name = button.dataset.command;
    const unknown = name === "Changed" && !images.changes;
    button.ariaPressed = name === filter;
    button.hidden = unknown && !images.hasEarlier;
    button.lastChild.textContent = unknown ? "" : images.all.filter(FILTERS[name]).length.toLocaleString("en");
  }
  $("nothing").hidden = grid.items.length > 0;
  if (editor.dialog.open) describe();
}

function optionText(label, done, all) {
  return `${label}${done === all ? " ✓" : done ? ` (${percent(Math.min(done / all, 0.99))})` : ""}`;
}

/** Cards keep their places when they are marked, until the filter or the order is chosen again. */
async function arrange(chosen = filter) {
  if (chosen === "Changed") {
    if (!images.hasEarlier) return say("This class has no earlier masks to compare with");
    await images.measureChanges();
  }
  filter = chosen;
  $("order").disabled = images.showEarlier = filter === "Changed";
  const key = filter === "Changed" ? (image) => -image.change : ORDERS[$("order").value];
  const text = $("find").value.trim().toLowerCase();
  const passing = images.all.filter((image) => FILTERS[filter](image) && image.path.toLowerCase().includes(text));
  grid.show(passing.sort((a, b) => key(a) - key(b)));
}

async function openClass(id, chosen) {
  const turn = ++opening;
  await images?.saved();
  const opened = await Images.open(id);
  if (chosen === "Changed" && opened.hasEarlier) await opened.measureChanges();
  if (turn !== opening) return;
  editor.dialog.close();
  grid.show([]);
  images = opened;
  images.addEventListener("stale", () => openClass(id, "Changed"));
  images.addEventListener("change", ({ detail }) => {
    const own = detail.images.some((row) => row.place === editor.image?.place);
    if (editor.dialog.open) editor.refresh(own && detail.overlay);
    grid.refresh();
  });
  $("class").value = id;
  document.title = `${labelOf(id)} · ${store.name} · cosegd`;
  history.replaceState(null, "", `/${location.search}#${id}`);
  await arrange(images.all.some(FILTERS.Changed) ? "Changed" : images.all.every(isChecked) ? "All" : "To check");
}

function edit(index) {
  if (!grid.items[index]) return;
  grid.moveTo(index);
  editor.show(images, grid.items[index], grid.items[index + 1]);
  describe();
}

function describe() {
  const { path, mark, confidence, width, height, present } = editor.image;
  const place = `${(grid.cursor + 1).toLocaleString("en")} of ${grid.items.length.toLocaleString("en")}`;
  const about = `${place} · confidence ${confidence.toFixed(2)} · ${width}×${height}`;
  editor.viewer.describe({ title: path, about, mark });
  editor.dialog.querySelector('[data-command="guess"]').hidden = present || mark === "corrected";
}

function decide(verdict) {
  const [open, one] = [editor.dialog.open, !grid.selected.size];
  images.decide(verdict, open ? [editor.image] : grid.targets);
  if (!open) grid.select([...grid.selected], false);
  if (verdict === "clear") return;
  if (!open && one) grid.moveTo(grid.cursor + 1);
  else if (open && grid.items[grid.cursor + 1]) edit(grid.cursor + 1);
  else if (open) editor.dialog.close();
}

/** Accepts what the person has had before their eyes, and has not picked out. */
function acceptScreen() {
  const [from, to] = grid.onScreen;
  const shown = grid.items.slice(from, to);
  if (!shown.every((_, n) => grid.isDrawn(from + n))) return say("These are still loading");
  const picked = new Set(grid.selected);
  images.decide("accept", shown.filter((image) => !picked.has(image)), { unlessChecked: true });
  if (to < grid.items.length) grid.moveTo(to, { toTop: true });
  else say("That was the last screen");
}

async function revert(which) {
  const answer = await images[which]();
  const index = grid.items.indexOf(images.all[answer?.images[0]?.place]);
  if (index < 0) return;
  if (!editor.dialog.open) grid.moveTo(index);
  else if (!answer.images.some((row) => row.place === editor.image.place)) edit(index);
}

async function apply() {
  await images.saved();
  const question = "This class's masks come from a model that was kept or imported. Fit a new one?";
  if (images.keptModel && !confirm(question)) return;
  await awaitJob(await ask(images.url("job"), {}));
}

async function awaitJob(job) {
  const { error, notes } = await follow(job, labelOf(job.class));
  if (error) return say(error, { trouble: true });
  if (job.class !== images.id) return say(`${labelOf(job.class)} has been fitted again`);
  if ((await ask(`classes/${job.class}`)).snapshot === images.snapshot) {
    return say("Nothing to apply: no mask has been corrected, and no image rejected, since the last fit");
  }
  await openClass(job.class, "Changed");
  const changed = `${counted(grid.items.length, "mask")} changed. The dashed line is the earlier mask`;
  say([filter === "Changed" ? changed : "No other mask changed much", ...notes].join(". "));
}

function stepClass(by) {
  const other = store.classes[$("class").selectedIndex + by];
  if (other) openClass(($("class").value = other.id));
}

function move(event) {
  const page = grid.columns * grid.rows;
  const by = {
    ArrowLeft: -1, ArrowRight: 1, ArrowUp: -grid.columns, ArrowDown: grid.columns,
    PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity,
  }[event.key];
  const paging = Math.abs(by) === page && event.key.startsWith("Page");
  grid.moveTo((paging ? grid.onScreen[0] : grid.cursor) + by, { extend: event.shiftKey, toTop: paging });
}

function pan({ key }) {
  const [x, y] = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[key];
  editor.viewer.pan(120 * x, 120 * y);
}

function nextOrder() {
  $("order").selectedIndex = ($("order").selectedIndex + 1) % $("order").length;
  arrange();
}

const ARROWS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];
const PAGES = ["PageUp", "PageDown", "Home", "End"];
const shifted = (keys) => keys.map((key) => `Shift+${key}`);
const underCursor = () => grid.items.slice(grid.cursor, grid.cursor + 1);

const COMMANDS = {
  Everywhere: [
    ["accept", ["A"], "accept", () => decide("accept")],
    ["reject", ["R"], "reject", () => decide("reject")],
    ["clear", ["U"], "unmark; back to our mask", () => decide("clear")],
    ["undo", ["Z", "Ctrl+Z"], "undo", () => revert("undo")],
    ["redo", ["Y", "Ctrl+Shift+Z"], "redo", () => revert("redo")],
    ["overlay", ["O"], "overlay on or off", () => ($("overlay").checked = !$("overlay").checked)],
    ["apply", ["P"], "apply to class", apply],
    ["stop", ["Shift+P"], "stop applying", () => ask("job", undefined, "DELETE")],
    ["help", ["?"], "these keys", () => $("help").showModal()],
  ],
  "In the grid": [
    ["move", ARROWS, "move; with Shift, select", move],
    ["pages", PAGES.slice(0, 2), "a screen up or down", move],
    ["ends", PAGES.slice(2), "the first or last", move],
    ["extend", shifted([...ARROWS, ...PAGES]), "", move],
    ["select", [" ", "X"], "select, or deselect", () => grid.select(underCursor(), !grid.selected.has(underCursor()[0]))],
    ["all", ["Ctrl+A"], "select all", () => grid.select(grid.items)],
    ["none", ["Escape"], "select none", () => grid.select([...grid.selected], false)],
    ["page", ["N"], "accept the rest on screen", acceptScreen],
    ["edit", ["Enter", "E"], "open at full size", () => edit(grid.cursor)],
    ...Object.keys(FILTERS).map((name, n) => [name, [`${n + 1}`], `show: ${name.toLowerCase()}`, () => arrange(name)]),
    ["find", ["/"], "find a name", () => $("find").focus()],
    ["order", ["S"], "next order", nextOrder],
    ["cards", ["+", "-"], "larger or smaller cards", ({ key }) => grid.resize(key === "-" ? -1 : 1)],
    ["larger-cards", ["="], "", () => grid.resize(1)],
    ["class", ["C"], "choose a class", () => $("class").focus()],
    ["classes", ["[", "]"], "previous or next class", ({ key }) => stepClass(key === "[" ? -1 : 1)],
  ],
  "At full size": [
    ["previous", ["ArrowLeft"], "previous image", () => edit(grid.cursor - 1)],
    ["next", ["ArrowRight"], "next image", () => edit(grid.cursor + 1)],
    ["regions", ["1"], "click regions", () => editor.choose("regions")],
    ["sam", ["2"], "click objects, with SAM", () => (store.noSam ? say(store.noSam) : editor.choose("sam"))],
    ["brush", ["3", "B"], "brush", () => editor.choose("brush")],
    ["smaller", ["["], "smaller regions or brush", () => editor.resize(-1)],
    ["larger", ["]"], "larger regions or brush", () => editor.resize(1)],
    ["erase", ["Shift-drag"], "erase; or the right button"],
    ["apart", ["Alt-click"], "add as an instance of its own"],
    ["empty", ["Delete", "Backspace"], "empty the mask", () => editor.edit({ tool: "empty" })],
    ["guess", ["G"], "take an absent image's guess", () => editor.edit({ tool: "guess" })],
    ["zoom-in", ["+", "=", "wheel"], "zoom in", () => editor.viewer.zoom(1)],
    ["zoom-out", ["-"], "zoom out", () => editor.viewer.zoom(-1)],
    ["fit", ["0"], "fit the window", () => editor.viewer.fit()],
    ["drag", ["Space-drag"], "pan; or Shift and an arrow"],
    ["pan", shifted(ARROWS), "", pan],
    ["close", ["Escape", "Enter"], "back to the grid", () => editor.dialog.close()],
  ],
};

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Refused)) return;
  event.preventDefault();
  say(event.reason.message, { trouble: true });
});
addEventListener("beforeunload", (event) => images?.unsaved && event.preventDefault());

store = await ask("store");
for (const { id, label, done, images: all } of store.classes) {
  $("class").append(new Option(optionText(label, done, all), id));
}
Object.keys(FILTERS).forEach((name, n) => {
  const button = Object.assign(document.createElement("button"), { title: `Key ${n + 1}` });
  button.dataset.command = name;
  button.append(`${name} `, document.createElement("b"));
  $("filters").append(button);
});
if (store.noSam) editor.dialog.querySelector('[data-command="sam"]').title = store.noSam;
$("class").addEventListener("change", ({ target }) => (target.blur(), openClass(Number(target.value))));
$("order").addEventListener("change", ({ target }) => (target.blur(), arrange()));
$("find").addEventListener("input", () => arrange());

const wanted = store.classes.find((each) => `#${each.id}` === location.hash);
await openClass((wanted ?? store.classes.find((each) => each.done < each.images) ?? store.classes[0]).id);
bind(COMMANDS, () => (editor.dialog.open ? "At full size" : "In the grid"));
const job = await ask("job");
if (job?.running) await awaitJob(job);
