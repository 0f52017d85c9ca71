// The full-size view, and the tools that change a mask in it.

import { ask, say } from "./server.js";
import { followPointer, Viewer } from "./viewer.js";

const SIZES = 5;
const BRUSHES = [2, 4, 8, 14, 24, 40, 70]; // radii, in the screen's pixels
const LEAST_DRAG = 6;
const CLICKS = "Click adds or removes. A box adds; with Shift it erases.";
const HINTS = { regions: CLICKS, sam: CLICKS, brush: "Drag to paint; with Shift it erases." };

const line = (points) => `M${[points[0], ...points].join("L")}`;

export class Editor {
  #size = 2;
  #brush = 3;
  #pointer = null; // its last event over the image
  #proposing = false;
  #drawing = false;
  #ready = false;
  #panning = false;
  tool = "regions";

  constructor(dialog) {
    this.dialog = dialog;
    this.viewer = new Viewer(dialog, (event) => this.#pans(event));
    this.sketch = document.importNode(document.getElementById("sketch").content.firstElementChild, true);
    this.viewer.sheet.append(this.sketch);
    const { stage } = this.viewer;
    stage.addEventListener("contextmenu", (event) => event.preventDefault());
    stage.addEventListener("pointerdown", (event) => this.#pans(event) || this.#press(event));
    stage.addEventListener("pointermove", (event) => this.#hover(event));
    stage.addEventListener("pointerleave", () => this.#hover(null));
    stage.addEventListener("wheel", (event) => this.#hover(event), { passive: true });
    for (const type of ["keydown", "keyup"]) {
      addEventListener(type, (event) => {
        if (event.key !== " " || !dialog.open) return;
        event.preventDefault();
        this.#panning = dialog.classList.toggle("panning", type === "keydown");
      });
    }
  }

  /** `following` is the image to get ready next, if there is one. */
  show(images, image, following) {
    Object.assign(this, { images, image, following, version: image.version });
    const { width, height } = image;
    this.viewer.show({ width, height, photo: images.photo(image, true), overlay: images.overlay(image, true) });
    this.viewer.sheet.style.background = `url("${images.photo(image)}") 0 0 / 100% 100%`;
    this.sketch.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.#pointer = null;
    this.#wipe();
    this.choose(this.tool);
  }

  /** After a change. `drawn` is the new overlay, where the answer brought it. */
  refresh(drawn) {
    const { images, image } = this;
    if (drawn && !images.showEarlier) {
      this.viewer.overlay.src = `data:image/svg+xml,${encodeURIComponent(drawn)}`;
    } else if (this.version !== image.version) {
      this.viewer.overlay.src = images.overlay(image, true);
    }
    this.version = image.version;
  }

  async choose(tool) {
    const { image } = this;
    const hint = document.getElementById("hint");
    this.tool = tool;
    for (const name of Object.keys(HINTS)) {
      this.dialog.querySelector(`[data-command="${name}"]`).ariaPressed = name === tool;
    }
    hint.textContent = tool === "sam" ? "SAM is looking at the image…" : HINTS[tool];
    this.dialog.dataset.ready = this.#ready = false;
    this.#wipe();
    const opening = ask(this.images.url("open", image), { sam: tool === "sam" });
    const { trouble } = await opening.catch((error) => ({ trouble: error.message }));
    if (image !== this.image || tool !== this.tool) return;
    hint.textContent = trouble ?? HINTS[tool];
    hint.classList.toggle("trouble", Boolean(trouble));
    this.dialog.dataset.ready = this.#ready = true;
    this.#hover(this.#pointer);
    if (this.following) {
      new Image().src = this.images.photo(this.following, true);
      ask(this.images.url("open", this.following), { sam: tool === "sam" }).catch(() => {});
    }
  }

  resize(by) {
    const within = (value, count) => Math.max(0, Math.min(count - 1, value + by));
    if (this.tool === "brush") this.#brush = within(this.#brush, BRUSHES.length);
    else this.#size = within(this.#size, SIZES);
    if (!this.#pointer && this.tool !== "brush") say(`Size ${this.#size + 1} of ${SIZES}`);
    this.#hover(this.#pointer);
  }

  async edit(edit) {
    this.dialog.classList.add("busy");
    await this.images.edit(this.image, { tool: this.tool, size: this.#size, ...edit });
    this.dialog.classList.toggle("busy", this.images.unsaved > 0);
    if (!this.#drawing) this.#wipe();
  }

  #pans(event) {
    return this.#panning || event.button === 1;
  }

  #part(name, attributes) {
    const part = this.sketch.querySelector(`.${name}`);
    for (const [key, value] of Object.entries(attributes)) part.setAttribute(key, value);
  }

  #wipe() {
    for (const name of ["proposal", "stroke", "box"]) this.#part(name, { d: "" });
    if (this.tool !== "brush" || !this.#pointer) this.#part("brush", { r: 0 });
  }

  #inside([x, y]) {
    return x >= 0 && y >= 0 && x < this.image.width && y < this.image.height;
  }

  get #radius() {
    return BRUSHES[this.#brush] / this.viewer.scale;
  }

  /** Shows what a click would do. One question is out at a time, so the latest place is asked. */
  async #hover(event) {
    this.#pointer = event;
    const point = event && this.viewer.pointAt(event);
    if (this.tool === "brush") {
      if (!this.#drawing) this.sketch.classList.toggle("removing", Boolean(event?.shiftKey));
      return this.#part("brush", point ? { cx: point[0], cy: point[1], r: this.#radius } : { r: 0 });
    }
    if (!point || !this.#inside(point) || this.#panning) return this.#part("proposal", { d: "" });
    if (this.#proposing || this.#drawing || !this.#ready || this.images.unsaved) return;
    const [image, version, tool, size] = [this.image, this.image.version, this.tool, this.#size];
    this.#proposing = true;
    const found = await ask(this.images.url("propose", image), { tool, size, point }).catch(() => null);
    this.#proposing = false;
    const current = image === this.image && version === image.version && tool === this.tool;
    if (found && current && this.#pointer && !this.#drawing) {
      this.sketch.classList.toggle("removing", !found.add);
      this.#part("proposal", { d: found.path, transform: `scale(${found.scale})` });
    }
    if (found && (this.#pointer !== event || size !== this.#size)) this.#hover(this.#pointer);
  }

  #press(start) {
    const remove = start.shiftKey || start.button === 2;
    const flags = { remove, apart: start.altKey };
    const points = [this.viewer.pointAt(start)];
    let box = null;
    const move = (event) => {
      const point = this.viewer.pointAt(event);
      if (this.tool === "brush") {
        points.push(point);
        this.#part("stroke", { d: line(points), "stroke-width": 2 * this.#radius });
      } else if (box || Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > LEAST_DRAG) {
        box = this.#box(points[0], point);
        this.#part("proposal", { d: "" });
        this.#part("box", { d: `M${box[0]} ${box[1]}H${box[2]}V${box[3]}H${box[0]}z` });
      } else return;
      this.sketch.classList.toggle("removing", remove);
    };
    const end = (event) => {
      this.#drawing = false;
      if (!event) this.#wipe();
      else if (this.tool === "brush") this.edit({ points, radius: this.#radius, ...flags });
      else if (box) this.edit({ box, ...flags });
      else if (this.#inside(points[0])) this.edit({ point: points[0], ...flags });
    };
    this.#drawing = true;
    move(start);
    followPointer(this.viewer.stage, start, move, end);
  }

  #box(from, to) {
    const [across, down] = [this.image.width, this.image.height].map((most, axis) =>
      [from[axis], to[axis]].map((at) => Math.max(0, Math.min(most, at))).sort((a, b) => a - b),
    );
    return [across[0], down[0], across[1], down[1]];
  }
}
