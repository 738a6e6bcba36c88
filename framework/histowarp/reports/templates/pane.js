// A canvas that pans and zooms by mouse, touch and keyboard. Places are in a picture's pixels.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const form = document.querySelector("form");
const EXIF_TURNS = [[1, 0, 0, 1], [-1, 0, 0, 1], [-1, 0, 0, -1], [1, 0, 0, -1], [0, 1, 1, 0], [0, 1, -1, 0], [0, -1, -1, 0], [0, -1, 1, 0]];
const KEY_STEPS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const DOUBLE_CLICK_MS = 450;
const LEAST_ZOOM = 0.05; // Far enough out for a whole slide around a speck of tissue.

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

// Takes a place through an affine, given as DOMMatrix takes it, or `back`.
function carried(affine, [x, y], back = false) {
  const matrix = new DOMMatrix(affine);
  const point = (back ? matrix.inverse() : matrix).transformPoint({ x, y });
  return [point.x, point.y];
}

let lastScroll = -Infinity;
addEventListener("scroll", (event) => { lastScroll = event.timeStamp; });

async function loadPictures(node) {
  await Promise.all(Object.entries(node).map(async ([key, value]) => {
    if (key !== "name" && typeof value === "string" && value.startsWith("data:image")) {
      node[key] = Object.assign(new Image(), { src: value });
      await node[key].decode();
    } else if (value && typeof value === "object" && typeof value[0] !== "number") await loadPictures(value);
  }));
}

// What is seen of a picture. At a zoom of 1 that is its `home`, the box of its specimen.
// Two panes that share a view move together.
class View {
  constructor(sheet) {
    this.sheet = sheet;
    this.home = sheet.home ?? [-0.5, -0.5, sheet.image.width - 0.5, sheet.image.height - 0.5];
    this.turn = new DOMMatrix([...(EXIF_TURNS[sheet.orientation - 1] ?? EXIF_TURNS[0]), 0, 0]);
    this.fit();
  }

  fit() {
    const [left, top, right, bottom] = this.home;
    Object.assign(this, { x: (left + right) / 2, y: (top + bottom) / 2, zoom: 1 });
  }
}

class Pane {
  constructor(canvas, redraw) {
    Object.assign(this, { canvas, redraw, context: canvas.getContext("2d") });
    this.onclick = this.ongrab = this.onzoom = () => {};
    this.followMouse();
    this.followFingers();
    canvas.onkeydown = (event) => this.press(event);
    canvas.onfocus = canvas.onblur = redraw;
    for (const button of document.querySelectorAll(`[data-pane=${canvas.id}] button`)) {
      button.onclick = () => this.zoom(+button.value);
    }
  }

  get matrix() {
    const { clientWidth: wide, clientHeight: high } = this.canvas;
    const { home: [left, top, right, bottom], turn, x, y, zoom } = this.view;
    const across = Math.abs(turn.a) * (right - left) + Math.abs(turn.c) * (bottom - top);
    const down = Math.abs(turn.b) * (right - left) + Math.abs(turn.d) * (bottom - top);
    const scale = zoom * Math.min(wide / across, high / down);
    return new DOMMatrix().translate(wide / 2, high / 2).scale(scale).multiply(turn).translate(-x, -y);
  }

  get middle() { return [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]; }

  toScreen([x, y]) {
    const { a, b, c, d, e, f } = this.drawn;
    return [a * x + c * y + e, b * x + d * y + f];
  }

  toPicture([x, y]) {
    const point = this.matrix.inverse().transformPoint({ x, y });
    return [point.x, point.y];
  }

