// The open class: its images, and the changes to them, which are saved in order and can be undone.

import { ask, counted, say } from "./server.js";

const DONE = ["accepted", "corrected", "rejected"];
let version = Date.now(); // a mask's address changes with it, so that the browser may keep each one

export const isChecked = (image) => DONE.includes(image.mark);

/** It fires "change" when images have changed, and "stale" when the class has newer masks. */
export class Images extends EventTarget {
  #queue = Promise.resolve();
  #done = [];
  #undone = [];
  unsaved = 0;
  showEarlier = false;

  static async open(id) {
    const { images, ...about } = await ask(`classes/${id}`);
    version += 1;
    for (const image of images) image.version = version;
    return Object.assign(new Images(), about, { id, all: images });
  }

  url(name, image) {
    return `snapshots/${this.snapshot}/${image ? `${image.place}/` : ""}${name}`;
  }

  photo(image, full = false) {
    return this.url(`photo.jpg${full ? "?full" : ""}`, image);
  }

  overlay(image, full = false) {
    const flags = `${full ? "&full" : ""}${this.showEarlier ? "&earlier" : ""}`;
    return this.url(`overlay.svg?v=${image.version}${flags}`, image);
  }

  /** Gives each image its `change` since the class's earlier masks. */
  async measureChanges() {
    this.changes ??= await ask(this.url("changes"));
    for (const image of this.all) image.change = this.changes[image.place];
  }

  /** `unlessChecked` is judged in its turn, when the changes before it have been answered. */
  decide(verdict, images, { unlessChecked = false } = {}) {
    return this.#change(async () => {
      const places = images.filter((image) => !(unlessChecked && isChecked(image))).map((image) => image.place);
      const drawn = images.filter((image) => image.mark === "corrected").length;
      const answer = await ask(this.url("decide"), { verdict, places });
      if (drawn && verdict !== "accept") say(`That dropped ${counted(drawn, "drawn mask")}. Z undoes it.`);
      return this.#note(answer, places);
    });
  }

  edit(image, edit) {
    return this.#change(async () => this.#note(await ask(this.url("edit", image), edit), [image.place]));
  }

  undo() {
    return this.#revert(this.#done, this.#undone, "undo");
  }

  redo() {
    return this.#revert(this.#undone, this.#done, "redo");
  }

  /** Resolves once every change so far has been answered. */
  saved() {
    return this.#queue;
  }

  #revert(from, to, word) {
    return this.#change(async () => {
      if (!from.length) return say(`Nothing to ${word}`);
      const answer = await ask(this.url("undo"), from.at(-1));
      to.push({ revision: answer.revision, places: from.pop().places });
      return answer;
    });
  }

  #note(answer, places) {
    if (answer.revision) {
      this.#done.push({ revision: answer.revision, places });
      this.#undone.length = 0;
    }
    return answer;
  }

  #change(send) {
    this.unsaved += 1;
    this.#queue = this.#queue
      .then(send)
      .then((answer) => answer && this.#take(answer))
      .catch((error) => {
        say(error.message, { trouble: true });
        if (error.status === 409) this.dispatchEvent(new Event("stale"));
      })
      .finally(() => (this.unsaved -= 1));
    return this.#queue;
  }

  #take(answer) {
    for (const row of answer.images) {
      const image = this.all[row.place];
      if (answer.revision && [image.mark, row.mark].includes("corrected")) image.version = ++version;
      Object.assign(image, row);
    }
    this.dispatchEvent(new CustomEvent("change", { detail: answer }));
    return answer;
  }
}
