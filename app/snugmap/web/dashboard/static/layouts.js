// Reads out a cell of a kernel's layout, and picks out all the cells of its colour.
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const BANK_BYTES = 4;

export function readOut(grid) {
  const { cells, base, by } = JSON.parse(grid.dataset.grid), bytes = Number(grid.dataset.bytes);
  const picture = grid.querySelector("svg"), output = grid.nextElementSibling, hint = output.textContent;
  const marker = picture.appendChild(document.createElementNS(picture.namespaceURI, "path"));
  marker.classList.add("marker");
  let chosen = null;

  function choose(cell) {
    chosen = cell?.map((n, axis) => Math.max(0, Math.min(Math.floor(n), (axis ? cells[0] : cells).length - 1)));
    grid.querySelector(".chosen")?.classList.remove("chosen");
    marker.setAttribute("d", chosen ? `M${chosen[1]} ${chosen[0]}h.9v.9h-.9z` : "");
    if (!chosen) return (output.textContent = hint);
    const [row, column] = chosen, number = cells[row][column];
    if (number < 0) return (output.textContent = "unused");
    const facts = { row, column, 0: number % base, 1: Math.floor(number / base) };
    Object.assign(facts, { bank: (column * bytes) / BANK_BYTES, byte: (row * cells[0].length + column) * bytes });
    grid.querySelector(`[data-key="${facts[by]}"]`).classList.add("chosen");
    output.textContent = grid.dataset.reading.replace(/\{(\w+)\}/g, (_, key) => facts[key]);
  }

  for (const kind of ["pointermove", "pointerdown"]) {
    grid.addEventListener(kind, ({ clientX, clientY }) => {
      const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(picture.getScreenCTM().inverse());
      choose([y, x]);
    });
  }
  grid.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && choose(null));
  grid.addEventListener("blur", () => choose(null));
  grid.addEventListener("keydown", (event) => {
    if (event.key === "Escape") choose(null);
    if (!(event.key in STEPS)) return;
    event.preventDefault();
    choose(chosen?.map((n, axis) => n + STEPS[event.key][axis]) ?? [0, 0]);
  });
}
