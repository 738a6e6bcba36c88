// Two canvases that share one view: a centre in picture pixels, and a zoom over the fitted size.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const form = document.querySelector("form");
const panes = [$("left"), $("right")];
const CAPTIONS = {
  overlay: "Green: fixed only. Magenta: moving only. Grey: both.",
  swipe: "Fixed on the left of the divider, moving on the right.",
  blink: "Fixed and moving in turn.",
  checkerboard: "Fixed and moving in alternate squares.",
  moving: "The moving image, in the fixed image's frame.",
  grid: "Lines were straight on the section.",
  pieces: "Each piece has its number. Green: good. Amber: doubtful. Red: no counterpart.",
  stretch: `Red: the section was larger here${data.trueSize ? "" : " than elsewhere"}. Blue: smaller. Black: folded.`,
  confidence: "Amber: the tissue was not found where it was placed.",
  landmarks: "Rings: fixed landmarks. Dots: where their partners land.",
};

const load = (address) => new Promise((done) => {
  if (!address) return done(null);
  const image = new Image();
  image.onload = () => done(image);
  image.src = address;
});
const fixed = await load(data.fixed);
const confidence = await load(data.confidence);
for (const stage of data.stages) {
  [stage.image, stage.stretch] = await Promise.all([load(stage.image), load(stage.stretch)]);
}
const { width, height } = fixed;
const view = { x: width / 2, y: height / 2, zoom: 1 };
let blinked = false;

function scratch() {
  return Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
}

// How far each pixel is from its background, from 0 to 1, whatever the polarity.
function ink(image, [red, green, blue]) {
  const context = scratch();
  context.drawImage(image, 0, 0);
  const pixels = context.getImageData(0, 0, width, height).data;
  const gaps = new Float32Array(width * height).map((_, i) =>
    Math.abs(pixels[4 * i] - red) + Math.abs(pixels[4 * i + 1] - green) + Math.abs(pixels[4 * i + 2] - blue));
  const sample = gaps.filter((_, i) => i % 37 === 0).sort();
  const tissue = sample.filter((gap) => gap >= 0.1 * sample[Math.floor(0.99 * sample.length)]);
  const typical = tissue[tissue.length >> 1] + 1;
  return gaps.map((gap) => gap ** 2 / (gap ** 2 + 0.5 * typical ** 2));
}

function overlay(stage) {
  if (!stage.overlay) {
    data.ink ??= ink(fixed, data.backgrounds[0]);
    const moving = ink(stage.image, data.backgrounds[1]);
    const mixed = new ImageData(width, height);
    for (let i = 0; i < moving.length; i++) {
      mixed.data[4 * i] = mixed.data[4 * i + 2] = 255 - 225 * data.ink[i];
      mixed.data[4 * i + 1] = 255 - 225 * moving[i];
      mixed.data[4 * i + 3] = 255;
    }
    const context = scratch();
    context.putImageData(mixed, 0, 0);
    stage.overlay = context.canvas;
  }
  return stage.overlay;
}

const scaleOf = (pane) => view.zoom * Math.min(pane.clientWidth / width, pane.clientHeight / height);

// Clears a pane. Drawing is then in CSS pixels, and `place` gives a picture pixel's centre.
function begin(pane) {
  pane.width = pane.clientWidth * devicePixelRatio;
  pane.height = pane.clientHeight * devicePixelRatio;
  const context = pane.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const scale = scaleOf(pane);
  const [left, top] = [pane.clientWidth / 2 - view.x * scale, pane.clientHeight / 2 - view.y * scale];
  return {
    context,
    show: (image) => context.drawImage(image, left, top, width * scale, height * scale),
    place: (x, y) => [left + (x + 0.5) * scale, top + (y + 0.5) * scale],
  };
}

function drawPiece({ number, verdict, rings }, context, place) {
  context.strokeStyle = context.fillStyle = { good: "#00b050", doubtful: "#ffa000", failed: "#ff2d55" }[verdict];
  for (const ring of rings) {
    context.beginPath();
    for (let i = 0; i < ring.length; i += 2) context.lineTo(...place(ring[i], ring[i + 1]));
    context.closePath();
    context.stroke();
  }
  const longest = rings.reduce((a, b) => (b.length > a.length ? b : a));
  const mean = (axis) => longest.reduce((sum, value, i) => sum + (i % 2 === axis ? value : 0), 0) / (longest.length / 2);
  const [x, y] = place(mean(0), mean(1));
  context.font = "bold 12px system-ui, sans-serif";
  const wide = context.measureText(number).width;
  context.fillRect(x - wide / 2 - 3, y - 8, wide + 6, 16);
  context.fillStyle = "#000";
  context.fillText(number, x - wide / 2, y + 4);
}

