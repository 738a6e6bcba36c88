await loadPictures(data);
const panes = [new Pane($("left"), draw), new Pane($("right"), draw)];
const views = { aligned: new View(data.sheet), fixed: new View(data.whole.fixed), moving: new View(data.whole.moving) };
const isLooking = () => currentTask() === "look";
let blinked = false;

// Side by side, the pictures leave their legend in the window. On a phone, marking shows both.
function fitToWindow() {
  const { width, height } = data.sheet.image;
  const [wide, tall] = [$("left").clientWidth, document.documentElement.clientHeight];
  const room = tall - ($("left").getBoundingClientRect().top + scrollY) - (isLooking() ? 84 : 120);
  const narrow = isLooking() ? Math.min(wide * Math.max(height / width, 0.7), 0.6 * tall) : Math.max((tall - 190) / 2, 200);
  const high = innerWidth > 760 ? Math.max(Math.min(room, 1.2 * wide), 260) : narrow;
  for (const { canvas } of panes) canvas.style.height = `${Math.round(high)}px`;
}

function draw() {
  document.body.dataset.task = isLooking() ? "look" : "correct";
  if (!isLooking()) { showPrompt(); offerCommand(); }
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

// All views have one zoom. The other pane keeps the same tissue in place, where that is known.
function followZoom(i, place, factor) {
  const [own, other] = [panes[i], panes[1 - i]];
  if (own.view === other.view) return;
  const way = isLooking() ? data.toMoving.aligned : guidesAffine() ?? data.toMoving.fixed;
  const partner = way && other.toScreen(carried(way, place, i === 1));
  const at = partner && other.shows(partner) ? partner : other.middle;
  if (factor) other.shift(at, at, own.view.zoom / other.view.zoom);
  else other.view.fit();
}

function edited() {
  draw();
  remember(currentTask());
}

panes.forEach((pane, i) => {
  pane.onclick = (at, repeated) => { if (!isLooking()) { click(pane, FRAMES[i], at, repeated); edited(); } };
  pane.ongrab = (at) => (isLooking() ? i && grabEdge(pane, at, draw) : grabGuide(pane, FRAMES[i], at, edited));
  pane.onzoom = (place, factor) => followZoom(i, place, factor);
});
const actions = {
  undo,
  finish: () => change(finishRegions),
  clear: () => change(() => { marks = noMarks(); }),
  turn: () => views.moving.turn.preMultiplySelf(new DOMMatrix().rotate(30)),
  mirror: () => views.moving.turn.preMultiplySelf(new DOMMatrix().scale(-1, 1)),
  copy: copyCommand,
};
for (const [id, act] of Object.entries(actions)) $(id).onclick = () => { act(); edited(); };
form.oninput = ({ target }) => {
  if (target.name === "task") {
    change(finishRegions);
    edited();
    if (!isLooking() && innerWidth <= 760) document.querySelector(".prompt").scrollIntoView();
  } else draw();
  if (["task", "mode"].includes(target.name) && panes[0].view.zoom !== panes[1].view.zoom) panes[0].zoom(0);
};
window.onresize = draw;
setInterval(() => { if (isLooking() && form.mode.value === "blink") { blinked = !blinked; draw(); } }, 700);
if (performance.getEntriesByType("navigation")[0]?.type === "reload") form.task.value = remembered()?.task ?? "look";
draw();
document.body.dataset.ready = "true";
