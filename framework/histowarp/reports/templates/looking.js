// The task "Look": maps and marks on the left, and the two images compared on the right.
const CAPTIONS = {
  overlay: "Grey: the two agree. Green: stronger in the fixed image. Magenta: stronger in the moving one. Pale: away from the shared tissue.",
  swipe: "Drag the edge.",
  blink: "The two images in turn.",
  checkerboard: "The two images in alternate squares.",
  moving: "The moving image, in the fixed image's frame.",
  "as scanned": "The moving image before it was moved. A red piece has no place, and grey is ignored.",
  grid: "The blue lines were straight on the section.",
  pieces: "Outlines: green is good, amber doubtful, and red has no partner.",
  folds: "Black rings mark folds.",
  landmarks: "Red rings are landmarks, and dots their partners.",
  guides: "Yellow rings are guides; a line leads to where the partner landed.",
};
const TONES = { good: "#00b050", doubtful: "#ffa000", failed: "#ff2d55" };

function drawPieces(pane) {
  for (const { number, verdict, rings } of pane.view.sheet.pieces) {
    pane.shape(rings, TONES[verdict], { closed: true });
    const longest = rings.reduce((a, b) => (b.length > a.length ? b : a));
    const mean = (axis) => longest.reduce((sum, value, i) => sum + (i % 2 === axis ? value : 0), 0) / (longest.length / 2);
    const [centre, edge] = [[mean(0), mean(1)], longest].map((place) => pane.toScreen(place));
    // Numbers would hide a microarray's cores, so a good one shows its own when it is zoomed in on.
    const crowded = pane.view.sheet.pieces.length > 20 && Math.hypot(edge[0] - centre[0], edge[1] - centre[1]) < 24;
    if (verdict !== "good" || !crowded) pane.tag(number, centre, TONES[verdict], "#000");
  }
}

function drawGuide(pane, place, number) {
  pane.ring(place, 6, "#000", 4);
  pane.ring(place, 6, "#ffe000", 2);
  pane.tag(number, pane.toScreen(place).map((value, axis) => value + (axis ? -14 : 14)), "#ffe000", "#000");
}

const MARKS = {
  pieces: drawPieces,
  grid: (pane, lines) => pane.shape(lines, "#00b0f0", { width: 1 }),
  folds: (pane, places) => places.forEach((place) => { pane.ring(place, 12, "#fff", 5); pane.ring(place, 12, "#000", 2.5); }),
  landmarks: (pane, arrows) => arrows.forEach((arrow) => {
    pane.ring(arrow, 5, "#ff2d55", 1);
    pane.shape([arrow], "#ff2d55", { width: 1 });
    pane.ring(arrow.slice(2), 0.8, "#ff2d55");
  }),
  guides: (pane, arrows) => arrows.forEach((arrow, i) => {
    pane.shape([arrow], "#000", { width: 3.5 });
    pane.shape([arrow], "#ffe000");
    drawGuide(pane, arrow, i + 1);
  }),
};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function legendOf({ title, colours, labels, classes }) {
  if (classes) {
    return [`${title}.`, ...labels.map((label, i) => element("span", {}, element("i", { style: `background: ${colours[i]}` }), label))];
  }
  const ticks = labels.map((label) => element("span", {}, label));
  return [title, element("div", { className: "ramp", style: `border-image: linear-gradient(90deg, ${colours}) 1` }, ...ticks)];
}

// A stage has each layer, or else the reason why not.
function offerLayers(stage) {
  const lacking = {};
  for (const input of form.querySelectorAll("[name=map], [name=mark]")) {
    const reason = stage[input.value];
    input.disabled = typeof reason === "string";
    input.parentElement.title = input.disabled ? reason : "";
    if (input.disabled) (lacking[reason] ??= []).push(input.value);
  }
  const notes = Object.entries(lacking).map(([reason, names]) => `${names.join(", ")} (${reason})`);
  $("unavailable").textContent = notes.length ? `Greyed out: ${notes.join("; ")}.` : "";
}

function drawFixed(pane, stage) {
  offerLayers(stage);
  const chosen = new FormData(form);
  const [map, marks] = [stage[chosen.get("map")], chosen.getAll("mark")];
  pane.show(data.sheet.image);
  if (map) pane.show(map.image);
  if (stage.ignored) pane.show(stage.ignored);
  for (const mark of marks) MARKS[mark](pane, stage[mark]);
  data.closeUps.forEach(([[left, top], [right, bottom]], i) => {
    const box = [[left, top, right, top, right, bottom, left, bottom]];
    pane.shape(box, "#0007", { closed: true, width: 3 });
    pane.shape(box, "#fff", { closed: true, width: 1 });
    pane.tag("ABCD"[i], pane.toScreen([left, top]));
  });
  $("legend").replaceChildren(...(map ? legendOf(map) : []), ...(stage.ignored ? [element("span", {}, element("i", { className: "hatched" }), "ignored")] : []));
  $("left-caption").textContent = marks.map((mark) => CAPTIONS[mark]).join(" ");
}

function drawComparison(pane, stage, mode, blinked) {
  const { context, canvas: { clientWidth: wide, clientHeight: high } } = pane;
  const edge = $("divider").value * wide;
  $("divider").hidden = mode !== "swipe";
  $("right-caption").textContent = CAPTIONS[mode];
  if (mode === "as scanned") {
    pane.showSheet();
    for (const rings of pane.view.sheet.regions.exclude) pane.shape(rings, "#444", { closed: true, fill: "#8889" });
    return drawPieces(pane);
  }
  pane.show(mode === "overlay" ? stage.overlay : mode === "blink" && blinked ? data.sheet.image : stage.moving);
  context.save();
  context.beginPath();
  if (mode === "swipe") context.rect(0, 0, edge, high);
  for (let row = 0; mode === "checkerboard" && row * 64 < high; row++) {
    for (let x = (row % 2) * 64; x < wide; x += 128) context.rect(x, row * 64, 64, 64);
  }
  context.clip();
  pane.show(data.sheet.image);
  context.restore();
  if (stage.ignored && mode === "overlay") pane.show(stage.ignored);
  if (mode === "blink") pane.tag(blinked ? "fixed" : "moving", [wide / 2, 18]);
  if (mode !== "swipe") return;
  Object.assign(context, { fillStyle: "#fff" }).fillRect(edge - 1, 0, 2, high);
  pane.tag("fixed ◀ ▶ moving", [edge + 7, high / 2]);
}

function grabEdge(pane, [x], redraw) {
  const wide = pane.canvas.clientWidth;
  if (form.mode.value !== "swipe" || Math.abs(x - $("divider").value * wide) > 24) return null;
  return { drag([to]) { $("divider").value = to / wide; redraw(); } };
}
