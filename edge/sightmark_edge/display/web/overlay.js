// Paints a scene, as display/scene.py lays it out, on a canvas that is scaled to its size.

const ALARM = "rgb(255 110 110)";
const colourOf = ([blue, green, red]) => `rgb(${red} ${green} ${blue})`;

export function drawScene(context, scene) {
  const unit = Math.max(...scene.size) / 640;
  const taken = [];
  context.textBaseline = "middle";
  context.lineJoin = "round";
  for (const mark of scene.marks) drawShape(context, mark, unit, mark.track === scene.card?.track);
  for (const notice of scene.notices) drawLabel(notice, [scene.size[0] / 2, 0], ALARM);
  for (const mark of scene.marks) drawLabel(mark.title, mark.label, colourOf(mark.colour));
  if (scene.card) drawCard(context, scene, unit);

  function drawLabel(text, [x, y], colour) {
    context.font = `${16 * unit}px system-ui, sans-serif`;
    const width = Math.min(context.measureText(text).width + 10 * unit, scene.size[0]);
    const height = 25 * unit;
    const left = Math.max(Math.min(x - width / 2, scene.size[0] - width), 0);
    let top = Math.max(Math.min(y - height / 2, scene.size[1] - height), 0);
    for (const other of taken.sort((a, b) => a.top - b.top)) {
      const isBeside = left >= other.left + other.width || left + width <= other.left;
      if (!isBeside && Math.abs(top - other.top) < height) top = other.top + height + 1;
    }
    taken.push({ left, top, width });
    context.fillStyle = "#000";
    context.fillRect(left, top, width, height);
    context.fillStyle = colour;
    context.fillText(text, left + 5 * unit, top + height / 2, width - 10 * unit);
  }
}

function drawShape(context, mark, unit, isSelected) {
  context.beginPath();
  for (const [x, y] of mark.shape) context.lineTo(x + 0.5, y + 0.5);
  context.closePath();
  const thickness = mark.is_arrow ? 1 : (isSelected ? 4 : 2) * unit;
  for (const [colour, width] of [["#000", thickness + 2], [colourOf(mark.colour), thickness]]) {
    context.strokeStyle = context.fillStyle = colour;
    context.lineWidth = width;
    context.stroke();
  }
  if (mark.is_arrow) context.fill();
}

function drawCard(context, { card, size: [width, height] }, unit) {
  const room = width - 24 * unit;
  context.font = `${15 * unit}px system-ui, sans-serif`;
  const lines = wrapped(context, card.description, room, 4);
  const top = height - (42 + 20 * lines.length) * unit;
  context.fillStyle = "rgb(0 0 0 / 75%)";
  context.fillRect(0, top, width, height - top);
  context.fillStyle = "#fff";
  lines.forEach((line, row) => context.fillText(line, 12 * unit, top + (44 + 20 * row) * unit, room));
  context.font = `${20 * unit}px system-ui, sans-serif`;
  context.fillText(card.title, 12 * unit, top + 21 * unit, room);
}

function wrapped(context, text, room, mostLines) {
  const lines = text ? [""] : [];
  // Chinese and Japanese have no spaces, so each of their letters is a word.
  for (const word of text.match(/[\u2e80-\u9fff\uff00-\uffef]|[^\s\u2e80-\u9fff\uff00-\uffef]+|\s/gu) ?? []) {
    if (context.measureText(lines.at(-1) + word).width > room && word.trim()) {
      if (lines.length === mostLines) return lines.with(-1, `${lines.at(-1).trimEnd()}…`);
      lines.push("");
    }
    lines[lines.length - 1] += word;
  }
  return lines;
}