  offset({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return [clientX - box.left, clientY - box.top];
  }

  // Says whether a place of the screen lies both in the pane and on its picture.
  shows(at) {
    const { canvas, view: { sheet: { image } } } = this;
    const within = ([x, y], wide, high) => x >= 0 && y >= 0 && x <= wide && y <= high;
    return within(at, canvas.clientWidth, canvas.clientHeight) && within(this.toPicture(at).map((value) => value + 0.5), image.width, image.height);
  }

  // Keeps what was at one place of the screen at another, and zooms by a factor.
  shift(from, to, factor) {
    const held = this.toPicture(from);
    this.view.zoom = Math.min(Math.max(this.view.zoom * factor, LEAST_ZOOM), 40);
    const found = this.toPicture(to);
    this.view.x += held[0] - found[0];
    this.view.y += held[1] - found[1];
  }

  move(from, to, factor = 1) {
    this.shift(from, to, factor);
    if (factor !== 1) this.onzoom(this.toPicture(to), factor);
    this.redraw();
  }

  // A factor of 0 goes home.
  zoom(factor) {
    if (factor) return this.move(this.middle, this.middle, factor);
    this.view.fit();
    this.onzoom([0, 0], 0);
    this.redraw();
  }

  press(event) {
    const step = KEY_STEPS[event.key]?.map((way) => way * (event.shiftKey ? 4 : 40));
    const factor = { "+": 1.6, "=": 1.6, "-": 0.625, 0: 0 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (step) this.move([0, 0], step);
    else if (factor !== undefined) this.zoom(factor);
    else if (event.key === "Enter") this.onclick(this.middle);
    else return;
    event.preventDefault();
  }

  // One finger's upward and downward moves are the browser's, so that the page scrolls.
  followMouse() {
    const { canvas } = this;
    let [drag, lastClick] = [null, null];
    const end = (at) => {
      if (drag?.moved && drag.grabbed) drag.grabbed.drop?.(at);
      drag = null;
    };
    canvas.onpointerdown = (event) => {
      end(null);
      // A finger that lands on a gliding page only stops it.
      const stopsScroll = event.pointerType === "touch" && event.timeStamp - lastScroll < 100;
      if (!event.isPrimary || event.button || stopsScroll) return;
      const at = this.offset(event);
      drag = { at, start: at, grabbed: this.ongrab(at) };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return;
      const at = this.offset(event);
      drag.moved ||= distance(at, drag.start) > 5;
      if (!drag.moved) return;
      if (drag.grabbed) drag.grabbed.drag(at);
      else this.move(drag.at, at);
      drag.at = at;
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.moved) {
        const jitter = event.pointerType === "touch" ? 12 : 3;
        const repeated = lastClick && event.timeStamp - lastClick.time < DOUBLE_CLICK_MS && distance(drag.start, lastClick.at) < jitter;
        lastClick = { at: drag.start, time: event.timeStamp };
        this.onclick(drag.start, repeated);
      }
      end(this.offset(event));
    };
    canvas.onpointercancel = () => end(null);
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && document.activeElement !== canvas) return;
      event.preventDefault();
      const factor = Math.exp(-Math.max(Math.min(event.deltaY * (event.ctrlKey ? 4 : 1), 100), -100) / 450);
      this.move(this.offset(event), this.offset(event), factor);
    }, { passive: false });
  }

  followFingers() {
    let last = null;
    const follow = (event) => {
      const [a, b] = [...event.targetTouches].map((touch) => this.offset(touch));
      const now = b && { at: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], apart: Math.hypot(a[0] - b[0], a[1] - b[1]) + 1 };
      if (now && event.cancelable) event.preventDefault();
      if (now && last) this.move(last.at, now.at, now.apart / last.apart);
      last = now;
    };
    for (const name of ["touchstart", "touchmove", "touchend"]) this.canvas.addEventListener(name, follow, { passive: false });
  }

  // Clears the pane. Marks are then drawn in the screen's pixels.
  begin(view) {
    const { canvas, context } = this;
    this.view = view;
    this.drawn = this.matrix;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { imageSmoothingQuality: "high", font: "bold 12px system-ui, sans-serif", textAlign: "center" });
  }

  show(image, [left, top, right, bottom] = [-0.5, -0.5, this.view.sheet.image.width - 0.5, this.view.sheet.image.height - 0.5]) {
    const { context, drawn: { a, b, c, d, e, f } } = this;
    context.save();
    context.transform(a, b, c, d, e, f);
    context.drawImage(image, left, top, right - left, bottom - top);
    context.restore();
  }

  showSheet() {
    const { image, inset } = this.view.sheet;
    this.show(image);
    if (inset) this.show(inset.image, inset.box);
  }

  // Each of the `lines` holds x, y, x, y and so on.
  trace(lines, closed) {
    const path = new Path2D();
    for (const flat of lines) {
      path.moveTo(...this.toScreen(flat));
      for (let i = 2; i < flat.length; i += 2) path.lineTo(...this.toScreen([flat[i], flat[i + 1]]));
      if (closed) path.closePath();
    }
    return path;
  }

  shape(lines, colour, { width = 1.5, closed = false, fill = null } = {}) {
    const [context, path] = [Object.assign(this.context, { strokeStyle: colour, lineWidth: width }), this.trace(lines, closed)];
    if (fill) Object.assign(context, { fillStyle: fill }).fill(path, "evenodd");
    context.stroke(path);
  }

  // Says whether a place of the screen lies within some rings, or on a line so wide along them.
  hits(rings, at, width) {
    const [context, path] = [Object.assign(this.context, { lineWidth: width }), this.trace(rings, true)];
    const [x, y] = at.map((value) => value * devicePixelRatio);
    return context.isPointInPath(path, x, y, "evenodd") || context.isPointInStroke(path, x, y);
  }

  ring(place, radius, colour, width = 1.5) {
    const context = Object.assign(this.context, { strokeStyle: colour, lineWidth: width });
    context.beginPath();
    context.arc(...this.toScreen(place), radius, 0, 7);
    context.stroke();
  }

  tag(text, [x, y], back = "#000b", front = "#fff") {
    const { context } = this;
    const wide = context.measureText(text).width;
    Object.assign(context, { fillStyle: back }).fillRect(x - wide / 2 - 4, y - 9, wide + 8, 18);
    Object.assign(context, { fillStyle: front }).fillText(text, x, y + 4);
  }

  scaleBar() {
    const { canvas, context, drawn, view: { sheet } } = this;
    if (!sheet.pixel) return;
    const perPixel = sheet.pixel / Math.hypot(drawn.a, drawn.b);
    const power = 10 ** Math.floor(Math.log10(110 * perPixel));
    const length = [5, 2, 1].map((step) => step * power).find((size) => size <= 110 * perPixel);
    canvas.dataset.scale = `${+length.toPrecision(2)} ${data.unit}`;
    const [bar, bottom] = [length / perPixel, canvas.clientHeight];
    const wide = Math.max(bar, context.measureText(canvas.dataset.scale).width) + 16;
    Object.assign(context, { fillStyle: "#000a" }).fillRect(8, bottom - 40, wide, 32);
    Object.assign(context, { fillStyle: "#fff" }).fillRect(8 + (wide - bar) / 2, bottom - 18, bar, 3);
    context.fillText(canvas.dataset.scale, 8 + wide / 2, bottom - 24);
  }
}
