// "Apply to class": starting the fit, and showing how far it is.

import { ask } from "./server.js";

const POLL = 400; // milliseconds
const bar = document.getElementById("job");

function show({ stage, images, described, solved }, label) {
  const count = { describe: described, solve: solved, refine: solved }[stage];
  const doing = { describe: "reading the images", fit: "learning from your corrections" }[stage];
  const counts = count === undefined ? "" : `, ${count.toLocaleString("en")} of ${images.toLocaleString("en")}`;
  const words = doing ?? (count === undefined && stage !== "done" ? "starting" : "making masks");
  bar.firstElementChild.textContent = `Applying to ${label}: ${words}${counts}`;
  if (count) Object.assign(bar.querySelector("progress"), { max: images, value: count });
  else bar.querySelector("progress").removeAttribute("value");
}

/** Resolves with the job's last state. */
export async function follow(state, label) {
  try {
    for (bar.hidden = false; state.running; state = await ask("job")) {
      show(state, label);
      await new Promise((resolve) => setTimeout(resolve, POLL));
    }
    return state;
  } finally {
    bar.hidden = true;
  }
}
