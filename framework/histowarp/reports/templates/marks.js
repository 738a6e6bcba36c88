// The user's marks, in the pixels of the whole images' pictures, with their history.
// Of each kind of region they hold the run's own that are removed, and those that are added.
const FRAMES = ["fixed", "moving"];
const KINDS = ["exclude", "mask"];
const STORAGE_KEY = `histowarp ${data.key} ${FRAMES.map((frame) => data.whole[frame].toWorld)}`;
const MOST_UNDONE = 100;
const eachOf = (keys, make) => Object.fromEntries(keys.map((key) => [key, make(key)]));

const givenMarks = () => eachOf(FRAMES, (frame) => ({
  guides: structuredClone(data.whole[frame].guides),
  ...eachOf(KINDS, () => ({ removed: [], added: [] })),
}));

const noMarks = () => eachOf(FRAMES, (frame) => ({
  guides: [],
  ...eachOf(KINDS, (kind) => ({ removed: data.whole[frame].regions[kind].map((_, i) => i + 1), added: [] })),
}));

// A browser may refuse storage. The marks then last only as long as the page.
function remembered() {
  try { return JSON.parse(localStorage.getItem(STORAGE_KEY)); } catch { return null; }
}

function remember(task) {
  try { localStorage.setItem(STORAGE_KEY, JSON.stringify({ marks, undoing, task })); } catch { /* As above. */ }
}

let { marks, undoing } = remembered() ?? { marks: givenMarks(), undoing: [] };

function change(apply) {
  const before = structuredClone(marks);
  apply();
  if (JSON.stringify(before) !== JSON.stringify(marks)) undoing = [...undoing, before].slice(-MOST_UNDONE);
}

function undo() {
  marks = undoing.pop() ?? marks;
}

const openRegion = (frame, kind) => marks[frame][kind]?.added?.find((region) => !region.closed);
const pairCount = () => Math.min(...FRAMES.map((frame) => marks[frame].guides.length));

// Each region that stands: its flat `rings`, and how to `remove` it.
function regionsOf(frame, kind) {
  const { removed, added } = marks[frame][kind];
  const own = data.whole[frame].regions[kind].map((rings, i) => ({ rings, remove: () => removed.push(i + 1) }));
  const drawn = added.map(({ corners, closed }, i) => ({ rings: [corners.flat()], open: !closed, remove: () => added.splice(i, 1) }));
  return [...own.filter((_, i) => !removed.includes(i + 1)), ...drawn];
}

// Returns what `redo --correction` reads, or null while nothing is changed that it could use.
function correction() {
  const inWorld = (frame, places) => places.flatMap((place) => carried(data.whole[frame].toWorld, place).map((value) => +value.toPrecision(8)));
  const changes = {};
  const count = pairCount();
  const guides = eachOf(FRAMES, (frame) => inWorld(frame, marks[frame].guides.slice(0, count)));
  const given = eachOf(FRAMES, (frame) => inWorld(frame, data.whole[frame].guides));
  if (JSON.stringify(guides) !== JSON.stringify(given)) {
    if (count > 0 && count < 3) return null;
    changes.guides = guides;
  }
  for (const frame of FRAMES) {
    for (const kind of KINDS) {
      const { removed, added } = marks[frame][kind];
      const polygons = added.filter(({ corners }) => corners.length > 2).map(({ corners }) => inWorld(frame, corners));
      if (removed.length + polygons.length) changes[`${frame}_${kind}`] = { removed, added: polygons };
    }
  }
  return Object.keys(changes).length ? { run: data.key, ...changes } : null;
}

// Returns the least-squares affine between the pictures that the guides give, if they give one.
function guidesAffine() {
  const pairs = marks.fixed.guides.slice(0, pairCount()).map((guide, i) => [...guide, ...marks.moving.guides[i]]);
  const mean = (term) => pairs.reduce((sum, pair) => sum + term(pair), 0) / pairs.length;
  const centre = [0, 1, 2, 3].map((i) => mean((pair) => pair[i]));
  const moment = (i, j) => mean((pair) => (pair[i] - centre[i]) * (pair[j] - centre[j]));
  const linear = (row) => new DOMMatrix([moment(row, 0), moment(row + 1, 0), moment(row, 1), moment(row + 1, 1), 0, 0]);
  const fit = new DOMMatrix().translate(centre[2], centre[3]).multiply(linear(2)).multiply(linear(0).inverse()).translate(-centre[0], -centre[1]);
  return pairs.length > 2 && Number.isFinite(fit.a) ? [fit.a, fit.b, fit.c, fit.d, fit.e, fit.f] : null;
}
