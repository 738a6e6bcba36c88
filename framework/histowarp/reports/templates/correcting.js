// The tasks that correct a run: guide points and regions to ignore, on the images as scanned.
const FRAMES = ["fixed", "moving"];
const marks = Object.fromEntries(FRAMES.map((frame) => [frame, { guides: [...data.whole[frame].guides], regions: [] }]));
const undoing = [];
const near = (pane, place, at) => Math.hypot(...pane.toScreen(place).map((value, i) => value - at[i])) < 12;
const openRegion = (frame) => marks[frame].regions.find((region) => !region.closed);

function change(apply) {
  undoing.push(structuredClone(marks));
  apply();
}

function addMark(pane, frame, at) {
  const [place, { width, height }] = [pane.toPicture(at), pane.view.sheet.image];
  const inside = place[0] >= -0.5 && place[1] >= -0.5 && place[0] < width && place[1] < height;
  const region = openRegion(frame);
  if (form.task.value === "guides") return inside && change(() => marks[frame].guides.push(place));
  const corner = [Math.min(Math.max(place[0], -0.5), width), Math.min(Math.max(place[1], -0.5), height)];
  const ends = region?.corners.length > 2 && [region.corners[0], region.corners.at(-1)].some((end) => near(pane, end, at));
  change(() => {
    if (ends) region.closed = true;
    else if (region) region.corners.push(corner);
    else marks[frame].regions.push({ corners: [corner] });
  });
}

function grabGuide(pane, frame, at, redraw) {
  const { guides } = marks[frame];
  const number = form.task.value === "guides" ? guides.findIndex((guide) => near(pane, guide, at)) : -1;
  if (number < 0) return null;
  let begun = false;
  return (to) => {
    if (!begun) change(() => { begun = true; });
    guides[number] = pane.toPicture(to);
    redraw();
  };
}

function drawMarks(pane, frame) {
  pane.show(pane.view.sheet.image);
  for (const { corners, closed } of marks[frame].regions) {
    pane.line(corners.flat(), "#ff2d55", { closed, fill: "#ff2d5540" });
    if (!closed) pane.ring(corners[0], 6, "#ff2d55");
  }
  marks[frame].guides.forEach((guide, i) => {
    pane.ring(guide, 6, "#000", 4);
    pane.ring(guide, 6, "#ffe000", 2);
    pane.tag(i + 1, pane.toScreen(guide).map((value, axis) => value + (axis ? -14 : 14)), "#ffe000", "#000");
  });
  if (pane.canvas.matches(":focus-visible")) pane.tag("+", pane.middle, "#0006");
}

function inFile(frame, [x, y]) {
  const point = new DOMMatrix(data.whole[frame].toFile).transformPoint({ x, y });
  return [point.x, point.y];
}

// Returns each file's text by its name, which is that of the option that takes it.
function filesToSave() {
  const files = {};
  const count = Math.min(...FRAMES.map((frame) => marks[frame].guides.length));
  for (const frame of FRAMES) {
    const rows = marks[frame].guides.slice(0, count).map((guide) => inFile(frame, guide).map((value) => value.toFixed(2)));
    if (count >= 3) files[`${frame}-guides.csv`] = ["X,Y", ...rows, ""].join("\n");
    // GeoJSON counts as QuPath does: from a pixel's corner, and from the slide's bounds.
    const asQuPath = (corner) => inFile(frame, corner).map((value, axis) => value + 0.5 - data.whole[frame].viewerOrigin[axis]);
    const features = marks[frame].regions.filter(({ corners }) => corners.length > 2).map(({ corners }) => ({
      type: "Feature",
      geometry: { type: "Polygon", coordinates: [[...corners, corners[0]].map(asQuPath)] },
      properties: { objectType: "annotation", classification: { name: "Ignore*" } },
    }));
    if (features.length) files[`${frame}-exclude.geojson`] = JSON.stringify({ type: "FeatureCollection", features });
  }
  return files;
}

// The page holds no folder's name, but the browser knows where it has opened it.
function commandFor(names) {
  const folder = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "");
  const drive = /^\/[A-Za-z]:/.test(folder);
  const run = location.protocol !== "file:" ? "RUN" : drive ? folder.slice(1) : location.host ? `//${location.host}${folder}` : folder;
  const quoted = (path) => (drive && !/[$`%]/.test(path) ? `"${path}"` : `'${path.replaceAll("'", drive ? "''" : "'\\''")}'`);
  const options = names.map((name) => `--${name.split(".")[0]} ${name}`);
  return ["histowarp redo", quoted(run), "-o", quoted(`${run}-corrected`), ...options].join(" ");
}

function adviceFor(task) {
  if (task === "regions") return "Click around a fold, pen mark or bubble, in either image. Click the first corner to close it.";
  const [fixed, moving] = FRAMES.map((frame) => marks[frame].guides.length);
  if (fixed !== moving) return `Now click point ${Math.min(fixed, moving) + 1} in the ${fixed > moving ? "moving" : "fixed"} image.`;
  if (fixed < 3) return `Click one place in both images, for ${3 - fixed} more pairs, far apart. Enter marks the middle.`;
  return `${fixed} pairs. Drag a point to move it, add more, or save them below.`;
}

let offered = null;
function offerFiles() {
  const files = filesToSave();
  $("advice").textContent = adviceFor(form.task.value);
  if (offered === JSON.stringify(files)) return;
  offered = JSON.stringify(files);
  const links = Object.entries(files).map(([name, text]) =>
    element("a", { download: name, href: `data:application/octet-stream,${encodeURIComponent(text)}` }, name));
  $("files").replaceChildren(...(links.length ? links : ["the files that appear here once you have three pairs or a region."]));
  $("command").textContent = commandFor(Object.keys(files));
}

function copyCommand() {
  getSelection().selectAllChildren($("command"));
  navigator.clipboard?.writeText($("command").textContent).catch(() => {});
}
