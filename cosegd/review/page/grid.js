// The grid. Only the cards near the screen exist, so a class of any size scrolls alike.

const WIDTHS = [110, 140, 175, 220, 280, 360];
const CAPTION = 20;
const SIDES = 6;
const TALLEST = 15e6; // pixels, within what every browser can scroll

export class Grid {
  #cards = new Map();
  #size = 2;
  #anchor = 0;
  items = [];
  selected = new Set();
  cursor = 0;

  /** `fill(card, image)` draws a card, `open(index)` is a double click, `changed()` a selection. */
  constructor(element, { fill, open, changed }) {
    Object.assign(this, { element, fill, changed });
    this.holder = element.firstElementChild;
    this.template = document.getElementById("card").content.firstElementChild;
    element.addEventListener("scroll", () => this.#draw(), { passive: true });
    element.addEventListener("pointerdown", (event) => this.#press(event));
    element.addEventListener("dblclick", (event) => {
      const index = this.#indexAt(event);
      if (index !== undefined) open(index);
    });
    new ResizeObserver(() => this.#lay()).observe(element);
  }

  show(items) {
    this.items = items;
    this.selected.clear();
    this.cursor = this.#anchor = this.element.scrollTop = 0;
    this.#lay();
    this.changed();
  }

  /** The selection, or else the image under the cursor. */
  get targets() {
    return this.selected.size ? [...this.selected] : this.items.slice(this.cursor, this.cursor + 1);
  }

  /** The range of the images that are wholly on the screen. */
  get onScreen() {
    const first = Math.ceil(this.#top / this.height - 0.1);
    const last = Math.floor((this.#top + this.element.clientHeight) / this.height + 0.1);
    return [first, Math.max(last, first + 1)].map((row) => Math.min(row * this.columns, this.items.length));
  }

  /** Whether an image's card shows its photograph and its mask yet. */
  isDrawn(index) {
    const images = this.#cards.get(index)?.querySelectorAll("img") ?? [];
    return images.length > 0 && [...images].every((image) => image.naturalWidth > 0);
  }

  refresh() {
    for (const [index, card] of this.#cards) this.#dress(card, index);
    this.changed();
  }

  resize(by) {
    this.#size = Math.max(0, Math.min(WIDTHS.length - 1, this.#size + by));
    this.#lay();
  }

  moveTo(index, { extend = false, toTop = false } = {}) {
    this.cursor = Math.max(0, Math.min(this.items.length - 1, index));
    if (extend) this.#selectRange(true);
    else this.#anchor = this.cursor;
    const top = Math.floor(this.cursor / this.columns) * this.height;
    const least = top + this.height - this.element.clientHeight;
    this.#scrollTo(toTop ? top : Math.max(least, Math.min(top, this.#top)));
    this.refresh();
  }

  select(images, on = true) {
    for (const image of images) this.selected[on ? "add" : "delete"](image);
    this.refresh();
  }

  #selectRange(on) {
    const [from, to] = [this.#anchor, this.cursor].sort((a, b) => a - b);
    this.select(this.items.slice(from, to + 1), on);
  }

  #indexAt(event) {
    const index = event.target.closest("figure")?.dataset.index;
    return index && Number(index);
  }

  /** A click selects or deselects one, Shift a range, and a drag all that it passes over. */
  #press(start) {
    const index = this.#indexAt(start);
    if (start.button || index === undefined) return;
    const on = start.shiftKey || !this.selected.has(this.items[index]);
    this.cursor = index;
    if (!start.shiftKey) this.#anchor = index;
    this.#selectRange(on);
    const done = new AbortController();
    const pass = (event) => {
      const over = this.#indexAt(event);
      if (over !== undefined && event.buttons) this.select([this.items[over]], on);
    };
    this.element.addEventListener("pointerover", pass, { signal: done.signal });
    addEventListener("pointerup", () => done.abort(), { signal: done.signal });
  }

  get #top() {
    return this.element.scrollTop * this.stretch;
  }

  #scrollTo(top) {
    this.element.scrollTop = top / this.stretch;
    this.#draw();
  }

  /** Rows divide the screen evenly, so that a page shows no card in part. */
  #lay() {
    const first = this.height ? Math.round(this.#top / this.height) * this.columns : 0;
    const [across, down] = [this.element.clientWidth - 2 * SIDES, this.element.clientHeight];
    this.columns = Math.max(1, Math.round(across / WIDTHS[this.#size]));
    this.width = Math.floor(across / this.columns);
    this.rows = Math.max(1, Math.round(down / (0.78 * this.width + CAPTION)));
    this.height = Math.max(CAPTION, Math.floor(down / this.rows));
    const whole = Math.ceil(this.items.length / this.columns) * this.height;
    this.stretch = whole > TALLEST ? (whole - down) / (TALLEST - down) : 1;
    this.holder.style.height = `${Math.min(whole, TALLEST)}px`;
    this.holder.style.setProperty("--width", `${this.width}px`);
    this.holder.style.setProperty("--height", `${this.height}px`);
    for (const index of this.#cards.keys()) this.#drop(index);
    this.#scrollTo(Math.floor(first / this.columns) * this.height);
  }

  /** The screen first, then the next one, so that it is ready when it is wanted. */
  #draw() {
    const row = Math.floor(this.#top / this.height);
    const [from, first, to] = [row - 1, row, row + 2 * this.rows + 1].map((each) =>
      Math.max(0, Math.min(each * this.columns, this.items.length)),
    );
    for (const index of this.#cards.keys()) if (index < from || index >= to) this.#drop(index);
    for (let step = 0; step < to - from; step += 1) {
      const index = from + ((first - from + step) % (to - from));
      if (!this.#cards.has(index)) this.#add(index);
      const top = Math.floor(index / this.columns) * this.height + this.element.scrollTop - this.#top;
      this.#cards.get(index).style.top = `${top}px`;
    }
  }

  #add(index) {
    const card = document.importNode(this.template, true);
    card.dataset.index = index;
    card.style.left = `${SIDES + (index % this.columns) * this.width}px`;
    this.#dress(card, index);
    this.#cards.set(index, this.holder.appendChild(card));
  }

  #dress(card, index) {
    this.fill(card, this.items[index]);
    card.ariaSelected = this.selected.has(this.items[index]);
    card.classList.toggle("cursor", index === this.cursor);
  }

  #drop(index) {
    const card = this.#cards.get(index);
    for (const image of card.querySelectorAll("img")) image.removeAttribute("src"); // ends its request
    card.remove();
    this.#cards.delete(index);
  }
}
