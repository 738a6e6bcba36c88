// A canvas that pans and zooms by mouse, touch and keyboard. Places are in a picture's pixels.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const form = document.querySelector("form");
const EXIF_TURNS = [[1, 0, 0, 1], [-1, 0, 0, 1], [-1, 0, 0, -1], [1, 0, 0, -1], [0, 1, 1, 0], [0, 1, -1, 0], [0, -1, -1, 0], [0, -1, 1, 0]];
const KEY_STEPS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

async function loadPictures(node) {
  await Promise.all(Object.entries(node).map(async ([key, value]) => {
    if (key !== "name" && typeof value === "string" && value.startsWith("data:image")) {
      node[key] = Object.assign(new Image(), { src: value });
      await node[key].decode();
    } else if (value && typeof value === "object" && typeof value[0] !== "number") await loadPictures(value);
  }));
}

// What is seen of a picture. Two panes that share a view move together.
class View {
  constructor(sheet) {
    this.sheet = sheet;
    this.turn = new DOMMatrix([...(EXIF_TURNS[sheet.orientation - 1] ?? EXIF_TURNS[0]), 0, 0]);
    this.fit();
  }

  fit() {
    const { width, height } = this.sheet.image;
    Object.assign(this, { x: (width - 1) / 2, y: (height - 1) / 2, zoom: 1 });
  }
}

class Pane {
  constructor(canvas, redraw) {
    Object.assign(this, { canvas, redraw, context: canvas.getContext("2d") });
    this.onclick = this.ongrab = () => {};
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
    const { sheet: { image }, turn, x, y, zoom } = this.view;
    const across = Math.abs(turn.a) * image.width + Math.abs(turn.c) * image.height;
    const down = Math.abs(turn.b) * image.width + Math.abs(turn.d) * image.height;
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

  // Keeps what was at one place of the screen at another, and zooms by a factor.
  move(from, to, factor = 1) {
    const held = this.toPicture(from);
    this.view.zoom = Math.min(Math.max(this.view.zoom * factor, 0.5), 40);
    const found = this.toPicture(to);
    this.view.x += held[0] - found[0];
    this.view.y += held[1] - found[1];
    this.redraw();
  }

  zoom(factor) {
    if (!factor) this.view.fit();
    this.move(this.middle, this.middle, factor || 1);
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
    let drag = null;
    canvas.onpointerdown = (event) => {
      const at = this.offset(event);
      drag = event.isPrimary && !event.button ? { at, start: at, grabbed: this.ongrab(at) } : null;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return;
      const at = this.offset(event);
      drag.moved ||= Math.hypot(at[0] - drag.start[0], at[1] - drag.start[1]) > 5;
      if (!drag.moved) return;
      if (drag.grabbed) drag.grabbed(at);
      else this.move(drag.at, at);
      drag.at = at;
    };
    canvas.onpointerup = () => {
      if (drag && !drag.moved) this.onclick(drag.start);
      drag = null;
    };
    canvas.onpointercancel = () => { drag = null; };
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

  show(image) {
    const { context, drawn: { a, b, c, d, e, f }, view: { sheet } } = this;
    context.save();
    context.transform(a, b, c, d, e, f);
    context.drawImage(image, -0.5, -0.5, sheet.image.width, sheet.image.height);
    context.restore();
  }

  // `flat` holds x, y, x, y and so on.
  line(flat, colour, { width = 1.5, closed = false, fill = null } = {}) {
    const context = Object.assign(this.context, { strokeStyle: colour, lineWidth: width });
    context.beginPath();
    for (let i = 0; i < flat.length; i += 2) context.lineTo(...this.toScreen([flat[i], flat[i + 1]]));
    if (closed) context.closePath();
    if (fill) Object.assign(context, { fillStyle: fill }).fill();
    context.stroke();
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
    const perPixel = sheet.pixel / Math.hypot(drawn.a, drawn.b);
    const power = 10 ** Math.floor(Math.log10(110 * perPixel));
    const length = [5, 2, 1].map((step) => step * power).find((size) => size <= 110 * perPixel);
    const [divisor, unit] = sheet.unit === "µm" && length >= 1000 ? [1000, "mm"] : [1, sheet.unit];
    canvas.dataset.scale = `${+(length / divisor).toPrecision(2)} ${unit}`;
    const [bar, bottom] = [length / perPixel, canvas.clientHeight];
    const wide = Math.max(bar, 50) + 16;
    Object.assign(context, { fillStyle: "#000a" }).fillRect(8, bottom - 40, wide, 32);
    Object.assign(context, { fillStyle: "#fff" }).fillRect(8 + (wide - bar) / 2, bottom - 18, bar, 3);
    context.fillText(canvas.dataset.scale, 8 + wide / 2, bottom - 24);
  }
}
