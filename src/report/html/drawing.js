// Draws a fragment graph. Nodes form one column, family by family. Edges that go down run on the
// right and those that go up on the left, each in a lane of its own, so that none hides another.

const [MIN_NODE_WIDTH, MAX_NODE_WIDTH] = [150, 330];
const NODE_HEIGHT = data.profile ? 68 : 52;
const CHARACTER_WIDTH = 7.3;
const CLUSTER_PADDING = 12;
const MARGIN = CLUSTER_PADDING + 10;

// As a graph gets denser or its room narrower, labels turn sideways, and then make way for tooltips.
// Text keeps its size: what still does not fit scrolls.
function spacingFor(lanes, rows, room) {
  const spare = (laneWidth) => room - 2 * MARGIN - lanes * laneWidth;
  const flat = data.profile ? 124 : 88;
  const spacing =
    lanes <= 4 && spare(flat) >= 260 ? { laneWidth: flat, nodeGap: 20, labelAngle: 0 } :
    lanes <= 22 && rows <= 8 && spare(18) >= 200 ?
      { laneWidth: spare(24) >= MAX_NODE_WIDTH ? 24 : 18, nodeGap: 76, labelAngle: -90 } :
    { laneWidth: spare(9) >= MIN_NODE_WIDTH ? 9 : 6, nodeGap: 20 };
  return { ...spacing, nodeWidth: Math.max(MIN_NODE_WIDTH, Math.min(MAX_NODE_WIDTH, spare(spacing.laneWidth))) };
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Gives each edge the innermost lane that is free along its span, and returns how many are used.
function assignLanes(routes) {
  const lanes = [];
  for (const route of routes.sort((a, b) => a.bottom - a.top - (b.bottom - b.top))) {
    const isFree = (lane) => lane.every((other) => other.bottom <= route.top || route.bottom <= other.top);
    route.lane = lanes.findIndex(isFree);
    if (route.lane < 0) route.lane = lanes.push([]) - 1;
    lanes[route.lane].push(route);
  }
  return lanes.length;
}

// Spreads the edges' ends along the side of each node, in an order that keeps nested edges apart.
function assignPorts(routes, tops) {
  tops.forEach((top, row) => {
    const above = routes.filter((route) => route.bottom === row).sort((a, b) => a.lane - b.lane);
    const below = routes.filter((route) => route.top === row).sort((a, b) => b.lane - a.lane);
    [...above, ...below].forEach((route, index, all) => {
      route[route.top === row ? "topY" : "bottomY"] = top + (NODE_HEIGHT * (index + 1)) / (all.length + 1);
    });
  });
}

// `side` is 1 on the right of the nodes and -1 on their left.
function drawEdge({ edge, lane, topY, bottomY }, side, { laneWidth, labelAngle, nodeWidth }) {
  const start = side > 0 ? nodeWidth : 0;
  const turn = start + side * (CLUSTER_PADDING + 8 + laneWidth * (lane + 0.5));
  const [fromY, toY] = side > 0 ? [topY, bottomY] : [bottomY, topY];
  const radius = side * Math.min(10, (bottomY - topY) / 2);
  const line = `M${start} ${fromY}H${turn - radius}Q${turn} ${fromY} ${turn} ${fromY + radius}` +
    `V${toY - radius}Q${turn} ${toY} ${turn - radius} ${toY}H${start + side * 8}`;
  const sites = edge.connection + (edge.count > 1 ? ` ×${edge.count}` : "");
  const isCounted = edge.taken !== null;
  const taken = isCounted ? `, taken ${counted(edge.taken, "time")}` : "";
  const label = isCounted ? `${edge.connection}:${edge.taken.toLocaleString("en", { notation: "compact" })}` : sites;
  const thickness = edge.taken ? `stroke-width: ${Math.min(5, 1.5 + Math.log10(edge.taken) / 2)}` : "";
  return shape("g", { class: `edge ${edge.isUnrelated ? "unrelated" : edge.connection}${edge.taken === 0 ? " idle" : ""}` },
    shape("title", {}, `${edge.isUnrelated ? "unrelated " : ""}${sites}${taken}: ${edge.from.name} → ${edge.to.name}`),
    shape("path", { class: "line", d: line, style: thickness }),
    shape("path", { class: "head", d: `M${start} ${toY}l${side * 9} -4.5v9z` }),
    labelAngle === undefined ? "" :
      shape("text", { y: 4, transform: `translate(${turn} ${(topY + bottomY) / 2}) rotate(${labelAngle})` }, label));
}

function drawNode(node, y, width, isMarked) {
  const length = Math.floor((width - 22) / CHARACTER_WIDTH);
  const size = width < MAX_NODE_WIDTH ? "" : ` · ${number(node.size)} bytes`;
  const usage = node.share > 0 ? percent(node.share) + (width < 200 ? "" : " of execution") : "never ran";
  const name = [node.name, node.label].find((it) => it.length <= length) ?? `…${node.label.slice(1 - length)}`;
  const attributes = { class: `node ${node.kind}`, href: `#${node.address}`, tabindex: -1 };
  if (data.profile) Object.assign(attributes, { class: `${attributes.class} counted`, style: `--heat: ${heat(node.share)}` });
  if (isMarked) attributes["aria-current"] = "true";
  return shape("a", attributes,
    shape("title", {}, node.name),
    shape("rect", { y, width, height: NODE_HEIGHT, rx: 6 }),
    shape("text", { x: 12, y: y + 22 }, name),
    shape("text", { x: 12, y: y + 39, class: "quiet" }, `${node.kind} · ${node.address}${size}`),
    data.profile ? shape("text", { x: 12, y: y + 55 }, usage) : "");
}

// `clusters` holds a list of nodes for each family. Both ends of each edge are among them.
function drawGraph(clusters, edges, room, marked) {
  const rows = new Map(clusters.flat().map((node, row) => [node, row]));
  const sides = [-1, 1].map((side) => {
    const routes = edges
      .map((edge) => ({ edge, ends: [rows.get(edge.from), rows.get(edge.to)] }))
      .filter(({ ends }) => Math.sign(ends[1] - ends[0]) === side)
      .map(({ edge, ends }) => ({ edge, top: Math.min(...ends), bottom: Math.max(...ends) }));
    return { side, routes, lanes: assignLanes(routes) };
  });
  const spacing = spacingFor(sides[0].lanes + sides[1].lanes, rows.size, room);
  const { nodeWidth } = spacing;
  const [tops, boxes, step] = [[], [], NODE_HEIGHT + spacing.nodeGap];
  let y = 0;
  for (const nodes of clusters) {
    const height = nodes.length * step - spacing.nodeGap + 2 * CLUSTER_PADDING;
    boxes.push(shape("g", { class: "cluster" },
      shape("rect", { x: -CLUSTER_PADDING, y, width: nodeWidth + 2 * CLUSTER_PADDING, height, rx: 10 })));
    nodes.forEach((node, index) => {
      tops.push(y + CLUSTER_PADDING + index * step);
      boxes.push(drawNode(node, tops.at(-1), nodeWidth, node === marked));
    });
    y += height + spacing.nodeGap;
  }
  const arrows = sides.flatMap(({ side, routes }) => {
    assignPorts(routes, tops);
    return routes.map((route) => drawEdge(route, side, spacing));
  });
  const [left, right] = sides.map(({ lanes }) => MARGIN + spacing.laneWidth * lanes);
  const [width, height] = [left + nodeWidth + right, y - spacing.nodeGap + 2];
  const frame = { width, height, viewBox: `${-left} -1 ${width} ${height}`, "aria-label": "Fragment graph" };
  return shape("svg", frame, ...boxes, ...arrows);
}
