"use strict";
// Names come from users' files, so everything is added as text, and nothing as markup.

const SVG = "http://www.w3.org/2000/svg";
const KEYS_KEPT = 20;
const CHART = { left: 44, right: 624, top: 8, bottom: 168 };
const query = new URLSearchParams(location.search);
const byId = (id) => document.getElementById(id);
const whole = (value) => Math.round(value).toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const rate = (value) => (value === null ? "–" : value < 100 ? value.toFixed(1) : whole(value));

// The browser keeps the keys that it has seen, so that Dask's link to this page needs none.
function knownKeys() {
  const keys = query.getAll("key");
  try {
    keys.push(...JSON.parse(localStorage.cosegdKeys ?? "[]").filter((key) => !keys.includes(key)));
    localStorage.cosegdKeys = JSON.stringify(keys.slice(0, KEYS_KEPT));
  } catch {
    // Storage is turned off.
  }
  return keys;
}

function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (minutes < 60) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
const quiet = (text) => element("span", { className: "quiet" }, text);
const name = (text) => element("bdi", { title: text }, text);

function coloured(node, job, stage) {
  node.style.color = `var(--${Math.max(0, job.stages.findIndex((each) => each.name === stage))})`;
  return node;
}

function bar(share) {
  const filled = element("div");
  filled.style.width = `${100 * share}%`;
  return element("div", { className: "bar" }, filled);
}

// Only what has changed is replaced, so that text can be selected and links clicked.
function fill(id, ...children) {
  const target = byId(id);
  const wanted = target.cloneNode();
  wanted.append(...children);
  if (!wanted.isEqualNode(target)) target.replaceChildren(...wanted.childNodes);
}

function showFigures(job) {
  const last = job.stages.at(-1);
  const going = job.stages.filter((stage) => stage.rate !== null && stage.through < stage.of);
  const paced = going.sort((a, b) => a.rate - b.rate)[0] ?? last;
  const { finished, active, failed, all } = job.classes;
  const known = job.state === "running" && job.seconds_left !== null;
  fill("done", whole(last.through));
  fill("done-detail", `of ${whole(job.images)}`);
  fill("rate", rate(paced.rate));
  fill("rate-detail", `through ${paced.name}`);
  fill("left", known ? `${job.at_least ? "over " : ""}${duration(job.seconds_left)}` : "–");
  fill("left-detail", `after ${duration(job.seconds)}`);
  fill("classes", whole(finished));
  fill("classes-detail", `of ${whole(all)}, ${whole(active)} in progress${failed ? `, ${whole(failed)} failed` : ""}`);
  fill("absent", whole(job.absent));
  fill("refused", whole(job.refused));
  fill("stages", ...job.stages.map((stage) => row(
    stage.name,
    coloured(bar(stage.of ? stage.through / stage.of : 0), job, stage.name),
    `${whole(stage.through)} / ${whole(stage.of)}`,
    quiet(stage.rate === null || stage.through === stage.of ? "" : `${rate(stage.rate)} /s`),
  )));
}

function showGpus(gpus) {
  const gigabytes = (bytes) => (bytes / 2 ** 30).toFixed(1);
  byId("gpu-part").hidden = !gpus.length;
  fill("gpus", ...gpus.map((gpu, index) => row(
    gpu.name ?? `GPU ${index}`,
    bar(gpu.busy),
    `${whole(100 * gpu.busy)}% busy`,
    gpu.used ? `${gigabytes(gpu.used)} / ${gigabytes(gpu.total)} GiB` : "",
    quiet(counted(gpu.tasks, "task")),
  )));
}

