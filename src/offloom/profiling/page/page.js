"use strict";
// Whatever comes from the program is inserted as text, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { findings, totals } = data.report;
const sources = new Map(data.sources);
const MOST_FINDINGS = 2000;
let chosen = null;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const count = (number) => number.toLocaleString("en-US");
const place = ({ file, line }) => (line ? `${file}:${line}` : file);
const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", "", part) : part));
const isFault = ({ kind }) => kind === "stale-read" || kind === "unmapped-access";

function scaled(value, units, digits = 3) {
  const power = Math.min(Math.max(Math.floor(Math.log10(value || 1) / 3), 0), units.length - 1);
  return `${Number((value / 1000 ** power).toPrecision(digits))} ${units[power]}`;
}
const duration = (nanoseconds, digits) => scaled(nanoseconds, ["ns", "µs", "ms", "s"], digits);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]);

const lanes = data.lanes.map(({ title, row, spans: numbers }) => {
  const spans = [];
  for (let at = 0; at < numbers.length; at += 5) {
    const [label, start, length, operations, bytes] = numbers.slice(at, at + 5);
    spans.push({ label: data.labels[label], start, length, operations, bytes });
  }
  return { title, spans, colour: row === 1 ? "--kernel" : "--copy" };
});
const allSpans = lanes.flatMap((lane) => lane.spans);

// --- The heading and the findings ---

function showHeading() {
  document.title = `offloom profile: ${data.title}`;
  byId("command").textContent = data.title;
  byId("conclusion").textContent = data.conclusion;
  const sized = (total) => `${count(total.count)} · ${size(total.bytes)}`;
  const facts = {
    "To device": sized(totals.to_device),
    "From device": sized(totals.from_device),
    Allocations: sized(totals.allocations),
    Launches: count(totals.launches),
  };
  for (const [name, value] of Object.entries(facts))
    byId("totals").append(element("div", "", element("dt", "", name), element("dd", "", value)));
  byId("notes").append(...data.report.notes.map((note) => element("li", "", ...withCode(note))));
}

function wideRow(...children) {
  const cell = element("td", "", ...children);
  cell.colSpan = 6;
  return element("tr", "", cell);
}

function showFindings() {
  findings.slice(0, MOST_FINDINGS).forEach((finding, rank) => {
    const time = isFault(finding) ? "fault" : duration(finding.seconds * 1e9);
    const cells = [time, count(finding.count), size(finding.bytes), finding.kind, finding.variable, place(finding)];
    const body = element(
      "tbody",
      isFault(finding) ? "fault" : "",
      element("tr", "", ...cells.map((cell) => element("td", "", cell))),
      wideRow(...withCode(`${finding.message}. ${finding.fix}`)),
    );
    body.tabIndex = 0;
    body.onclick = () => choose(rank === chosen ? null : rank, finding);
    body.onkeydown = (event) => event.key === "Enter" && body.click();
    byId("findings").append(body);
  });
  const rest = findings.length - MOST_FINDINGS;
  if (rest > 0 || !findings.length)
    byId("findings").append(element("tfoot", "", wideRow(rest > 0 ? `and ${count(rest)} more` : "None.")));
}

function choose(rank, site) {
  chosen = rank;
  [...byId("findings").tBodies].forEach((body, own) => body.classList.toggle("chosen", own === rank));
  showSource(site.file, site.line);
  draw();
}

// --- The source ---

function remarksIn(file) {
  const sums = new Map();
  for (const { label, length, operations, bytes } of allSpans) {
    if (label.file !== file) continue;
    const line = sums.get(label.line) ?? sums.set(label.line, new Map()).get(label.line);
    const verb = label.title.split(" ")[0];
    const [times, time, moved] = line.get(verb) ?? [0, 0, 0];
    line.set(verb, [times + operations, time + length, moved + bytes]);
  }
  const remarks = new Map();
  for (const [line, verbs] of sums) {
    const parts = [...verbs].map(([verb, [times, time, moved]]) =>
      `${verb} ×${count(times)}${moved && verb !== "free" ? `, ${size(moved)}` : ""}, ${duration(time)}`);
    remarks.set(line, [element("div", "remark active", parts.join("  ·  "))]);
  }
  for (const finding of findings) {
    const cost = isFault(finding) ? "" : `, ${duration(finding.seconds * 1e9)}`;
    const text = `${finding.kind} of ${finding.variable} ×${count(finding.count)}${cost}`;
    if (finding.file === file) remarks.get(finding.line)?.push(element("div", "remark wasteful", text));
  }
  return remarks;
}

function showSource(file, wanted) {
  const pane = byId("source"), lines = sources.get(file), remarks = remarksIn(file);
  byId("files").value = file;
  pane.replaceChildren();
  if (!lines?.length) {
    pane.append(element("p", "remark", lines ? `${file} was not found.` : "There are no lines without -g."));
    return;
  }
  lines.forEach((text, index) => {
    const own = remarks.get(index + 1) ?? [];
    const row = element("div", ["line", "line active", "line wasteful"][Math.min(own.length, 2)], text);
    row.dataset.line = index + 1;
    row.classList.toggle("chosen", index + 1 === wanted);
    pane.append(row, ...own);
  });
  const row = pane.querySelector(".chosen") ?? pane.querySelector(".line.wasteful, .line.active");
  if (row) pane.scrollTop = row.offsetTop - pane.clientHeight / 4;
}

// --- The timeline ---

