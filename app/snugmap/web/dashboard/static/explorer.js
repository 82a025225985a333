// Ties the canvas, the strip of indices and the fields to one chosen point.
import { drawFlat, drawSolid } from "./drawing.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Explorer {
  constructor(root) {
    this.root = root;
    this.canvas = root.querySelector("canvas");
    this.strip = root.querySelector(".strip input");
    [this.indexField, ...this.pointFields] = root.querySelectorAll(".probe input");
    this.closing = new AbortController();
    this.resizing = new ResizeObserver(() => this.draw());
    this.resizing.observe(this.canvas);
    this.listen();
    this.load();
  }

  close() {
    this.closing.abort();
    this.resizing.disconnect();
  }

  listen() {
    const { canvas, strip, indexField, pointFields } = this;
    const on = (target, type, handler) => target.addEventListener(type, handler, { signal: this.closing.signal });
    on(window, "themechange", () => this.draw());
    on(matchMedia("(prefers-color-scheme: dark)"), "change", () => this.draw());
    const point = (event) => this.choose(this.pick?.(event.offsetX, event.offsetY));
    on(canvas, "pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.last = event;
      point(event);
    });
    on(canvas, "pointermove", (event) => {
      if (!(this.solid && canvas.hasPointerCapture(event.pointerId))) return point(event);
      this.turn((event.clientX - this.last.clientX) / 150, (event.clientY - this.last.clientY) / 150);
      this.last = event;
    });
    on(canvas, "keydown", (event) => this.press(event));
    on(strip, "input", () => this.choose(strip.valueAsNumber, true));
    on(strip, "pointermove", ({ offsetX, buttons }) => {
      if (!buttons) this.choose(Math.round((offsetX / strip.clientWidth) * strip.max), true);
    });
    on(strip, "pointerleave", () => this.choose(this.index));
    on(indexField, "input", () => this.choose(indexField.valueAsNumber, true, [indexField]));
    for (const field of pointFields) {
      on(field, "input", () => this.choose(this.byPoint.get(pointFields.map((f) => f.valueAsNumber).join()), true, pointFields));
    }
  }

  load() {
    const text = this.root.querySelector("figcaption script")?.textContent;
    const scene = (this.scene = text ? JSON.parse(text) : { points: [], cells: [], palette: [] });
    this.view ??= scene.view;
    this.solid = scene.cells[0]?.length === 3;
    this.byPoint = new Map(scene.points.map((point, index) => [point.join(), index]));
    scene.byCell = new Map(scene.cells.map((cell, index) => [cell.join(), index]));
    this.canvas.classList.toggle("solid", this.solid);
    this.strip.max = Math.max(0, scene.points.length - 1);
    this.strip.nextElementSibling.textContent = Number(this.strip.max).toLocaleString("en");
    this.strip.style.background = `linear-gradient(to right, ${scene.palette})`;
    this.choose(undefined);
  }

  press(event) {
    const steps = { PageUp: -1, PageDown: 1, Home: -Infinity, End: Infinity };
    if (event.key in steps) {
      this.choose(Math.max(0, Math.min((this.index ?? -1) + steps[event.key], this.strip.max)), true);
    } else if (event.key in ARROWS) {
      const [across, down] = ARROWS[event.key];
      if (this.solid) this.turn(across / 8, down / 8);
      else this.choose(this.index === undefined ? 0 : this.neighbour(across, down));
    } else if (event.key === "Escape") {
      this.choose(undefined);
    } else return;
    event.preventDefault();
  }

  // The nearest cell in a direction, keeping to the row or column if it has one.
  neighbour(across, down) {
    const [x, y] = this.scene.cells[this.index];
    let best = this.index, least = Infinity;
    this.scene.cells.forEach(([u, v], index) => {
      const ahead = (u - x) * across + (v - y) * down;
      const distance = ahead + 1000 * Math.abs((u - x) * down + (v - y) * across);
      if (ahead > 0 && distance < least) [best, least] = [index, distance];
    });
    return best;
  }

  turn(across, down) {
    const [yaw, pitch] = this.view ?? [0, 0];
    this.view = [yaw - across, Math.max(-1.5, Math.min(1.5, pitch + down))];
    this.draw();
  }

  // With `peel`, later points fade, so that one inside a solid shows.
  choose(index, peel = false, typed = []) {
    const point = this.scene.points[index];
    this.index = point && index;
    this.peel = Boolean(point) && peel;
    [this.indexField, ...this.pointFields].forEach((field, n) => {
      if (!typed.includes(field) && (point || !typed.length)) field.value = point ? [index, ...point][n] : "";
    });
    const words = point ? `${index} ↔ (${point.join(", ")})` : "";
    if (point) Object.assign(this.strip, { value: index, ariaValueText: words });
    Object.assign(this.root.querySelector(".tip"), { textContent: words, hidden: !point });
    const advice = typed.length ? "That is not among those drawn." : "Type either side, or slide along the colours.";
    this.root.querySelector(".probe p").textContent = point ? `Index ${index} is at (${point.join(", ")}).` : advice;
    this.draw();
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      const { canvas, scene, index, view } = this, { clientWidth: width, clientHeight: height } = canvas;
      Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
      const context = canvas.getContext("2d"), style = getComputedStyle(canvas);
      context.scale(devicePixelRatio, devicePixelRatio);
      context.font = `12px ${style.fontFamily}`;
      const ink = { muted: style.color, text: style.caretColor, paper: style.backgroundColor };
      const state = { width, height, index, view, ink, last: this.peel ? index : Infinity };
      this.pick = scene.cells.length ? (this.solid ? drawSolid : drawFlat)(context, scene, state) : null;
    });
  }
}
