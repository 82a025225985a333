// Each function paints a scene, and gives a function from a pixel to the index that is there.

const colourOf = ({ palette, cells }, index) => palette[Math.floor((index * (palette.length - 1)) / Math.max(1, cells.length - 1))];
const sidesOf = (cells) => cells[0].map((_, axis) => 1 + cells.reduce((most, cell) => Math.max(most, cell[axis]), 0));

function write(context, colour, text, x, y, textAlign = "center") {
  Object.assign(context, { fillStyle: colour, textAlign, textBaseline: "middle" }).fillText(text, x, y);
}

function outline(context, path, ink) {
  for (const [strokeStyle, lineWidth] of [[ink.paper, 5], [ink.text, 2]]) {
    Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round" }).stroke(path);
  }
}

export function drawFlat(context, scene, { width, height, index, ink, last }) {
  const { cells, axes, panels } = scene, [columns, rows] = sidesOf(cells), margin = 36;
  const unit = Math.min(56, (width - 1.5 * margin) / columns, (height - 1.2 * margin) / rows);
  const left = Math.max(margin, (width - unit * columns) / 2), top = Math.max(margin, (height - unit * rows) / 2);
  const side = unit > 4 ? unit - Math.max(1, unit / 12) : Math.max(unit, 1.5);
  const square = ([x, y]) => [left + x * unit, top + y * unit, side, side];
  const partial = new Set(scene.partial), numbered = side > 7 * String(cells.length - 1).length + 6;

  if (!panels.length && unit > 4) {
    Object.assign(context, { fillStyle: ink.muted, globalAlpha: 0.08 });
    for (let x = 0; x < columns; x++) for (let y = 0; y < rows; y++) context.fillRect(...square([x, y]));
  }
  cells.forEach((cell, n) => {
    const [x, y] = square(cell);
    Object.assign(context, { fillStyle: colourOf(scene, n), globalAlpha: n > last ? 0.22 : 1 });
    context.beginPath();
    context.roundRect(x, y, side, side, side > 6 ? side / 8 : 0);
    context.fill();
    if (partial.has(n)) {
      Object.assign(context, { fillStyle: ink.paper }).fillRect(x + side / 3, y + side / 3, side / 3, side / 3);
    } else if (numbered) write(context, n < cells.length * 0.5 ? "#fff" : "#000", n, x + side / 2, y + side / 2);
  });
  context.globalAlpha = 1;
  let reached = [-Infinity, 0];
  for (const [label, corner] of panels) {
    const [x, y] = square(corner);
    if (x < reached[0] && y === reached[1]) continue;
    write(context, ink.muted, label, x, y - 8, "left");
    reached = [x + context.measureText(label).width + 6, y];
  }
  if (!panels.length && axes.length) {
    const [[across, firstColumn], [down, firstRow]] = axes, step = 2 ** Math.max(0, Math.ceil(Math.log2(32 / unit)));
    const ticks = (first, count) => Array.from({ length: Math.ceil(count / step) }, (_, n) => n * step + ((-first % step) + step) % step).filter((at) => at < count);
    for (const x of ticks(firstColumn, columns)) write(context, ink.muted, firstColumn + x, left + x * unit + side / 2, top - 10);
    for (const y of ticks(firstRow, rows)) write(context, ink.muted, firstRow + y, left - 6, top + y * unit + side / 2, "right");
    write(context, ink.text, `${down} ↓   ${across} →`, left - 24, top - 28, "left");
  }
  if (index !== undefined) {
    const path = new Path2D();
    path.rect(...square(cells[index]));
    outline(context, path, ink);
  }
  return (x, y) => scene.byCell.get([Math.floor((x - left) / unit), Math.floor((y - top) / unit)].join());
}

const shaded = (hex, light) => `rgb(${[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16) * light)})`;

export function drawSolid(context, scene, { width, height, index, view: [yaw, pitch], ink, last }) {
  const { cells } = scene, sides = sidesOf(cells);
  const seen = ([across, ahead, down]) => { // right, down, and towards the eye
    const near = across * Math.sin(yaw) + ahead * Math.cos(yaw);
    return [across * Math.cos(yaw) - ahead * Math.sin(yaw), down * Math.cos(pitch) + near * Math.sin(pitch), near * Math.cos(pitch) - down * Math.sin(pitch)];
  };
  const centred = (cell) => seen(cell.map((value, axis) => value + 0.5 - sides[axis] / 2));
  const places = cells.map(centred);
  const ends = [0, 1].map((n) => [Math.min(...places.map((p) => p[n])) - 1, Math.max(...places.map((p) => p[n])) + 1]);
  const unit = Math.min(70, ...[width, height].map((room, n) => (room - 16) / (ends[n][1] - ends[n][0])));
  const pixel = (place) => [width, height].map((room, n) => room / 2 + (place[n] - (ends[n][0] + ends[n][1]) / 2) * unit);
  const along = (axis, length) => [0, 1, 2].map((n) => (n === axis ? length : 0));

  // The three faces that look at the eye, around the centre of a cube.
  const cube = new Path2D();
  const faces = [0, 1, 2].map((axis) => {
    const sign = Math.sign(seen(along(axis, 1))[2]) || 1, path = new Path2D();
    for (const corner of [[-1, -1], [-1, 1], [1, 1], [1, -1]]) {
      const [x, y] = seen(corner.toSpliced(axis, 0, sign));
      path.lineTo((x * unit) / 2, (y * unit) / 2);
    }
    path.closePath();
    cube.addPath(path);
    const [right, down] = seen(along(axis, sign));
    return { path, normal: along(axis, sign), light: 0.8 - 0.22 * down - 0.12 * right };
  });
  const order = cells.map((_, n) => n).sort((one, other) => places[one][2] - places[other][2]);
  const at = (n, paint) => {
    context.save();
    context.translate(...pixel(places[n]));
    paint();
    context.restore();
  };
  Object.assign(context, { strokeStyle: "#0003", lineWidth: Math.min(1, unit / 16) });
  for (const n of order) {
    for (const { path, normal, light } of faces) {
      const cover = scene.byCell.get(cells[n].map((value, axis) => value + normal[axis]).join());
      if (cover !== undefined && (cover <= last || n > last)) continue;
      at(n, () => {
        Object.assign(context, { fillStyle: shaded(colourOf(scene, n), light), globalAlpha: n > last ? 0.1 : 1 });
        context.fill(path);
        context.stroke(path);
      });
    }
  }
  scene.axes.forEach(([name, , step], axis) => {
    const [x, y] = seen(along(axis, step));
    Object.assign(context, { strokeStyle: ink.muted, lineWidth: 1 }).stroke(new Path2D(`M40 ${height - 40}l${22 * x} ${22 * y}`));
    write(context, ink.text, name, 40 + 32 * x, height - 40 + 32 * y);
  });
  if (index !== undefined) at(index, () => outline(context, cube, ink));
  return (x, y) => order.findLast((n) => {
    const [u, v] = pixel(places[n]);
    return n <= last && Math.hypot(x - u, y - v) < unit && context.isPointInPath(cube, (x - u) * devicePixelRatio, (y - v) * devicePixelRatio);
  });
}