function showChart(job) {
  const { seconds, stages } = job.history;
  const start = seconds[0];
  const span = Math.max(1, seconds.at(-1) - start);
  // Results come in batches, so each point is the mean over an eighth of the time, or 10 s.
  const reach = Math.max(10, span / 8);
  const earlier = seconds.map((now) => Math.max(0, seconds.findLastIndex((then) => then <= now - reach)));
  const lines = Object.entries(stages).map(([stage, counts]) => [stage, counts.map(
    (count, k) => (count - counts[earlier[k]]) / Math.max(reach, seconds[k] - seconds[earlier[k]]),
  )]);
  const highest = Math.max(1, ...lines.flatMap(([, rates]) => rates));
  const power = 10 ** Math.floor(Math.log10(highest));
  const top = power * [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * power >= highest);
  const x = (share) => CHART.left + share * (CHART.right - CHART.left);
  const y = (share) => CHART.bottom - share * (CHART.bottom - CHART.top);
  const axes = ["start", "middle", "end"].flatMap((anchor, k) => [
    shape("line", { x1: x(0), x2: x(1), y1: y(k / 2), y2: y(k / 2) }),
    shape("text", { x: x(0) - 8, y: y(k / 2) + 4, "text-anchor": "end" }, ((top * k) / 2).toLocaleString("en")),
    shape("text", { x: x(k / 2), y: y(0) + 18, "text-anchor": anchor }, duration(start + (span * k) / 2)),
  ]);
  fill("chart", ...axes, ...lines.map(([stage, rates]) => coloured(shape("polyline", {
    points: rates.map((value, k) => `${x((seconds[k] - start) / span)},${y(value / top)}`).join(" "),
  }), job, stage)));
  fill("legend", ...lines.map(([stage]) => coloured(element("span", {}, stage), job, stage)));
}

function showPrivate(job) {
  byId("locked").hidden = Boolean(job.private);
  for (const section of document.querySelectorAll(".private")) section.hidden = !job.private;
  const { active = [], finished = [], masks = [] } = job.private ?? {};
  fill("active", ...active.map(({ label, stage, images, left }) => row(
    name(label),
    stage,
    left === null ? "" : coloured(bar(1 - left / images), job, stage),
    left === null ? counted(images, "image") : `${whole(images - left)} / ${whole(images)}`,
  )));
  fill("finished", ...finished.map(({ label, images, absent, refused }) => row(
    name(label),
    quiet(refused ? `${whole(refused)} refused` : ""),
    quiet(absent ? `${whole(absent)} absent` : ""),
    counted(images, "image"),
  )));
  fill("masks", ...masks.map(({ label, present, confidence, jpeg }) => element(
    "figure", {},
    element("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: `A mask of ${label}` }),
    element("figcaption", {}, name(label),
      element("span", { title: "Confidence" }, present ? confidence?.toFixed(2) ?? "" : "absent")),
  )));
}

function show({ jobs, job, workers, gpus }) {
  byId("idle").hidden = Boolean(job);
  document.querySelector("main").hidden = !job;
  if (!job) return;
  fill("jobs", ...(jobs.length > 1 ? jobs : []).map(({ number, store, state }) => {
    const address = new URLSearchParams(query);
    address.set("job", number);
    const current = number === job.number ? { ariaCurrent: "page" } : {};
    return element("a", { href: `?${address}`, ...current }, name(store ?? `Job ${number}`), ` (${state})`);
  }));
  const title = job.private?.store ?? `Job ${job.number}`;
  document.title = `${title} · cosegd`;
  fill("title", title);
  fill("state", job.state);
  byId("state").className = job.state;
  fill("where", `on ${job.device}, with ${counted(workers, "worker")}${gpus.length ? ` and ${counted(gpus.length, "GPU")}` : ""}`);
  showFigures(job);
  showGpus(gpus);
  showChart(job);
  showPrivate(job);
}

const request = new URLSearchParams([...knownKeys().map((key) => ["key", key]), ["job", query.get("job") ?? ""]]);

async function poll() {
  if (!document.hidden) {
    const view = await fetch(`cosegd.json?${request}`).then((reply) => reply.json()).catch(() => null);
    byId("lost").hidden = Boolean(view);
    if (view) show(view);
  }
  setTimeout(poll, 1000);
}

poll();