function drawLayers(stage, layers) {
  const { context, show, place } = begin(panes[0]);
  show(fixed);
  if (layers.includes("stretch")) show(stage.stretch);
  if (layers.includes("confidence")) show(confidence);
  context.strokeStyle = context.fillStyle = "#00c2ff";
  for (const line of layers.includes("grid") ? stage.lines : []) {
    context.beginPath();
    for (let i = 0; i < line.length; i += 2) context.lineTo(...place(line[i], line[i + 1]));
    context.stroke();
  }
  context.lineWidth = 1.5;
  for (const piece of layers.includes("pieces") ? data.pieces : []) drawPiece(piece, context, place);
  context.strokeStyle = context.fillStyle = "#ff2d55";
  for (const [x, y, toX, toY] of layers.includes("landmarks") ? stage.landmarks : []) {
    context.beginPath();
    context.arc(...place(x, y), 5, 0, 7);
    context.moveTo(...place(x, y));
    context.lineTo(...place(toX, toY));
    context.stroke();
    context.beginPath();
    context.arc(...place(toX, toY), 2, 0, 7);
    context.fill();
  }
}

function drawComparison(stage, mode) {
  const { context, show } = begin(panes[1]);
  const { clientWidth: wide, clientHeight: high } = panes[1];
  if (mode === "overlay") return show(overlay(stage));
  show(mode === "blink" && blinked ? fixed : stage.image);
  context.save();
  context.beginPath();
  if (mode === "swipe") context.rect(0, 0, $("divider").value * wide, high);
  for (let row = 0; mode === "checkerboard" && row * 64 < high; row++) {
    for (let x = (row % 2) * 64; x < wide; x += 128) context.rect(x, row * 64, 64, 64);
  }
  context.clip();
  show(fixed);
  context.restore();
}

function drawScaleBar(pane) {
  const perPixel = data.pixel / scaleOf(pane);
  const power = 10 ** Math.floor(Math.log10(120 * perPixel));
  const length = [5, 2, 1].map((step) => step * power).find((size) => size <= 120 * perPixel);
  const [divisor, unit] = !data.calibrated ? [1, "px"] : length >= 1000 ? [1000, "mm"] : [1, "µm"];
  pane.dataset.scale = `${+(length / divisor).toPrecision(2)} ${unit}`;
  const context = pane.getContext("2d");
  const [bar, bottom] = [length / perPixel, pane.clientHeight];
  context.fillStyle = "#000a";
  context.fillRect(8, bottom - 40, Math.max(bar, 50) + 16, 32);
  context.fillStyle = "#fff";
  context.font = "12px system-ui, sans-serif";
  context.fillRect(16, bottom - 18, bar, 3);
  context.fillText(pane.dataset.scale, 16, bottom - 24);
}

function draw() {
  const chosen = new FormData(form);
  const [stage, mode, layers] = [data.stages[chosen.get("stage")], chosen.get("mode"), chosen.getAll("layer")];
  $("divider").hidden = mode !== "swipe";
  $("left-caption").textContent = ["The fixed image.", ...layers.map((layer) => CAPTIONS[layer])].join(" ");
  $("right-caption").textContent = CAPTIONS[mode];
  drawLayers(stage, layers);
  drawComparison(stage, mode);
  panes.forEach(drawScaleBar);
}

// Zooms about a point that is given from the pane's centre, in CSS pixels.
function zoom(factor, x = 0, y = 0) {
  const before = scaleOf(panes[0]);
  view.zoom = Math.min(Math.max(view.zoom * factor, 0.5), 40);
  const change = 1 / before - 1 / scaleOf(panes[0]);
  [view.x, view.y] = [view.x + x * change, view.y + y * change];
  draw();
}

for (const pane of panes) {
  let last = null;
  pane.style.aspectRatio = Math.min(Math.max(width / height, 0.8), 2);
  pane.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.25 : 0.8, event.offsetX - pane.clientWidth / 2, event.offsetY - pane.clientHeight / 2);
  }, { passive: false });
  pane.onpointerdown = (event) => { last = event; pane.setPointerCapture(event.pointerId); };
  pane.onlostpointercapture = () => { last = null; };
  pane.onpointermove = (event) => {
    if (event.pointerId !== last?.pointerId) return;
    view.x -= (event.clientX - last.clientX) / scaleOf(pane);
    view.y -= (event.clientY - last.clientY) / scaleOf(pane);
    last = event;
    draw();
  };
}
$("closer").onclick = () => zoom(1.6);
$("farther").onclick = () => zoom(1 / 1.6);
$("fit").onclick = () => { Object.assign(view, { x: width / 2, y: height / 2, zoom: 1 }); draw(); };
form.oninput = $("divider").oninput = window.onresize = draw;
setInterval(() => { if (form.mode.value === "blink") { blinked = !blinked; draw(); } }, 600);
draw();
document.body.dataset.ready = "true";
