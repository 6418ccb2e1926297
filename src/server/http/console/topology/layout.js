// Places the topology in columns, each relation to the right of all that it reads. The sources start at the top left.

/** Columns spread over the room that there is, which keeps edges apart. */
const COLUMN_GAP = { least: 64, most: 220 };

/** @typedef {{width: number, height: number, gap: number}} Box Its size, and the space below it. */

/**
 * The place of a box, or of a lane. An edge that skips a column has a lane there, so that it passes behind no box.
 * @typedef {{column: number, height: number, inputs: Slot[], x: number, y: number, lane?: Slot}} Slot
 */

/**
 * @param {{name: string, reads: string[]}[]} relations At least one. Each comes after those that it reads.
 * @param {Box} box
 * @param {number} room The width to fill.
 */
export function layOut(relations, box, room) {
  const { columns, boxes, routes } = assignColumns(relations, box.height);
  const spare = (room - columns.length * box.width) / Math.max(columns.length - 1, 1);
  const gap = Math.min(Math.max(Math.floor(spare), COLUMN_GAP.least), COLUMN_GAP.most);
  for (const column of columns) stack(column, box.gap);
  const slots = columns.flat();
  for (const slot of slots) slot.x = slot.column * (box.width + gap);
  return {
    boxes,
    edges: routes.map(({ from, to, slots }) => ({ from, to, path: pathThrough(slots, box.width, gap) })),
    width: columns.length * (box.width + gap) - gap,
    height: Math.max(...slots.map((slot) => slot.y + slot.height)),
  };
}

/**
 * @param {{name: string, reads: string[]}[]} relations
 * @param {number} boxHeight
 */
function assignColumns(relations, boxHeight) {
  /** @type {Slot[][]} */
  const columns = [];
  /** @type {Record<string, Slot>} */
  const boxes = Object.create(null);
  const routes = [];

  /** @type {(column: number, height: number, inputs: Slot[]) => Slot} */
  const place = (column, height, inputs) => {
    const slot = { column, height, inputs, x: 0, y: 0 };
    columns[column] ??= [];
    columns[column].push(slot);
    return slot;
  };

  for (const { name, reads } of relations) {
    const column = Math.max(-1, ...reads.map((read) => boxes[read].column)) + 1;
    boxes[name] = place(column, boxHeight, []);
    for (const read of reads) {
      let last = boxes[read];
      const slots = [last];
      while (last.column < column - 1) {
        last.lane ??= place(last.column + 1, 0, [last]);
        last = last.lane;
        slots.push(last);
      }
      boxes[name].inputs.push(last);
      routes.push({ from: read, to: name, slots: [...slots, boxes[name]] });
    }
  }
  return { columns, boxes, routes };
}

/** @param {Slot} slot */
const middle = (slot) => slot.y + slot.height / 2;

/** @param {Slot} slot */
const level = ({ inputs }) => inputs.reduce((total, input) => total + middle(input), 0) / (inputs.length || 1);

/**
 * Puts each slot as nearly level with its inputs as its neighbours and the top allow, which keeps crossings few.
 * @param {Slot[]} column
 * @param {number} gap
 */
function stack(column, gap) {
  column.sort((a, b) => level(a) - level(b));
  let free = 0;
  for (const slot of column) {
    slot.y = Math.max(free, level(slot) - slot.height / 2);
    free = slot.y + slot.height + gap;
  }
  const pushedDown = column.reduce((total, slot) => total + middle(slot) - level(slot), 0) / column.length;
  free = 0;
  for (const slot of column) {
    slot.y = Math.max(free, slot.y - Math.max(pushedDown, 0));
    free = slot.y + slot.height + gap;
  }
}

/**
 * @param {Slot[]} slots
 * @param {number} boxWidth
 * @param {number} gap
 */
function pathThrough([first, ...rest], boxWidth, gap) {
  let y = middle(first);
  let path = `M${first.x + boxWidth},${y}`;
  for (const slot of rest) {
    const bend = slot.x - gap / 2;
    path += `H${slot.x - gap}C${bend},${y} ${bend},${middle(slot)} ${slot.x},${middle(slot)}`;
    y = middle(slot);
  }
  return path;
}
