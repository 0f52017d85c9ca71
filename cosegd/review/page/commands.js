// One table gives the keys, the buttons and the help. A command is [name, keys, words, action].

const SPELT = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space", Escape: "Esc" };
const REPEATING = /Arrow|Page|^[-+=[\]]$/; // a key that is held down must not judge image after image

function keyOf(event) {
  const letter = /^\p{L}$/u.test(event.key);
  const name = letter ? event.key.toUpperCase() : event.key;
  const shift = event.shiftKey && (letter || name.length > 1);
  const control = event.metaKey || (event.ctrlKey && !event.altKey); // AltGr types [ and ] in some layouts
  return `${control ? "Ctrl+" : ""}${shift ? "Shift+" : ""}${name}`;
}

/** `tables` is by the title of a view, and `current()` gives the title of the one that is showing. */
export function bind(tables, current) {
  const help = document.getElementById("help");
  const active = () => [...tables[current()], ...tables.Everywhere];

  addEventListener("keydown", (event) => {
    const { target } = event;
    if (help.open) return event.key === "?" && help.close();
    if (target.matches("input[type=search], select")) {
      if (event.key === "Escape" || (event.key === "Enter" && target.matches("input"))) target.blur();
      return;
    }
    if (target.matches("button, input") && ["Enter", " "].includes(event.key)) return;
    if (event.altKey && event.key.length > 1) return;
    const command = active().find(([, keys]) => keys.includes(keyOf(event)));
    if (!command) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.test(event.key)) command[3](event);
  });

  addEventListener("click", (event) => {
    const name = event.target.closest("[data-command]")?.dataset.command;
    if (event.detail && event.target.closest("button, label, [type=checkbox]")) document.activeElement.blur();
    if (name) active().find(([own]) => own === name)?.[3](event);
    else if (event.target === help) help.close();
  });

  for (const [title, commands] of Object.entries(tables)) {
    const section = help.lastElementChild.appendChild(document.createElement("section"));
    section.appendChild(document.createElement("h3")).textContent = title;
    const list = section.appendChild(document.createElement("dl"));
    for (const [, keys, words] of commands.filter((command) => command[2])) {
      const spelt = keys.map((key) => key.replace(/Arrow\w+|^ $|Escape/, (name) => SPELT[name]));
      list.appendChild(document.createElement("dt")).textContent = spelt.slice(0, 4).join("  ");
      list.appendChild(document.createElement("dd")).textContent = words;
    }
  }
}