const canvas = byId("timeline"), pen = canvas.getContext("2d");
const LANE_HEIGHT = lanes.length > 16 ? 14 : 24, AXIS_HEIGHT = 20, FONT = "12px system-ui, sans-serif";
const end = allSpans.reduce((most, span) => Math.max(most, span.start + span.length), 1);
let view = { from: 0, length: end };
pen.font = FONT;
const margin = 12 + lanes.reduce((most, lane) => Math.max(most, Math.ceil(pen.measureText(lane.title).width)), 0);
const plotWidth = () => Math.max(canvas.clientWidth - margin, 1);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);

function drawAxis() {
  const rough = (view.length / plotWidth()) * 110, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = Math.max(Math.ceil(Math.log10((view.from + view.length) / step)) + 1, 3);
  for (let time = Math.ceil(view.from / step) * step; time < view.from + view.length; time += step) {
    const x = margin + Math.round(((time - view.from) / view.length) * plotWidth());
    pen.fillStyle = colour("--rule");
    pen.fillRect(x, 0, 1, canvas.clientHeight);
    pen.fillStyle = colour("--faint");
    pen.fillText(duration(time, digits), x + 4, AXIS_HEIGHT / 2);
  }
}

// Each column of pixels is shared out by time, so spans too short to see keep their proportions.
function drawLane(lane, top) {
  const width = plotWidth(), scale = width / view.length, height = LANE_HEIGHT - 4;
  const shares = [0, 1, 2].map(() => new Float32Array(width));
  const wide = [];
  for (const span of lane.spans) {
    const left = Math.max((span.start - view.from) * scale, 0);
    const right = Math.min((span.start + Math.max(span.length, 1) - view.from) * scale, width);
    const { finding } = span.label;
    const own = shares[finding === null ? 0 : chosen === null || finding === chosen ? 1 : 2];
    const gap = right - left > 4 ? 1 : 0;
    for (let x = Math.floor(left); x < right - gap && left < right; x++)
      own[x] += Math.min(x + 1, right) - Math.max(x, left);
    if (right - left > 50) wide.push([span.label.title, left, right]);
  }
  const colours = [colour(lane.colour), colour("--waste"), colour("--waste")];
  for (let x = 0; x < width; x++) {
    const sum = shares[0][x] + shares[1][x] + shares[2][x];
    let y = top + 2;
    for (let part = 0; sum && part < 3; part++) {
      pen.globalAlpha = (part === 2 ? 0.3 : 1) * Math.min(0.35 + sum, 1);
      pen.fillStyle = colours[part];
      pen.fillRect(margin + x, y, 1, (height * shares[part][x]) / sum);
      y += (height * shares[part][x]) / sum;
    }
  }
  pen.globalAlpha = 1;
  pen.fillStyle = colour("--paper");
  for (const [title, left, right] of wide)
    if (pen.measureText(title).width < right - left - 8) pen.fillText(title, margin + left + 4, top + LANE_HEIGHT / 2);
  pen.fillStyle = colour("--ink");
  pen.fillText(lane.title, 0, top + LANE_HEIGHT / 2);
}

function draw() {
  const height = AXIS_HEIGHT + lanes.length * LANE_HEIGHT;
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  drawAxis();
  lanes.forEach((lane, index) => drawLane(lane, AXIS_HEIGHT + index * LANE_HEIGHT));
}

function look(from, length) {
  view = { from: Math.min(Math.max(from, 0), end - length), length };
  draw();
}

function zoom(factor, fixed = 0.5) {
  const length = Math.min(Math.max(view.length * factor, 1000), end);
  look(view.from + fixed * (view.length - length), length);
}

function spanAt({ offsetX, offsetY }) {
  const pixel = view.length / plotWidth(), time = view.from + (offsetX - margin) * pixel;
  const distance = (span) => Math.max(span.start - time, time - span.start - span.length, 0);
  const spans = lanes[Math.floor((offsetY - AXIS_HEIGHT) / LANE_HEIGHT)]?.spans ?? [];
  return spans.filter((span) => distance(span) < 3 * pixel).sort((a, b) => distance(a) - distance(b))[0];
}

function showTip(event) {
  const span = spanAt(event), tip = byId("tip");
  tip.hidden = !span;
  if (!span) return;
  const { label, operations, bytes, length } = span;
  const amounts = [operations > 1 && `${count(operations)} times`, bytes && size(bytes), duration(length)];
  const lines = [label.title, place(label), amounts.filter(Boolean).join(", "), findings[label.finding]?.kind];
  tip.textContent = lines.filter(Boolean).join("\n");
  tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + 14}px`;
}

function listen() {
  let grip = null;
  canvas.onpointerdown = (event) => (grip = { x: event.offsetX, from: view.from, hasMoved: false });
  canvas.onpointermove = (event) => {
    if (event.buttons && grip && (grip.hasMoved ||= Math.abs(event.offsetX - grip.x) > 3))
      look(grip.from - ((event.offsetX - grip.x) * view.length) / plotWidth(), view.length);
    showTip(event);
  };
  canvas.onpointerleave = () => (byId("tip").hidden = true);
  canvas.onclick = (event) => {
    const span = !grip?.hasMoved && spanAt(event);
    if (!span) return;
    choose(span.label.finding, span.label);
    byId("findings").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.3 : 1 / 1.3, Math.max(event.offsetX - margin, 0) / plotWidth());
  }, { passive: false });
  byId("zoom-in").onclick = () => zoom(1 / 3);
  byId("zoom-out").onclick = () => zoom(3);
  byId("whole").onclick = () => look(0, end);
  byId("files").onchange = () => showSource(byId("files").value);
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
}

showHeading();
showFindings();
byId("files").append(...data.sources.map(([file]) => new Option(file, file)));
showSource(findings[0]?.file ?? data.sources[0]?.[0], findings[0]?.line);
listen();
draw();
