// Talking to the server, and to the person.

const GONE = "The server does not answer, so that was not saved. Start `cosegd review` again.";

export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function ask(path, body, method = body ? "POST" : "GET") {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Refused(GONE, 0);
  });
  if (!response.ok) throw new Refused(await response.text(), response.status);
  return response.json();
}

let fading;

export function say(text, { trouble = false } = {}) {
  const message = document.getElementById("message");
  message.textContent = text[0].toUpperCase() + text.slice(1);
  message.classList.toggle("trouble", trouble);
  message.togglePopover(false); // so that it comes above a dialog that opened since
  message.togglePopover(true);
  clearTimeout(fading);
  fading = setTimeout(() => message.togglePopover(false), (trouble ? 8000 : 1200) + 40 * text.length);
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
