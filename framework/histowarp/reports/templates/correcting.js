// The tasks that correct a run, on the images as scanned: guides, regions, and removing either.
const REGION_COLOURS = { exclude: "#ff2d55", mask: "#00b050" };
const REACH = 12; // A click within so many pixels of the screen hits a mark.
const currentTask = () => new FormData(form).get("task");

function guideAt(pane, frame, at, reach = REACH) {
  const gaps = marks[frame].guides.map((guide) => distance(pane.toScreen(guide), at));
  return Math.min(...gaps) < reach ? gaps.indexOf(Math.min(...gaps)) : -1;
}

// `repeated` is the second click of a double click.
function click(pane, frame, at, repeated) {
  const task = currentTask();
  if (KINDS.includes(task)) change(() => addCorner(pane, frame, task, at, repeated));
  else if (repeated) return;
  else if (task === "remove") change(() => removeMark(pane, frame, at));
  else if (pane.shows(at) && guideAt(pane, frame, at, REACH / 3) < 0) change(() => marks[frame].guides.push(pane.toPicture(at)));
}

function addCorner(pane, frame, kind, at, repeated) {
  const { width, height } = pane.view.sheet.image;
  const corner = pane.toPicture(at).map((value, axis) => Math.min(Math.max(value, -0.5), (axis ? height : width) - 0.5));
  const region = openRegion(frame, kind);
  if (!region) return repeated || marks[frame][kind].added.push({ corners: [corner] });
  const drawn = region.corners.map((place) => pane.toScreen(place));
  // The first corner of a small region has a small reach, or it would swallow the others.
  const reach = Math.min(REACH, Math.max(...drawn.map((place) => distance(place, drawn[0]))) / 3);
  if (drawn.length > 2 && (repeated || distance(drawn[0], at) < reach)) region.closed = true;
  else if (!repeated) region.corners.push(corner);
}

function finishRegions() {
  for (const edit of FRAMES.flatMap((frame) => KINDS.map((kind) => marks[frame][kind]))) {
    edit.added = edit.added.filter(({ corners }) => corners.length > 2).map(({ corners }) => ({ corners, closed: true }));
  }
}

// A guide goes with its partner. What lies on top goes first.
function removeMark(pane, frame, at) {
  const number = guideAt(pane, frame, at);
  if (number >= 0) return FRAMES.forEach((each) => marks[each].guides.splice(number, 1));
  KINDS.flatMap((kind) => regionsOf(frame, kind).reverse()).find(({ rings }) => pane.hits(rings, at, REACH))?.remove();
}

// A drag that ends off the image, or that becomes a scroll or a pinch, puts the guide back.
function grabGuide(pane, frame, at, redraw) {
  const number = currentTask() === "guides" ? guideAt(pane, frame, at) : -1;
  if (number < 0) return null;
  const { guides } = marks[frame];
  const from = guides[number];
  return {
    drag(to) { guides[number] = pane.toPicture(to); redraw(); },
    drop(to) {
      guides[number] = from;
      if (to && pane.shows(to)) change(() => { guides[number] = pane.toPicture(to); });
      redraw();
    },
  };
}

function drawRegions(pane, frame) {
  for (const [kind, colour] of Object.entries(REGION_COLOURS)) {
    for (const { rings, open } of regionsOf(frame, kind)) {
      pane.shape(rings, colour, { closed: !open, fill: colour + (kind === "mask" ? "18" : "40") });
      if (open) pane.ring(rings[0], 4, colour);
    }
  }
}

function drawMarks(pane, frame) {
  pane.showSheet();
  for (const { rings } of pane.view.sheet.pieces) pane.shape(rings, "#00c8ff", { closed: true, width: 1 });
  drawRegions(pane, frame);
  marks[frame].guides.forEach((guide, i) => drawGuide(pane, guide, i + 1));
  if (pane.canvas.matches(":focus-visible")) pane.tag("+", pane.middle, "#0006");
}

function advice() {
  const task = currentTask();
  const [fixed, moving] = FRAMES.map((frame) => marks[frame].guides.length);
  if (task === "remove") return "Click a guide or a region to remove it.";
  if (FRAMES.some((frame) => openRegion(frame, task))) return "Click the next corner. A double click closes it.";
  if (task === "exclude") return "Click around a fold, pen mark or bubble, in either image.";
  if (task === "mask") return "Where the blue outline is wrong, zoom out and click around the whole specimen.";
  if (fixed !== moving) return `Now click point ${pairCount() + 1} in the ${fixed > moving ? "moving" : "fixed"} image.`;
  if (fixed < 3) return `Click one place in both images. It takes ${3 - fixed} more such ${fixed < 2 ? "pairs" : "pair"}, far apart.`;
  return `${fixed} pairs. Drag a point, add more, or go on below.`;
}

function showPrompt() {
  if ($("advice").textContent !== advice()) $("advice").textContent = advice();
  $("undo").disabled = !undoing.length;
  $("finish").hidden = !FRAMES.some((frame) => openRegion(frame, currentTask()));
}
