// One image, large, with zoom and pan. The report and the review page share it.

const STEP = 1.4;
const MOST_SCALE = 40;
const MARGIN = 8;

export class Viewer {
  /** `pans(event)` says whether a drag that begins so moves the image. */
  constructor(dialog, pans = () => true) {
    this.dialog = dialog;
    this.stage = dialog.querySelector(".stage");
    this.sheet = dialog.querySelector(".sheet");
    this.photo = new Image();
    this.overlay = Object.assign(new Image(), { className: "overlay" });
    this.stage.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.stage.addEventListener("pointerdown", (event) => pans(event) && this.#drag(event));
    addEventListener("resize", () => dialog.open && this.fit());
  }

  show({ width, height, photo, overlay }) {
    Object.assign(this, { width, height });
    // New elements, or the last image would stay under this one's name until it has loaded.
    const fresh = [this.photo.cloneNode(), this.overlay.cloneNode()];
    this.photo.remove();
    this.overlay.remove();
    [this.photo, this.overlay] = fresh;
    this.photo.src = photo;
    this.overlay.src = overlay;
    this.sheet.prepend(...fresh);
    if (!this.dialog.open) this.dialog.showModal();
    this.fit();
  }

  describe({ title, about, mark }) {
    this.dialog.dataset.mark = mark;
    for (const [name, text] of Object.entries({ title, about, mark })) {
      this.dialog.querySelector(`.${name}`).textContent = text;
    }
  }

  fit() {
    const { clientWidth: across, clientHeight: down } = this.stage;
    this.least = Math.min((across - 2 * MARGIN) / this.width, (down - 2 * MARGIN) / this.height);
    this.#place(0, 0, this.least);
  }

  /** About a point of the stage: by default its middle. */
  zoom(steps, x = this.stage.clientWidth / 2, y = this.stage.clientHeight / 2) {
    const scale = Math.max(this.least, Math.min(MOST_SCALE, this.scale * STEP ** steps));
    const ratio = scale / this.scale;
    this.#place(x - (x - this.left) * ratio, y - (y - this.top) * ratio, scale);
  }

  pan(x, y) {
    this.#place(this.left + x, this.top + y, this.scale);
  }

  /** Where the pointer is, in the image's pixels. */
  pointAt(event) {
    const { left, top } = this.sheet.getBoundingClientRect();
    return [(event.clientX - left) / this.scale, (event.clientY - top) / this.scale];
  }

  #place(left, top, scale) {
    const within = (at, size, room) =>
      size <= room ? (room - size) / 2 : Math.max(room - size - 60, Math.min(60, at));
    const [width, height] = [this.width * scale, this.height * scale];
    this.scale = scale;
    this.left = within(left, width, this.stage.clientWidth);
    this.top = within(top, height, this.stage.clientHeight);
    for (const [name, pixels] of Object.entries({ left: this.left, top: this.top, width, height })) {
      this.sheet.style[name] = `${pixels}px`;
    }
    this.sheet.classList.toggle("close", scale > Math.max(6, this.least));
  }

  #wheel(event) {
    event.preventDefault();
    const { left, top } = this.stage.getBoundingClientRect();
    const steps = Math.max(-1, Math.min(1, -event.deltaY / (event.deltaMode ? 3 : 100)));
    this.zoom(steps, event.clientX - left, event.clientY - top);
  }

  #drag(last) {
    followPointer(this.stage, last, (event) => {
      this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    });
  }
}

/** Calls `move` until the button that went down in `start` is released, and then `end`. */
export function followPointer(element, start, move, end = () => {}) {
  const done = new AbortController();
  const options = { signal: done.signal };
  element.setPointerCapture(start.pointerId);
  element.addEventListener("pointermove", move, options);
  element.addEventListener("pointerup", (event) => (done.abort(), end(event)), options);
  element.addEventListener("pointercancel", () => (done.abort(), end(null)), options);
}
