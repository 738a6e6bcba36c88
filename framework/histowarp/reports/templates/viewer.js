await loadPictures(data);
const panes = [new Pane($("left"), draw), new Pane($("right"), draw)];
const views = { aligned: new View(data.sheet), fixed: new View(data.whole.fixed), moving: new View(data.whole.moving) };
const isLooking = () => new FormData(form).get("task") === "look";
let blinked = false;

// Side by side, the pictures take the height that leaves their legend in the window.
function fitToWindow() {
  const { width, height } = data.sheet.image;
  const wide = $("left").clientWidth;
  const room = innerHeight - ($("left").getBoundingClientRect().top + scrollY) - (isLooking() ? 84 : 130);
  const high = innerWidth > 760 ? Math.max(Math.min(room, 1.2 * wide), 260) : Math.min(wide * Math.max(height / width, 0.7), 0.6 * screen.height);
  for (const { canvas } of panes) canvas.style.height = `${Math.round(high)}px`;
}

function draw() {
  document.body.dataset.task = isLooking() ? "look" : "correct";
  if (!isLooking()) offerFiles();
  fitToWindow();
  if (isLooking()) {
    const [stage, mode] = [data.stages[form.stage.value], form.mode.value];
    panes[0].begin(views.aligned);
    panes[1].begin(mode === "as scanned" ? views.moving : views.aligned);
    drawFixed(panes[0], stage);
    drawComparison(panes[1], stage, mode, blinked);
  } else {
    FRAMES.forEach((frame, i) => { panes[i].begin(views[frame]); drawMarks(panes[i], frame); });
  }
  for (const pane of panes) pane.scaleBar();
}

panes.forEach((pane, i) => {
  pane.onclick = (at) => { if (!isLooking()) { addMark(pane, FRAMES[i], at); draw(); } };
  pane.ongrab = (at) => (isLooking() ? i && grabEdge(pane, at, draw) : grabGuide(pane, FRAMES[i], at, draw));
});
const actions = {
  undo: () => Object.assign(marks, undoing.pop()),
  clear: () => change(() => FRAMES.forEach((frame) => { marks[frame] = { guides: [], regions: [] }; })),
  turn: () => views.moving.turn.preMultiplySelf(new DOMMatrix().rotate(30)),
  mirror: () => views.moving.turn.preMultiplySelf(new DOMMatrix().scale(-1, 1)),
  copy: copyCommand,
};
for (const [id, act] of Object.entries(actions)) $(id).onclick = () => { act(); draw(); };
form.oninput = window.onresize = draw;
setInterval(() => { if (isLooking() && form.mode.value === "blink") { blinked = !blinked; draw(); } }, 700);
draw();
document.body.dataset.ready = "true";
